"""Follows one history from Python, in the process's own spaces."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, kernel_with, routine, signed
from nonmarkov.errors import InputError
from nonmarkov.pinning import call_pinned, pinned
from nonmarkov.processes.converting import observation_reader
from nonmarkov.processes.sampler import UNOBSERVED
from nonmarkov.states.key_index import keys_in
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker, Tracker


@inlined
def _follow(tracker: Tracker, fields: Floats, action: int, symbol: int, reward: float) -> int:
    if action < 0:
        return tracker.begin(0, symbol, fields)
    return tracker.advance(0, action, symbol, reward, fields)


@routine
def _entry(box: Any, action: int, symbol: int, reward_bits: int) -> float:
    tracker, fields = box[0]
    return float(_follow(tracker, fields, action, symbol, np.int64(reward_bits).view(np.float64)))


@kernel_with(_nrt=False)
def _follow_pinned(handle: Ints, action: int, symbol: int, reward: float) -> int:
    return int(call_pinned(handle, action, symbol, signed(np.float64(reward).view(np.int64))))


class Follower:
    """Both methods return the state's number. With no `room` left, new states share one.

    `memory` is all that it knows of the history. Assign to `memory[:]` to take up another's.
    """

    def __init__(self, state_map: BoundMap, room: int = 0) -> None:
        self.tracker, self.memory = state_map.lone_tracker(room)
        self._map, self._interface = state_map, state_map.interface
        fields = np.zeros((1, len(self._interface.observations.fields)))
        self._read = observation_reader(self._interface.observations, fields[0])
        # A few lookups run faster as Python than a call into compiled code does. For other maps,
        # handing over the tracker's arrays at each step would cost more than the step.
        self._follow: Callable[[int, int, float], int] = (
            partial(_follow_pinned, pinned(_entry, (self.tracker, fields)))
            if isinstance(state_map, OpenMap)
            else partial(_follow, self.tracker, fields)
        )

    def __reduce__(self) -> Any:
        """A copy is built anew, or its reader and its handle would work on the original."""
        if not isinstance(self._map, OpenMap):
            return Follower, (self._map,), (self.memory,)
        known = cast("OpenTracker", self.tracker).known
        return Follower, (self._map.knowing(keys_in(known)), known.spare()), (self.memory,)

    def __setstate__(self, state: tuple[Any]) -> None:
        (self.memory[:],) = state

    def begin(self, observation: Any) -> int:
        if self._interface.observes_start:
            return self.advance(-1, observation, 0.0)
        if observation is not None:
            raise InputError(
                f"episodes open without an observation: pass None, not {observation!r}"
            )
        return self._follow(-1, UNOBSERVED, 0.0)

    def advance(self, action: int, observation: Any, reward: float) -> int:
        """`action` is an index."""
        try:
            symbol = self._read(observation)
        except InputError as error:
            raise InputError(f"the observation {error}") from None
        return self._follow(action, symbol, reward)
