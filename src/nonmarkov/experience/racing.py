"""Compares agents by playing them, for no longer than it takes to tell them apart."""

import math
from dataclasses import dataclass, field

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Floats
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.lab import GREEDY, RANDOM, Lab, finished
from nonmarkov.experience.selecting import Features
from nonmarkov.processes.process import DEFAULT_GAMMA_NOTE

CLEAR = 3.0
"""A lead of this many standard errors settles a race."""
_LUCK = 1.5
"""How many standard errors a challenger may have lost to bad luck so far."""
_FIRST_STEPS = 1_500
_FEWEST_EPISODES = 4
SURE_EPISODES = 40
"""Fewer than this can all go well by luck."""
_MUCH = 0.25
_SAME = 0.002
"""Agents count as equal if they are known to be within this share of each other."""


@dataclass(eq=False)
class Contender:
    agent: Agent
    features: Features | None
    """The parts of its spec. None for a map of another kind."""
    gamma: float | None
    """What it was fitted with. None if fitted to the whole returns of random play."""
    returns: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    """[discounted or plain, episode], from playing it."""
    steps: int = 0
    shown: Batch | None = None
    """Its longest stretch of play."""

    @property
    def value(self) -> float:
        return float(self.returns[0].mean()) if self.returns.size else math.nan

    def play(self, lab: Lab, steps: float) -> None:
        played = finished(lab.play(self.agent, GREEDY, steps))
        returns = [played.returns(lab.process.gamma), played.returns(1.0)]
        self.returns = np.hstack([self.returns, returns])
        self.steps += len(played)
        if self.shown is None or len(played) > len(self.shown):
            self.shown = played

    def merits(self, lab: Lab) -> Floats:
        """With no discount of the user's own, the plain return counts as much as the value."""
        is_default = DEFAULT_GAMMA_NOTE in lab.process.notes
        return self.returns.mean(axis=0) if is_default else self.returns[0]  # type: ignore[no-any-return]

    def acts_like(self, other: "Contender") -> bool:
        """Whether it would have done all that the other was seen to do."""
        if other.shown is None or not len(other.shown):
            return False
        batch, agent = other.shown, self.agent
        states = np.minimum(batch.states(agent.state)[1][batch.before], agent.states)
        if not batch.rows.barred.size:
            return bool((agent.policy[states] == batch.actions).all())
        q = np.where(batch.rows.barred[batch.before], -np.inf, agent.acting_table[states])
        return bool((q.argmax(axis=1) == batch.actions).all())

    def promise(self, other: "Contender", gamma: float) -> float:
        """What its own table says that the other's actions lose in an episode."""
        if other.shown is None or not len(other.shown):
            return math.inf
        batch, agent = other.shown, self.agent
        states = batch.states(agent.state)[1][batch.before]
        if states.max() >= agent.states:
            return math.inf
        taken = agent.q[states, batch.actions]
        if not np.isfinite(taken).all():
            return math.inf
        losses = agent.q.max(axis=1)[states] - taken
        return float(losses @ gamma**batch.ages) / len(batch.starts)


def promises_less(lab: Lab, one: Contender, other: Contender, share: float) -> bool:
    """Whether one's table promises less than this share of what the other earns over chance."""
    return one.acts_like(other) or one.promise(other, lab.process.gamma) < share * _edge(lab, other)


def may_lose_much(lab: Lab, one: Contender, other: Contender) -> bool:
    """Whether their episodes leave open that one loses much of what the other earns over chance.

    A tie says little if returns are noisy and the race was short.
    """
    if one.returns is other.returns or min(one.returns.shape[1], other.returns.shape[1]) < 2:
        return False
    loss = other.value - one.value + CLEAR * _standard_error(one.returns[0], other.returns[0])
    return 0 < _MUCH * _edge(lab, other) < loss


def _edge(lab: Lab, contender: Contender) -> float:
    return contender.value - float(lab.batch(RANDOM).returns(lab.process.gamma).mean())


def adds_nothing(lab: Lab, one: Contender, other: Contender) -> bool:
    """Only a table that was fitted with the user's discount can say so."""
    return one.gamma == lab.process.gamma and promises_less(lab, one, other, _SAME)


def lead(
    lab: Lab, challenger: Contender, holder: Contender, most_steps: float, needed: float = -math.inf
) -> float:
    """By how many standard errors the challenger is ahead. 0 if the two are as good as equal.

    The race ends once the lead `needed` is out of reach.
    """
    if challenger.acts_like(holder):
        challenger.returns, challenger.steps = holder.returns, holder.steps
        challenger.shown = holder.shown
        return 0.0
    steps, ahead = min(_FIRST_STEPS, most_steps), -math.inf
    while True:
        for each in (holder, challenger):
            while not lab.is_spent and (
                each.steps < steps or each.returns.shape[1] < _FEWEST_EPISODES
            ):
                each.play(lab, steps - each.steps)
        one, other = challenger.merits(lab), holder.merits(lab)
        if min(len(one), len(other)) < 2:
            return ahead
        gap, error = float(one.mean() - other.mean()), _standard_error(one, other)
        is_sure = min(len(one), len(other)) >= SURE_EPISODES
        if abs(gap) + CLEAR * error <= _SAME * abs(other.mean()):
            if is_sure or steps >= most_steps or lab.is_spent:
                return 0.0
            steps = min(2 * steps, most_steps)
            continue
        ahead = gap / error if error else math.copysign(math.inf, gap)
        if min(challenger.steps, holder.steps) < steps and ahead < CLEAR + 1:
            return -math.inf  # A race that the budget broke off unseats nobody.
        if is_sure and (ahead + _LUCK) * math.sqrt(most_steps / steps) < needed:
            return ahead
        # Looking again and again gives luck more chances, so an early win must be clearer.
        if not -CLEAR < ahead < CLEAR + 1 or steps >= most_steps or lab.is_spent:
            return ahead
        steps = min(2 * steps, most_steps)


def _standard_error(one: Floats, other: Floats) -> float:
    """A few episodes can agree by luck, so neither side is taken to vary less than both do."""
    pooled = (one.var() * len(one) + other.var() * len(other)) / (len(one) + len(other) - 2)
    return math.sqrt(sum(max(side.var(ddof=1), pooled) / len(side) for side in (one, other)))
