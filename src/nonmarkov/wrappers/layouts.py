"""Lays out an observation and the digits so far, in forms that neural learners take as they are.

The digits are one-hot: first the position of the next digit, then each digit already chosen.
"""

import copy
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from nonmarkov.actions.codes import Code
from nonmarkov.errors import InputError

MOST_ONE_HOT = 4096
DIGITS_KEY = "digits"

Path = tuple[Any, ...]


def layout_for(space: spaces.Space[Any], code: Code, flatten: bool | None) -> "Flat | Keyed":
    """By default `Flat`, unless the space is a `Dict`, or holds an image or a long one-hot."""
    if flatten is None:
        suits = all(_suits_a_vector(leaf) for _, leaf in _leaves(space))
        flatten = suits and not isinstance(space, spaces.Dict)
    if flatten and not space.is_np_flattenable:
        raise InputError(f"the observation space {space} cannot be flattened")
    return Flat(space, code) if flatten else Keyed(space, code)


class Flat:
    """One float32 vector: the flattened observation, then the digits."""

    def __init__(self, real: spaces.Space[Any], code: Code) -> None:
        own, width = _float_box(real), _digits_width(code)
        low = np.append(own.low, np.zeros(width, dtype=np.float32))
        high = np.append(own.high, np.ones(width, dtype=np.float32))
        self.space: spaces.Space[Any] = spaces.Box(low, high)
        self._real, self._first = real, own.shape[0]
        self._one_hots = _one_hots(real)
        self._start(code, len(low))

    def _start(self, code: Code, size: int) -> None:
        self._base, self._chosen = code.base, self._first + code.digits
        self._vector = np.zeros(size, dtype=np.float32)
        self._cells: Any = self._vector.data  # assigns several times faster than the array

    def arrive(self, observation: Any) -> Any:
        """After a real step."""
        self._vector.fill(0)
        cells, one_hots = self._cells, self._one_hots
        try:
            if not one_hots:
                self._vector[: self._first] = _flattened(self._real, observation)
            elif type(observation) is int and len(one_hots) == 1:
                cells[one_hots[0][observation]] = 1.0
            else:
                values = np.asarray(observation).ravel().tolist()
                for places, value in zip(one_hots, values, strict=True):
                    cells[places[value]] = 1.0
        except (LookupError, ValueError):
            raise InputError(f"the observation {observation!r} is not in {self._real}") from None
        cells[self._first] = 1.0
        return self._vector.copy()

    def choose(self, position: int, digit: int) -> Any:
        """After any digit but the last."""
        cells, at = self._cells, self._first + position
        cells[at], cells[at + 1] = 0.0, 1.0
        cells[self._chosen + position * self._base + digit] = 1.0
        return self._vector.copy()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cells"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _cells=state["_vector"].data)


class Keyed(Flat):
    """A `Dict` with no nesting: each part of the observation under its path, and the digits."""

    def __init__(self, real: spaces.Space[Any], code: Code) -> None:
        leaves = list(_leaves(real))
        keys = ["/".join(map(str, path)) or "observation" for path, _ in leaves]
        if len({*keys, DIGITS_KEY}) <= len(keys):
            raise InputError(
                f"the observation's keys {keys} must differ, and not be {DIGITS_KEY!r}"
            )
        self._parts = dict(zip(keys, leaves, strict=True))
        parts = {key: _keyed_space(leaf) for key, (_, leaf) in self._parts.items()}
        self.space = spaces.Dict({**parts, DIGITS_KEY: spaces.Box(0, 1, (_digits_width(code),))})
        self._first = 0
        self._seen: dict[str, Any] = {}
        self._start(code, _digits_width(code))

    def arrive(self, observation: Any) -> Any:
        for key, (path, leaf) in self._parts.items():
            part = observation
            for step in path:
                part = part[step]
            self._seen[key] = _keyed_value(leaf, part)
        self._vector.fill(0)
        self._cells[0] = 1.0
        return self._with(self._vector.copy())

    def choose(self, position: int, digit: int) -> Any:
        return self._with(Flat.choose(self, position, digit))

    def _with(self, digits: Any) -> Mapping[str, Any]:
        shown = {DIGITS_KEY: digits}
        for key, part in self._seen.items():
            shown[key] = part if type(part) is int else copy.deepcopy(part)
        return shown


def _one_hots(space: spaces.Space[Any]) -> list[dict[int, int]]:
    """For each field, where each of its values is marked. Gymnasium's `flatten` is far slower."""
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return []
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    places = itertools.count()
    return [
        {value: next(places) for value in range(start, start + count)}
        for start, count in zip(np.ravel(space.start).tolist(), counts, strict=True)
    ]


def _digits_width(code: Code) -> int:
    return code.digits + (code.digits - 1) * code.base


def _leaves(space: spaces.Space[Any], path: Path = ()) -> Iterator[tuple[Path, spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _suits_a_vector(leaf: spaces.Space[Any]) -> bool:
    if isinstance(leaf, spaces.Box):
        return len(leaf.shape) < 3
    if isinstance(leaf, spaces.Discrete):
        return bool(leaf.n <= MOST_ONE_HOT)
    return leaf.is_np_flattenable


def _float_box(space: spaces.Space[Any]) -> spaces.Box:
    box = spaces.flatten_space(space)
    assert isinstance(box, spaces.Box)
    with np.errstate(over="ignore"):
        return spaces.Box(box.low.astype(np.float32), box.high.astype(np.float32))


def _flattened(space: spaces.Space[Any], value: Any) -> Any:
    return np.array(spaces.flatten(space, value), dtype=np.float32)


def _keyed_space(leaf: spaces.Space[Any]) -> spaces.Space[Any]:
    if isinstance(leaf, spaces.Discrete):
        return spaces.Discrete(leaf.n)
    return copy.deepcopy(leaf) if _stays(leaf) else _float_box(leaf)


def _keyed_value(leaf: spaces.Space[Any], part: Any) -> Any:
    if isinstance(leaf, spaces.Discrete):
        return int(part) - int(leaf.start)
    return copy.deepcopy(part) if _stays(leaf) else _flattened(leaf, part)


def _stays(leaf: spaces.Space[Any]) -> bool:
    return bool(leaf.shape) if isinstance(leaf, spaces.Box) else not leaf.is_np_flattenable
