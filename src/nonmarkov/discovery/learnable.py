"""Turns a controller into a map on which Q-learning does well.

A controller with the fewest nodes lumps beliefs of unlike value. Its plan does not mind, but
Q-learning may. The edges are first mended by what Q-learning is predicted to converge to. Short
runs of Q-learning then judge the map, as they also show where it gets stuck on the way. While it
fails, states are split.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from nonmarkov.discovery.controllers.beliefs import OutOfTime
from nonmarkov.discovery.controllers.controller import Controller
from nonmarkov.discovery.controllers.memory import Memory, completed, explored, guarded, split
from nonmarkov.discovery.relearning import HOPEFUL, USUAL, Style, attempt, usual_steps
from nonmarkov.learning.rules import DEFAULT_EXPLORATION
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline

_SHORTFALL = 0.003
_EXPLORATIONS = (0.4, 0.1, 0.03)
_GUARDS = 3
_MOST_TRIAL_STEPS = 20_000_000
_STEPS_PER_SECOND = 40_000_000
_UNTUNED_WEIGHT = 0.3
_UNTUNED = Style(exploration=(DEFAULT_EXPLORATION, DEFAULT_EXPLORATION), horizon=math.inf)
_SECOND_BEST = 1.4
"""The shortfall of a map that works with only some of the settings."""
_PATIENCE = 5
_LARGE = 100
_PRECISION = 1e-5
_TRIAL_SEEDS = 1 << 48
"""Trials draw on seeds of their own, so that a later run is no replay of one."""


@dataclass(frozen=True, eq=False)
class Candidate:
    plan: Controller
    memory: Memory
    shortfall: float = math.inf
    """What Q-learning lost in a trial, as a multiple of what is acceptable, and at least 1."""

    @property
    def passes(self) -> bool:
        return self.shortfall <= 1

    def beats(self, other: "Candidate") -> bool:
        """Twice the states must take a sixth off the shortfall. Untried maps rank by age."""
        own, theirs = (one.shortfall * one.memory.states**0.25 for one in (self, other))
        return own < theirs or (self.plan is other.plan and theirs == math.inf)


def learnable(
    model: Model, plan: Controller, most: int, tolerance: float, seed: int, deadline: Deadline
) -> Iterator[Candidate]:
    """Ever larger maps of up to `most` states that carry `plan`, until one passes its trial."""
    allowed = max(_SHORTFALL * abs(plan.value), tolerance)
    first = completed(plan, deadline)
    yield (best := Candidate(plan, first))
    memory: Memory | None = explored(first, deadline)
    if memory is not None and plan.size >= _LARGE:  # trials are dear, and the worst lumps few
        memory = split(memory, min(plan.size // 16, most - memory.states), deadline) or memory
    failures = 0
    while memory is not None and memory.states <= most and failures < _PATIENCE:
        safer = memory
        for mended in _safer(memory, deadline):
            if mended.states <= most:
                yield Candidate(plan, safer := mended)
        lost = _loss(model, safer, seed + _TRIAL_SEEDS, allowed, deadline)
        yield (tried := Candidate(plan, safer, max(lost / allowed, 1)))
        best, failures = (tried, 0) if tried.beats(best) else (best, failures + 1)
        if tried.passes:
            return
        memory = split(memory, min(memory.states // 3 + 1, most - memory.states), deadline)


def _safer(memory: Memory, deadline: Deadline) -> Iterator[Memory]:
    for exploration in _EXPLORATIONS:
        for _ in range(_GUARDS):
            memory = explored(memory, deadline, exploration)
            if (mended := guarded(memory, deadline)) is None:
                break
            yield (memory := mended)


def _loss(model: Model, memory: Memory, seed: int, allowed: float, deadline: Deadline) -> float:
    """How far Q-learning falls short of the plan. To pass, it must do fairly well untuned too."""
    state_map = memory.agent(model.interface).state
    steps = min(usual_steps(model, state_map), _MOST_TRIAL_STEPS)

    def lost(style: Style) -> float:
        if steps > _STEPS_PER_SECOND * deadline.left:
            raise OutOfTime
        learned = memory.following(attempt(model, state_map, steps, seed, style).agent.policy[:-1])
        return memory.plan.value - learned.visited(deadline, _PRECISION).value

    if (tuned := lost(USUAL)) > allowed:
        return min(tuned, max(lost(HOPEFUL), _SECOND_BEST * allowed))
    if steps > _MOST_TRIAL_STEPS / 4:
        return tuned
    return max(tuned, min(_UNTUNED_WEIGHT * lost(_UNTUNED), _SECOND_BEST * allowed))
