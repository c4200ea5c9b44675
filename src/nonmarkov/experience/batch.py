"""Recorded episodes, and what a state map or a feature makes of them.

The test and the search read nothing but a `Batch`, wherever its episodes came from.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.experience.packing import Codes, packed
from nonmarkov.processes.process import Interface
from nonmarkov.processes.sampler import TERMINATED
from nonmarkov.states import Spec
from nonmarkov.states.automata import LastObservation
from nonmarkov.states.columns import Moments, columns
from nonmarkov.states.key_index import keys_in
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker, Tracker

OPENING = -1
"""The action in an episode's first row."""
UNSEEN = 3
"""The status of a last row whose observation was not recorded, after a cut."""
MOST_PAIRS = 4_000_000
"""Of states and actions. States past this limit, or the next, share one number."""
MOST_STATES = 100_000
_SHORTEST_GROUP, _LONGEST_GROUP = 25, 2_000
_ENOUGH_EPISODES, _ENOUGH_GROUPS = 10, 100
_MOST_REMEMBERED = 2_000_000


class Rows(NamedTuple):
    """A row holds what was done, then paid and seen. An episode's rows are adjacent."""

    actions: Ints
    rewards: Floats
    symbols: Ints
    fields: Floats  # [row, field]
    status: Ints
    barred: Bools  # [row, action]: what a mask forbids next; no columns if nothing ever is

    def take(self, rows: Any) -> "Rows":
        return Rows(*(column[rows] for column in self))


