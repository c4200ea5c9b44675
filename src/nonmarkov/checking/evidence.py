"""What a check computes about a model and a map, each thing once and only if it is needed."""

from functools import cached_property

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.checking.unfolding import Unfolding, unfold
from nonmarkov.errors import InputError
from nonmarkov.planning.conditioning import Conditioned
from nonmarkov.planning.mdp import plan_mdp
from nonmarkov.planning.pomdp import BeliefBounds
from nonmarkov.planning.result import Plan
from nonmarkov.planning.tolerances import scaled_tolerance
from nonmarkov.processes.model import Model
from nonmarkov.processes.tables import model_from_matrix
from nonmarkov.progress import Deadline
from nonmarkov.states.maps import BoundMap
from nonmarkov.states.product import UNREACHED, Product, product

_FEW_NODES, _MANY_NODES, _MANY_PYTHON_NODES = 2_000, 200_000, 20_000


class Evidence:
    def __init__(
        self, plain: Conditioned, state_map: BoundMap, tolerance: float, deadline: Deadline
    ) -> None:
        """All values are those of `plain.model`."""
        self.plain, self.model, self.state_map = plain, plain.model, state_map
        self.tolerance, self.deadline = tolerance, deadline
        self.seen = self._plan(self.model)
        """The optimal values if the hidden state were seen."""
        self._listing_seconds = max(deadline.seconds / 8, 0.25)
        self._plans: dict[Unfolding, Plan | None] = {}

    def _plan(self, model: Model) -> Plan:
        precision = min(self.tolerance / 5, scaled_tolerance(model, 2e-7))
        # All else builds on the plan, so it gets time even when the search has none left.
        return plan_mdp(model, precision, max(self.deadline.left, self.deadline.seconds / 2, 1.0))

    @cached_property
    def pairs(self) -> Product | None:
        return product(self.model, self.state_map, seconds=self.deadline.seconds / 2)

    @cached_property
    def pair_states(self) -> Ints:
        """-1 for a pair that no history reaches."""
        assert self.pairs is not None
        return np.where(self.pairs.parents == UNREACHED, -1, self.pairs.states)

    @cached_property
    def histories(self) -> Unfolding:
        return unfold(self.model, self.state_map, _FEW_NODES, self._listing_seconds)

    def list_more_histories(self) -> None:
        nodes = _MANY_PYTHON_NODES if self.state_map.runs_as_python else _MANY_NODES
        self.histories = unfold(self.model, self.state_map, nodes, self._listing_seconds)

    @cached_property
    def bounds(self) -> BeliefBounds:
        return BeliefBounds(self.histories.model, self.deadline)

    def history_plan(self) -> Plan | None:
        """Q* for each of `histories`, if they are all that there are."""
        listed = self.histories
        if listed.is_complete and listed not in self._plans:
            tables = (listed.transitions, listed.rewards, listed.allowed, listed.start)
            try:
                self._plans[listed] = self._plan(model_from_matrix(*tables, self.model.gamma, ""))
            except InputError:  # With gamma = 1, a blind agent may be unable to end.
                self._plans[listed] = None
        return self._plans.get(listed)
