"""Follows one history from Python, in the process's own spaces."""

from typing import Any

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.compiling import kernel
from nonmarkov.errors import InputError
from nonmarkov.processes.converting import observation_reader
from nonmarkov.processes.sampler import UNOBSERVED
from nonmarkov.states.maps import BoundMap, OpenMap, Tracker


@kernel
def _follow(tracker: Tracker, action: int, symbol: int, reward: float, fields: Floats) -> int:
    if action < 0:
        return tracker.begin(0, symbol, fields)
    return tracker.advance(0, action, symbol, reward, fields)


class Follower:
    """Both methods return the state's number. With no `room` left, new states share one.

    `memory` is all that it knows of the history. Assign to `memory[:]` to take up another's.
    """

    def __init__(self, state_map: BoundMap, room: int = 0) -> None:
        self.tracker, self.memory = state_map.lone_tracker(room)
        self._interface = state_map.interface
        self._fields = np.zeros((1, len(self._interface.observations.fields)))
        self._read = observation_reader(self._interface.observations, self._fields[0])
        # A few lookups run faster as Python than a call into compiled code does.
        interpreted = getattr(_follow, "py_func", _follow)
        self._follow = _follow if isinstance(state_map, OpenMap) else interpreted

    def begin(self, observation: Any) -> int:
        if self._interface.observes_start:
            return self.advance(-1, observation, 0.0)
        if observation is not None:
            raise InputError(
                f"episodes open without an observation: pass None, not {observation!r}"
            )
        return self._follow(self.tracker, -1, UNOBSERVED, 0.0, self._fields)

    def advance(self, action: int, observation: Any, reward: float) -> int:
        """`action` is an index."""
        try:
            symbol = self._read(observation)
        except InputError as error:
            raise InputError(f"the observation {error}") from None
        return self._follow(self.tracker, action, symbol, reward, self._fields)
