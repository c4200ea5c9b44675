"""Plain Q-learning on a discovered map, from nothing, with settings that suit such maps.

The learner sees only states, actions and rewards, and its table starts as one constant. The model
serves to sample from, and to judge each finished run.
"""

import math
from dataclasses import replace
from typing import NamedTuple, cast

from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.arrays import MOST_EXACT
from nonmarkov.discovery.controllers.memory import LEARNING_GAMMA
from nonmarkov.errors import Interrupted, whole_number
from nonmarkov.learning.q_learning import q_learn
from nonmarkov.learning.result import Learning
from nonmarkov.learning.rules import Settings, StepSize, restart_chance
from nonmarkov.processes.model import Model
from nonmarkov.saving.checkpoint import Checkpoint, part_of
from nonmarkov.states.maps import BoundMap

MOST_STEPS = 200_000_000
_FEWEST_STEPS = 1_000_000
_STEPS_PER_PAIR_AND_HORIZON = 500
_SHORT_HORIZON = round(1 / (1 - LEARNING_GAMMA))
_GROWTH = 4
_CLOSE = 0.002
_RUN_SEEDS = 1 << 32


class Style(NamedTuple):
    """Averaging is left off: it mixes tables from times when the states meant different things."""

    exploration: tuple[float, float] = (0.4, 0.1)
    optimism: float = 0.0
    """The table's first value, in units of the largest reward, and at most the horizon."""
    haste: float = 1.0
    """How much faster than by default the step size falls."""
    horizon: float = _SHORT_HORIZON
    """The longest horizon, 1 / (1 - gamma), to learn with. A shorter one is less noisy."""
    restart: float = 0.0
    """The least chance of a restart at each step. Long episodes may idle in an absorbing state."""


USUAL = Style()
OPTIMISTIC = Style(exploration=(0.1, 0.02), optimism=math.inf)
"""For plans that random actions spoil, so that optimism must do the exploring."""
STEADY = Style(exploration=(0.5, 0.2), haste=4.0, restart=0.025)
"""For small differences between actions, under much noise."""
HOPEFUL = Style(exploration=(0.1, 0.02), optimism=3.0)
"""For rare rewards at the end of a long sequence of right actions."""
BRISK = OPTIMISTIC._replace(horizon=33)
"""Optimism wears off sooner with a shorter horizon."""
FARSIGHTED = Style(horizon=math.inf)


def attempt(
    model: Model,
    state_map: BoundMap,
    steps: int,
    seed: int,
    style: Style,
    checkpoint: Checkpoint | None = None,
) -> Learning:
    """One run of Q-learning. With gamma = 1 episodes end, so the horizon is left alone."""
    if 1 - 1 / style.horizon < model.gamma < 1:
        model = model.with_gamma(1 - 1 / style.horizon)
    settings = Settings(
        steps=steps,
        seed=seed,
        step_size=StepSize(style.haste * (1 - model.gamma) or None),
        exploration=style.exploration,
        restart=max(restart_chance(model, None), style.restart),
        initial=min(style.optimism, _horizon(model)) * max(float(model.rewards.max()), 0.0),
        checkpoint=checkpoint,
    )
    return q_learn(model, state_map, settings)


def usual_steps(model: Model, state_map: BoundMap) -> int:
    """What is often enough to learn on a map of this size."""
    steps = int(_STEPS_PER_PAIR_AND_HORIZON * state_map.size * model.n_actions * _horizon(model))
    return min(max(steps, _FEWEST_STEPS), MOST_STEPS // 10)


def learn_on(
    model: Model,
    state_map: BoundMap,
    steps: int | None = None,
    seed: int = 0,
    target: float | None = None,
    checkpoint: Checkpoint | None = None,
) -> Learning:
    """Learns on `state_map` within `steps` in all, which is at most 2e8 by default.

    With a `target` value, it starts afresh with other settings and longer runs until the agent's
    exact value is within 0.2% of that, and returns the best run. `Learning.steps` counts them all.
    """
    seed, length = whole_number("seed", seed, least=0), usual_steps(model, state_map)
    if target is None or not math.isfinite(target):
        steps = _GROWTH * length if steps is None else steps
        return attempt(model, state_map, steps, seed, USUAL, checkpoint)
    budget = MOST_STEPS if steps is None else whole_number("steps", steps, most=MOST_EXACT)
    styles = [
        USUAL,
        OPTIMISTIC,
        STEADY,
        HOPEFUL,
        BRISK,
        *[FARSIGHTED] * (1 - 1 / _SHORT_HORIZON < model.gamma < 1),
    ]
    values, waiting = dict.fromkeys(styles, -math.inf), list(styles)
    best, used, runs = None, 0, 0
    while used < budget:
        if not waiting:
            waiting, length = sorted(styles, key=lambda style: -values[style]), _GROWTH * length
        style, left = waiting.pop(0), budget - used
        try:
            run = attempt(
                model,
                state_map,
                left if left < 1.5 * length else length,
                seed + runs * _RUN_SEEDS,
                style,
                part_of(checkpoint, f"attempt {runs}"),
            )
        except Interrupted as stopped:
            run = cast("Learning", stopped.result)
            raise Interrupted(replace(best or run, steps=used + run.steps)) from None
        used, runs, value = used + run.steps, runs + 1, _value(model, run)
        if best is None or value > max(values.values()):
            best = run
        values[style] = max(values[style], value)
        if value >= target - _CLOSE * abs(target):
            break
    assert best is not None
    return replace(best, steps=used)


def _horizon(model: Model) -> float:
    return 1 / max(1 - model.gamma, 1 / _SHORT_HORIZON)


def _value(model: Model, run: Learning) -> float:
    """Infinite if the agent is too large to evaluate, as more runs could not be told apart."""
    evaluation = exact_evaluation(model, run.agent)
    if evaluation is None:
        return math.inf
    return -math.inf if math.isnan(evaluation.value) else evaluation.value
