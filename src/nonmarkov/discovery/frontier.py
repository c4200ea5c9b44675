"""The best controller of each size, and the frontier of agents that they make."""

import math
from collections.abc import Iterable

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.discovery.controllers.beliefs import OutOfTime
from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.growing import noise
from nonmarkov.discovery.controllers.memory import Memory, bare, completed
from nonmarkov.discovery.result import FrontierPoint
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline
from nonmarkov.states.automata import Automaton

_EXACT = 1e-10
_SPACING = 1.25
_FEW = 16


class Archive:
    """Keeps the controllers that no smaller one matches, with gaps between the large sizes."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.controllers: list[Controller] = []
        """Rising in size and value. Only the last ones may have more than `most` nodes."""

    def add(self, controller: Controller) -> Controller:
        kept: list[Controller] = []
        for one in sorted([*self.controllers, controller], key=lambda c: (c.size, -c.value)):
            if not kept or one.value > kept[-1].value + noise(one):
                kept.append(one)
        self.controllers = kept
        return controller

    def add_all(self, controllers: Iterable[Controller]) -> None:
        for controller in controllers:
            self.add(controller)

    @property
    def best(self) -> Controller:
        return self.controllers[-1]

    @property
    def allowed(self) -> list[Controller]:
        return [one for one in self.controllers if one.size <= self.most]

    def smallest_within(self, tolerance: float, among: list[Controller]) -> Controller:
        return next(one for one in among if one.value >= among[-1].value - tolerance)


def spaced(controllers: list[Controller]) -> list[Controller]:
    """All of the small ones, and of the rest enough to show the trend."""
    kept: list[Controller] = []
    for one in controllers:
        if not kept or one.size <= _FEW or one.size >= _SPACING * kept[-1].size:
            kept.append(one)
    return kept


def memory_of(controller: Controller, deadline: Deadline) -> Memory:
    try:
        return completed(controller, deadline)
    except OutOfTime:
        return bare(controller)


def point_of(
    model: Model, plan: Controller, memory: Memory, deadline: Deadline | None
) -> FrontierPoint:
    """The agent that follows `plan` on the states of `memory`, with its exact value."""
    agent = memory.agent(model.interface)
    if model.gamma == 1:  # the search had to discount a little
        return _evaluated(model, agent)
    return FrontierPoint(agent.states, plan.visited(deadline, _EXACT).value, agent)


def forgetful(model: Model) -> FrontierPoint:
    """One state, in which actions rank by their mean reward wherever they are allowed."""
    totals, counts = (model.rewards * model.allowed).sum(axis=0), model.allowed.sum(axis=0)
    state = Automaton(np.zeros((1, model.n_observations), dtype=np.int64)).bind(model.interface)
    return _evaluated(model, Agent(state, [totals / np.maximum(counts, 1)]))


def _evaluated(model: Model, agent: Agent) -> FrontierPoint:
    evaluation = exact_evaluation(model, agent)
    known = evaluation is not None and not math.isnan(evaluation.value)
    return FrontierPoint(
        agent.states, evaluation.value if known and evaluation else -math.inf, agent
    )


def rising(points: Iterable[FrontierPoint]) -> tuple[FrontierPoint, ...]:
    kept: list[FrontierPoint] = []
    for point in sorted(points, key=lambda point: (point.states, -point.value)):
        if not kept or point.value > kept[-1].value:
            kept.append(point)
    return tuple(kept)
