"""Copies the state of live objects to JSON and raw bytes, and back. No code is stored or run.

Objects that exist when a `Recorder` is made are known by their place in a walk from its root. They
are refilled in place, so whatever points to them stays right. An object that came later is made
again, but only of a class that the walk met, or that this package or SciPy defines.

Only what has changed since then is stored. Text that the walk met is stored as its place, so a
password or a data set that the code merely reads stays out of the file.
"""

import ast
import enum
import importlib
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from nonmarkov.saving.objects import (
    ATOMS,
    COLLECTIONS,
    GENERATORS,
    VALUES,
    Opaque,
    contents,
    digest_of,
    is_plain,
    owner_of,
    pin_of,
    refill,
    tolerating,
)

_CHUNK = 2**26
_LONGEST_DECIMAL = 1024
"""In bits. Python refuses to write a very long number in decimal."""
_BITS = (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64)
_CONSTRUCTED = (*COLLECTIONS, *_BITS, np.random.Generator, np.random.RandomState)
_ALWAYS_KNOWN = (*_CONSTRUCTED, tuple, frozenset, int, float, np.ndarray, np.recarray)
_OWN_CLASSES = ("nonmarkov.", "scipy.sparse.")
_TEXTS = (str, bytes)
_MADE_OF = {complex: ("real", "imag"), range: ("start", "stop", "step")}
_MADE_OF[slice] = _MADE_OF[range]


class Snapshot(NamedTuple):
    tree: Any
    """Fit for JSON."""
    chunks: list[Any]
    """Views of the live arrays, so store or copy them before going on."""


class Recorder:
    def __init__(self, root: Any = None, fixed: Iterable[Any] = ()) -> None:
        """What is `fixed` is neither entered nor stored. Raises `Opaque`, as `capture` does."""
        self.known = [*_ALWAYS_KNOWN, *fixed]
        self._texts: dict[str | bytes, int] = {}
        self._openings: list[tuple[Any, list[Any], bytes | None]] = []
        with tolerating():
            self._walk(root)

    def _walk(self, root: Any) -> None:
        met, waiting = set(map(id, self.known)), [root]
        while waiting:
            thing = waiting.pop()
            if type(thing) in _TEXTS:
                self._texts.setdefault(thing, len(self._texts))
            if type(thing) in ATOMS or id(thing) in met:
                continue
            waiting.append(type(thing))
            if isinstance(thing, tuple):
                waiting += thing
            elif not isinstance(thing, (*VALUES, frozenset)):
                met.add(id(thing))
                self.known.append(thing)
                self._openings.append((thing, held := contents(thing), _numbers_in(thing, held)))
                waiting += () if isinstance(thing, set) else held
            if isinstance(thing, set | frozenset):  # Its order differs between processes.
                waiting += sorted(each for each in thing if type(each) is str)

    def capture(self, value: Any) -> Snapshot:
        with tolerating():
            changed = tuple(each[0] for each in self._openings if _has_changed(*each))
            writer = _Writer(self.known, changed, self._texts)
            return Snapshot(writer.node((value, changed)), writer.chunks)

    def restore(self, snapshot: Snapshot) -> Any:
        """The objects must be as they were when this recorder was made, and the snapshot's."""
        return _Reader(self.known, list(self._texts), snapshot.chunks).value(snapshot.tree)[0]


def _owns_numbers(thing: Any, held: list[Any]) -> bool:
    return isinstance(thing, np.ndarray) and not held


def _numbers_in(thing: Any, held: list[Any]) -> bytes | None:
    return digest_of(thing) if _owns_numbers(thing, held) and thing.flags.writeable else None


def _has_changed(thing: Any, held: list[Any], numbers: bytes | None) -> bool:
    """A generator may open otherwise in each process, and the walk does not enter a set."""
    if isinstance(thing, GENERATORS) or (isinstance(thing, set) and not _are_atoms(thing)):
        return True
    return not _are_same(held, contents(thing)) or numbers != _numbers_in(thing, held)


