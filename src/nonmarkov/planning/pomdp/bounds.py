"""Anytime bounds on the optimal values of a POMDP, at any belief.

At every moment `lower <= V*(belief) <= upper`, and likewise for Q*, up to the rounding of float64.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nonmarkov.arrays import Floats, Ints, Sparse
from nonmarkov.errors import positive, whole_number
from nonmarkov.planning.pomdp.backups import Solver
from nonmarkov.planning.pomdp.beliefs import (
    as_matrix,
    many_beliefs,
    one_belief,
)
from nonmarkov.planning.pomdp.graph import node_for
from nonmarkov.planning.pomdp.queries import bound_beliefs
from nonmarkov.planning.pomdp.search import CLOSED, NO_ROOM, Agenda, advance
from nonmarkov.planning.pomdp.storage import Records
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline

MOST_BYTES = 1_500_000_000
"""The search stops rather than use more."""
_MOST_EXPORTED_VALUES = 30_000_000
_SLICE = 10_000_000  # of work, about 10 ms


@dataclass(frozen=True, eq=False, repr=False)
class AlphaVectors:
    """`values[i] @ belief` is at most the value of some policy that starts with `actions[i]`.

    A vector may be very low, or minus infinity if gamma is 1, in states that cannot share a
    belief with its witness, and where its action is masked.
    """

    values: Floats
    """[vector, state]"""
    actions: Ints
    witnesses: Sparse
    """[vector, state]: the belief that each was made for. A blind policy's is the start."""

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"AlphaVectors({len(self):,} vectors over {self.values.shape[1]:,} states)"


