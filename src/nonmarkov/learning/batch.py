"""Runs that share one thread: their tables, and what is recorded of them on the way."""

import threading
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from nonmarkov.arrays import Floats, Ints, unshared
from nonmarkov.errors import InputError
from nonmarkov.learning.kernel import LANE, SLOWEST_DECAY, Learner, learn_until
from nonmarkov.learning.rules import Rules
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampling import sampler_for
from nonmarkov.progress import Slices
from nonmarkov.random_bits import streams
from nonmarkov.states.key_index import key_index, keys_in
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker

MOST_CELLS = 400_000_000
"""Of all runs' tables together. Each takes 16 bytes."""
_FIRST_ROOM = 256


def require_room(runs: int, states: int, actions: int) -> None:
    if runs * states * actions > MOST_CELLS:
        raise InputError(
            f"{runs:,} runs of {states:,} states and {actions:,} actions need more than "
            f"{MOST_CELLS:,} table cells; use a smaller state map or fewer runs"
        )


class Batch:
    def __init__(
        self,
        process: Process,
        state_map: BoundMap,
        rules: Rules,
        seeds: Sequence[np.random.SeedSequence],
        initial: Floats,
        all_runs: int,
    ) -> None:
        self._rules, self._initial, self._all_runs = rules, initial, all_runs
        self._shape = (len(seeds), process.actions.size)
        self._sampler = sampler_for(process, seeds)
        room = _FIRST_ROOM if isinstance(state_map, OpenMap) else 0
        self._tracker = state_map.tracker(len(seeds), room)
        lanes = unshared(len(seeds), LANE)
        lanes["rate"] = rules.rate or SLOWEST_DECAY
        self._learner = Learner(
            *self._blank_tables(state_map.size + room),
            lanes.view(np.recarray),
            streams(seeds, purpose=1),
            unshared(1, np.int64),
        )
        self.totals: list[Floats] = []
        """At each checkpoint, [3, lane]: reward, values promised at starts, and starts."""
        self.snapshots: list[Floats] = []

    @property
    def steps(self) -> int:
        return int(self._learner.clock[0])

    @property
    def keys(self) -> Floats:
        """The states that an open map has met."""
        return keys_in(cast("OpenTracker", self._tracker).known)

    @property
    def tables(self) -> Floats:
        return self._learner.averaged if self._rules.averages else self._learner.q

    @property
    def visits(self) -> Floats:
        return self._learner.visits

    def run(
        self, checkpoints: Ints, snapshots: bool, stop: threading.Event, tick: Callable[[], None]
    ) -> None:
        slices, lanes = Slices(), np.asarray(self._learner.lanes)
        for checkpoint in checkpoints.tolist():
            while self.steps < checkpoint:
                if stop.is_set():
                    return
                with slices as length:
                    until = min(self.steps + length, checkpoint)
                    learn_until(self._sampler, self._tracker, self._learner, self._rules, until)
                if self.steps < until:
                    self._grow()
                tick()
            self.totals.append(np.array([lanes["earned"], lanes["promised"], lanes["episodes"]]))
            if snapshots:
                self.snapshots.append(self.tables.copy())

    def _blank_tables(self, states: int) -> tuple[Floats, Floats, Floats]:
        lanes, actions = self._shape
        require_room(self._all_runs, states, actions)
        shape = (lanes, states, actions)
        q = unshared(shape, np.float64, self._initial)
        averaged = unshared(shape, np.float64, q) if self._rules.averages else np.zeros((0, 0, 0))
        return q, unshared(shape, np.float64), averaged

    def _grow(self) -> None:
        keys, old = self.keys, self._learner
        states = 2 * old.q.shape[1]
        grown = self._blank_tables(states)
        for table, before in zip(grown, old[:3], strict=True):
            table[:, : before.shape[1]] = before
        self._learner = Learner(*grown, *old[3:])
        tracker = cast("OpenTracker", self._tracker)
        self._tracker = tracker._replace(known=key_index(keys, states - len(keys)))