def _are_atoms(things: Iterable[Any]) -> bool:
    return ATOMS.issuperset(map(type, things))


def _are_same(old: Any, new: Any) -> bool:
    return len(old) == len(new) and all(map(_is_same, old, new))


def _is_same(old: Any, new: Any) -> bool:
    if type(old) is not type(new):
        return False
    if isinstance(old, tuple):
        return _are_same(old, new)
    if isinstance(old, frozenset) and not _are_atoms(old):
        return False
    return old is new or (type(old) in (str, int) and old == new)


def _bytes_of(owner: Any) -> Any:
    if not isinstance(owner, np.ndarray) or not (owner.size == 0 or _is_dense(owner)):
        raise Opaque("an array over foreign memory")
    return np.asarray(owner).ravel("K").view(np.uint8)


def _is_dense(array: Any) -> bool:
    return bool(np.may_share_memory(array, array.ravel("K")))


class _Writer:
    def __init__(self, known: list[Any], changed: Iterable[Any], texts: dict[Any, int]) -> None:
        self._things, self._texts = list(known), texts
        self._numbers = {id(thing): number for number, thing in enumerate(known)}
        self._written = self._numbers.keys() - map(id, changed)
        self.chunks: list[Any] = []

    def _nodes(self, things: Iterable[Any]) -> list[Any]:
        return list(map(self.node, things))

    def node(self, thing: Any) -> Any:
        if type(thing) in _TEXTS and thing in self._texts:
            return ["text", self._texts[thing]]
        if type(thing) is int and thing.bit_length() > _LONGEST_DECIMAL:
            return ["whole", hex(thing)]
        if type(thing) in ATOMS:
            return thing
        if id(thing) in self._written:
            return ["again", self._numbers[id(thing)]]
        if isinstance(thing, VALUES):
            return self._value_node(thing)
        if isinstance(thing, tuple | frozenset):
            return ["frozen", self.node(type(thing)), self._nodes(thing)]
        if (number := self._numbers.get(id(thing))) is None and isinstance(thing, type):
            if not thing.__module__.startswith(_OWN_CLASSES) or "." in thing.__qualname__:
                raise Opaque(f"a new object of the class {thing.__qualname__}")
            return ["class", thing.__module__, thing.__qualname__]
        if number is None and isinstance(thing, np.ndarray) and (pin := pin_of(owner_of(thing))):
            named = pin[1].fndesc  # Its name ends in the digest that `kernel` adds.
            return ["pinned", named.modname, named.qualname.rpartition("_")[0], self.node(pin[0])]
        held, recipe = contents(thing), None
        if number is None:
            recipe, number = self._recipe(thing), len(self._things)
            self._numbers[id(thing)] = number
            self._things.append(thing)
        self._written.add(id(thing))
        chunks = []
        if _owns_numbers(thing, held) and (recipe or thing.flags.writeable):
            data, first = _bytes_of(thing), len(self.chunks)
            self.chunks += [data[at : at + _CHUNK].data for at in range(0, len(data), _CHUNK)]
            chunks = list(range(first, len(self.chunks)))
        return ["object", number, recipe, self._nodes(held), chunks]

    def _recipe(self, thing: Any) -> list[Any]:
        """The class of a new object, and what a blank one is made from."""
        kind, made_from = type(thing), []
        if isinstance(thing, np.ndarray):
            owner = owner_of(thing)
            offset = thing.ctypes.data - _bytes_of(owner).ctypes.data if thing.size else 0
            viewed = None if owner is thing else owner
            made_from = [thing.shape, thing.dtype, viewed, offset, thing.strides]
        elif isinstance(thing, deque):
            made_from = [(), thing.maxlen]
        elif isinstance(thing, defaultdict):
            made_from = [thing.default_factory]
        elif isinstance(thing, np.random.Generator):
            made_from = [thing.bit_generator]
        elif kind not in _CONSTRUCTED and not is_plain(kind):
            raise Opaque(f"a new object of the class {kind.__qualname__}")
        return self._nodes([kind, *made_from])

    def _value_node(self, thing: Any) -> list[Any]:
        if isinstance(thing, enum.Enum):
            return ["member", self.node(type(thing)), thing.name]
        if isinstance(thing, np.generic):
            return ["scalar", self.node(thing.dtype), np.asarray(thing).tobytes().hex()]
        if isinstance(thing, np.dtype):
            return ["dtype", self.node(dtype_to_descr(thing)), thing.isalignedstruct]
        if isinstance(thing, bytes):
            return ["bytes", thing.hex()]
        if isinstance(thing, ast.expr):
            return ["syntax", ast.unparse(thing)]
        return [
            type(thing).__name__,
            *self._nodes(getattr(thing, n) for n in _MADE_OF[type(thing)]),
        ]


