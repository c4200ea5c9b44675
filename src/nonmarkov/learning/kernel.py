"""Q-learning, equation 4 of the first paper: one loop for every process and state map.

Theorem 7: if Q* is uniform within each state, rewards are bounded, every (state, action) is
visited for ever and the step sizes meet equation 5, the table converges to Q*.
"""

from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, kernel_with, prefetch
from nonmarkov.learning.rules import Rules
from nonmarkov.processes.sampler import GOES_ON, TERMINATED, Sampler
from nonmarkov.random_bits import SPAN, below, draw
from nonmarkov.states.maps import Tracker

SLOWEST_DECAY = 1e-4

LANE = np.dtype(
    [
        *[(name, np.uint32) for name in ("state", "action", "reached", "status")],
        *[(name, np.float64) for name in ("reward", "rate", "earned", "promised")],
        *[(name, np.int64) for name in ("began", "episodes", "endings")],
    ],
    align=True,
)


class Learner(NamedTuple):
    """Independent runs, one a lane. They take turns, so that each one's memory loads meanwhile."""

    q: Floats  # [lane, state, action]
    visits: Floats  # like q; exact up to 2**53
    averaged: Floats  # like q, or empty
    lanes: np.recarray  # type: ignore[type-arg]
    random: Ints
    clock: Ints  # one element: the steps that each lane has taken


@inlined
def _choose(sampler: Sampler, learner: Learner, lane: int, state: int, explore: int) -> float:
    """Sets the lane's next action, and returns the state's value."""
    q, masks, n_actions = learner.q, sampler.masks, learner.q.shape[2]
    for_action, for_exploring = draw(learner.random, lane)
    row = np.uint64(sampler.mask_row(lane))
    if masks.applies:
        drawn = int(masks.listed[row, np.uint64(below(masks.counts[row], for_action))])
    else:
        drawn = below(n_actions, for_action)
    # The drawn action keeps ties, so that a blank table explores in every direction.
    best, greedy = q[lane, np.uint64(state), np.uint64(drawn)], drawn
    for action in range(n_actions):
        value = q[lane, np.uint64(state), action]
        if masks.applies:
            value += masks.barrier[row, action]
        greedy = action if value > best else greedy
        best = value if value > best else best  # noqa: FURB136
    exploring = (for_exploring - explore) >> 63
    learner.lanes[lane].action = (drawn & exploring) | (greedy & ~exploring)
    return best  # type: ignore[no-any-return]


@inlined
def _update(learner: Learner, rules: Rules, lane: int, action: int, target: float) -> None:
    pair = (lane, learner.lanes[lane].state, action)
    visits = learner.visits[pair]
    step = 1 / (1 + learner.lanes[lane].rate * visits)
    if rules.power != 1:
        step **= rules.power
    learner.q[pair] += step * (target - learner.q[pair])
    learner.visits[pair] = visits + 1
    if rules.averages:  # weighs the n-th iterate by n, which forgets the start
        learner.averaged[pair] += (learner.q[pair] - learner.averaged[pair]) * 2 / (visits + 2)


@inlined
def _begin(
    sampler: Sampler, tracker: Tracker, learner: Learner, lane: int, now: int, explore: int
) -> None:
    run = learner.lanes[lane]
    run.state = tracker.begin(lane, sampler.reset(lane), sampler.fields)
    run.promised += _choose(sampler, learner, lane, run.state, explore)
    run.began = now
    run.episodes += 1


@kernel_with(_nrt=False)
def learn_until(
    sampler: Sampler, tracker: Tracker, learner: Learner, rules: Rules, until: int
) -> None:
    """Runs every lane up to step `until`. Returns early if the tracker needs room for states."""
    lanes, q, now = learner.lanes, learner.q, learner.clock[0]
    restart = int(rules.restart * SPAN)
    fall = (rules.first_exploration - rules.last_exploration) / rules.exploration_steps
    if lanes[0].episodes == 0:
        for lane in range(len(lanes)):
            _begin(sampler, tracker, learner, lane, now, int(rules.first_exploration * SPAN))
    while now < until and tracker.spare() >= 2 * len(lanes):
        explore = int((rules.first_exploration - fall * min(now, rules.exploration_steps)) * SPAN)
        now += 1
        for lane in range(len(lanes)):
            run = lanes[lane]
            sampler.send(lane, run.action)
            prefetch(learner.visits, (lane * q.shape[1] + run.state) * q.shape[2] + run.action)
        for lane in range(len(lanes)):
            run = lanes[lane]
            symbol, run.reward, run.status = sampler.receive(lane, run.action)
            if run.status != TERMINATED:
                run.reached = tracker.advance(lane, run.action, symbol, run.reward, sampler.fields)
                row = (lane * q.shape[1] + run.reached) * q.shape[2]
                prefetch(q, row)
                prefetch(q, row + q.shape[2] - 1)
        for lane in range(len(lanes)):
            run = lanes[lane]
            action, target = run.action, run.reward
            if run.status != TERMINATED:
                target += rules.gamma * _choose(sampler, learner, lane, run.reached, explore)
            elif rules.rate == 0:
                run.endings += 1
                run.rate = max(run.endings / now, SLOWEST_DECAY)
            _update(learner, rules, lane, action, target)
            run.earned += run.reward
            run.state = run.reached
            restarts = draw(learner.random, lane)[0] < restart
            if run.status != GOES_ON or restarts or now - run.began == rules.time_limit:
                _begin(sampler, tracker, learner, lane, now, explore)
        learner.clock[0] = now
