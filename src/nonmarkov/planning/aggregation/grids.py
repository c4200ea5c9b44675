"""Lays a grid over Q*, and solves the surrogate MDP of the cells that are occupied.

Two places in one cell allow the same actions, and differ in no value by more than the width.
"""

from dataclasses import dataclass, replace

import numpy as np

from nonmarkov.actions.codes import Positional
from nonmarkov.actions.fillers import Filler, nodes_above
from nonmarkov.actions.models import sequential_model
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel
from nonmarkov.planning.surrogate import surrogate
from nonmarkov.processes.model import Model
from nonmarkov.states.key_index import KeyIndex, key_index
from nonmarkov.states.product import reachable_states


@dataclass(frozen=True, eq=False)
class Cells:
    width: float
    labels: Ints
    """The cell of each state of the grid's process. One that cannot be reached is in cell 0."""
    surrogate: Model
    q: Floats
    """The surrogate's optimal values, [cell, action]."""
    policy: Ints
    """The whole action that they choose in each original state."""

    def __len__(self) -> int:
        return len(self.q)


@kernel
def _number_cells(heights: Floats, width: float, index: KeyIndex, labels: Ints) -> None:
    for place in range(len(heights)):
        for action in range(heights.shape[1]):
            index.probe[action] = np.floor(heights[place, action] / width)
        labels[place] = index.number()


class FlatGrid:
    """One axis for each action. `q` is the MDP's Q*, known to within `tolerance`."""

    digits = 1
    reward_shift = 0.0

    def __init__(self, process: Model, q: Floats, tolerance: float) -> None:
        self.process, self._tolerance = process, tolerance
        self._reached = reached = np.flatnonzero(reachable_states(process))
        self._transitions = process.transitions
        if len(reached) < process.n_states:
            rows = (reached[:, None] * process.n_actions + np.arange(process.n_actions)).ravel()
            self._transitions = self._transitions[rows][:, reached]
        self._rewards, self._allowed = process.rewards[reached], process.allowed[reached]
        values = q[reached]
        # The margin keeps equal values together where they lie on a line of the grid.
        self._heights = values - (values[self._allowed].min() - 2 * tolerance)
        self.widest = float(self._heights.max()) + 2 * tolerance
        """A width at which only masks tell places apart."""

    def labels(self, width: float) -> Ints:
        """The cell of each place that can be reached, numbered in order of first appearance."""
        places, axes = self._heights.shape
        labels = np.empty(places, dtype=np.int64)
        # Any finer, and quotients overflow; distinct floats are already apart.
        width = max(width, self.widest * 1e-200)
        _number_cells(self._heights, width, key_index(np.empty((0, axes)), places), labels)
        return labels

    def cells(self, width: float, labels: Ints) -> Cells:
        """Every place in a cell has the same weight; the theorem holds for any weights."""
        process, reached = self.process, self._reached
        merged = surrogate(
            self._transitions,
            self._rewards,
            self._allowed,
            process.start[reached],
            process.gamma,
            labels,
            int(labels.max()) + 1,
            np.ones(1),
        )
        q = merged.q(self._tolerance)
        everywhere = np.zeros(process.n_states, dtype=np.int64)
        everywhere[reached] = labels
        policy = self._whole_actions(q.argmax(axis=1)[everywhere])
        return Cells(width, everywhere, replace(merged.model, actions=process.actions), q, policy)

    def _whole_actions(self, choices: Ints) -> Ints:
        return choices


class BinaryGrid(FlatGrid):
    """Two axes, over the binarized process. A cell does not know the position of its digit."""

    def __init__(self, model: Model, q: Floats, tolerance: float) -> None:
        # Early digits pay 0. Theorem 5.3 has the model's own range only if 0 lies within it.
        self.reward_shift = shift = float(np.clip(0.0, *reward_limits(model)))
        if shift:
            model = replace(model, rewards=model.rewards - shift, outcome_rewards=None)
        code = Positional(model.actions)
        filler = Filler("prefix", model.observations, True, code)
        process = sequential_model(model, filler, masks_padding=False)
        super().__init__(process, process.lower_q(q - shift / (1 - model.gamma)), tolerance)
        self.digits, self._actions, self._states = code.digits, code.action_table(), model.n_states

    def _whole_actions(self, choices: Ints) -> Ints:
        states, nodes = np.arange(self._states), np.zeros(self._states, dtype=np.int64)
        for _ in range(self.digits):
            nodes = 2 * nodes + 1 + choices[nodes * self._states + states]
        return self._actions[nodes - nodes_above(self.digits, 2)]


def reward_limits(model: Model) -> tuple[float, float]:
    """The least and the greatest expected reward. An episode that has ended pays 0 for ever."""
    paid = model.rewards[model.allowed]
    low, high = float(paid.min()), float(paid.max())
    return (min(low, 0.0), max(high, 0.0)) if model.ends.any() else (low, high)
