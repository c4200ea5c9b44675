"""Runs of Q-learning: what is recorded of each on the way, and how they share threads.

Each run has its own random numbers, so the result does not depend on the number of threads.
"""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, cast

import numpy as np

from nonmarkov.arrays import Floats, Ints, unshared
from nonmarkov.errors import InputError, Interrupted, playing, whole_number
from nonmarkov.learning.kernel import SLOWEST_DECAY, TALLY, Learner, Table, lane_type, learn_until
from nonmarkov.learning.result import Curve, Learning
from nonmarkov.learning.rules import Rules
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampler import Sampler
from nonmarkov.processes.sampling import fixed_parts, runs_as_python
from nonmarkov.progress import Slices, bar
from nonmarkov.random_bits import stream
from nonmarkov.states.key_index import key_index, keys_in
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker, Tracker

_CURVE_POINTS = 100
_ENDLESS = 2**62
_FIRST_ROOM = 256
_WORTH_KEEPING = 1000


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
        name: str,
        sampler: Sampler,
        state_map: BoundMap,
        keeper: Keeper,
        rules: Rules,
        seed: np.random.SeedSequence,
        lanes: int = 1,
        fixed: tuple[Any, ...] = (),
    ) -> None:
        self.fixed = (*fixed_parts(sampler), *fixed)
        """What a checkpoint leaves out."""
        self._name, self._sampler, self._rules = name, sampler, rules
        self.is_broken_off = False
        room = _FIRST_ROOM if isinstance(state_map, OpenMap) else 0
        self._tracker, self._states = state_map.tracker(lanes, room), state_map.size + room
        self._tally = unshared(1, TALLY)
        self._tally["rate"] = rules.rate or SLOWEST_DECAY
        self._learner = Learner(
            unshared(lanes, lane_type(keeper.action_type)).view(np.recarray),
            self._tally.view(np.recarray),
            stream(seed, purpose=1),
        )
        self.keeper = keeper.tend(self._tracker, self._states, 0)
        self.reached = 0
        """How many points of the curve it has passed."""
        self.tallies = np.zeros(_CURVE_POINTS, TALLY)
        self.snapshots: Floats | None = None

    @property
    def steps(self) -> int:
        return int(self._tally.item()[0])

    @property
    def keys(self) -> Floats:
        """The states that an open map has met."""
        return keys_in(cast("OpenTracker", self._tracker).known)

    @property
    def trace(self) -> list[float]:
        """A few numbers that would differ if any step so far had."""
        lanes = self._learner.lanes.tolist()
        return [*self._tally.item(), *lanes[0], *self._sampler.fields[0].tolist()]

    def learn(
        self, points: Ints, snapshots: bool, goes_on: Callable[[], bool], most: int = _ENDLESS
    ) -> None:
        """Goes on from where it is, to about step `most`. Asks `goes_on` ten times a second."""
        slices, lanes, steps = Slices(), len(self._learner.lanes), self.steps
        for point in points[self.reached :].tolist():
            while steps < point:
                if steps >= most or not goes_on():
                    return
                last = min(point, self.keeper.pause)
                with slices as length:
                    # Whole rounds of the lanes, so that where slices end changes nothing.
                    rounds = min(length, most - steps - 1) // lanes + 1
                    until = min(steps + rounds * lanes, last)
                    self._play(until)
                if (steps := self.steps) < until and self._tracker.spare() < 2 * lanes:
                    self._grow()
                self.keeper = self.keeper.tend(self._tracker, self._states, steps)
            self.tallies[self.reached] = self._tally[0]
            if snapshots:
                values = self.keeper.snapshot()
                if self.snapshots is None:
                    self.snapshots = np.zeros((len(points), *values.shape))
                self.snapshots[self.reached] = values
            self.reached += 1

    def _play(self, until: int) -> None:
        self.is_broken_off, table = True, self.keeper.table
        with playing(self._name, lambda: self.steps):
            learn_until(self._sampler, self._tracker, table, self._learner, self._rules, until)
        self.is_broken_off = False

    def _grow(self) -> None:
        keys, self._states = self.keys, 2 * self._states
        tracker = cast("OpenTracker", self._tracker)
        self._tracker = tracker._replace(known=key_index(keys, self._states - len(keys)))


