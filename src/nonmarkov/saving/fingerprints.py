"""A digest of what an object holds, which is the same in every process.

Functions count by their code, and by the variables that they read. Where an object's contents can
be neither seen nor pickled, the digest is random: it may err toward "changed", never toward "same".
"""

import ast
import hashlib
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
    owner_of,
    package_of,
)


def fingerprint(value: Any, with_random: bool = True) -> str:
    """`with_random` is whether the states of random generators count."""
    digest, waiting = hashlib.sha256(), [value]
    seen: dict[int, tuple[int, Any]] = {}  # holding each object keeps its id its own
    while waiting:
        thing = waiting.pop()
        if id(thing) in seen:
            digest.update(b"again %d" % seen[id(thing)][0])
            continue
        own, held = _described(thing, with_random)
        if held and not isinstance(thing, tuple):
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
    if type(thing) in ATOMS or isinstance(thing, (*VALUES, PurePath, re.Pattern)):
        return repr(thing).encode(), []
    if isinstance(thing, set | frozenset):
        return "".join(sorted(fingerprint(each, with_random) for each in thing)).encode(), []
    if isinstance(thing, CodeType):
        return thing.co_code, [thing.co_consts, thing.co_names, thing.co_varnames]
    if isinstance(thing, GENERATORS) and not with_random:
        return b"", []
    if package_of(type(thing)) == "polars" and hasattr(thing, "rechunk"):
        return _pickled(thing.rechunk()), []
    try:
        held = contents(thing)
    except Opaque:
        return _pickled(thing), []
    if isinstance(thing, np.ndarray) and isinstance(owner_of(thing), np.ndarray):
        numbers = hashlib.sha256(np.ascontiguousarray(thing).data).digest()
        return numbers + repr((thing.dtype, thing.shape)).encode(), []
    if isinstance(thing, np.random.SeedSequence):
        return b"", [thing.state]
    if isinstance(thing, FunctionType):
        return f"{thing.__module__} {thing.__name__}".encode(), [thing.__code__, *held]
    if isinstance(thing, type):
        return f"{thing.__module__} {thing.__qualname__}".encode(), held
    name = thing.__name__ if isinstance(thing, ModuleType) or _is_named(thing) else ""
    return name.encode(), [type(thing), *held]


def _is_named(thing: Any) -> bool:
    return callable(thing) and isinstance(getattr(thing, "__name__", None), str)


def _pickled(thing: Any) -> bytes:
    try:
        return pickle.dumps(thing)
    except Exception:  # Objects refuse with errors of many classes.
        return secrets.token_bytes(16)
