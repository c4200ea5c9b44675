"""What a live object holds, and how to put other contents in it. No `__reduce__` is called.

The user's functions and classes hold the globals that they name. Installed libraries are taken to
keep no state outside their objects. An object whose state cannot be seen raises `Opaque`.
"""

import ast
import ctypes
import enum
import hashlib
import inspect
import io
import os
import random
import sys
import sysconfig
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from functools import cache, cached_property, partial
from itertools import chain
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

ATOMS = frozenset({type(None), bool, int, float, str})
VALUES = (bytes, complex, range, slice, np.generic, np.dtype, enum.Enum, ast.expr)
COLLECTIONS = (list, set, deque, dict, OrderedDict, Counter, defaultdict)
GENERATORS = (np.random.BitGenerator, np.random.RandomState, random.Random)

_WITHOUT_STATE = {"typing", "logging", "re", "pathlib", "_thread", "threading", "tqdm", "rich"}
_C_DATA = ctypes.Array.__mro__[-2]
_WRAPPED = ("py_func", "__wrapped__", "__func__", "fget", "__self__")


class Opaque(Exception):
    """An object keeps its state out of Python's sight, or cannot be made again."""


@contextmanager
def tolerating() -> Iterator[None]:
    """Looking into a user's objects may raise anything, and must not end their run."""
    try:
        yield
    except Opaque:
        raise
    except Exception as error:
        raise Opaque(f"an object that raises {type(error).__name__} when looked at") from error


def digest_of(array: Any) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).digest()


def package_of(thing: Any) -> str:
    return (getattr(thing, "__module__", None) or "").partition(".")[0]


@cache
def is_users(module: str) -> bool:
    """Whether the module is neither Python's, nor installed, nor this package."""
    if (package := module.partition(".")[0]) == "nonmarkov" or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    installed = "-packages" + os.sep in file or file.startswith(sysconfig.get_path("stdlib"))
    return module == "__main__" or not installed


def is_plain(cls: Any) -> bool:
    """Whether all that its instances hold is in their `__dict__`."""
    has_slots = any(vars(base).get("__slots__") for base in cls.__mro__)
    return cls.__new__ is object.__new__ and cls.__dictoffset__ != 0 and not has_slots


def owner_of(array: Any) -> Any:
    """The array whose memory this one views, or the ctypes object, which may hold addresses."""
    owner = behind = array
    while behind is not None:
        if isinstance(behind, (np.ndarray, _C_DATA)):
            owner = behind
        behind = behind.obj if isinstance(behind, memoryview) else getattr(behind, "base", None)
    return owner


def pin_of(owner: Any) -> Any:
    """The struct and the compiled routine behind a handle that `pinned` made, or None."""
    return getattr(owner, "kept", None) if isinstance(owner, ctypes.Array) else None


def contents(thing: Any) -> list[Any]:
    """Of anything but an atom or a value. Names alternate with what they name."""
    kind = type(thing)
    if isinstance(thing, tuple | frozenset):
        return list(thing)
    if kind in COLLECTIONS:
        return _alternating(thing) if isinstance(thing, dict) else list(thing)
    if isinstance(thing, np.ndarray):
        if kind not in (np.ndarray, np.recarray) or thing.dtype.hasobject:
            raise Opaque(f"an array of the class {kind.__name__} and the type {thing.dtype}")
        return [] if (owner := owner_of(thing)) is thing else [owner]
    if isinstance(thing, np.random.Generator):
        return [thing.bit_generator]
    if isinstance(thing, GENERATORS):
        return [_random_state(thing)]
    if isinstance(thing, FunctionType):
        return [*_alternating(_variables(thing)), thing.__defaults__, thing.__kwdefaults__]
    if isinstance(thing, type | ModuleType):
        return _alternating(_members(thing))
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, ctypes.py_object):
        return [thing.value]
    if (pin := pin_of(thing)) is not None:
        return [pin[0]]
    if isinstance(thing, memoryview):
        return [thing.obj]
    if _is_wrapper(thing):
        return [getattr(thing, name) for name in _WRAPPED if hasattr(thing, name)]
    if _has_no_state(thing):
        return []
    if is_plain(kind):
        return _alternating(_attributes(thing))
    raise Opaque(f"an object of the class {kind.__qualname__}")