class Team:
    """Runs of equal length. They go on in turn, or on several threads."""

    def __init__(
        self,
        process: Process,
        state_map: BoundMap,
        runs: list[Run],
        steps: int,
        threads: int | None,
        snapshots: bool = False,
    ) -> None:
        self.name, self.runs, self._snapshots = process.name, runs, snapshots
        self._points, self._steps = curve_points(steps), steps
        self.users_code = (None if isinstance(process, Model) else process, state_map.source)
        self.runs_as_python = runs_as_python(process) or state_map.runs_as_python
        threads = whole_number("threads", (os.cpu_count() or 1) if threads is None else threads)
        # A user's Python code stays on the thread that it was made for.
        self._threads = 1 if self.runs_as_python else min(threads, len(runs))
        self._show: Callable[[float], None] = lambda done: None

    @property
    def place(self) -> int:
        """Of the first run that has steps left, or of the last."""
        unfinished = (place for place, run in enumerate(self.runs) if run.steps < self._steps)
        return next(unfinished, len(self.runs) - 1)

    @property
    def is_done(self) -> bool:
        return self.runs[self.place].steps == self._steps

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        with bar("Learning", len(self.runs) * self._steps) as self._show:
            yield

    def take(self, steps: int) -> None:
        """Some more steps of the run under way."""
        place = self.place
        self.reach(place, self.runs[place].steps + steps)

    def reach(self, place: int, steps: int, pauses: Callable[[], bool] = lambda: False) -> None:
        """Finishes the runs before this one, in turn, and takes it to so many steps."""
        for own, run in enumerate(self.runs[: place + 1]):

            def goes_on(run: Run = run, before: int = own * self._steps) -> bool:
                self._show(before + run.steps)
                return not pauses()

            run.learn(self._points, self._snapshots, goes_on, steps if own == place else _ENDLESS)
            if run.steps < self._steps:
                return

    def advance(self, pauses: Callable[[], bool] = lambda: False) -> float:
        """To the end, or until it `pauses`. Returns how long threads then waited for the last."""
        if self._threads == 1:
            self.reach(len(self.runs) - 1, _ENDLESS, pauses)
            return 0.0
        stop, stops = threading.Event(), []

        def goes_on() -> bool:
            if not (stop.is_set() or pauses()):
                return True
            stops.append(time.monotonic())
            return False

        with ThreadPoolExecutor(self._threads) as pool:
            try:
                pending = {
                    pool.submit(run.learn, self._points, self._snapshots, goes_on)
                    for run in self.runs
                }
                while pending:
                    finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
                    for job in finished:
                        job.result()
                    self._show(sum(run.steps for run in self.runs))
            finally:
                stop.set()
        return time.monotonic() - stops[0] if stops else 0.0


@contextmanager
def keeping_tables(group: list[Run], gather: Callable[[list[Run]], Learning]) -> Iterator[None]:
    """Ctrl-C, or a late fault of the process, leaves with what the runs had learned."""
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupted(gather([run for run in group if run.steps] or group)) from None
    except InputError as fault:
        kept = [run for run in group if run.steps >= _WORTH_KEEPING]
        if kept and any(run.is_broken_off for run in group):
            fault.result = gather(kept)
        raise


def curve_points(steps: int) -> Ints:
    points = np.unique(np.arange(1, _CURVE_POINTS + 1) * steps // _CURVE_POINTS)
    return points[points > 0]


def common_states(state_map: BoundMap, group: list[Run]) -> tuple[BoundMap, list[Any]]:
    """The map with every state met and, for each run, its states' numbers there or a slice."""
    if not isinstance(state_map, OpenMap):
        return state_map, [slice(None)] * len(group)
    # Each run numbered the states as it met them. Sorting gives one order to all.
    met = [run.keys for run in group]
    keys, merged = np.unique(np.vstack(met), axis=0, return_inverse=True)
    ends = np.cumsum([len(own) for own in met])[:-1]
    return state_map.knowing(keys), np.split(merged.ravel(), ends)


def curve_of(group: list[Run], length: int) -> Curve:
    reached = min(run.reached for run in group)
    steps = curve_points(length)[:reached]
    tallies = np.array([run.tallies[:reached] for run in group], dtype=TALLY)
    earned, promised, starts = (
        np.diff(tallies[name], prepend=0) for name in ("earned", "promised", "episodes")
    )
    latest = np.maximum.accumulate(np.where(starts > 0, np.arange(reached), 0), axis=1)
    start_value = np.take_along_axis(promised / np.maximum(starts, 1), latest, axis=1)
    snapshots = [run.snapshots[:reached] for run in group if run.snapshots is not None]
    q = np.array(snapshots) if reached and snapshots else None
    return Curve(steps, earned / np.diff(steps, prepend=0), start_value, q)
