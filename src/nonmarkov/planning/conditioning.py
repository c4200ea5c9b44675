"""Takes from a model's rewards the size that has no bearing on its verdicts.

Rounding grows with the largest value, and would drown the differences that matter. Two things
make values large and change no difference between histories: a constant in every reward of a
process that never ends, and rewards in states that are never reached.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Bools, Floats
from nonmarkov.processes.chains import baseline_of
from nonmarkov.processes.endings import outcome_rows
from nonmarkov.processes.model import Model
from nonmarkov.states.product import reachable_states

_MOST_POWER = 40
_MARGIN = 10
"""How many times the reachable rewards' range an unreachable one may lie outside it."""


@dataclass(frozen=True)
class Conditioned:
    """After any history that can happen, the original is worth `restored` of what `model` is."""

    model: Model
    baseline: float = 0.0
    """What was taken off every reward."""
    unit: float = 1.0
    """What the rest was then divided by."""

    @property
    def offset(self) -> float:
        return self.baseline and self.baseline / (1 - self.model.gamma)

    @property
    def blur(self) -> float:
        """The most that rounding the original rewards to float64 can have moved two values."""
        return float(np.finfo(np.float64).eps) * abs(self.offset)

    def restored(self, value: Any) -> Any:
        return value * self.unit + self.offset

    def near_one(self) -> "Conditioned":
        """With rewards that suit a search in float32. A power of 2 scales them exactly."""
        model, power = self.model, math.frexp(self.model.reward_scale)[1]
        if abs(power) <= _MOST_POWER:
            return self
        unit, paid = math.ldexp(1, power), model.outcome_rewards
        paid = None if paid is None else paid / unit
        model = replace(model, rewards=model.rewards / unit, outcome_rewards=paid)
        return Conditioned(model, self.baseline, unit)

    def restored_q(self, q: Floats) -> Floats:
        """With the same best actions, even where adding the offset rounds them into a tie."""
        restored, best = self.restored(q), (np.arange(len(q)), q.argmax(axis=1))
        is_lost = restored.argmax(axis=1) != best[1]
        restored[best] = np.where(is_lost, np.nextafter(restored[best], np.inf), restored[best])
        return np.asarray(restored)

    def restored_agent(self, agent: Agent) -> Agent:
        is_same = self.baseline == 0 and self.unit == 1
        return agent if is_same else Agent(agent.state, self.restored_q(agent.q))


def conditioned(model: Model, keeps_outcomes: bool = False) -> Conditioned:
    """If it `keeps_outcomes`, a state map that reads rewards still reads the original ones."""
    model, reached = within_reach(model)
    is_endless = model.gamma < 1 and not model.ends.any()
    baseline = baseline_of(_paid_in(model, reached)) if is_endless else 0.0
    if not baseline:
        return Conditioned(model)
    by_outcome = model.outcome_rewards
    if keeps_outcomes and by_outcome is None:
        by_outcome = model.rewards.ravel()[outcome_rows(model)]
    elif not keeps_outcomes and by_outcome is not None:
        by_outcome = by_outcome - baseline
    rewards = np.where(model.allowed, model.rewards - baseline, 0.0)
    return Conditioned(replace(model, rewards=rewards, outcome_rewards=by_outcome), baseline)


def within_reach(model: Model) -> tuple[Model, Bools]:
    """The model with no outlying rewards where it never goes, and the states where it does."""
    if (reached := reachable_states(model)).all():
        return model, reached
    paid = _paid_in(model, reached)
    low, high = float(paid.min()), float(paid.max())
    margin = _MARGIN * (high - low or abs(high))
    rewards = np.where(model.allowed, model.rewards.clip(low - margin, high + margin), 0.0)
    is_same = np.array_equal(rewards[~reached], model.rewards[~reached])
    return model if is_same else replace(model, rewards=rewards), reached


def _paid_in(model: Model, states: Bools) -> Floats:
    if model.mask is None and states.all():
        return model.rewards
    return model.rewards[model.allowed & states[:, None]]
