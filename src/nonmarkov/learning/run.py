"""Runs of Q-learning: what is recorded of each on the way, and how they share threads.

Each run has its own random numbers, so the result does not depend on the number of threads.
"""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, cast

import numpy as np

from nonmarkov.arrays import Floats, Ints, unshared
from nonmarkov.errors import whole_number
from nonmarkov.learning.kernel import SLOWEST_DECAY, TALLY, Learner, Table, lane_type, learn_until
from nonmarkov.learning.result import Curve
from nonmarkov.learning.rules import Rules
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampler import Sampler
from nonmarkov.processes.sampling import runs_as_python
from nonmarkov.progress import Slices, bar
from nonmarkov.random_bits import stream
from nonmarkov.states.key_index import key_index, keys_in
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker, Tracker

MOST_RUNS = 100_000
_CHECKPOINTS = 100
_FIRST_ROOM = 256


class Keeper(ABC):
    """Owns a table, and does for it in Python what a kernel cannot."""

    action_type: type = np.int64
    table: Table
    pause = 2**62
    """The step at which it must next be tended."""

    @abstractmethod
    def tend(self, tracker: Tracker, states: int, steps: int) -> "Keeper":
        """Makes room for so many states and another step. Returns the keeper to go on with."""

    def snapshot(self) -> Floats:
        raise NotImplementedError("only a flat table has snapshots")


class Run:
    def __init__(
        self,
        sampler: Sampler,
        state_map: BoundMap,
        keeper: Keeper,
        rules: Rules,
        seed: np.random.SeedSequence,
        lanes: int = 1,
    ) -> None:
        self._sampler, self._rules = sampler, rules
        room = _FIRST_ROOM if isinstance(state_map, OpenMap) else 0
        self._tracker, self._states = state_map.tracker(lanes, room), state_map.size + room
        self._tally = unshared(1, TALLY)
        self._tally["rate"] = rules.rate or SLOWEST_DECAY
        self._learner = Learner(
            cast("np.recarray", unshared(lanes, lane_type(keeper.action_type))),
            cast("np.recarray", self._tally),
            stream(seed, purpose=1),
        )
        self.keeper = keeper.tend(self._tracker, self._states, 0)
        self.tallies: list[tuple[float, ...]] = []
        """A `TALLY` for each checkpoint reached."""
        self.snapshots: list[Floats] = []

    @property
    def steps(self) -> int:
        return int(self._tally.item()[0])

    @property
    def keys(self) -> Floats:
        """The states that an open map has met."""
        return keys_in(cast("OpenTracker", self._tracker).known)

    def learn(self, checkpoints: Ints, snapshots: bool, goes_on: Callable[[int], bool]) -> None:
        """Asks `goes_on(steps so far)` about ten times a second."""
        slices, learner, steps = Slices(), self._learner, self.steps
        lanes = len(learner.lanes)
        for checkpoint in checkpoints.tolist():
            while steps < checkpoint:
                if not goes_on(steps):
                    return
                table, last = self.keeper.table, min(checkpoint, self.keeper.pause)
                with slices as length:
                    # Whole rounds of the lanes, so that where slices end changes nothing.
                    until = min(steps + (length // lanes + 1) * lanes, last)
                    learn_until(self._sampler, self._tracker, table, learner, self._rules, until)
                if (steps := self.steps) < until and self._tracker.spare() < 2 * lanes:
                    self._grow()
                self.keeper = self.keeper.tend(self._tracker, self._states, steps)
            self.tallies.append(self._tally.item())
            if snapshots:
                self.snapshots.append(self.keeper.snapshot())

    def _grow(self) -> None:
        keys, self._states = self.keys, 2 * self._states
        tracker = cast("OpenTracker", self._tracker)
        self._tracker = tracker._replace(known=key_index(keys, self._states - len(keys)))


def checkpoints_to(steps: int) -> Ints:
    checkpoints = np.unique(np.arange(1, _CHECKPOINTS + 1) * steps // _CHECKPOINTS)
    return checkpoints[checkpoints > 0]


def threads_for(process: Process, state_map: BoundMap, threads: int | None) -> int:
    threads = whole_number("threads", (os.cpu_count() or 1) if threads is None else threads)
    return 1 if runs_as_python(process) or state_map.runs_as_python else threads


def run_all(group: list[Run], checkpoints: Ints, snapshots: bool, threads: int) -> None:
    steps, stop = int(checkpoints[-1]), threading.Event()
    with bar("Learning", len(group) * steps) as show:
        if threads == 1 or len(group) <= 1:
            # A user's Python code stays on the thread that it was made for.
            for place, run in enumerate(group):

                def goes_on(done: int, before: int = place * steps) -> bool:
                    show(before + done)
                    return True

                run.learn(checkpoints, snapshots, goes_on)
            return
        with ThreadPoolExecutor(threads) as pool:
            try:
                pending = {
                    pool.submit(run.learn, checkpoints, snapshots, lambda done: not stop.is_set())
                    for run in group
                }
                while pending:
                    finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                    for job in finished:
                        job.result()
                    show(sum(run.steps for run in group))
            finally:
                stop.set()


def common_states(state_map: BoundMap, group: list[Run]) -> tuple[BoundMap, list[Any]]:
    """The map with every state met and, for each run, its states' numbers there or a slice."""
    if not isinstance(state_map, OpenMap):
        return state_map, [slice(None)] * len(group)
    # Each run numbered the states as it met them. Sorting gives one order to all.
    met = [run.keys for run in group]
    keys, merged = np.unique(np.vstack(met), axis=0, return_inverse=True)
    ends = np.cumsum([len(own) for own in met])[:-1]
    return state_map.knowing(keys), np.split(merged.ravel(), ends)


def curve_of(group: list[Run], checkpoints: Ints) -> Curve:
    reached = min(len(run.tallies) for run in group)
    steps = checkpoints[:reached]
    tallies = np.array([run.tallies[:reached] for run in group], dtype=TALLY)
    earned, promised, starts = (
        np.diff(tallies[name], prepend=0) for name in ("earned", "promised", "episodes")
    )
    latest = np.maximum.accumulate(np.where(starts > 0, np.arange(reached), 0), axis=1)
    start_value = np.take_along_axis(promised / np.maximum(starts, 1), latest, axis=1)
    q = None
    if reached and all(len(run.snapshots) >= reached for run in group):
        q = np.array([run.snapshots[:reached] for run in group])
    return Curve(steps, earned / np.diff(steps, prepend=0), start_value, q)
