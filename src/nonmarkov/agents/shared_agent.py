"""The agent of the shared mode: it maximizes a sum of terms over the fields of state and action."""

from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from nonmarkov.actions.codes import Positional
from nonmarkov.agents.digit_agent import DigitAgent, require
from nonmarkov.agents.maximizing import Maximizer, maximizer
from nonmarkov.agents.terms import ATOM, ONE, ORDER, VARIABLE, WIDTH, Rows, Terms
from nonmarkov.arrays import Floats, Ints
from nonmarkov.processes.choice import Choice
from nonmarkov.states.automata import LastObservation
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker, Tracker

UNKNOWN = np.inf


def state_fields(state_map: BoundMap, tracker: Tracker | None = None) -> Floats:
    """[state, field]: what the states are made of. A `tracker` knows more of them than its map."""
    if isinstance(state_map, OpenMap) and not state_map.runs_as_python:
        return state_map.keys if tracker is None else cast("OpenTracker", tracker).known.keys
    if isinstance(state_map, LastObservation):
        seen = state_map.interface.observations
        fields, indices = np.full((state_map.size, len(seen.sizes)), UNKNOWN), np.arange(seen.size)
        for field, size in reversed(list(enumerate(seen.sizes))):
            indices, fields[: seen.size, field] = divmod(indices, size)
        return fields
    is_growing = isinstance(state_map, OpenMap) and tracker is not None
    return np.empty(
        (len(cast("OpenTracker", tracker).known.keys) if is_growing else state_map.size, 0)
    )


def contexts_of(fields: Floats) -> Floats:
    """As `Rows` holds them."""
    return np.ascontiguousarray(np.vstack([np.arange(len(fields)), fields.T]))


class SharedAgent(DigitAgent):
    """If it `reads_new_states`, it acts on their fields; otherwise it treats them all alike."""

    mode = "shared"

    def __init__(
        self, state: BoundMap, code: Positional, terms: Terms, reads_new_states: bool
    ) -> None:
        super().__init__(state, code)
        self.terms, self.reads_new_states = terms, reads_new_states

    @cached_property
    def _fields(self) -> Floats:
        return np.ascontiguousarray(state_fields(self.state))

    @cached_property
    def _contexts(self) -> Floats:
        return contexts_of(np.pad(self._fields, ((0, 1), (0, 0)), constant_values=UNKNOWN))

    def search(self, choice: Choice, tracker: Tracker | None) -> Maximizer:
        probe = np.full(self._fields.shape[1], UNKNOWN)
        if self.reads_new_states and isinstance(self.state, OpenMap) and tracker and len(probe):
            probe = cast("OpenTracker", tracker).known.probe
        return maximizer(self.terms, choice, self._fields, probe, self.states)

    def values(self, states: Ints, ranks: Ints) -> Floats:
        return self.terms.values(Rows(np.ascontiguousarray(ranks), states, self._contexts))

    def arrays(self) -> dict[str, Any]:
        return vars(self.terms) | {"reads_new_states": np.array(self.reads_new_states)}

    @classmethod
    def from_arrays(cls, state: BoundMap, code: Positional, arrays: dict[str, Any]) -> Self:
        atoms, weights, loads = (
            np.ascontiguousarray(arrays[name], np.float64) for name in ("atoms", "weights", "loads")
        )
        products = np.ascontiguousarray(arrays["products"], np.int64)
        fields = len(code.factors)
        require(atoms.shape[1:] == (ATOM,) and tuple(atoms[0]) == ONE)
        require(weights.ndim == 1 and products.shape == (len(weights), ORDER))
        require(loads.shape[1:] == (fields,) and 0 <= products.min() <= products.max() < len(atoms))
        require(all(np.isfinite(numbers).all() for numbers in (atoms, weights, loads)))
        variables = np.arange(fields + 1 + state_fields(state).shape[1] + len(loads))
        require(np.isin(atoms[:, VARIABLE], variables).all() and (atoms[:, WIDTH] > 0).all())
        gates = np.ascontiguousarray(arrays.get("gates", ()), np.int64)
        stakes = np.ascontiguousarray(arrays.get("stakes", ()), np.float64)
        require(stakes.ndim == 1 and len(stakes) <= len(weights) and np.isfinite(stakes).all())
        terms = Terms(atoms, products, weights, loads, gates, stakes)
        require(terms.every_gate.shape == weights.shape)
        require(((gates >= 0) & (gates <= len(stakes))).all())
        return cls(state, code, terms, bool(arrays["reads_new_states"]))
