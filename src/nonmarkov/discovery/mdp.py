"""The coarsest map of an MDP's states on which Q* is uniform.

It needs no memory, and is never larger than the coarsest Markov map (the bisimulation).
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.arrays import Bools, Floats, Ints
from nonmarkov.discovery.result import Discovery, FrontierPoint, restored
from nonmarkov.errors import positive, whole_number
from nonmarkov.planning.conditioning import Conditioned, conditioned
from nonmarkov.planning.mdp import plan_mdp
from nonmarkov.planning.surrogate import decisive_q
from nonmarkov.planning.tolerances import rounding_share, scaled_tolerance
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline
from nonmarkov.states import Table
from nonmarkov.states.product import reachable_states

_MASKED = -1e300
_SAME_CHANCE = 1e-11


@dataclass(frozen=True, eq=False, kw_only=True)
class MdpDiscovery(Discovery):
    markov_states: int | None
    """How many states the coarsest Markov map has. None if time ran out first."""


def discover_mdp(
    model: Model,
    max_states: int | None = None,
    seconds: float | None = None,
    tolerance: float | None = None,
) -> MdpDiscovery:
    """Only reachable states count. Each other state joins one that has the same best action."""
    deadline = Deadline(seconds)
    limit = model.n_states if max_states is None else whole_number("max_states", max_states)
    plain = conditioned(model)
    model = plain.model
    if tolerance is None:
        tolerance = max(scaled_tolerance(model, 1e-6), 2 * plain.blur)
    tolerance = positive("tolerance", tolerance)
    plan = plan_mdp(model, tolerance / 10, deadline.seconds)
    enough = plan.lower - tolerance - rounding_share(model) * abs(plan.lower)
    q, reached = np.maximum(decisive_q(plan), _MASKED), reachable_states(model)
    best = q.argmax(axis=1)

    uniform = _classes(q[reached], np.zeros(reached.sum(), dtype=np.int64), tolerance / 2)
    point = _point(model, q, reached, uniform)
    if not point.value >= enough:  # Near ties went the wrong way.
        uniform = _classes(best[reached, None], uniform, 0.5)
        point = _point(model, q, reached, uniform)
    points = [each for each in (*_by_action(model, q, reached), point) if each.states <= limit]
    frontier: list[FrontierPoint] = []
    for each in sorted(points, key=lambda each: (each.states, each is point)):
        if each is point:
            frontier = [smaller for smaller in frontier if smaller.states < point.states]
            frontier.append(point)
            break
        if not frontier or each.value > frontier[-1].value:
            frontier.append(each)
    chosen, notes = frontier[-1], plan.notes
    if chosen is not point:
        notes += (f"A Q-uniform map needs {point.states:,} states; this one only carries a plan.",)
    found = MdpDiscovery(
        state=chosen.agent.state.source,
        states=chosen.states,
        frontier=tuple(frontier),
        agent=chosen.agent,
        value=chosen.value,
        upper=plan.upper,
        converged=plan.converged and chosen.value >= enough,
        markov_states=_markov_states(plain, reached, uniform, deadline),
        seconds=deadline.elapsed,
        notes=notes,
    )
    return restored(found, plain)


def _classes(table: Floats | Ints, labels: Ints, width: float) -> Ints:
    """Splits the labelled classes of rows until no column spans more than `width` in one.

    Clear gaps in any column are cut first, so that no cut falls between two equal rows.
    """
    for cuts_runs in (False, True):
        for column in table.T:
            shared = np.flatnonzero(np.bincount(labels)[labels] > 1)
            if not len(shared):
                break
            order = shared[np.lexsort((column[shared], labels[shared]))]
            values, places = column[order], np.arange(len(order))
            starts = np.append(True, (np.diff(labels[order]) != 0) | (np.diff(values) > width))
            if cuts_runs:
                cells = (values - values[np.maximum.accumulate(places * starts)]) // width
                starts[1:] |= np.diff(cells) != 0
            labels = labels.copy()
            labels[order] = labels.max() + starts.cumsum()
            labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
    firsts = np.unique(labels, return_index=True)[1]
    return np.argsort(np.argsort(firsts))[labels]


def _point(model: Model, q: Floats, reached: Bools, classes: Ints) -> FrontierPoint:
    """Each class acts by the values of its first state."""
    table = q[reached][np.unique(classes, return_index=True)[1]]
    by_action = np.zeros(model.n_actions, dtype=np.int64)
    by_action[table.argmax(axis=1)] = np.arange(len(table))
    labels = by_action[q.argmax(axis=1)]
    labels[reached] = classes
    agent = Agent(Table(labels).bind(model.interface), np.where(table > _MASKED, table, -np.inf))
    earned = exact_evaluation(model, agent)
    assert earned is not None
    return FrontierPoint(agent.states, earned.value, agent)


def _by_action(model: Model, q: Floats, reached: Bools) -> Iterator[FrontierPoint]:
    """Maps that only say which action to take: of the 1, 2, 4, ... most used, and of all."""
    uses = np.bincount(q[reached].argmax(axis=1), minlength=model.n_actions)
    needed, ranking = np.count_nonzero(uses), np.argsort(-uses, kind="stable")
    for count in sorted({min(2**power, needed) for power in range(int(needed).bit_length() + 1)}):
        kept = np.sort(ranking[:count])
        chosen = kept[q[:, kept].argmax(axis=1)]
        preferences = (chosen[:, None] == np.arange(model.n_actions)) * 1.0
        classes = np.unique(chosen[reached], return_inverse=True)[1]
        yield _point(model, preferences, reached, classes)


def _markov_states(
    plain: Conditioned, reached: Bools, classes: Ints, deadline: Deadline
) -> int | None:
    """Splits the classes until the states of each have the same rewards and chances of each class.

    Chances are compared by the mean of a random function of the class.
    """
    model = plain.model
    rng, allowed = np.random.default_rng(0), model.allowed[reached]
    rewards = np.where(allowed, model.rewards[reached], _MASKED)
    slack = max(scaled_tolerance(model, 1e-9), plain.blur * (1 - model.gamma))
    classes = _classes(rewards, classes, slack)
    marks, stable = np.zeros(model.n_states), 0
    while stable < 2 and (count := int(classes.max()) + 1) < len(classes):
        if deadline.passed:
            return None
        marks[reached] = 1 + rng.random(count)[classes]
        means = (model.transitions @ marks).reshape(model.rewards.shape)[reached] * allowed
        classes = _classes(means @ rng.random((model.n_actions, 1)), classes, _SAME_CHANCE)
        stable = stable + 1 if classes.max() + 1 == count else 0
    return int(classes.max()) + 1
