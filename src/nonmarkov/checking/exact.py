"""Checks a state map against a model. Only histories that can happen count.

`uniform` is proved: no two histories of a state differ in Q* by more than the tolerance.
`not_uniform` is proved by a witness. Otherwise the spread is bounded from both sides.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.checking.consequences import consequences
from nonmarkov.checking.evidence import Evidence
from nonmarkov.checking.hidden import promising_first, search_witness, spread_ceiling
from nonmarkov.checking.limit import Behaviour
from nonmarkov.checking.result import Consequences, Status, Verdict, Witness
from nonmarkov.checking.spreads import widest_gap
from nonmarkov.checking.witnesses import Path, path_to_pair, witness_of
from nonmarkov.planning.conditioning import Conditioned, conditioned
from nonmarkov.planning.tolerances import scaled_tolerance
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline
from nonmarkov.states.maps import BoundMap
from nonmarkov.states.product import reachable_states

_MOST_EAGER_OUTCOMES = 1_000_000


class _Spread(NamedTuple):
    low: float
    high: float
    witness: Callable[[], Witness] | None = None


def check_model(
    model: Model,
    state_map: BoundMap,
    behaviour: Behaviour,
    tolerance: float | None,
    deadline: Deadline,
    optimum: tuple[float, float] | None = None,
) -> Verdict:
    """`optimum` bounds the best value, if the caller knows that already."""
    plain = conditioned(model, keeps_outcomes=state_map.reads_rewards)
    share = 1e-6 if model.is_mdp else 1e-3
    tolerance = tolerance or max(scaled_tolerance(plain.model, share), plain.blur)
    evidence = Evidence(plain, state_map, tolerance, deadline)
    low, high, witness = _spread(evidence)
    status: Status = (
        "not_uniform" if low > tolerance else "undecided" if high > tolerance else "uniform"
    )
    notes = model.notes
    if status == "undecided":
        cause = "Time ran out" if deadline.passed else "Nothing more could be proved"
        notes += (f"{cause}. No two histories were found to differ by more than the tolerance.",)
    found: Consequences | Callable[[], Consequences]
    found = partial(consequences, evidence, behaviour, status, optimum)
    if not model.is_mdp or len(model.successors) <= _MOST_EAGER_OUTCOMES:
        found = found()
    return Verdict(
        status,
        (max(low, 0.0), max(high, low, 0.0)),
        _raised(witness(), plain) if witness and status == "not_uniform" else None,
        tolerance,
        model.gamma,
        str(state_map),
        found,
        notes=notes,
    )


def _raised(witness: Witness, plain: Conditioned) -> Witness:
    def both(values: tuple[float, float], margin: float = 0.0) -> tuple[float, float]:
        return values[0] - margin + plain.offset, values[1] + margin + plain.offset

    one, other = (both(interval, plain.blur) for interval in witness.intervals)
    return replace(witness, values=both(witness.values), intervals=(one, other))


def _spread(evidence: Evidence) -> _Spread:
    model, seen, tolerance = evidence.model, evidence.seen, evidence.tolerance
    assert seen.q is not None
    if model.is_mdp and evidence.state_map.shows_observation:
        return _Spread(0.0, 0.0)
    pairs = evidence.pairs
    if model.is_mdp and pairs is not None:
        q = seen.q if pairs.rewards is model.rewards else seen.q[pairs.hidden]
        paths = partial(path_to_pair, model, pairs)
        return _from_values(pairs.state_map, evidence.pair_states, q, seen.error, paths)
    ceiling = _widest_possible(evidence) if pairs is None else spread_ceiling(model, pairs, seen)
    if ceiling <= tolerance:
        return _Spread(0.0, ceiling)
    seconds = evidence.deadline.seconds
    found = _among_histories(evidence, max(seconds / 4, min(seconds, 1.0)))
    if found.low <= tolerance < found.high and not evidence.deadline.passed:
        evidence.list_more_histories()
        found = _among_histories(evidence, evidence.deadline.left / 2)
    return found._replace(high=min(found.high, ceiling))


def _widest_possible(evidence: Evidence) -> float:
    model, seen = evidence.model, evidence.seen
    assert seen.q is not None
    if model.is_mdp:
        one_state = np.where(reachable_states(model), 0, -1)
        return widest_gap(seen.q, seen.q, one_state).size + 2 * seen.error
    worst = min(float(model.rewards.min()), 0.0)
    floor = worst / (1 - model.gamma) if model.gamma < 1 else -np.inf if worst else 0.0
    return float(seen.q.max()) + seen.error - floor


def _among_histories(evidence: Evidence, seconds: float) -> _Spread:
    listed, is_mdp = evidence.histories, evidence.model.is_mdp
    if plan := evidence.seen if is_mdp else evidence.history_plan():
        assert plan.q is not None
        q = plan.q[listed.symbols] if is_mdp else plan.q
        found = _from_values(listed.state_map, listed.states, q, plan.error, listed.path)
        return found if listed.is_complete else found._replace(high=np.inf)
    deadline = Deadline(max(seconds, 1e-3))
    order = promising_first(listed, evidence.seen)
    beliefs, states = listed.beliefs[order], listed.states[order]
    gap, lower, upper = search_witness(
        beliefs, states, evidence.bounds, evidence.tolerance, deadline
    )

    def witness() -> Witness:
        return witness_of(
            listed.state_map, states, lambda at: listed.path(order[at]), gap, lower, upper
        )

    return _Spread(gap.size, np.inf, witness)


def _from_values(
    state_map: BoundMap, states: Ints, q: Floats, error: float, paths: Callable[[int], Path]
) -> _Spread:
    gap = widest_gap(q, q, states)
    witness = partial(witness_of, state_map, states, paths, gap, q, q, error)
    return _Spread(gap.size - 2 * error, gap.size + 2 * error, witness)
