"""Describes a Gymnasium space as a `Space` that speaks the same values."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from nonmarkov.errors import InputError
from nonmarkov.processes.spaces import Array, Finite, Group, Interval, Space

MOST_FIELDS = 4096
"""The most numbers in one array. Tables need features, not pixels."""

_FEWEST_PIXELS = 256
_LOWEST = -(2**52)
_USE_FEATURES = (
    "Reduce it to a few features first: "
    "gymnasium.wrappers.TransformObservation(env, features, space)."
)


def from_gymnasium(space: spaces.Space[Any]) -> Space:
    """The same set of values. Raises `InputError` for images, text, graphs and the like."""
    match space:
        case spaces.Discrete():
            return Finite(int(space.n), int(space.start))
        case spaces.MultiDiscrete():
            _require_features(space)
            counts, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
            return _array(space, list(map(Finite, counts, starts)))
        case spaces.MultiBinary():
            _require_features(space)
            return _array(space, [Finite(2)] * math.prod(space.shape))
        case spaces.Box():
            _require_features(space)
            bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
            if np.issubdtype(space.dtype, np.floating):
                return _array(space, [Interval(low, high) for low, high in bounds])
            return _array(space, [_whole_numbers(int(low), int(high)) for low, high in bounds])
        case spaces.Tuple():
            return Group(tuple(map(from_gymnasium, space.spaces)))
        case spaces.Dict():
            return Group(tuple(map(from_gymnasium, space.values())), tuple(space.keys()))
    raise InputError(
        f"a {type(space).__name__} space is not supported; Discrete, MultiDiscrete, MultiBinary, "
        "Box, Tuple and Dict are. Convert it with Gymnasium's TransformObservation or "
        "TransformAction wrapper."
    )


def _whole_numbers(low: int, high: int) -> Finite:
    """Fields count from `low` in floats, so from a far lower one, neighbours would merge."""
    low = max(low, _LOWEST) if high >= 0 else low
    return Finite(high - low + 1, low)


def _require_features(space: spaces.Space[Any]) -> None:
    shape = space.shape or ()
    size = math.prod(shape)
    # Boards of small integers have the shape of an image too, but not its range.
    is_grid = len(shape) > 1 and size >= _FEWEST_PIXELS
    if is_grid and isinstance(space, spaces.Box) and (space.high == 255).all():
        raise InputError(f"a space with the shape {shape} holds images. {_USE_FEATURES}")
    if size > MOST_FIELDS:
        raise InputError(
            f"a space with the shape {shape} has {size:,} numbers, like an image; "
            f"the limit is {MOST_FIELDS:,}. {_USE_FEATURES}"
        )


def _array(space: spaces.Space[Any], elements: list[Finite | Interval]) -> Array:
    return Array(tuple(elements), tuple(map(int, space.shape or ())), np.dtype(space.dtype).name)
