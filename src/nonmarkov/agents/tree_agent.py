"""The agent of the exact mode: it takes the best allowed action among those that were tried."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from nonmarkov.actions.codes import Positional
from nonmarkov.agents.digit_agent import DigitAgent, require, spelling_for
from nonmarkov.agents.tree import DEFAULT_BASE, UNTRIED, Tree, tree_of
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.processes.choice import Choice
from nonmarkov.states.maps import BoundMap, Tracker


@kernel_with(_nrt=False)
def _look_up(tree: Tree, states: Ints, ranks: Ints, values: Floats) -> None:
    for pair in range(len(states)):
        values[pair] = tree.values[tree.leaf_of(states[pair], ranks[pair], False)]


class TreeAgent(DigitAgent):
    """`pairs` has a row for each tried pair: the state, then the action's ranks."""

    mode = "exact"

    def __init__(
        self, state: BoundMap, code: Positional, pairs: Ints, learned: Floats, initial: float
    ) -> None:
        super().__init__(state, code)
        self.pairs, self.learned, self.initial = pairs, learned, initial

    @cached_property
    def _tree(self) -> Tree:
        choice = spelling_for(self.code).choice
        return tree_of(choice, DEFAULT_BASE, self.states + 1, self.pairs, self.learned)

    def search(self, choice: Choice, tracker: Tracker | None) -> Tree:
        tree = self._tree
        return tree._replace(choice=choice, path=tree.path.copy(), found=tree.found.copy())

    def values(self, states: Ints, ranks: Ints) -> Floats:
        values = np.empty(len(states))
        _look_up(self._tree, states, np.ascontiguousarray(ranks.T), values)
        return np.where(values == UNTRIED, self.initial, values)

    def _preferences(self) -> Floats:
        table = np.full((self.states + 1, self.code.size), UNTRIED)
        table[self.pairs[:, 0], self.pairs[:, 1:] @ self._spelling.choice.strides] = self.learned
        return table

    def arrays(self) -> dict[str, Any]:
        pairs = self.pairs.astype(np.min_scalar_type(self.pairs.max(initial=0)))
        return {"pairs": pairs, "learned": self.learned, "initial": np.array(self.initial)}

    @classmethod
    def from_arrays(cls, state: BoundMap, code: Positional, arrays: dict[str, Any]) -> Self:
        pairs, learned = arrays["pairs"].astype(np.int64), arrays["learned"].astype(np.float64)
        limits = [state.size, *spelling_for(code).choice.counts]
        require(learned.ndim == 1 and pairs.shape == (len(learned), len(limits)))
        require(((pairs >= 0) & (pairs < limits)).all() and np.isfinite(learned).all())
        require(np.ndim(initial := arrays["initial"]) == 0 and np.isfinite(initial))
        return cls(state, code, pairs, learned, float(initial))
