"""Converts a space's values at every step, as `flatten` and `value` do but several times faster.

Values of the usual types are copied whole and checked in one compiled pass. Any other value goes
to `flatten`, which reads it or names its fault.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.compiling import kernel_with
from nonmarkov.processes.column_spaces import Listed
from nonmarkov.processes.sampler import MOST_SYMBOLS
from nonmarkov.processes.spaces import Array, Finite, Group, Space

_EXACT = 2**52
"""Whole numbers up to this size are the same as floats."""
_KEPT_ARRAYS = 4096
_START, _COUNT, _STRIDE = range(3)


def observation_reader(space: Space, fields: Floats) -> Callable[[Any], int]:
    """A function from an observation to its symbol. It copies the observation into `fields`."""
    if isinstance(space, Finite):
        return space.index
    has_symbols = space.is_finite and space.size <= MOST_SYMBOLS

    def read_any(observation: Any) -> int:
        fields[:] = space.flatten(observation)
        return space.index(observation) if has_symbols else 0

    if any(isinstance(field, Listed) for field in space.fields):  # Its values are no positions.
        return read_any

    ranges = [(f.start, f.count) if isinstance(f, Finite) else (0, 0) for f in space.fields]
    if not ranges or any(abs(start) + count > _EXACT for start, count in ranges):
        return read_any
    limits = np.zeros((len(ranges), 3))
    limits[:, :_STRIDE] = ranges
    if has_symbols:
        limits[:, _STRIDE] = space.size / np.cumprod(space.sizes)
    copy = _copier(space, fields)

    def read(observation: Any) -> int:
        try:
            copy(observation)
        except (TypeError, ValueError, LookupError, AttributeError):
            return read_any(observation)
        symbol = _symbol(fields, limits)
        return symbol if symbol >= 0 else read_any(observation)

    return read


def _copier(space: Space, fields: Floats) -> Callable[[Any], None]:
    cells: Any = fields.data  # assigns several times faster than the array
    if isinstance(space, Array):
        shape, view = space.shape, fields.reshape(space.shape)

        def copy_array(value: Any) -> None:
            if value.shape != shape or value.dtype.kind not in "biuf":
                raise TypeError
            view[...] = value

        return copy_array
    if not isinstance(space, Group):
        return lambda value: cells.__setitem__(0, value)
    numbers, others, at, count = [], [], 0, len(space.parts)
    for key, part in zip(space.keys or range(count), space.parts, strict=True):
        if isinstance(part, Array | Group):
            others.append((key, _copier(part, fields[at : at + len(part.fields)])))
        else:
            numbers.append((key, at))
        at += len(part.fields)

    def copy_group(value: Any) -> None:
        if len(value) != count:
            raise TypeError
        for key, place in numbers:
            cells[place] = value[key]
        for key, copy in others:
            copy(value[key])

    return copy_group


@kernel_with(_nrt=False)
def _symbol(fields: Floats, limits: Floats) -> int:
    """Also makes each finite field count from 0. Negative if a field is outside its space."""
    symbol = 0.0
    for at in range(len(fields)):
        fields[at] = number = fields[at] - limits[at, _START]
        if limits[at, _COUNT]:
            if not 0 <= number < limits[at, _COUNT] or number != np.floor(number):
                return -1
            symbol += number * limits[at, _STRIDE]
        elif np.isnan(number):
            return -1
    return int(symbol)


def value_maker(space: Space) -> Callable[[int], Any]:
    """`space.value`. Each call gives a fresh object, which the environment may change."""
    if isinstance(space, Array):
        kept = lru_cache(_KEPT_ARRAYS)(space.value)
        return lambda index: kept(index).copy()
    if not isinstance(space, Group):
        return space.value
    parts, stride, keys = [], space.size, space.keys
    for part in space.parts:
        stride //= part.size
        parts.append((value_maker(part), stride, part.size))

    def make(index: int) -> Any:
        items = [value(index // step % size) for value, step, size in parts]
        return tuple(items) if keys is None else dict(zip(keys, items, strict=True))

    return make
