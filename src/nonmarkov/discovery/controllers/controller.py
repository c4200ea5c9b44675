"""A finite-state controller: each node has an action, and a next node for each branch."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.discovery.controllers import kernels
from nonmarkov.discovery.controllers.beliefs import Beliefs, Menu, dots
from nonmarkov.discovery.controllers.chain import values_of, visits_of
from nonmarkov.discovery.controllers.layout import Layout
from nonmarkov.progress import Deadline

SEARCH_PRECISION = 1e-6
_NEGLIGIBLE = 1e-11
"""A node with a smaller share of the visits counts as never reached."""


@dataclass(frozen=True, eq=False)
class Controller:
    """Every block has a node, reached or not, so that every edge has somewhere to lead.

    After a change, `beliefs`, `mass`, `values` and `value` are guesses until computed anew.
    """

    beliefs: Beliefs
    """The mean belief in each node, or the one that it was made for if it is not reached."""
    actions: Ints
    edges: Ints  # [node, slot]
    start: int
    values: Floats  # [node, place]
    mass: Floats
    """The discounted number of visits to each node."""
    value: float = -np.inf

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def layout(self) -> Layout:
        return self.beliefs.layout

    @property
    def blocks(self) -> Ints:
        return self.beliefs.blocks

    @property
    def nodes(self) -> Ints:
        return np.arange(len(self))

    @property
    def size(self) -> int:
        """How many nodes are reached."""
        return int(np.count_nonzero(self.mass))

    @cached_property
    def menu(self) -> Menu:
        return Menu(self.layout, self.blocks, self.values)

    @cached_property
    def traffic(self) -> Floats:
        """How often each edge is taken, [node, slot]."""
        return self.mass[:, None] * self.beliefs.chances(self.nodes, self.actions)

    @cached_property
    def worth(self) -> Floats:
        """Each node's value at its own belief."""
        return dots(self.beliefs.rows, self.values)

    def visited(
        self, deadline: Deadline | None, precision: float = SEARCH_PRECISION
    ) -> "Controller":
        """With `beliefs`, `mass` and `value` computed."""
        layout, rows = self.layout, self.beliefs.rows
        moves = (self.actions[:, None], np.full((len(self), 1), layout.gamma), self.edges[:, None])
        moves = tuple(np.ascontiguousarray(part) for part in moves)  # type: ignore[assignment]
        guess = rows * self.mass[:, None]
        visits = visits_of(layout, self.blocks, moves, self.start, guess, precision, deadline)
        value = float(dots(visits, layout.rewards[self.blocks, self.actions]).sum())
        mass = visits.sum(axis=1)
        reached = mass > _NEGLIGIBLE * min(mass.sum(), 100)
        rows = np.divide(visits, mass[:, None], out=rows.copy(), where=reached[:, None])
        beliefs = Beliefs(layout, self.blocks, rows)
        return replace(self, beliefs=beliefs, mass=mass * reached, value=value)

    def valued(self, deadline: Deadline | None) -> "Controller":
        """With `values` computed."""
        values = values_of(
            self.layout,
            self.blocks,
            self.actions,
            self.edges,
            self.values,
            SEARCH_PRECISION,
            deadline,
        )
        return replace(self, values=values)

    def extended(self, beliefs: Beliefs, actions: Ints, edges: Ints) -> "Controller":
        """With more nodes, which nothing leads to yet."""
        layout, values = self.layout, np.zeros(beliefs.rows.shape)
        scratch = kernels.scratch_for(layout)
        kernels.sweep_values(
            layout, beliefs.blocks, actions, edges, 1.0, self.values, values, 1, scratch
        )
        return replace(
            self,
            beliefs=self.beliefs + beliefs,
            actions=np.append(self.actions, actions),
            edges=np.vstack([self.edges, edges]),
            values=np.vstack([self.values, values]),
            mass=np.append(self.mass, np.zeros(len(actions))),
        )

    def only(self, kept: Ints) -> "Controller":
        """The nodes `kept`, in that order. An edge to another goes to the best that is left."""
        beliefs, actions, values = self.beliefs[kept], self.actions[kept], self.values[kept]
        number = np.full(len(self), -1)
        number[kept] = np.arange(len(kept))
        edges, start = number[self.edges[kept]], number[self.start]
        menu, nodes = Menu(self.layout, beliefs.blocks, values), np.arange(len(kept))
        if (lost := edges < 0).any():
            edges[lost] = menu.default[beliefs.sights(nodes, actions)[lost]]
            chances = beliefs.chances(nodes, actions) * lost
            for owners, slots, after in beliefs.branches(nodes, actions, chances, len(kept), None):
                edges[owners, slots] = menu.best(after)
        if start < 0:
            start = menu.best(opening(self.layout))[0]
        return Controller(beliefs, actions, edges, int(start), values, self.mass[kept], self.value)

    def tidied(self) -> "Controller":
        """Without the nodes that are not reached, and in the order in which they are met."""
        nodes, slots = np.nonzero((self.traffic > 0) & (self.mass > 0)[self.edges])
        links = (np.ones(len(nodes)), (nodes, self.edges[nodes, slots]))
        graph = sparse.csr_array(links, shape=(len(self), len(self)))
        met = csgraph.breadth_first_order(graph, self.start, return_predecessors=False)
        spares = self.stand_ins(met)
        tidy = self.only(np.append(met, spares))
        tidy.mass[len(met) :] = 0
        return tidy

    def stand_ins(self, kept: Ints | Bools) -> Ints:
        """The node that is best on average, for each block that has none among `kept`."""
        others = np.flatnonzero(~np.isin(self.blocks, self.blocks[kept]))
        others = others[np.argsort(-self.values[others].sum(axis=1), kind="stable")]
        return others[np.unique(self.blocks[others], return_index=True)[1]]

    def settled(self, deadline: Deadline | None) -> "Controller":
        return self.visited(deadline).tidied().valued(deadline)


def opening(layout: Layout) -> Beliefs:
    return Beliefs(layout, np.array([layout.start_block]), layout.start[None])
