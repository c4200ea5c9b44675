"""What follows from a state map: whether it is Markov, what is learned on it, and at what loss."""

from dataclasses import replace
from typing import cast

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.arrays import Floats
from nonmarkov.checking.evidence import Evidence
from nonmarkov.checking.limit import Behaviour, NoLimit, limit_of
from nonmarkov.checking.result import Consequences, Status
from nonmarkov.checking.spreads import same_dynamics
from nonmarkov.learning.rules import FREE_LOOP_NOTE, learnable
from nonmarkov.planning.pomdp import plan_pomdp
from nonmarkov.planning.surrogate import decisive_q
from nonmarkov.planning.tolerances import scaled_tolerance
from nonmarkov.processes.model import Model
from nonmarkov.states.product import Product

_BACKUPS = 30_000
"""Spent on the optimum in any case. More go only to a loss that is not yet known to a tenth."""
_MOST_ROUNDS = 10


def consequences(
    evidence: Evidence, behaviour: Behaviour, status: Status, optimum: tuple[float, float] | None
) -> Consequences:
    # A Markov state is uniform, so a witness settles that too.
    markov, pairs = status != "not_uniform" and _is_markov(evidence), evidence.pairs
    if pairs is None:
        note = "The map's memory is too large to list, so the limit is not predicted."
        return Consequences(markov, limit_note=note)
    try:
        q, caveat = _limit(evidence, pairs, behaviour, status == "uniform")
    except NoLimit as reason:
        return Consequences(markov, limit_note=str(reason))
    agent, plain = Agent(pairs.state_map, q), evidence.plain
    if status != "uniform" and not caveat and (tied := _ties(q, evidence.seen.tolerance)):
        caveat = (
            f"The best actions tie in {tied:,} of the states. A run may break the ties otherwise, "
            "and so earn more or less."
        )
    found = Consequences(
        markov, np.where(q > -np.inf, q + plain.offset, 0.0), caveat, plain.restored_agent(agent)
    )
    if (earned := exact_evaluation(evidence.model, agent)) is None:
        return found
    if optimum is None or evidence.state_map.reads_rewards:
        optimum = _optimum(evidence, earned.value)
    else:
        optimum = optimum[0] - plain.offset - plain.blur, optimum[1] - plain.offset + plain.blur
    least = max(optimum[0] - earned.interval[1], 0.0)
    most = max(optimum[1] - earned.interval[0], least)
    value = earned.value + plain.offset
    return replace(found, value=value, loss=least, loss_interval=(least, most))


def _ties(q: Floats, tolerance: float) -> int:
    return int(((q > q.max(axis=1, keepdims=True) - tolerance).sum(axis=1) > 1).sum())


def _limit(
    evidence: Evidence, pairs: Product, behaviour: Behaviour, is_uniform: bool
) -> tuple[Floats, str | None]:
    model = evidence.model
    if (learned_on := learnable(model)) is not model:
        q, _ = limit_of(cast("Model", learned_on), pairs, behaviour, evidence.seen.tolerance)
        return q, FREE_LOOP_NOTE
    if not (model.is_mdp and is_uniform and behaviour.visits_everything):
        return limit_of(model, pairs, behaviour, evidence.seen.tolerance)
    # Theorem 7: the limit is Q*, however the time is shared.
    reached = evidence.pair_states >= 0
    q = np.full((pairs.state_map.size, model.n_actions), -np.inf)
    np.maximum.at(q, pairs.states[reached], decisive_q(evidence.seen)[pairs.hidden[reached]])
    return q, None


def _optimum(evidence: Evidence, value: float) -> tuple[float, float]:
    if plan := evidence.seen if evidence.model.is_mdp else evidence.history_plan():
        return plan.lower, plan.upper
    if evidence.model.shows_start:
        plan = plan_pomdp(evidence.model, evidence.tolerance / 10, evidence.deadline.seconds / 2)
        # Seeing rewards, as the map may, can help no more than seeing the state.
        return plan.lower, evidence.seen.upper if evidence.state_map.reads_rewards else plan.upper
    bounds = evidence.bounds
    for _ in range(_MOST_ROUNDS):
        is_closed = bounds.improve(evidence.tolerance / 10, evidence.deadline, backups=_BACKUPS)
        lower, upper = bounds.value()
        if is_closed or evidence.deadline.passed or upper - lower <= (lower - value) / 10:
            break
    return lower, upper


def _is_markov(evidence: Evidence) -> bool | None:
    """None if no listed history shows a difference, but there are more."""
    model, state_map = evidence.model, evidence.state_map
    slack = max(scaled_tolerance(model, 1e-10), evidence.plain.blur * (1 - model.gamma))
    if model.is_mdp and state_map.shows_observation and state_map.by_observation is not None:
        return True
    if (pairs := evidence.pairs) is not None:
        tables = (pairs.transitions, pairs.rewards, model.allowed[pairs.hidden])
        # Histories are mixtures of pairs, and in an MDP each is a single pair.
        if (
            is_markov := same_dynamics(*tables, evidence.pair_states, pairs.states, slack)
        ) or model.is_mdp:
            return is_markov
    listed = evidence.histories
    known = slice(listed.transitions.shape[0] // model.n_actions)
    tables = (listed.transitions, listed.rewards[known], listed.allowed[known])
    if known.stop and not same_dynamics(*tables, listed.states[known], listed.states, slack):
        return False
    return True if listed.is_complete else None
