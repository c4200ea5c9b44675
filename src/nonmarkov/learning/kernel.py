"""Q-learning, equation 4 of the first paper: one loop for every process, state map and table.

Theorem 7: if Q* is uniform within each state, rewards are bounded, every (state, action) is
visited for ever and the step sizes meet equation 5, the table converges to Q*.

A run may keep several episodes going, one a lane, that update one table in turn. The theorem
allows it, as each update still comes from a true history; and while one lane waits for memory,
the others work.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.compiling import inlined, kernel_with
from nonmarkov.learning.rules import Rules
from nonmarkov.processes.sampler import GOES_ON, TERMINATED, Sampler
from nonmarkov.random_bits import SPAN, draw
from nonmarkov.states.maps import Tracker

SLOWEST_DECAY = 1e-4

TALLY = np.dtype(
    [
        *[(name, np.int64) for name in ("steps", "episodes", "endings")],
        *[(name, np.float64) for name in ("rate", "earned", "promised")],
    ]
)


def lane_type(action: type) -> np.dtype[Any]:
    whole = [("state", np.uint32), ("reached", np.uint32), ("status", np.uint32)]
    return np.dtype([*whole, ("action", action), ("reward", np.float64), ("age", np.int64)], True)


class Learner(NamedTuple):
    lanes: np.recarray
    tally: np.recarray  # one element
    random: Ints


class Table(Protocol):
    """A `struct` that holds action values. `episode` is a record of `lane_type`."""

    def choose_action(
        self, sampler: Sampler, learner: Learner, lane: int, state: int, explore: int
    ) -> float:
        """Sets the lane's next action, and returns the state's value."""

    def on_sent(self, episode: Any) -> None:
        """The lane's action is under way."""

    def on_reached(self, episode: Any) -> None:
        """The next state is known, and will be asked about after the other lanes' turns."""

    def learn_from(
        self, episode: Any, action: int, target: float, rules: Rules, rate: float
    ) -> None:
        """Takes in the step from `episode.state`, whose action the lane no longer holds."""

    def has_room(self) -> bool:
        """Whether it can take in another step."""


@inlined
def step_size(rules: Rules, rate: float, visits: float) -> float:
    step = 1 / (1 + rate * visits)
    if rules.power != 1:
        step **= rules.power
    return step


@inlined
def averaged(average: float, value: float, visits: float) -> float:
    """Weighs the n-th iterate by n, which forgets the start."""
    return average + (value - average) * 2 / (visits + 2)


@inlined
def _begin(
    sampler: Sampler, tracker: Tracker, table: Table, learner: Learner, lane: int, explore: int
) -> None:
    episode, tally = learner.lanes[lane], learner.tally[0]
    episode.state = tracker.begin(lane, sampler.reset(lane), sampler.fields)
    episode.age = 0
    tally.promised += table.choose_action(sampler, learner, lane, episode.state, explore)
    tally.episodes += 1


@kernel_with(_nrt=False)
def learn_until(
    sampler: Sampler, tracker: Tracker, table: Table, learner: Learner, rules: Rules, until: int
) -> None:
    """Runs up to step `until`. Returns early if the tracker or the table needs room."""
    lanes, tally = learner.lanes, learner.tally[0]
    restart = int(rules.restart * SPAN)
    fall = (rules.first_exploration - rules.last_exploration) / rules.exploration_steps
    if tally.episodes == 0:
        for lane in range(len(lanes)):
            _begin(sampler, tracker, table, learner, lane, int(rules.first_exploration * SPAN))
    while tally.steps < until and tracker.spare() >= 2 * len(lanes) and table.has_room():
        fallen = fall * min(tally.steps, rules.exploration_steps)
        explore = int((rules.first_exploration - fallen) * SPAN)
        active = min(len(lanes), until - tally.steps)
        for lane in range(active):
            episode = lanes[lane]
            sampler.send(lane, episode.action)
            table.on_sent(episode)
        for lane in range(active):
            episode = lanes[lane]
            symbol, episode.reward, episode.status = sampler.receive(lane, episode.action)
            if episode.status != TERMINATED:
                episode.reached = tracker.advance(
                    lane, episode.action, symbol, episode.reward, sampler.fields
                )
                table.on_reached(episode)
        for lane in range(active):
            episode = lanes[lane]
            action, target = episode.action, episode.reward
            tally.steps += 1
            tally.earned += episode.reward
            if episode.status != TERMINATED:
                value = table.choose_action(sampler, learner, lane, episode.reached, explore)
                target += rules.gamma * value
            else:
                tally.endings += 1
                if rules.rate == 0:
                    tally.rate = max(tally.endings / tally.steps, SLOWEST_DECAY)
            table.learn_from(episode, action, target, rules, tally.rate)
            episode.state = episode.reached
            episode.age += 1
            restarts = draw(learner.random)[0] < restart
            if episode.status != GOES_ON or restarts or episode.age == rules.time_limit:
                _begin(sampler, tracker, table, learner, lane, explore)
