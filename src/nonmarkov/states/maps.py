"""The contract of a state map, the papers' φ.

A `StateMap` is what a user writes. Bound to a process, it makes trackers. A tracker follows the
history and reads out the state's number; it may remember far more than the states tell apart.
"""

from abc import ABC, abstractmethod
from typing import Any, Protocol, Self

import numpy as np

from nonmarkov.arrays import MOST_EXACT, Floats, Ints
from nonmarkov.errors import InputError, whole_number
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Finite
from nonmarkov.states.key_index import KeyIndex

ENDLESS_ROOM = 2**62


class Tracker(Protocol):
    """A `struct` with a lane for each copy of the process. See `Sampler` for the arguments."""

    @property
    def memory(self) -> Any:
        """[lane, cell]: all that the tracker knows of the history."""

    def begin(self, lane: int, symbol: int, fields: Floats) -> int: ...

    def advance(
        self, lane: int, action: int, symbol: int, reward: float, fields: Floats
    ) -> int: ...

    def spare(self) -> int:
        """How many more states it can number. Past that, new states share the next number."""


class OpenTracker(Tracker, Protocol):
    @property
    def known(self) -> KeyIndex: ...

    def _replace(self, *, known: KeyIndex) -> Self: ...


class StateMap(ABC):
    @abstractmethod
    def bind(self, interface: Interface) -> "BoundMap":
        """Fits the map to a process, or raises `InputError`."""


class BoundMap(StateMap):
    """A map that fits a process. Its states are numbered from 0 to `size`."""

    runs_as_python = False
    reads_rewards = False
    shows_observation = False
    """Whether the state is known to tell the last observation."""
    by_observation: Ints | None = None
    """The state of each observation, if the map is known to read nothing else."""
    has_finite_memory = True
    """False if it is known that no history leads the tracker back to where it has been."""

    def __init__(self, source: StateMap, interface: Interface, size: int) -> None:
        self.source, self.interface, self.size = source, interface, size

    def bind(self, interface: Interface) -> "BoundMap":
        return self.source.bind(interface)

    @abstractmethod
    def tracker(self, lanes: int = 1, room: int = 0) -> Tracker:
        """`room` is for states beyond `size`, which only an `OpenMap` can meet."""

    def lone_tracker(self, room: int) -> tuple[Tracker, Any]:
        """A tracker of one lane, and the array or list in which it keeps the history's traces."""
        tracker = self.tracker(1, room)
        return tracker, tracker.memory

    def rewindable_tracker(self, room: int) -> Tracker:
        """A tracker of one lane that goes back to a history when its `memory` is put back."""
        return self.tracker(1, room)

    @abstractmethod
    def label(self, state: int) -> Any:
        """The state in the user's terms."""

    @abstractmethod
    def number(self, label: Any) -> int:
        """The inverse of `label`."""

    def name(self, state: int) -> str:
        return str(self.label(state))

    def __repr__(self) -> str:
        return repr(self.source)

    def __str__(self) -> str:
        return str(self.source)


class OpenMap(BoundMap):
    """A map whose states are found by meeting them. `keys` has a row for each that is known."""

    def __init__(self, source: StateMap, interface: Interface, width: int) -> None:
        super().__init__(source, interface, size=0)
        if isinstance(seen := interface.observations, Finite):
            whole_number("the number of observations", seen.count, most=MOST_EXACT)
        self.keys: Floats = np.empty((0, width))
        self._numbers: dict[Any, int] = {}

    def knowing(self, keys: Floats) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), keys=keys, size=len(keys), _numbers={})
        return other

    @abstractmethod
    def tracker(self, lanes: int = 1, room: int = 0) -> OpenTracker: ...

    def number(self, label: Any) -> int:
        if not self._numbers:
            self._numbers = {self.label(state): state for state in range(self.size)}
        if label not in self._numbers:
            example = f"; states look like {self.label(0)!r}" if self.size else ""
            raise InputError(f"the state {label!r} was never met{example}")
        return self._numbers[label]