class _Reader:
    def __init__(self, known: list[Any], texts: list[Any], chunks: list[bytes]) -> None:
        self._things, self._texts, self._chunks = dict(enumerate(known)), texts, chunks

    def _values(self, nodes: list[Any]) -> list[Any]:
        return [self.value(node) for node in nodes]

    def value(self, node: Any) -> Any:
        if not isinstance(node, list):
            return node
        match node:
            case ["again", number]:
                return self._things[number]
            case ["text", number]:
                return self._texts[number]
            case ["object", number, recipe, held, chunks]:
                if recipe is not None:
                    self._things[number] = _blank(*self._values(recipe))
                refill(thing := self._things[number], self._values(held))
                for place, chunk in enumerate(chunks):
                    numbers = np.frombuffer(self._chunks[chunk], np.uint8)
                    _bytes_of(thing)[place * _CHUNK : (place + 1) * _CHUNK] = numbers
                return thing
            case ["frozen", kind, items]:
                cls = self.value(kind)
                base = tuple if issubclass(cls, tuple) else frozenset
                return base.__new__(cls, self._values(items))
            case ["class", str(module), name] if module.startswith(_OWN_CLASSES):
                if isinstance(cls := _named(module, name), type):
                    return cls
            case ["pinned", str(module), name, held] if module.startswith(_OWN_CLASSES):
                from nonmarkov.pinning import pinned

                return pinned(_named(module, name), self.value(held))
            case ["member", kind, name]:
                return self.value(kind)[name]
            case ["scalar", dtype, digits]:
                return np.frombuffer(bytes.fromhex(digits), self.value(dtype))[0]
            case ["dtype", described, is_aligned]:
                return _dtype(self.value(described), is_aligned)
            case ["whole", digits]:
                return int(digits, 16)
            case ["bytes", digits]:
                return bytes.fromhex(digits)
            case ["syntax", text]:
                return ast.parse(text, mode="eval").body
            case ["complex" | "range" | "slice" as name, *parts]:
                return next(kind for kind in _MADE_OF if kind.__name__ == name)(
                    *self._values(parts)
                )
        raise ValueError("an unknown kind of object")


def _named(module: str, name: str) -> Any:
    if "__" in module:  # Importing `__main__` would run it.
        return None
    found = getattr(importlib.import_module(module), name)
    return found if found.__module__ == module else None


def _dtype(described: Any, is_aligned: bool) -> Any:
    dtype = descr_to_dtype(described)
    if dtype.hasobject:
        raise ValueError("an array of objects")
    return np.dtype([(name, dtype[name]) for name in dtype.names], True) if is_aligned else dtype  # type: ignore[union-attr]


def _blank(kind: Any, *made_from: Any) -> Any:
    if kind in (np.ndarray, np.recarray):
        shape, dtype, viewed, offset, strides = made_from
        memory = np.empty(shape, dtype) if viewed is None else viewed
        array = np.ndarray(shape, dtype, _bytes_of(memory), offset, strides)
        if viewed is None:  # It must own its memory, or it would pass for a view from now on.
            array = np.empty_like(array)
        return array if kind is np.ndarray else array.view(kind)
    return kind(*made_from) if kind in _CONSTRUCTED else object.__new__(kind)
