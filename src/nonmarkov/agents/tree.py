"""Action values in a tree of digits, stored only along the actions that have been tried.

A cell holds the greatest value among the actions that start with its digits. That is Lemma 4.4
of the second paper without the discount between digits, which changes no choice. So the best
action is found, and a value is changed, in time proportional to the number of digits.
"""

from typing import NamedTuple

import numpy as np

from nonmarkov.actions.codes import digits_needed
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with, routine, signed, struct
from nonmarkov.errors import InputError
from nonmarkov.processes.choice import Choice

MOST_CELLS = 200_000_000
"""Each takes 16 bytes."""
DEFAULT_BASE = 8
"""A node's values then fill one cache line."""
UNTRIED = float(np.finfo(np.float64).min)

_FIELD, _BLOCK, _RADIX = range(3)
_NODE, _DIGIT = range(2)


@struct
class Tree(NamedTuple):
    """A node is a run of cells, one for each digit. Node 0 stands for all that are not stored."""

    choice: Choice
    layout: Ints  # [position]: its field, the ranks that one digit spans, how many digits it has
    roots: Ints  # [state]
    values: Floats  # [cell]; minus infinity for padding
    links: Ints  # [cell]: the next node or, at the last position, the visits
    used: Ints  # one element
    blank: float
    path: Ints  # [position, 2]
    found: Ints  # [field]

    def best_digit(self, node: int, position: int) -> tuple[int, float]:
        chosen, best = 0, self.values[np.uint64(node)]
        for digit in range(1, self.layout[position, _RADIX]):
            value = self.values[np.uint64(node + digit)]
            chosen = digit if value > best else chosen
            best = value if value > best else best
        return chosen, best

    def best_action(self, state: int) -> float:
        """Puts the first best allowed action in the choice, and returns its value."""
        ranks, node, best = self.choice.ranks, signed(self.roots[state]), self.blank
        for field in range(len(ranks)):
            ranks[field] = 0
        for position in range(len(self.layout)):
            digit, best = self.best_digit(node, position)
            ranks[self.layout[position, _FIELD]] += digit * self.layout[position, _BLOCK]
            node = self.links[np.uint64(node + digit)]
        return best if self.choice.is_allowed() else _best_allowed(self, signed(state))

    def leaf_of(self, state: int, ranks: Ints, stores: bool) -> int:
        """The action's cell. If it `stores` the missing nodes, `settle` may follow."""
        node, cell, field, left = signed(self.roots[state]), 0, -1, 0
        for position in range(len(self.layout)):
            if field != self.layout[position, _FIELD]:
                field = self.layout[position, _FIELD]
                left = ranks[field]
            block, radix = self.layout[position, _BLOCK], self.layout[position, _RADIX]
            if stores and node == 0:
                node = self.used[0]
                self.used[0] += radix
                room = self.choice.counts[field] - (ranks[field] - left)
                for digit in range(radix):
                    self.values[node + digit] = self.blank if digit * block < room else -np.inf
                if position:
                    self.links[cell] = node
                else:
                    self.roots[state] = node
            digit = signed(np.uint64(left) // np.uint64(block))
            left -= digit * block
            self.path[position, _NODE], self.path[position, _DIGIT] = node, digit
            cell = node + digit
            node = self.links[np.uint64(cell)]
        return cell

    def settle(self) -> None:
        """Sweeps back along the last path, until a maximum stays as it was."""
        for position in range(len(self.layout) - 1, 0, -1):
            best = self.best_digit(self.path[position, _NODE], position)[1]
            above = np.uint64(self.path[position - 1, _NODE] + self.path[position - 1, _DIGIT])
            if self.values[above] == best:
                break
            self.values[above] = best


@routine
def _best_allowed(tree: Tree, state: int) -> float:
    """Branch and bound: a cell's value bounds that of every allowed action below it."""
    choice, layout, path, ranks = tree.choice, tree.layout, tree.path, tree.choice.ranks
    for field in range(len(ranks)):
        ranks[field] = 0
    position, best = 0, -np.inf
    path[0, _NODE], path[0, _DIGIT] = tree.roots[state], -1
    while position >= 0:
        field, block = layout[position, _FIELD], layout[position, _BLOCK]
        digit = path[position, _DIGIT] = path[position, _DIGIT] + 1
        ranks[field] += block * (digit > 0)
        if digit == layout[position, _RADIX] or ranks[field] >= choice.counts[field]:
            ranks[field] -= block * digit
            position -= 1
            continue
        cell, end = path[position, _NODE] + digit, min(ranks[field] + block, choice.counts[field])
        if tree.values[cell] <= best or not choice.opens_range(field, ranks[field], end):
            continue
        if position + 1 < len(layout):
            position += 1
            path[position, _NODE], path[position, _DIGIT] = tree.links[cell], -1
        else:
            best = tree.values[cell]
            for each in range(len(ranks)):
                tree.found[each] = ranks[each]
    for field in range(len(ranks)):
        ranks[field] = tree.found[field]
    return best


def blank_tree(choice: Choice, base: int, states: int, blank: float) -> Tree:
    layout = []
    for field, count in enumerate(choice.counts.tolist()):
        for power in reversed(range(max(digits_needed(count, base), 1))):
            layout.append((field, base**power, min(base, -(-count // base**power))))
    widest = max(radix for _, _, radix in layout)
    return Tree(
        choice,
        np.array(layout, dtype=np.int64),
        np.zeros(states, dtype=np.int64),
        np.full(widest, blank),
        np.zeros(widest, dtype=np.int64),
        np.array([widest]),
        float(blank),
        np.zeros((len(layout), 2), dtype=np.int64),
        np.zeros_like(choice.ranks),
    )


def cells_a_path(tree: Tree) -> int:
    return int(tree.layout[:, _RADIX].sum())


def with_room(tree: Tree, states: int, paths: int) -> Tree:
    """The same tree, with room for so many states and so many more actions."""
    if states > len(tree.roots):
        tree = tree._replace(roots=np.pad(tree.roots, (0, states - len(tree.roots))))
    needed = int(tree.used[0]) + paths * cells_a_path(tree)
    if needed <= len(tree.values):
        return tree
    if needed > MOST_CELLS:
        raise InputError(
            f"the actions tried need more than {MOST_CELLS:,} cells; "
            'take fewer steps, or use mode="shared"'
        )
    more = (0, min(max(needed, 2 * len(tree.values)), MOST_CELLS) - len(tree.values))
    return tree._replace(values=np.pad(tree.values, more), links=np.pad(tree.links, more))


def leaves(tree: Tree) -> tuple[Ints, Ints]:
    """The tried pairs, as rows of a state and its action's ranks; and their cells."""
    states = np.flatnonzero(tree.roots)
    nodes, levels = tree.roots[states], []
    for radix in tree.layout[:, _RADIX].tolist():
        parents, digits = np.nonzero(tree.links[nodes[:, None] + np.arange(radix)])
        levels.append((parents.astype(np.int32), digits.astype(np.uint16)))
        cells = nodes[parents] + digits
        nodes = tree.links[cells]
    pairs = np.zeros((len(cells), 1 + len(tree.found)), dtype=np.int64)
    rows: Ints = np.arange(len(cells))
    for (field, block, _), (above, digit) in zip(tree.layout[::-1], levels[::-1], strict=True):
        pairs[:, 1 + field] += digit[rows].astype(np.int64) * block
        rows = above[rows]
    pairs[:, 0] = states[rows]
    return pairs, cells


@kernel_with(_nrt=False)
def _plant(tree: Tree, pairs: Ints, values: Floats) -> None:
    for row in range(len(pairs)):
        tree.values[tree.leaf_of(pairs[row, 0], pairs[row, 1:], True)] = values[row]
        tree.settle()


def tree_of(choice: Choice, base: int, states: int, pairs: Ints, values: Floats) -> Tree:
    """A tree in which these pairs outrank all others."""
    tree, batch = blank_tree(choice, base, states, UNTRIED), 4096
    for first in range(0, len(pairs), batch):
        part = slice(first, first + batch)
        tree = with_room(tree, states, len(values[part]))
        _plant(tree, np.ascontiguousarray(pairs[part]), values[part])
    return tree
