"""Extreme state aggregation, flat and binary, with its loss measured in the original process.

On an MDP, cells of width δ lose at most 2δ/(1−γ)² from every state, or 2δ/(λ^(d−1)(1−λ)²) with d
digits and the discount λ per digit. On a POMDP only the measured interval is proved.
"""

import math

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Floats, Ints
from nonmarkov.errors import InputError
from nonmarkov.planning.aggregation.bounds import discount_below_one, loss_per_width, state_bounds
from nonmarkov.planning.aggregation.grids import BinaryGrid, FlatGrid, reward_limits
from nonmarkov.planning.aggregation.result import Aggregation
from nonmarkov.planning.aggregation.search import Search
from nonmarkov.planning.aggregation.subjects import PRECISION, Observed, Subject
from nonmarkov.planning.conditioning import conditioned
from nonmarkov.planning.tolerances import scaled_tolerance
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline, bar
from nonmarkov.states import Table
from nonmarkov.states.product import reachable_states


def aggregate_model(
    model: Model, epsilon: float, binary: bool, grid: str | float, deadline: Deadline
) -> Aggregation:
    """`grid` is "measured", "theorem" or a width."""
    gamma = discount_below_one(model.gamma)
    if binary and gamma == 0:
        raise InputError(
            "binary aggregation needs a discount above 0: at 0, no digit but the last has any value"
        )
    original, plain = model, conditioned(model)
    model = plain.model
    with bar("Aggregating", deadline.seconds) as show:
        if model.is_mdp:
            subject: Subject = Observed(model, deadline)
        else:
            from nonmarkov.planning.aggregation.hidden import Hidden

            subject = Hidden(model, epsilon, deadline, show)
        tolerance = scaled_tolerance(model, PRECISION)
        axes = (BinaryGrid if binary else FlatGrid)(subject.histories, subject.q, tolerance)
        steepness = loss_per_width(gamma, axes.digits)
        search, certified = Search(subject, axes), math.nextafter(epsilon / steepness, 0)
        if grid == "measured":
            finest = max(certified, tolerance) if model.is_mdp else tolerance
            cells, measured = search.coarsest(subject.allowance(epsilon), finest, deadline, show)
        else:
            cells, measured = search.attempt(certified if isinstance(grid, str) else grid)

    labels, q = _by_action(subject, cells.policy) if binary else (cells.labels, cells.q)
    agent = plain.restored_agent(Agent(subject.state_map(labels).bind(model.interface), q))
    low, high = reward_limits(original)
    bounds = state_bounds(model.n_actions, gamma, epsilon, high - low)
    log10_bound = bounds.theorem_5_3 if binary else bounds.theorem_5_2
    assert log10_bound is not None
    notes, blur = list(model.notes), 0.0
    if search.hurried:
        notes.append("Time ran out, so widths were skipped. A coarser grid may do.")
    if not model.is_mdp:
        notes.append(
            "The cells hold Q* at the tracker's beliefs, which stand in for all others. So the "
            "loss is proved by measurement only, and the map is not proved to be Q-uniform."
        )
    elif subject.q_error > cells.width / 100:
        blur = 2 * subject.q_error
        notes.append(f"Q* is known to {subject.q_error:.2g} only, which blurs cells this narrow.")
    if measured.loss > epsilon and grid == "measured":
        notes.append("No grid was proved to lose at most epsilon in the time and memory allowed.")
    return Aggregation(
        states=len(cells),
        loss=measured.loss,
        loss_interval=measured.interval,
        worst_loss=measured.worst_loss,
        loss_bound=steepness * (cells.width + blur) if model.is_mdp else None,
        value=measured.value + plain.offset,
        converged=measured.loss <= epsilon,
        log10_bound=log10_bound,
        width=cells.width,
        theorem_width=certified,
        q_error=subject.q_error,
        lifted_states=agent.states,
        nodes=None if model.is_mdp else subject.histories.n_states,
        binary=binary,
        grid=grid if isinstance(grid, str) else "given",
        epsilon=epsilon,
        gamma=gamma,
        reward_range=high - low,
        reward_shift=axes.reward_shift + plain.baseline,
        trials=tuple(sorted(search.trials, key=lambda trial: -trial.width)),
        seconds=deadline.elapsed,
        agent=agent,
        state=Table(cells.labels) if binary else agent.state.source,
        process=axes.process if binary else model if plain.baseline else original,
        surrogate=cells.surrogate,
        notes=tuple(notes),
    )


def _by_action(subject: Subject, policy: Ints) -> tuple[Ints, Floats]:
    """The smallest map that carries `policy`: a state for each action that it takes.

    That action gets its mean Q* there. The others are not valued, and get minus infinity.
    """
    reached = np.flatnonzero(reachable_states(subject.histories))
    actions, states = np.unique(policy[reached], return_inverse=True)
    labels = np.zeros(len(policy), dtype=np.int64)
    labels[reached] = states
    q = np.full((len(actions), subject.q.shape[1]), -np.inf)
    totals = np.bincount(states, subject.q[reached, policy[reached]])
    q[np.arange(len(actions)), actions] = totals / np.bincount(states)
    return labels, q