@dataclass(frozen=True, eq=False)
class Batch:
    """Arrays "for each step" follow `before`."""

    interface: Interface
    rows: Rows

    @cached_property
    def before(self) -> Ints:
        """The row that each step was taken from. It led to the next row."""
        return np.flatnonzero(self.rows.actions != OPENING) - 1

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(self.rows.actions == OPENING)

    @cached_property
    def lengths(self) -> Ints:
        """The steps in each episode."""
        return np.diff(self.starts, append=len(self.rows.actions)) - 1

    @cached_property
    def episodes(self) -> Ints:
        return np.repeat(np.arange(len(self.starts)), self.lengths)

    @cached_property
    def ages(self) -> Ints:
        return self.before - self.starts[self.episodes]

    @cached_property
    def groups(self) -> Ints:
        """Numbers the runs of steps that count as independent: episodes, or pieces of long ones."""
        length = _LONGEST_GROUP
        if len(self.starts) < _ENOUGH_EPISODES:
            length = min(max(len(self) // _ENOUGH_GROUPS, _SHORTEST_GROUP), length)
        return np.cumsum(self.ages % length == 0)

    @cached_property
    def actions(self) -> Ints:
        return self.rows.actions[self.before + 1]

    @cached_property
    def rewards(self) -> Floats:
        return self.rows.rewards[self.before + 1]

    @cached_property
    def goes_on(self) -> Bools:
        """Whether a known state follows the step. One does after a cut, but not after an end."""
        return self.rows.status[self.before + 1] < TERMINATED

    @cached_property
    def is_last(self) -> Bools:
        """Whether the step is its episode's last."""
        return np.append(self.ages[1:] == 0, True)[: len(self)]

    @cached_property
    def is_blind(self) -> Bools:
        """Whether the process went on after the step, to where the record does not say."""
        return cast("Bools", self.rows.status[self.before + 1] == UNSEEN)

    def __len__(self) -> int:
        return len(self.rows.actions) - len(self.starts)

    def only(self, episodes: Bools) -> "Batch":
        return Batch(self.interface, self.rows.take(np.repeat(episodes, self.lengths + 1)))

    def thinned(self, steps: int) -> "Batch":
        """Evenly spaced episodes, with about this many steps in all."""
        if len(self) <= steps:
            return self
        kept = np.ceil(np.arange(len(self.starts) + 1) * (steps / len(self)))
        sample = self.only(np.diff(kept) > 0)
        return sample.first(steps) if sample.lengths.max() > steps / 2 else sample

    def first(self, steps: int) -> "Batch":
        """About this many steps from the beginning."""
        return self if len(self) <= steps else self.part(self.split(steps)[0])

    def place(self, step: int) -> tuple[int, int]:
        """The row that the step was taken from, and its age."""
        episode = int(np.searchsorted(np.cumsum(self.lengths), step, "right"))
        return step + episode, step + episode - int(self.starts[episode])

    def split(self, steps: int) -> tuple[slice, slice]:
        """The rows up to about this step, and the rest. Only a very long episode is divided."""
        if steps >= len(self):
            return slice(None), slice(0)
        row, age = self.place(steps)
        if age <= steps / 4:
            return slice(row - age), slice(row - age, None)
        return slice(row + 1), slice(row, None)

    def part(self, rows: slice) -> "Batch":
        """If the rows begin within an episode, an episode opens there."""
        taken = self.rows.take(rows)
        if len(taken.actions) and taken.actions[0] != OPENING:
            taken = taken._replace(actions=np.append(OPENING, taken.actions[1:]))
        return Batch(self.interface, taken)

    def copy(self) -> "Batch":
        """One that keeps no larger batch alive."""
        return Batch(self.interface, self.rows.take(np.arange(len(self.rows.actions))))

    def without_blind_steps(self) -> "Batch":
        if not (is_unseen := self.rows.status == UNSEEN).any():
            return self
        is_lone = (self.rows.actions == OPENING) & np.roll(is_unseen, -1)
        return Batch(self.interface, self.rows.take(~(is_unseen | is_lone)))

    def returns(self, gamma: float) -> Floats:
        """Of each episode."""
        paid = self.rewards * gamma**self.ages
        return np.bincount(self.episodes, paid, len(self.starts)).astype(np.float64)

    def returns_to_go(self, gamma: float) -> Floats:
        """From each step, to the last of its episode."""
        return to_go(self.rewards, self.ages, gamma)

    def states(self, state_map: BoundMap) -> tuple[BoundMap, Ints]:
        """The map, knowing the states that it met, and the state in each row."""
        if len(self) > _MOST_REMEMBERED:
            return self._replayed(state_map)
        if (found := self._latest.get(state_map)) is None:
            self._latest.clear()
            found = self._latest[state_map] = self._replayed(state_map)
        return found

    @cached_property
    def _latest(self) -> dict[BoundMap, tuple[BoundMap, Ints]]:
        """The last answer of `states`. A map is often fitted and valued several times in a row."""
        return {}

    def _replayed(self, state_map: BoundMap) -> tuple[BoundMap, Ints]:
        if isinstance(state_map, LastObservation):  # No loop need be compiled for this.
            states = np.where(self.rows.symbols < 0, state_map.size - 1, self.rows.symbols)
            states[self.rows.status >= TERMINATED] = 0
            return state_map, states
        room = max(min(MOST_STATES, MOST_PAIRS // self.interface.actions.size) - state_map.size, 0)
        tracker = state_map.tracker(room=room)
        states = np.zeros(len(self.rows.actions), dtype=np.int64)
        _replay(tracker, self.rows, states)
        if isinstance(state_map, OpenMap):
            state_map = state_map.knowing(keys_in(cast("OpenTracker", tracker).known).copy())
        return state_map, states

    def values(self, feature: str) -> Floats:
        """Of one feature with few values, at each step. Infinity where it has none."""
        state_map, states = self.states(Spec(f"{feature}, 0").bind(self.interface))
        values: Floats = cast("OpenMap", state_map).keys[states[self.before], 0]
        return values

    def codes(self, features: Sequence[str]) -> Codes:
        rows = self.rows.take(self.before)
        moments = Moments(self.ages, rows.actions, rows.symbols, rows.rewards, rows.fields)
        return packed(columns(features, self.interface, moments), len(features), len(self))


def to_go(amounts: Floats, ages: Ints, gamma: float) -> Floats:
    """For each step: the discounted sum from it to the last of its episode."""
    totals = amounts.copy()
    _accumulate(totals, ages, float(gamma))
    return totals


@kernel_with(_nrt=False)
def _accumulate(totals: Floats, ages: Ints, gamma: float) -> None:
    for step in range(len(totals) - 1, 0, -1):
        if ages[step]:
            totals[step - 1] += gamma * totals[step]


@kernel_with(_nrt=False)
def _replay(tracker: Tracker, rows: Rows, states: Ints) -> None:
    for row in range(len(states)):
        action, symbol, fields = rows.actions[row], rows.symbols[row], rows.fields[row : row + 1]
        if action == OPENING:
            states[row] = tracker.begin(0, symbol, fields)
        elif rows.status[row] < TERMINATED:
            states[row] = tracker.advance(0, action, symbol, rows.rewards[row], fields)
