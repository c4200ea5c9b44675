"""What observations and actions can be, and how they turn into numbers.

Every space is a flat list of fields, each `Finite` or an `Interval`. Kernels see a finite field
as an index from 0. Users see their own values. Spaces hold only plain data, so an agent's file
can describe them.
"""

import math
import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from nonmarkov.errors import InputError, suggestion, whole_number


class Space(ABC):
    @property
    @abstractmethod
    def fields(self) -> "tuple[Finite | Interval, ...]": ...

    @abstractmethod
    def flatten(self, value: Any) -> list[Any]:
        """A number for each field. Raises `InputError` for a value outside the space."""

    @abstractmethod
    def assemble(self, numbers: Iterator[Any]) -> Any:
        """The inverse of `flatten`, as a fresh object. Takes one number for each field."""

    @cached_property
    def is_finite(self) -> bool:
        return all(isinstance(field, Finite) for field in self.fields)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """How many values each field has."""
        if not self.is_finite:
            raise InputError("a continuous space has no finite size")
        return tuple(field.count for field in self.fields if isinstance(field, Finite))

    @cached_property
    def size(self) -> int:
        """How many values there are, exactly, however many that is."""
        return math.prod(self.sizes)

    def index(self, value: Any) -> int:
        """The value's number. The last field counts fastest."""
        index = 0
        for size, number in zip(self.sizes, self.flatten(value), strict=True):
            index = index * size + number
        return index

    def value(self, index: int) -> Any:
        numbers = []
        for size in reversed(self.sizes):
            index, number = divmod(int(index), size)
            numbers.append(number)
        return self.assemble(reversed(numbers))

    def name(self, index: int) -> str:
        """How messages and reports call the value."""
        return str(self.value(index))

    def fits(self, other: "Space") -> bool:
        """Whether equal numbers mean the same in both. Names may be absent, but not reordered."""
        if len(self.fields) != len(other.fields):
            return False
        ours, theirs = _key_paths(self), _key_paths(other)
        shared = set(ours) & set(theirs) - {()}
        is_reordered = any(a != b and {a, b} & shared for a, b in zip(ours, theirs, strict=True))
        return not is_reordered and all(map(_fields_fit, self.fields, other.fields))


def _key_paths(space: Space, above: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
    """For each field, the keys that lead to it."""
    if not isinstance(space, Group):
        return [above] * len(space.fields)
    paths = [(*above, key) for key in space.keys] if space.keys else [above] * len(space.parts)
    return list(chain.from_iterable(map(_key_paths, space.parts, paths)))


def _fields_fit(one: "Finite | Interval", other: "Finite | Interval") -> bool:
    if not (isinstance(one, Finite) and isinstance(other, Finite)):
        return type(one) is type(other)
    reordered = one.names != other.names and set(one.names or ()) == set(other.names or ())
    return (one.count, one.start) == (other.count, other.start) and not reordered


@dataclass(frozen=True)
class Finite(Space):
    """The integers from `start`, `count` of them. Each may also be given by its name."""

    count: int
    start: int = 0
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, what: str, items: int | Sequence[Any]) -> "Finite":
        """From a count or a list of names."""
        if isinstance(items, str) or not hasattr(items, "__len__"):
            return cls(whole_number(f"the number of {what}", items))
        names = tuple(map(str, items))  # type: ignore[arg-type]
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise InputError(f"two {what} are named {repeated[0]!r}")
        return cls(whole_number(f"the number of {what}", len(names)), names=names)

    @property
    def fields(self) -> "tuple[Finite]":
        return (self,)

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names or ())}

    def index(self, value: Any) -> int:
        try:
            index = operator.index(value) - self.start
        except TypeError:
            return self._index_of_other(value)
        if not 0 <= index < self.count:
            raise self._outside(value)
        return index

    def _index_of_other(self, value: Any) -> int:
        if isinstance(value, str) and self.names:
            if value not in self._by_name:
                raise InputError(f"{value!r} is unknown. {suggestion(value, self.names)}")
            return self._by_name[value]
        if isinstance(value, float | np.floating | np.bool_) and float(value).is_integer():
            return self.index(int(value))
        raise self._outside(value)

    def _outside(self, value: Any) -> InputError:
        last = self.start + self.count - 1
        return InputError(f"{value!r} is not a whole number from {self.start} to {last}")

    def value(self, index: int) -> int:
        return self.start + int(index)

    def name(self, index: int) -> str:
        return self.names[index] if self.names else str(self.value(index))

    def flatten(self, value: Any) -> list[Any]:
        return [self.index(value)]

    def assemble(self, numbers: Iterator[Any]) -> int:
        return self.value(next(numbers))


@dataclass(frozen=True)
class Interval(Space):
    """A real number. Environments overstep their bounds, so these only guide binning."""

    low: float
    high: float

    @property
    def fields(self) -> "tuple[Interval]":
        return (self,)

    def flatten(self, value: Any) -> list[Any]:
        if not isinstance(value, int | float | np.number) or math.isnan(value):
            raise InputError(f"{value!r} is not a number")
        return [float(value)]

    def assemble(self, numbers: Iterator[Any]) -> float:
        return float(next(numbers))


@dataclass(frozen=True)
class Array(Space):
    """A NumPy array with a field for each element, in row-major order."""

    elements: tuple[Finite | Interval, ...]
    shape: tuple[int, ...]
    dtype: str

    @property
    def fields(self) -> tuple[Finite | Interval, ...]:
        return self.elements

    def flatten(self, value: Any) -> list[Any]:
        items = np.ravel(value).tolist()
        if len(items) != len(self.elements):
            raise InputError(f"{value!r} does not have the shape {self.shape}")
        return [field.flatten(item)[0] for field, item in zip(self.elements, items, strict=True)]

    def assemble(self, numbers: Iterator[Any]) -> Any:
        items = [field.assemble(numbers) for field in self.elements]
        return np.array(items, dtype=self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Group(Space):
    """A tuple of spaces, or a dictionary when there are `keys`."""

    parts: tuple[Space, ...]
    keys: tuple[str, ...] | None = None

    @cached_property
    def fields(self) -> tuple[Finite | Interval, ...]:
        return tuple(chain.from_iterable(part.fields for part in self.parts))

    def flatten(self, value: Any) -> list[Any]:
        try:
            items = value if self.keys is None else [value[key] for key in self.keys]
            pairs = list(zip(self.parts, items, strict=True))
        except (TypeError, LookupError, ValueError):
            expected = f"the keys {self.keys}" if self.keys else f"{len(self.parts)} parts"
            raise InputError(f"{value!r} does not have {expected}") from None
        return [number for part, item in pairs for number in part.flatten(item)]

    def assemble(self, numbers: Iterator[Any]) -> Any:
        items = tuple(part.assemble(numbers) for part in self.parts)
        return items if self.keys is None else dict(zip(self.keys, items, strict=True))
