"""Q-learning, equation 4 of the first paper: one loop for every process and state map.

Theorem 7: if Q* is uniform within each state, rewards are bounded, every (state, action) is
visited for ever and the step sizes meet equation 5, the table converges to Q*.

A run may keep several episodes going, one a lane, that update one table in turn. The theorem
allows it, as each update still comes from a true history; and while one lane waits for memory,
the others work.
"""

from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import inlined, kernel_with, prefetch, signed
from nonmarkov.learning.rules import Rules
from nonmarkov.processes.sampler import GOES_ON, TERMINATED, Sampler
from nonmarkov.random_bits import SPAN, below, draw
from nonmarkov.states.maps import Tracker

SLOWEST_DECAY = 1e-4

LANE = np.dtype(
    [
        *[(name, np.uint32) for name in ("state", "action", "reached", "status")],
        ("reward", np.float64),
        ("age", np.int64),
    ]
)
TALLY = np.dtype(
    [
        *[(name, np.int64) for name in ("steps", "episodes", "endings")],
        *[(name, np.float64) for name in ("rate", "earned", "promised")],
    ]
)


class Learner(NamedTuple):
    q: Floats  # [state, action]
    visits: Floats  # like q; exact up to 2**53
    averaged: Floats  # like q, or empty
    lanes: np.recarray
    tally: np.recarray  # one element
    random: Ints


@inlined
def _choose(sampler: Sampler, learner: Learner, lane: int, state: int, explore: int) -> float:
    """Sets the lane's next action, and returns the state's value."""
    q, masks, n_actions = learner.q, sampler.masks, learner.q.shape[1]
    for_action, for_exploring = draw(learner.random)
    row = np.uint64(sampler.mask_row(lane))
    if masks.applies:
        drawn = signed(masks.listed[row, np.uint64(below(masks.counts[row], for_action))])
    else:
        drawn = below(n_actions, for_action)
    best, greedy = -np.inf, 0
    for action in range(n_actions):
        value = q[state, action]
        if masks.applies:
            value += masks.barrier[row, action]
        greedy = action if value > best else greedy
        best = value if value > best else best
    # The drawn action wins ties, so that a blank table explores in every direction.
    keeps = -signed((for_exploring < explore) | (q[state, np.uint64(drawn)] == best))
    learner.lanes[lane].action = (drawn & keeps) | (greedy & ~keeps)
    return best


@inlined
def _update(learner: Learner, rules: Rules, pair: tuple[int, int], target: float) -> None:
    visits = learner.visits[pair]
    step = 1 / (1 + learner.tally[0].rate * visits)
    if rules.power != 1:
        step **= rules.power
    learner.q[pair] += step * (target - learner.q[pair])
    learner.visits[pair] = visits + 1
    if rules.averages:  # weighs the n-th iterate by n, which forgets the start
        learner.averaged[pair] += (learner.q[pair] - learner.averaged[pair]) * 2 / (visits + 2)


@inlined
def _begin(sampler: Sampler, tracker: Tracker, learner: Learner, lane: int, explore: int) -> None:
    episode, tally = learner.lanes[lane], learner.tally[0]
    episode.state = tracker.begin(lane, sampler.reset(lane), sampler.fields)
    episode.age = 0
    tally.promised += _choose(sampler, learner, lane, episode.state, explore)
    tally.episodes += 1


@kernel_with(_nrt=False)
def learn_until(
    sampler: Sampler, tracker: Tracker, learner: Learner, rules: Rules, until: int
) -> None:
    """Runs up to step `until`. Returns early if the tracker needs room for more states."""
    lanes, tally, n_actions = learner.lanes, learner.tally[0], learner.q.shape[1]
    restart = int(rules.restart * SPAN)
    fall = (rules.first_exploration - rules.last_exploration) / rules.exploration_steps
    if tally.episodes == 0:
        for lane in range(len(lanes)):
            _begin(sampler, tracker, learner, lane, int(rules.first_exploration * SPAN))
    while tally.steps < until and tracker.spare() >= 2 * len(lanes):
        fallen = fall * min(tally.steps, rules.exploration_steps)
        explore = int((rules.first_exploration - fallen) * SPAN)
        active = min(len(lanes), until - tally.steps)
        for lane in range(active):
            episode = lanes[lane]
            sampler.send(lane, episode.action)
            prefetch(learner.visits, episode.state * n_actions + episode.action)
        for lane in range(active):
            episode = lanes[lane]
            symbol, episode.reward, episode.status = sampler.receive(lane, episode.action)
            if episode.status != TERMINATED:
                episode.reached = tracker.advance(
                    lane, episode.action, symbol, episode.reward, sampler.fields
                )
                prefetch(learner.q, episode.reached * n_actions)
                prefetch(learner.q, (episode.reached + 1) * n_actions - 1)
        for lane in range(active):
            episode = lanes[lane]
            pair, target = (episode.state, episode.action), episode.reward
            tally.steps += 1
            tally.earned += episode.reward
            if episode.status != TERMINATED:
                target += rules.gamma * _choose(sampler, learner, lane, episode.reached, explore)
            elif rules.rate == 0:
                tally.endings += 1
                tally.rate = max(tally.endings / tally.steps, SLOWEST_DECAY)
            _update(learner, rules, pair, target)
            episode.state = episode.reached
            episode.age += 1
            restarts = draw(learner.random)[0] < restart
            if episode.status != GOES_ON or restarts or episode.age == rules.time_limit:
                _begin(sampler, tracker, learner, lane, explore)
