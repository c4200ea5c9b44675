"""A digest of what an object holds, which is the same in every process.

Functions count by their code, and by the variables that they read. Where an object's contents can
be neither seen nor pickled, the digest is random: it may err toward "changed", never toward "same".
"""

import ast
import hashlib
import marshal
import os
import pickle
import re
import secrets
from functools import cache
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from nonmarkov.saving.objects import (
    ATOMS,
    GENERATORS,
    VALUES,
    Opaque,
    contents,
    digest_of,
    owner_of,
    package_of,
)

_BY_VALUE = 2
"""The last version of `marshal` that writes equal objects alike, whether or not they are one."""


def fingerprint(value: Any, with_random: bool = True) -> str:
    """`with_random` is whether the states of random generators count."""
    digest, waiting = hashlib.sha256(), [value]
    seen: dict[int, tuple[int, Any]] = {}  # holding each object keeps its id its own
    while waiting:
        thing = waiting.pop()
        if id(thing) in seen:
            digest.update(b"again %d" % seen[id(thing)][0])
            continue
        try:
            own, held = _described(thing, with_random)
        except Exception:  # Objects refuse to be seen or pickled with errors of many classes.
            return secrets.token_hex(16)
        if (held or type(thing) in (list, dict)) and not isinstance(thing, tuple):
            seen[id(thing)] = len(seen), thing
        digest.update(f"{type(thing).__name__} {len(own)} {len(held)} ".encode())
        digest.update(own)
        waiting += held
    return digest.hexdigest()[:32]


@cache
def release() -> str:
    """A digest of this package's code."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return fingerprint([file.read_bytes() for file in files])


def _described(thing: Any, with_random: bool) -> tuple[Any, list[Any]]:
    """The object's own bytes, and what it holds."""
    if isinstance(thing, bytes):
        return thing, []
    if isinstance(thing, np.generic):
        return thing.tobytes(), []
    if isinstance(thing, ast.expr):
        return ast.unparse(thing).encode(), []
    if type(thing) in ATOMS:
        return marshal.dumps(thing, _BY_VALUE), []
    if isinstance(thing, (*VALUES, PurePath, re.Pattern)):
        return repr(thing).encode(), []
    if isinstance(thing, set | frozenset):
        return "".join(sorted(fingerprint(each, with_random) for each in thing)).encode(), []
    if isinstance(thing, CodeType):
        return thing.co_code, [thing.co_consts, thing.co_names, thing.co_varnames]
    if isinstance(thing, GENERATORS) and not with_random:
        return b"", []
    if package_of(type(thing)) == "polars" and hasattr(thing, "rechunk"):
        return pickle.dumps(thing.rechunk()), []
    if isinstance(thing, np.memmap) and thing.mode == "r" and thing.filename:  # It may be huge.
        file, skipped = os.stat(thing.filename), thing.ctypes.data - owner_of(thing).ctypes.data
        place = (thing.filename, file.st_mtime_ns, file.st_size, thing.offset + skipped)
        return repr((place, thing.dtype, thing.shape, thing.strides)).encode(), []
    if isinstance(thing, np.memmap):
        return _numbers(thing), []
    try:
        held = contents(thing)
    except Opaque:
        return pickle.dumps(thing), []
    if type(thing).__module__.startswith("gymnasium.spaces.") and _is_unseeded(thing):
        return b"", [type(thing), {k: v for k, v in vars(thing).items() if k != "_np_random"}]
    if isinstance(thing, np.ndarray) and isinstance(owner_of(thing), np.ndarray):
        return _numbers(thing), []
    if type(thing) in (list, dict) and ATOMS.issuperset(map(type, held)):
        return marshal.dumps(held, _BY_VALUE), []
    if isinstance(thing, np.random.SeedSequence):
        return b"", [thing.state]
    if isinstance(thing, FunctionType):
        return f"{thing.__module__} {thing.__name__}".encode(), [thing.__code__, *held]
    if isinstance(thing, type):
        return f"{thing.__module__} {thing.__qualname__}".encode(), held
    name = thing.__name__ if isinstance(thing, ModuleType) or _is_named(thing) else ""
    return name.encode(), [type(thing), *held]


def _is_unseeded(space: Any) -> bool:
    """Sampling a space, or putting it in a vector environment, seeds it from the system."""
    generator = vars(space).get("_np_random")
    return generator is None or int(generator.bit_generator.seed_seq.entropy) >= 2**64


def _numbers(array: Any) -> bytes:
    return digest_of(array) + repr((array.dtype, array.shape)).encode()


def _is_named(thing: Any) -> bool:
    return callable(thing) and isinstance(getattr(thing, "__name__", None), str)