class BeliefBounds:
    """Bounds that hold from the outset, and that `improve` tightens.

    A belief is a probability for each state, dense or sparse. None stands for the start.
    `deadline` limits the time spent on the first bounds.
    """

    def __init__(self, model: Model, deadline: Deadline | None = None) -> None:
        self.model = model
        self._start = one_belief(model, model.start)
        self._solver = Solver.of(model, self._start, deadline or Deadline())
        self._agenda = Agenda.of(self._solver)

    @property
    def backups(self) -> int:
        """How many backups the search has made."""
        return int(self._agenda.cursor[0].backups)

    @property
    def blocks(self) -> Ints:
        """A label for each state. After any step, a belief's states all have the same label."""
        return self._solver.blocks.block_of

    @property
    def full(self) -> bool:
        """Whether the search has reached its limit on memory, so that `improve` does nothing."""
        return self._solver.peak_bytes() > MOST_BYTES

    def improve(
        self,
        tolerance: float,
        deadline: Deadline | None = None,
        belief: Any = None,
        *,
        backups: int | None = None,
        every_action: bool = False,
    ) -> bool:
        """Searches until the bounds on V* at `belief` are within `tolerance`. Says if they are.

        It stops early at the deadline, after `backups` more backups, or when it is `full`, and
        the next call goes on from there. Only the deadline makes the result vary between runs.
        With `every_action`, the bounds on Q* must be that close for each action too.
        """
        tolerance, deadline = positive("tolerance", tolerance), deadline or Deadline()
        last = (
            2**62 if backups is None else self.backups + whole_number("backups", backups, 0, 2**61)
        )
        entries = self._entries(belief)
        if not self.full:
            self._aim(entries, tolerance, every_action)
        while not deadline.passed and self.backups < last and not self.full:
            status = advance(self._solver, self._agenda, _SLICE, last)
            if status == CLOSED:
                return True
            if status == NO_ROOM and not self.full:
                self._solver = self._solver.with_room()
        gaps = [self.value(belief), *(zip(*self.q(belief), strict=True) if every_action else ())]
        return all(upper <= lower + tolerance for lower, upper in gaps)

    def value(self, belief: Any = None) -> tuple[float, float]:
        """Lower and upper bounds on V*."""
        entries = self._entries(belief)
        lower, upper = self._bounds(np.array([0, len(entries)]), entries, per_action=False)
        return float(lower[0, 0]), float(upper[0, 0])

    def q(self, belief: Any = None) -> tuple[Floats, Floats]:
        """Lower and upper bounds on Q*, [action]. Both are minus infinity for a masked action."""
        entries = self._entries(belief)
        lower, upper = self._bounds(np.array([0, len(entries)]), entries, per_action=True)
        return lower[0], upper[0]

    def values(self, beliefs: Any) -> tuple[Floats, Floats]:
        """`value` for each row of [belief, state]."""
        lower, upper = self._bounds(*many_beliefs(self.model, beliefs), per_action=False)
        return lower[:, 0], upper[:, 0]

    def qs(self, beliefs: Any) -> tuple[Floats, Floats]:
        """`q` for each row of [belief, state], as [belief, action]."""
        return self._bounds(*many_beliefs(self.model, beliefs), per_action=True)

    def alpha_vectors(self, most: int | None = None) -> AlphaVectors:
        """A copy of the lower bound's vectors: the best at the start, then the most used.

        It gives no more than `most`, which by default would fill 240 MB.
        """
        vectors, graph, blocks = self._solver.vectors, self._solver.graph, self._solver.blocks
        n_states = self.model.n_states
        most = _MOST_EXPORTED_VALUES // n_states + 1 if most is None else whole_number("most", most)
        labels = vectors.labels[: vectors.tally[0].count]
        self.value()
        best = self._solver.spare_slots[0].vector
        is_copy = (labels["witness"] < 0) & (labels["block"] > 0)
        ids = np.flatnonzero((labels["column"] >= 0) & ~is_copy)[::-1]
        nodes = graph.nodes[: graph.tally[0].nodes]
        uses = np.bincount(graph.slots["vector"][nodes["own"]], nodes["visits"], len(labels))
        ids = ids[np.argsort(-uses[ids], kind="stable")]
        labels = labels[np.append(best, ids[ids != best])[:most]]
        values = np.full((len(labels), n_states), vectors.floor)
        for block in np.unique(labels["block"]):
            rows = np.flatnonzero(labels["block"] == block)
            members = blocks.members[blocks.offsets[block] : blocks.offsets[block + 1]]
            values[np.ix_(rows, members)] = vectors.matrix(block)[1][labels["column"][rows]]
        held = [
            self._start if node < 0 else graph.entries[nodes[node].start : nodes[node].stop]
            for node in labels["witness"]
        ]
        entries, offsets = np.concatenate(held), np.cumsum([0, *map(len, held)])
        witnesses = as_matrix(offsets, entries, n_states)
        return AlphaVectors(values, labels["action"].astype(np.int64), witnesses)

    def __repr__(self) -> str:
        lower, upper = self.value()
        return (
            f"BeliefBounds({self.model.name!r}, start from {lower:.9g} to {upper:.9g}, "
            f"{self._solver.vectors.tally[0].alive:,} vectors, {self.backups:,} backups)"
        )

    def _entries(self, belief: Any) -> Records:
        return self._start if belief is None else one_belief(self.model, belief)

    def _aim(self, entries: Records, tolerance: float, every_action: bool) -> None:
        solver = self._solver = self._solver.with_room()
        informed = solver.points.informed
        root = node_for(solver.graph, solver.dynamics, solver.blocks, informed, entries, True)
        self._agenda.aim(root, tolerance, every_action)

    def _bounds(self, offsets: Ints, entries: Records, per_action: bool) -> tuple[Floats, Floats]:
        solver = self._solver
        choices = solver.spare_choices[: self.model.n_actions if per_action else 0]
        out, done = np.empty((len(offsets) - 1, max(len(choices), 1), 2)), 0
        while done < len(out):
            done += bound_beliefs(
                solver, offsets[done:], entries, choices, solver.spare_slots, out[done:], _SLICE
            )
        return np.minimum(out[..., 0], out[..., 1]), out[..., 1].copy()
