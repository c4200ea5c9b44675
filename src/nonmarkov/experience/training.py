"""Gets the best agent out of one state map: explores on it, fits, and races the fits."""

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.experience.fitting import Replay
from nonmarkov.experience.lab import CURIOUS, RANDOM, STRAYING, Lab
from nonmarkov.experience.racing import Contender, adds_nothing, lead, may_lose_much
from nonmarkov.experience.selecting import Features, spec_of
from nonmarkov.states.maps import BoundMap

_SHORTER_SIGHT = (0.9, 0.0)
"""Discounts to try besides the user's. They let less noise into the values."""
_LIKELY, _HOPELESS = 2.0, 6.0
_MOST_LESSONS = 8


def fits(lab: Lab, state_map: BoundMap, features: Features | None) -> list[Contender]:
    """An agent for each way to fit, from all that was played. The soundest comes first."""
    gamma = lab.process.gamma
    replay = Replay.of(lab.batch(), state_map)
    gammas = [gamma, *(shorter for shorter in _SHORTER_SIGHT if shorter < gamma)]
    found = [Contender(replay.agent(replay.q(each)), features, each) for each in gammas]
    # Whole returns credit an action with a late reward that no state keeps track of.
    random = Replay.of(lab.batch(RANDOM), state_map)
    whole = random.means(random.batch.returns_to_go(gamma))
    return [*found, Contender(random.agent(whole), features, None)]


def best_fit(lab: Lab, state_map: BoundMap, features: Features | None, effort: float) -> Contender:
    best, *others = fits(lab, state_map, features)
    for other in others:
        if lead(lab, other, best, effort, _LIKELY) > _LIKELY:
            best = other
    return best


def train(
    lab: Lab,
    state_map: BoundMap,
    features: Features | None,
    effort: float,
    rival: Contender | None = None,
) -> Contender:
    """`effort` is the steps that one lesson or one race may take.

    An agent that starts far behind `rival`, or sees no way to beat it, gets no lessons.
    """
    lab.play(knowing_nothing(state_map), CURIOUS, effort / 2)
    first = best_fit(lab, state_map, features, effort / 4)
    if rival is not None and (
        adds_nothing(lab, first, rival) or lead(lab, first, rival, effort / 8) < -_HOPELESS
    ):
        return first
    return practise(lab, first, effort)


def practise(lab: Lab, holder: Contender, effort: float) -> Contender:
    """Plays near the agent and fits again, for as long as that helps."""
    for _ in range(_MOST_LESSONS):
        if lab.is_spent:
            break
        lab.play(holder.agent, RANDOM if holder.gamma is None else STRAYING, effort)
        fresh = refit(lab, holder)
        if not fresh.acts_like(holder) and adds_nothing(lab, fresh, holder):
            break
        ahead = lead(lab, fresh, holder, effort)
        holder = successor(lab, fresh, holder, ahead)
        if ahead < _LIKELY:
            break
    return holder


def successor(lab: Lab, fresh: Contender, holder: Contender, ahead: float) -> Contender:
    """More data is better, unless play says otherwise, or is too noisy to show a large loss."""
    is_even = ahead > -1 and not may_lose_much(lab, fresh, holder)
    return fresh if is_even or ahead > 0 else holder


def refit(lab: Lab, old: Contender) -> Contender:
    state_map = old.agent.state.bind(lab.process.interface)
    if old.gamma is None:
        replay = Replay.of(lab.batch(RANDOM), state_map)
        q = replay.means(replay.batch.returns_to_go(lab.process.gamma))
    else:
        replay = Replay.of(lab.batch(), state_map)
        q = replay.q(old.gamma)
    return Contender(replay.agent(q), old.features, old.gamma)


def projected(lab: Lab, old: Contender, features: Features) -> Contender:
    """The same agent on fewer features: each state gets the mean values of those it merges."""
    batch = lab.batch()
    coarse = Replay.of(batch, spec_of(features).bind(batch.interface))
    fine = np.minimum(batch.states(old.agent.state)[1][batch.before], old.agent.states)
    links, counts = np.unique(coarse.left * (old.agent.states + 1) + fine, return_counts=True)
    merged, parts = np.divmod(links, old.agent.states + 1)
    q = np.vstack([old.agent.q, np.full(coarse.shape[1], -np.inf)])[parts]
    is_tried = np.isfinite(q)
    # An action that one of the states never tried counts there as the worst of any.
    filled = np.where(is_tried, q, q[is_tried].min(initial=0))
    totals, tried = np.zeros(coarse.shape), np.zeros(coarse.shape, dtype=np.bool_)
    np.add.at(totals, merged, filled * counts[:, None])
    np.logical_or.at(tried, merged, is_tried)
    means = totals / np.maximum(np.bincount(merged, counts, len(totals)), 1)[:, None]
    agent = coarse.agent(np.where(tried, means, -np.inf))
    return Contender(agent, features, old.gamma)


def knowing_nothing(state_map: BoundMap) -> Agent:
    return Agent(state_map, np.zeros((state_map.size, state_map.interface.actions.size)))
