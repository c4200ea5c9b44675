"""Action values from a batch: where Q-learning ends up if it replays those steps for ever."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.compiling import kernel_with
from nonmarkov.experience.batch import Batch
from nonmarkov.states.maps import BoundMap

LARGEST_GAMMA = 0.9999
"""A batch may hold loops that never end, whose values would be infinite at 1."""
_MOST_WORK = 200_000_000
_PRECISION = 1e-10


@dataclass(frozen=True, eq=False)
class Replay:
    """A batch seen through a map. Tables are [state, action], with a last row for overflow."""

    batch: Batch
    state_map: BoundMap
    states: Ints
    """In each row of the batch."""

    @staticmethod
    def of(batch: Batch, state_map: BoundMap) -> "Replay":
        return Replay(batch, *batch.states(state_map))

    @property
    def shape(self) -> tuple[int, int]:
        return self.state_map.size + 1, self.batch.interface.actions.size

    @cached_property
    def left(self) -> Ints:
        return self.states[self.batch.before]

    @cached_property
    def reached(self) -> Ints:
        return self.states[self.batch.before + 1]

    @cached_property
    def pairs(self) -> Ints:
        return self.left * self.shape[1] + self.batch.actions

    @cached_property
    def visits(self) -> Ints:
        return np.bincount(self.pairs, minlength=self.shape[0] * self.shape[1])

    @cached_property
    def transitions(self) -> Sparse:
        """[pair, state]: the share of the pair's steps that went on to the state, if known."""
        goes_on = self.batch.goes_on
        pairs = self.pairs[goes_on]
        blind = np.bincount(self.pairs[self.batch.is_blind], minlength=len(self.visits))
        entries = (1 / (self.visits - blind)[pairs], (pairs, self.reached[goes_on]))
        return sparse.csr_array(entries, shape=(len(self.visits), self.shape[0]))

    def means(self, values: Floats) -> Floats:
        """Of a number for each step, by pair. Minus infinity for a pair never tried."""
        totals = np.bincount(self.pairs, values, len(self.visits))
        means = np.where(self.visits > 0, totals / np.maximum(self.visits, 1), -np.inf)
        return means.reshape(self.shape)

    def q(self, gamma: float, allowed: Bools | None = None) -> Floats:
        """With `allowed`, [state, action], the values of going on with those actions alone."""
        rewards = self.means(self.batch.rewards)
        if gamma == 0 or not len(self.batch):
            return rewards
        moves, q = self.transitions, rewards.copy()
        tried = np.flatnonzero(self.visits if allowed is None else self.visits * allowed.ravel())
        values = np.zeros(len(q))
        _iterate(
            (moves.indptr.astype(np.int64), moves.indices.astype(np.int64), moves.data),
            tried,
            rewards.ravel(),
            min(gamma, LARGEST_GAMMA),
            _PRECISION * np.abs(self.batch.rewards).max(),
            _MOST_WORK // (moves.nnz + 4 * len(tried)) + 1,
            values,
            q,
        )
        if allowed is None:
            return q
        ahead: Floats = (moves @ values).reshape(q.shape)
        return rewards + min(gamma, LARGEST_GAMMA) * ahead

    def targets(self, q: Floats, gamma: float) -> Floats:
        """For each step, its reward and the discounted value of the state that it reached."""
        values, is_blind = state_values(q), self.batch.is_blind
        ahead = values[self.reached] * self.batch.goes_on
        if is_blind.any():
            ahead[is_blind] = (self.transitions @ values)[self.pairs[is_blind]]
        return self.batch.rewards + min(gamma, LARGEST_GAMMA) * ahead

    def agent(self, q: Floats) -> Agent:
        return Agent(self.state_map, q[:-1])


def state_values(q: Floats) -> Floats:
    """A state in which nothing was tried is worth 0."""
    return np.nan_to_num(q.max(axis=1), neginf=0.0)  # type: ignore[no-any-return]


@kernel_with(_nrt=False)
def _iterate(
    moves: tuple[Ints, Ints, Floats],
    tried: Ints,
    rewards: Floats,
    gamma: float,
    precision: float,
    sweeps: int,
    values: Floats,
    q: Floats,
) -> None:
    """Gauss-Seidel value iteration, from the states that were met last."""
    offsets, reached, shares = moves
    actions = q.shape[1]
    for _ in range(sweeps):
        change, best = 0.0, -np.inf
        for place in range(len(tried) - 1, -1, -1):
            pair = tried[place]
            state = pair // actions
            ahead = 0.0
            for move in range(offsets[pair], offsets[pair + 1]):
                ahead += shares[move] * values[reached[move]]
            q[state, pair - state * actions] = value = rewards[pair] + gamma * ahead
            best = max(best, value)
            if place == 0 or tried[place - 1] < state * actions:
                change = max(change, abs(best - values[state]))
                values[state], best = best, -np.inf
        if change <= precision:
            return
