"""Turns what a search on a POMDP has found into agents with exact values."""

import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.discovery.archive import Archive
from nonmarkov.discovery.controllers.beliefs import OutOfTime, check
from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.growing import noise
from nonmarkov.discovery.controllers.memory import Memory, bare, completed
from nonmarkov.discovery.learnable import Candidate
from nonmarkov.discovery.result import FrontierPoint
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline
from nonmarkov.states.automata import Automaton

_EXACT = 1e-11
_SPACING = 1.25
_FEW = 16


def frontier_of(
    model: Model, archive: Archive, candidate: Candidate | None, deadline: Deadline
) -> tuple[FrontierPoint, tuple[FrontierPoint, ...]]:
    """The chosen point, and as much of the frontier as there is time to evaluate.

    The candidate stands in for smaller plans of its value, on which Q-learning did worse.
    """
    if not (allowed := archive.allowed):
        return (only := _forgetful(model)), (only,)
    smallest = archive.smallest(allowed)
    candidate = candidate or Candidate(smallest, _memory(smallest, deadline))
    points = [chosen := _point(model, candidate.plan, candidate.memory, None)]
    floor = min(smallest.value, candidate.plan.value) - noise(smallest)
    others = _spaced([one for one in allowed if one.value < floor and one.size < chosen.states])
    if allowed[-1].size > chosen.states and allowed[-1].value > chosen.value + noise(smallest):
        others.append(allowed[-1])
    with suppress(OutOfTime):
        for one in others:
            check(deadline)
            points.append(_point(model, one, _memory(one, deadline), deadline))
    if allowed[0].size > 1 and not deadline.passed:
        points.append(_forgetful(model))
    frontier = _rising(points)
    return (chosen if chosen in frontier and chosen.value > -math.inf else frontier[-1]), frontier


def _spaced(controllers: list[Controller]) -> list[Controller]:
    """All of the small ones, and of the rest enough to show the trend."""
    kept: list[Controller] = []
    for one in controllers:
        if not kept or one.size <= _FEW or one.size >= _SPACING * kept[-1].size:
            kept.append(one)
    return kept


def _memory(controller: Controller, deadline: Deadline) -> Memory:
    try:
        return completed(controller, deadline)
    except OutOfTime:
        return bare(controller)


def _point(
    model: Model, plan: Controller, memory: Memory, deadline: Deadline | None
) -> FrontierPoint:
    agent = memory.agent(model.interface)
    if model.gamma == 1:  # the search had to discount a little
        return _evaluated(model, agent)
    return FrontierPoint(agent.states, plan.visited(deadline, _EXACT).value, agent)


def _forgetful(model: Model) -> FrontierPoint:
    """One state, in which actions rank by their mean reward wherever they are allowed."""
    totals, counts = (model.rewards * model.allowed).sum(axis=0), model.allowed.sum(axis=0)
    state = Automaton(np.zeros((1, model.n_observations), dtype=np.int64)).bind(model.interface)
    return _evaluated(model, Agent(state, [totals / np.maximum(counts, 1)]))


def _evaluated(model: Model, agent: Agent) -> FrontierPoint:
    """Minus infinity where the return has no limit, or the chain is too large to solve."""
    evaluation = exact_evaluation(model, agent)
    value = math.nan if evaluation is None else evaluation.value
    return FrontierPoint(agent.states, -math.inf if math.isnan(value) else value, agent)


def _rising(points: Iterable[FrontierPoint]) -> tuple[FrontierPoint, ...]:
    kept: list[FrontierPoint] = []
    for point in sorted(points, key=lambda point: (point.states, -point.value)):
        if not kept or point.value > kept[-1].value:
            kept.append(point)
    return tuple(kept)
