"""Batches of beliefs: what follows them, and which of many vectors suits each best."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from nonmarkov.arrays import Floats, Ints
from nonmarkov.discovery.controllers import kernels
from nonmarkov.discovery.controllers.layout import Layout
from nonmarkov.progress import Deadline

_CACHED_SCORES = 1 << 18
_BATCH_CELLS = 1 << 21
_BATCH_PRODUCTS = 1 << 31
_WIDE = 150
_FAINT = 1e-7


class OutOfTime(Exception):
    """A step of the search met its deadline. What it had begun is dropped."""


def check(deadline: Deadline | None) -> None:
    if deadline is not None and deadline.passed:
        raise OutOfTime


@dataclass(frozen=True, eq=False)
class Beliefs:
    layout: Layout
    blocks: Ints
    rows: Floats  # [belief, place]

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, chosen: Ints) -> "Beliefs":
        return Beliefs(self.layout, self.blocks[chosen], self.rows[chosen])

    def __add__(self, other: "Beliefs") -> "Beliefs":
        blocks, rows = np.append(self.blocks, other.blocks), np.vstack([self.rows, other.rows])
        return Beliefs(self.layout, blocks, rows)

    def chances(self, owners: Ints, actions: Ints) -> Floats:
        """[i, slot]: the chance of each branch after belief `owners[i]` and `actions[i]`."""
        layout = self.layout
        out, scratch = (
            np.zeros((len(owners), layout.branches.shape[2])),
            kernels.scratch_for(layout),
        )
        owners, actions = _plain(owners, actions)
        kernels.fill_chances(layout, self.blocks, self.rows, owners, actions, out, scratch)
        return out

    def successors(self, owners: Ints, actions: Ints, slots: Ints) -> "Beliefs":
        layout, (owners, actions, slots) = self.layout, _plain(owners, actions, slots)
        out, scratch = np.zeros((len(owners), self.rows.shape[1])), kernels.scratch_for(layout)
        kernels.fill_successors(
            layout, self.blocks, self.rows, owners, actions, slots, out, scratch
        )
        sights = layout.branches[self.blocks[owners], actions, slots]
        return Beliefs(layout, layout.sight_blocks[sights], out)

    def rewards(self, owners: Ints, actions: Ints) -> Floats:
        return dots(self.rows[owners], self.layout.rewards[self.blocks[owners], actions])

    def sights(self, owners: Ints, actions: Ints) -> Ints:
        return self.layout.branches[self.blocks[owners], actions]

    def branches(
        self, owners: Ints, actions: Ints, chances: Floats, nodes: int, deadline: Deadline | None
    ) -> Iterator[tuple[Ints, Ints, "Beliefs"]]:
        """The (i, slot) that have a chance and their beliefs, in batches to score on `nodes`."""
        pairs, slots = np.nonzero(chances > 0)
        width, blocks = self.rows.shape[1], len(self.layout.allowed)
        batch = min(_BATCH_CELLS, _BATCH_PRODUCTS * blocks // nodes) // width + 1
        for first in range(0, len(pairs), batch):
            check(deadline)
            some, their = pairs[first : first + batch], slots[first : first + batch]
            yield some, their, self.successors(owners[some], actions[some], their)


class Menu:
    """Vectors, [node, place], to choose from. Every block must have one.

    Choices are made in float32, which is twice as fast. So near ties may fall either way.
    """

    def __init__(self, layout: Layout, blocks: Ints, vectors: Floats) -> None:
        self.layout, self.blocks, self.vectors = layout, blocks, vectors
        order, self._nodes, self._tables = np.argsort(blocks, kind="stable"), [], []
        shelves = np.searchsorted(blocks[order], np.arange(len(layout.firsts)))
        self.tops = np.zeros((len(layout.allowed), vectors.shape[1]))
        """[block, place]: scores leave this out, to keep their digits for the differences."""
        for block, size in enumerate(np.diff(layout.firsts)):
            self._nodes.append(order[shelves[block] : shelves[block + 1]])
            own = vectors[self._nodes[-1], :size].T
            self.tops[block, :size] = top = own.max(axis=1)
            self._tables.append((own - top[:, None]).astype(np.float32, "C"))

    def scores(self, beliefs: Beliefs) -> Iterator[tuple[Ints, Ints, NDArray[np.float32]]]:
        """Some beliefs, the nodes of their block, and their scores, [belief, node]."""
        order = np.argsort(beliefs.blocks, kind="stable")
        present, firsts = np.unique(beliefs.blocks[order], return_index=True)
        for block, own in zip(present, np.split(order, firsts[1:]), strict=False):
            table = self._tables[block]
            height = max(_CACHED_SCORES // max(table.shape), 128)
            for first in range(0, len(own), height):
                part = own[first : first + height]
                rows = beliefs.rows[part, : len(table)].astype(np.float32)
                yield part, self._nodes[block], _product(rows, table)

    def best(self, beliefs: Beliefs) -> Ints:
        chosen = np.empty(len(beliefs), dtype=np.int64)
        for own, nodes, scores in self.scores(beliefs):
            chosen[own] = nodes[scores.argmax(axis=1)]
        return chosen

    @cached_property
    def default(self) -> Ints:
        """The best node after each sight, given nothing else, and last a 0 for padding."""
        layout = self.layout
        shelves = np.searchsorted(layout.sight_blocks, np.arange(len(layout.firsts)))
        best = np.append(np.full(len(layout.sight_blocks), -1), 0)
        kernels.fill_defaults(layout, self.blocks, self.vectors, shelves, np.zeros(len(best)), best)
        return best


def _product(rows: NDArray[np.float32], table: NDArray[np.float32]) -> NDArray[np.float32]:
    """Neighbouring beliefs tend to share a small support, so most of `table` can be skipped."""
    if min(table.shape) >= _WIDE:
        support = np.flatnonzero(rows.max(axis=0) > _FAINT)
        if len(support) < 0.7 * len(table):
            return rows[:, support] @ table[support]
    return rows @ table


def look_ahead(
    beliefs: Beliefs, owners: Ints, actions: Ints, menu: Menu, deadline: Deadline | None
) -> tuple[Ints, Floats]:
    """For each (belief, action): the best node after each branch, and the value."""
    chances = beliefs.chances(owners, actions)
    edges, ahead = menu.default[beliefs.sights(owners, actions)], np.zeros(chances.shape)
    for pairs, slots, after in beliefs.branches(
        owners, actions, chances, len(menu.blocks), deadline
    ):
        edges[pairs, slots] = chosen = menu.best(after)
        ahead[pairs, slots] = dots(after.rows, menu.vectors[chosen])
    values = beliefs.rewards(owners, actions) + beliefs.layout.gamma * dots(chances, ahead)
    return edges, values


def back_up(beliefs: Beliefs, menu: Menu, deadline: Deadline | None) -> tuple[Ints, Ints, Floats]:
    """The best node that could be made for each belief: its action, edges and value there."""
    allowed = beliefs.layout.allowed[beliefs.blocks]
    owners, actions = np.nonzero(allowed)
    edges, values = look_ahead(beliefs, owners, actions, menu, deadline)
    q = np.full(allowed.shape, -np.inf)
    q[allowed] = values
    actions = q.argmax(axis=1)
    pairs = allowed.cumsum().reshape(allowed.shape)[np.arange(len(q)), actions] - 1
    return actions, edges[pairs], values[pairs]


def dots(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->i", left, right)
    return products


def _plain(*indices: Ints) -> tuple[Ints, ...]:
    """One type for every caller, so that a kernel is compiled once."""
    return tuple(np.ascontiguousarray(array, dtype=np.int64) for array in indices)
