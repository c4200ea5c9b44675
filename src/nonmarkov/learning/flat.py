"""The flat table: a value for every state and action."""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, unshared
from nonmarkov.compiling import prefetch, signed, struct
from nonmarkov.errors import InputError
from nonmarkov.learning.kernel import Learner, averaged, step_size
from nonmarkov.learning.rules import Rules
from nonmarkov.learning.run import Keeper
from nonmarkov.processes.sampler import Sampler
from nonmarkov.random_bits import below, draw
from nonmarkov.states.maps import Tracker

MOST_CELLS = 300_000_000
"""Of all runs' tables together. Each takes 24 bytes."""


def require_room(runs: int, states: int, actions: int) -> None:
    if runs * states * actions > MOST_CELLS:
        raise InputError(
            f"{runs:,} runs of {states:,} states and {actions:,} actions need more than "
            f"{MOST_CELLS:,} table cells; use a smaller state map or fewer runs"
        )


@struct
class FlatTable(NamedTuple):
    q: Floats  # [state, action]
    visits: Floats  # like q; exact up to 2**53
    averaged: Floats  # like q, or empty

    def choose_action(
        self, sampler: Sampler, learner: Learner, lane: int, state: int, explore: int
    ) -> float:
        q, masks, n_actions = self.q, sampler.masks, self.q.shape[1]
        for_action, for_exploring = draw(learner.random)
        row = np.uint64(sampler.mask_row(lane))
        if masks.applies:
            drawn = signed(masks.listed[row, np.uint64(below(masks.counts[row], for_action))])
        else:
            drawn = below(n_actions, for_action)
        best, greedy = -np.inf, 0
        for action in range(n_actions):
            value = q[state, action]
            if masks.applies:
                value += masks.barrier[row, action]
            greedy = action if value > best else greedy
            best = value if value > best else best
        # The drawn action wins ties, so that a blank table explores in every direction.
        keeps = -signed((for_exploring < explore) | (q[state, np.uint64(drawn)] == best))
        learner.lanes[lane].action = (drawn & keeps) | (greedy & ~keeps)
        return best

    def on_sent(self, episode: Any) -> None:
        prefetch(self.visits, episode.state * self.q.shape[1] + episode.action)

    def on_reached(self, episode: Any) -> None:
        prefetch(self.q, episode.reached * self.q.shape[1])
        prefetch(self.q, (episode.reached + 1) * self.q.shape[1] - 1)

    def learn_from(
        self, episode: Any, action: int, target: float, rules: Rules, rate: float
    ) -> None:
        pair = (episode.state, action)
        visits = self.visits[pair]
        self.q[pair] += step_size(rules, rate, visits) * (target - self.q[pair])
        self.visits[pair] = visits + 1
        if rules.averages:
            self.averaged[pair] = averaged(self.averaged[pair], self.q[pair], visits)

    def has_room(self) -> bool:
        return True


class FlatKeeper(Keeper):
    action_type = np.uint32
    table: FlatTable

    def __init__(self, actions: int, rules: Rules, initial: Floats, all_runs: int) -> None:
        self._rules, self._initial, self._all_runs = rules, initial, all_runs
        self.table = FlatTable(*[np.zeros((0, actions))] * 3)

    @property
    def values(self) -> Floats:
        return self.table.averaged if self._rules.averages else self.table.q

    def snapshot(self) -> Floats:
        return self.values

    def tend(self, tracker: Tracker, states: int, steps: int) -> Keeper:
        if states > len(self.table.q):
            shape = (states, self.table.q.shape[1])
            require_room(self._all_runs, *shape)
            q = unshared(shape, np.float64, self._initial)
            average = unshared(shape, np.float64, q) if self._rules.averages else q[:0]
            grown = FlatTable(q, unshared(shape, np.float64), average)
            for table, before in zip(grown, self.table, strict=True):
                table[: len(before)] = before
            self.table = grown
        return self
