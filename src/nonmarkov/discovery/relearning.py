"""Plain Q-learning on a discovered map, from nothing, with settings that suit such maps.

The learner sees only states, actions and rewards. The model serves to sample from, and to judge
each finished attempt.
"""

import math
from dataclasses import replace
from typing import NamedTuple, cast

from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.errors import Interrupted, whole_number
from nonmarkov.learning.q_learning import q_learn
from nonmarkov.learning.result import Learning
from nonmarkov.learning.rules import StepSize
from nonmarkov.processes.model import Model
from nonmarkov.states.maps import BoundMap

MOST_STEPS = 200_000_000
_FEWEST_STEPS = 200_000
_STEPS_PER_PAIR_AND_HORIZON = 500
_LONGEST_HORIZON = 100
_GROWTH = 3
_CLOSE = 0.002


class Style(NamedTuple):
    horizon: float
    """The longest horizon, 1 / (1 - gamma), to learn with. A shorter one is less noisy."""
    exploration: tuple[float, float]
    haste: float
    """How much faster than by default the step size falls."""


STYLES = (
    Style(100, (0.4, 0.1), 2),
    Style(math.inf, (0.5, 0.1), 1),
)


def attempt(model: Model, state_map: BoundMap, steps: int, seed: int, style: Style) -> Learning:
    """One run of Q-learning from a table of zeros."""
    if model.gamma < 1 and 1 - 1 / style.horizon < model.gamma:
        model = model.with_gamma(1 - 1 / style.horizon)
    step_size = StepSize(style.haste * (1 - model.gamma) or None)
    return q_learn(
        model, state_map, steps, seed=seed, step_size=step_size, exploration=style.exploration
    )


def first_steps(model: Model, state_map: BoundMap) -> int:
    """What is often enough to learn on a map of this size."""
    horizon = 1 / max(1 - model.gamma, 1 / _LONGEST_HORIZON)
    pairs = state_map.size * model.n_actions
    return min(max(int(_STEPS_PER_PAIR_AND_HORIZON * pairs * horizon), _FEWEST_STEPS), MOST_STEPS)


def learn_on(
    model: Model,
    state_map: BoundMap,
    steps: int | None = None,
    seed: int = 0,
    target: float | None = None,
) -> Learning:
    """Learns on `state_map` within `steps` in all, which is at most 2e8 by default.

    With a `target` value, it starts afresh with longer runs until the agent's exact value is
    within 0.2% of that, and returns the best run. `Learning.steps` counts every run.
    """
    seed, length = whole_number("seed", seed, least=0), first_steps(model, state_map)
    if target is None or not math.isfinite(target):
        return attempt(
            model, state_map, _GROWTH * length if steps is None else steps, seed, STYLES[0]
        )
    budget = MOST_STEPS if steps is None else whole_number("steps", steps, most=2**53)
    best, best_value, used, tries = None, -math.inf, 0, 0
    while used < budget:
        if budget - used < 2 * length:
            length = budget - used
        try:
            run = attempt(
                model, state_map, length, seed + (tries << 32), STYLES[tries % len(STYLES)]
            )
        except Interrupted as stopped:
            run = cast("Learning", stopped.result)
            raise Interrupted(replace(best or run, steps=used + run.steps)) from None
        used, tries, length = used + run.steps, tries + 1, length * _GROWTH
        evaluation = exact_evaluation(model, run.agent)
        value = math.inf if evaluation is None else evaluation.value
        if best is None or value > best_value:
            best, best_value = run, value
        if value >= target - _CLOSE * abs(target):
            break
    assert best is not None
    return replace(best, steps=used)
