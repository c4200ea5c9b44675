"""Spaces as JSON. Whatever is restored is a space whose values can all be built and read."""

import math
from dataclasses import fields
from typing import Any

import numpy as np

from nonmarkov.errors import InputError
from nonmarkov.processes.column_spaces import Columns, Listed, Range
from nonmarkov.processes.spaces import Array, Finite, Group, Interval, Space

DEEPEST_SPACE = 50
_WIDEST = 2**64
_MOST_AXES = 64  # NumPy's own


def describe_space(space: Any) -> Any:
    if isinstance(space, Space):
        settings = {part.name: getattr(space, part.name) for part in fields(space)}  # type: ignore[arg-type]
        return {"kind": type(space).__name__} | {
            name: describe_space(value) for name, value in settings.items()
        }
    return list(map(describe_space, space)) if isinstance(space, tuple) else space


def tuples(value: Any) -> Any:
    """JSON has only lists."""
    return tuple(map(tuples, value)) if isinstance(value, list) else value


def restore_space(stored: Any, depth: int = 0) -> Space:
    """Raises `ValueError` or `TypeError` for a description that no space has."""
    if depth > DEEPEST_SPACE:
        raise InputError(f"a space may nest {DEEPEST_SPACE} deep")
    match stored:
        case {"kind": "Finite", "count": int(count), "start": int(start), "names": names}:
            is_named = _are_distinct(names, count) and all(isinstance(n, str) for n in names)
            if 0 < count <= _WIDEST and abs(start) <= _WIDEST and (names is None or is_named):
                return Finite(int(count), int(start), tuples(names))
        case {"kind": "Interval", "low": int(low) | float(low), "high": int(high) | float(high)}:
            if not low > high:
                return Interval(float(low), float(high))
        case {"kind": "Array", "elements": [*items], "shape": [*shape], "dtype": str(dtype)}:
            elements: Any = tuple(restore_space(item, depth + 1) for item in items)
            if _is_shape(shape, len(elements)) and _holds(np.dtype(dtype), set(elements)):
                return Array(elements, tuple(shape), dtype)
        case {"kind": "Group", "parts": [*parts], "keys": keys}:
            if keys is None or _are_distinct(keys, len(parts)):
                return Group(tuple(restore_space(part, depth + 1) for part in parts), tuples(keys))
        case {"kind": "Range" as kind} | {"kind": "Columns" as kind, "keys": [_, *_]}:
            base, own = ("Finite", Range) if kind == "Range" else ("Group", Columns)
            plain = restore_space(stored | {"kind": base}, depth)
            return own(*(getattr(plain, part.name) for part in fields(own)))
        case {"kind": "Listed", "values": [_, *_] as values, "takes_nearest": bool(nearest)}:
            is_plain = all(isinstance(value, str | int | float | None) for value in values)
            if is_plain and _are_distinct(values, len(values)):
                return Listed.of_values(values, nearest)
    raise ValueError("an impossible space")


def _are_distinct(names: Any, count: int) -> bool:
    return isinstance(names, list) and len(set(tuples(names))) == len(names) == count


def _is_shape(shape: list[Any], size: int) -> bool:
    is_plain = all(type(length) is int and 0 <= length < 2**31 for length in shape)
    return is_plain and len(shape) <= _MOST_AXES and np.empty(size).reshape(shape).size == size


def _holds(dtype: np.dtype[Any], elements: set[Space]) -> bool:
    if dtype.kind not in "biuf":
        return False
    least, most = 0.0, 1.0
    if dtype.kind != "b":
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        least, most = np.array([limits.min, limits.max], dtype).tolist()
    ends: list[float] = []
    for element in elements:
        if isinstance(element, Listed):
            kinds = int | float if dtype.kind == "f" else int
            if not all(isinstance(value, kinds) for value in element.values):
                return False
            ends += element.values
        elif isinstance(element, Finite):
            ends += [element.start, element.start + element.count - 1]
        elif isinstance(element, Interval) and dtype.kind == "f":
            ends += filter(math.isfinite, (element.low, element.high))
        else:
            return False
    return all(least <= end <= most for end in ends)
