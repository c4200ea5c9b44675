"""The exact mode: flat Q-learning, with its values kept in a tree of digits.

It makes the same updates as a flat table, so Theorem 7 holds for it. Without a mask, a step
takes time and memory in proportion to the number of digits.
"""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.agents.tree import Tree, blank_tree, cells_a_path, leaves, with_room
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, kernel_with, struct
from nonmarkov.learning.experience import Experience
from nonmarkov.learning.kernel import SLOWEST_DECAY, Learner, averaged, step_size
from nonmarkov.learning.rules import Rules
from nonmarkov.learning.run import Keeper
from nonmarkov.processes.choice import KIND, NO_MASK, Choice
from nonmarkov.processes.sampler import Sampler
from nonmarkov.random_bits import draw
from nonmarkov.states.maps import Tracker

_PATHS_AHEAD = 1024


@inlined
def copy_into(target: Ints, source: Ints) -> None:
    for place in range(len(source)):
        target[place] = source[place]


@struct
class ExactTable(NamedTuple):
    """Has one lane."""

    tree: Tree
    averaged: Floats  # like the tree's values, or empty
    taken: Ints  # [field]
    drawn: Ints
    cells_a_path: int
    least_rate: float  # at which step sizes fall

    def choose_action(
        self, sampler: Sampler, learner: Learner, lane: int, state: int, explore: int
    ) -> float:
        tree, choice = self.tree, self.tree.choice
        choice.take_offer(sampler.mask_row(lane))
        for_action, for_exploring = draw(learner.random)
        choice.draw_action(for_action, learner.random)
        if for_exploring < explore and choice.offer[KIND] == NO_MASK:
            best = tree.best_digit(tree.roots[state], 0)[1]
        else:
            copy_into(self.drawn, choice.ranks)
            best = tree.best_action(state)
            # As in a flat table, the drawn action wins ties.
            if (
                for_exploring < explore
                or tree.values[tree.leaf_of(state, self.drawn, False)] == best
            ):
                copy_into(choice.ranks, self.drawn)
        learner.lanes[lane].action = choice.action_index()
        return best

    def on_sent(self, episode: Any) -> None:
        copy_into(self.taken, self.tree.choice.ranks)

    def on_reached(self, episode: Any) -> None:
        pass

    def learn_from(
        self, episode: Any, action: int, target: float, rules: Rules, rate: float
    ) -> None:
        _update(self, episode.state, target, rules, rate)

    def has_room(self) -> bool:
        return bool(self.tree.used[0] + self.cells_a_path <= len(self.tree.values))


@inlined
def _update(table: ExactTable, state: int, target: float, rules: Rules, rate: float) -> None:
    tree = table.tree
    cell = tree.leaf_of(state, table.taken, True)
    visits = tree.links[cell]
    tree.values[cell] += step_size(rules, max(rate, table.least_rate), visits) * (
        target - tree.values[cell]
    )
    tree.links[cell] = visits + 1
    if rules.averages:
        table.averaged[cell] = averaged(table.averaged[cell], tree.values[cell], visits)
    tree.settle()


@kernel_with(_nrt=False)
def _replay(table: ExactTable, ranks: Ints, steps: Any, rules: Rules, rate: float) -> None:
    for row in range(len(steps)):
        step = steps[row]
        target = step.reward
        if step.goes_on:
            copy_into(table.tree.choice.offer, step.offer)
            target += rules.gamma * table.tree.best_action(step.reached)
        copy_into(table.taken, ranks[row])
        _update(table, step.state, target, rules, rate)


class ExactKeeper(Keeper):
    table: ExactTable

    def __init__(self, choice: Choice, base: int, rules: Rules, initial: float) -> None:
        self._rules, tree = rules, blank_tree(choice, base, 0, initial)
        spare = [np.zeros_like(choice.ranks) for _ in range(2)]
        self.table = ExactTable(tree, np.zeros(0), spare[0], spare[1], cells_a_path(tree), 0.0)

    def tend(self, tracker: Tracker, states: int, steps: int) -> Keeper:
        self._make_room(states)
        return self

    def _make_room(self, states: int) -> None:
        tree, average = with_room(self.table.tree, states, _PATHS_AHEAD), self.table.averaged
        if self._rules.averages and len(average) < len(tree.values):
            average = np.pad(average, (0, len(tree.values) - len(average)))
        self.table = self.table._replace(tree=tree, averaged=average)

    def replay(self, experience: Experience, states: int) -> None:
        """Learns from steps that another table took, and leaves its next action as it was."""
        choice, steps = self.table.tree.choice, experience.steps
        waiting = choice.ranks.copy()
        # Where episodes are short, values can be averaged sooner than the discount alone allows.
        rate = max(self._rules.rate, 1 - float(steps["goes_on"].mean()), SLOWEST_DECAY)
        self.table = self.table._replace(least_rate=rate)
        for first in range(0, len(steps), _PATHS_AHEAD):
            self._make_room(states)
            part = slice(first, first + _PATHS_AHEAD)
            ranks = np.ascontiguousarray(experience.ranks[:, part].T, dtype=np.int64)
            _replay(self.table, ranks, steps[part], self._rules, rate)
        choice.ranks[:] = waiting

    def learned(self) -> tuple[Ints, Floats, Ints]:
        """The tried pairs, their values and their visits."""
        tree = self.table.tree
        pairs, cells = leaves(tree)
        values = self.table.averaged if self._rules.averages else tree.values
        return pairs, values[cells], tree.links[cells]
