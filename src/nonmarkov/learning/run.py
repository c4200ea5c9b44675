"""One run of Q-learning: its table, and what is recorded of it on the way."""

from collections.abc import Callable
from typing import cast

import numpy as np

from nonmarkov.arrays import Floats, Ints, unshared
from nonmarkov.errors import InputError
from nonmarkov.learning.kernel import LANE, SLOWEST_DECAY, TALLY, Learner, learn_until
from nonmarkov.learning.rules import Rules
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampling import sampler_for
from nonmarkov.progress import Slices
from nonmarkov.random_bits import stream
from nonmarkov.states.key_index import key_index, keys_in
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker

MOST_CELLS = 300_000_000
"""Of all runs' tables together. Each takes 24 bytes."""
_FIRST_ROOM = 256


def require_room(runs: int, states: int, actions: int) -> None:
    if runs * states * actions > MOST_CELLS:
        raise InputError(
            f"{runs:,} runs of {states:,} states and {actions:,} actions need more than "
            f"{MOST_CELLS:,} table cells; use a smaller state map or fewer runs"
        )


class Run:
    def __init__(
        self,
        process: Process,
        state_map: BoundMap,
        rules: Rules,
        seed: np.random.SeedSequence,
        lanes: int,
        initial: Floats,
        all_runs: int,
    ) -> None:
        self._rules, self._initial, self._all_runs = rules, initial, all_runs
        self._n_actions = process.actions.size
        self._sampler = sampler_for(process, seed, lanes)
        room = _FIRST_ROOM if isinstance(state_map, OpenMap) else 0
        self._tracker = state_map.tracker(lanes, room)
        self._tally = unshared(1, TALLY)
        self._tally["rate"] = rules.rate or SLOWEST_DECAY
        self._learner = Learner(
            *self._blank_tables(state_map.size + room),
            cast("np.recarray", unshared(lanes, LANE)),
            cast("np.recarray", self._tally),
            stream(seed, purpose=1),
        )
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

    @property
    def table(self) -> Floats:
        return self._learner.averaged if self._rules.averages else self._learner.q

    @property
    def visits(self) -> Floats:
        return self._learner.visits

    def learn(self, checkpoints: Ints, snapshots: bool, goes_on: Callable[[int], bool]) -> None:
        """Asks `goes_on(steps so far)` about ten times a second."""
        slices, lanes, steps = Slices(), len(self._learner.lanes), self.steps
        for checkpoint in checkpoints.tolist():
            while steps < checkpoint:
                if not goes_on(steps):
                    return
                with slices as length:
                    # Whole rounds of the lanes, so that where slices end changes nothing.
                    until = min(steps + (length // lanes + 1) * lanes, checkpoint)
                    learn_until(self._sampler, self._tracker, self._learner, self._rules, until)
                if (steps := self.steps) < until:
                    self._grow()
            self.tallies.append(self._tally.item())
            if snapshots:
                self.snapshots.append(self.table.copy())

    def _blank_tables(self, states: int) -> tuple[Floats, Floats, Floats]:
        require_room(self._all_runs, states, self._n_actions)
        shape = (states, self._n_actions)
        q = unshared(shape, np.float64, self._initial)
        averaged = unshared(shape, np.float64, q) if self._rules.averages else q[:0]
        return q, unshared(shape, np.float64), averaged

    def _grow(self) -> None:
        keys, old = self.keys, self._learner
        states = 2 * len(old.q)
        grown = self._blank_tables(states)
        for table, before in zip(grown, old[:3], strict=True):
            table[: len(before)] = before
        self._learner = Learner(*grown, *old[3:])
        tracker = cast("OpenTracker", self._tracker)
        self._tracker = tracker._replace(known=key_index(keys, states - len(keys)))