def refill(thing: Any, held: list[Any]) -> None:
    """The inverse of `contents`. What cannot change is left alone."""
    if type(thing) in COLLECTIONS:
        thing.clear()
        if isinstance(thing, dict):
            for key, value in _pairs(held):
                thing[key] = value
        else:
            (thing.update if isinstance(thing, set) else thing.extend)(held)
    elif isinstance(thing, np.random.BitGenerator):
        thing.state = held[0]
    elif isinstance(thing, np.random.RandomState):
        thing.set_state(held[0])
    elif isinstance(thing, random.Random):
        thing.setstate(held[0])
    elif isinstance(thing, FunctionType):
        cells = dict(zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True))
        for (scope, name), value in _pairs(held[:-2]):
            if scope == "cell":
                cells[name].cell_contents = value
            else:
                (thing.__globals__ if scope == "global" else vars(thing))[name] = value
    elif isinstance(thing, type | ModuleType):
        for name, value in _pairs(held):
            if name and vars(thing).get(name) is not value:
                setattr(thing, name, value)
    elif is_plain(type(thing)) and not (_is_wrapper(thing) or _has_no_state(thing)):
        vars(thing).clear()
        vars(thing).update(_pairs(held))


def _is_wrapper(thing: Any) -> bool:
    is_descriptor = inspect.isdatadescriptor(thing) or isinstance(thing, cached_property)
    is_numba = package_of(type(thing)) == "numba"
    return is_numba or is_descriptor or inspect.isroutine(thing) or isinstance(thing, np.ufunc)


def _has_no_state(thing: Any) -> bool:
    if isinstance(thing, io.IOBase):
        return thing.closed or not thing.readable()
    is_fixed = type(thing) in (object, ctypes.c_size_t, np.random.SeedSequence, type(...))
    return is_fixed or package_of(type(thing)) in _WITHOUT_STATE


def _random_state(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        raise Opaque("the system's random numbers")
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate() if isinstance(generator, random.Random) else generator.state


def _attributes(thing: Any) -> Mapping[str, Any]:
    """Without what SciPy and our dataclasses cache, which depends on what was asked before."""
    kind = type(thing)
    if kind.__module__.startswith("scipy.sparse"):
        return {k: v for k, v in vars(thing).items() if not k.startswith("_has_")}
    if package_of(kind) != "nonmarkov" or not is_dataclass(kind):
        return dict(vars(thing))
    return {
        name: value
        for name, value in vars(thing).items()
        if not isinstance(getattr(kind, name, None), cached_property)
    }


def _variables(function: FunctionType) -> dict[tuple[str, str], Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # A cell is empty until its variable is assigned.
            found["cell", name] = cell.cell_contents
    if is_users(function.__module__ or "builtins"):
        scope = function.__globals__
        found |= {("global", n): scope[n] for n in _names(function.__code__) if n in scope}
        found |= {("attribute", name): value for name, value in vars(function).items()}
    return found


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _members(scope: type | ModuleType) -> dict[str, Any]:
    """The empty name holds a class's bases."""
    is_class = isinstance(scope, type)
    if not is_users(scope.__module__ if is_class else scope.__name__):
        return {}
    if isinstance(scope, enum.EnumType):
        return {"": tuple((name, each.value) for name, each in scope.__members__.items())}  # type: ignore[var-annotated]
    return {"": getattr(scope, "__bases__", ())} | {
        name: value
        for name, value in vars(scope).items()
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
    }


def _alternating(mapping: Mapping[Any, Any]) -> list[Any]:
    return list(chain.from_iterable(mapping.items()))


def _pairs(held: list[Any]) -> Iterable[tuple[Any, Any]]:
    return zip(held[::2], held[1::2], strict=True)
