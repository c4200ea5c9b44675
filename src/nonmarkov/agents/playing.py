"""Estimates an agent's value by playing episodes."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.digit_agent import DigitAgent, DigitPolicy, spelled_map, spelling_for
from nonmarkov.agents.evaluation import Evaluation
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with, struct
from nonmarkov.errors import playing, whole_number
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampler import GOES_ON, TERMINATED, Sampler
from nonmarkov.processes.sampling import (
    EVALUATING,
    notes_on,
    runs_as_python,
    sampler_for,
    seeds_for,
)
from nonmarkov.progress import Slices, bar
from nonmarkov.states.maps import Tracker

MOST_EPISODES = 10**8
_NEGLIGIBLE = 1e-8
"""An episode with no time limit is cut once the discount has fallen to this."""
_LONGEST_EPISODE = 1_000_000
# By default, episodes are played until either of these is reached.
_DEFAULT_EPISODES = 10_000
_DEFAULT_STEPS = (50_000_000, 300_000)  # compiled, as Python
_FEWEST_DEFAULT_EPISODES = 5

_DISCOUNTED, _PLAIN, _WEIGHT, _STATUS = range(4)
_STEPS, _EPISODE, _AGE, _STATE = range(4)


class _Game(NamedTuple):
    gamma: float
    longest: int
    position: Ints
    returns: Floats  # [episode, 4]


@struct
class _FlatPolicy(NamedTuple):
    q: Floats

    def advised_action(self, sampler: Sampler, state: int) -> int:
        masks, action, best = sampler.masks, 0, -np.inf
        for other in range(self.q.shape[1]):
            barred = masks.applies and masks.barrier[sampler.mask_row(0), other] < 0
            if not barred and self.q[state, other] > best:
                action, best = other, self.q[state, other]
        return action


@kernel_with(_nrt=False)
def _play(sampler: Sampler, tracker: Tracker, policy: Any, game: _Game, until: int) -> None:
    position, returns = game.position, game.returns
    while position[_STEPS] < until and position[_EPISODE] < len(returns):
        episode = position[_EPISODE]
        if position[_AGE] == 0:
            position[_STATE] = tracker.begin(0, sampler.reset(0), sampler.fields)
            returns[episode, _WEIGHT] = 1.0
        action = policy.advised_action(sampler, position[_STATE])
        sampler.send(0, action)
        symbol, reward, status = sampler.receive(0, action)
        returns[episode, _DISCOUNTED] += returns[episode, _WEIGHT] * reward
        returns[episode, _PLAIN] += reward
        returns[episode, _WEIGHT] *= game.gamma
        returns[episode, _STATUS] = status
        position[_STEPS] += 1
        position[_AGE] += 1
        if status != GOES_ON or position[_AGE] == game.longest:
            position[_EPISODE] += 1
            position[_AGE] = 0
        else:
            position[_STATE] = tracker.advance(0, action, symbol, reward, sampler.fields)


def discount_horizon(gamma: float) -> int:
    """The steps after which rewards no longer show in a value."""
    if gamma in (0, 1):
        return _LONGEST_EPISODE if gamma else 1
    return min(math.ceil(math.log(_NEGLIGIBLE) / math.log(gamma)), _LONGEST_EPISODE)


def estimate(
    process: Process, agent: Agent, episodes: int | None, seed: int, steps: int | None
) -> Evaluation:
    is_slow = runs_as_python(process) or agent.state.runs_as_python
    wanted = _DEFAULT_EPISODES
    if episodes is not None:
        wanted = whole_number("episodes", episodes, most=MOST_EPISODES)
    # A model can be played past its time limit, as its exact values are.
    time_limit = None if isinstance(process, Model) else process.time_limit
    if time_limit and time_limit > _LONGEST_EPISODE:  # as good as none
        process, time_limit = replace(process, time_limit=None), None
    longest = time_limit or max(discount_horizon(process.gamma), 1000 * (steps is None))
    game = _Game(process.gamma, longest, np.zeros(4, dtype=np.int64), np.zeros((wanted, 4)))
    sampler, tracker, policy = _players(process, agent, seeds_for(EVALUATING, seed)[0])
    slices, position = Slices(), game.position
    budget = steps or wanted * longest
    enough = _DEFAULT_STEPS[is_slow] if episodes is None else budget
    with bar("Evaluating", wanted) as show:
        while position[_EPISODE] < len(game.returns) and position[_STEPS] < budget:
            done = int(position[_STEPS])
            limit = min(budget, enough) if done < enough else budget
            with slices as length, playing(process.name, lambda: int(position[_STEPS])):
                _play(sampler, tracker, policy, game, min(done + length, limit))
            if done < enough <= position[_STEPS]:
                # Dropping the episode under way would favour short ones.
                last = max(position[_EPISODE] + 1, _FEWEST_DEFAULT_EPISODES)
                game = game._replace(returns=game.returns[:last])
            show(position[_EPISODE])
    finished = int(position[_EPISODE])
    returns = game.returns[: max(finished, 1)]  # With none finished, a cut one is all there is.
    return _summarise(process, returns, int(position[_STEPS]), whole=bool(time_limit and finished))


def _players(
    process: Process, agent: Agent, seed: np.random.SeedSequence
) -> tuple[Sampler, Tracker, Any]:
    if not isinstance(agent, DigitAgent):
        return sampler_for(process, seed), agent.state.tracker(), _FlatPolicy(agent.acting_table)
    spelling = spelling_for(agent.code, process)
    tracker = spelled_map(agent.state, spelling).tracker()
    policy = DigitPolicy(agent.search(spelling.choice, tracker))
    return sampler_for(process, seed, spelling=spelling), tracker, policy


def _summarise(process: Process, returns: Floats, steps: int, whole: bool) -> Evaluation:
    notes = notes_on(process)
    if isinstance(process, Model):
        notes += ("The agent's memory is too large to list, so its value is estimated.",)
    cut = (returns[:, _STATUS] != TERMINATED) & (returns[:, _WEIGHT] > 0.001)
    if cut.any():
        notes += (f"{cut.mean():.0%} of the episodes were cut short; the value counts to the cut.",)
    value, interval = mean_and_interval(returns[:, _DISCOUNTED])
    plain = plain_interval = None
    if whole or (process.time_limit is None and (returns[:, _STATUS] != GOES_ON).all()):
        plain, plain_interval = mean_and_interval(returns[:, _PLAIN])
    return Evaluation(
        value, interval, False, process.gamma, plain, plain_interval, len(returns), steps, notes
    )


def mean_and_interval(samples: Floats) -> tuple[float, tuple[float, float]]:
    """The mean, and Student's 95% interval for it."""
    from scipy.linalg import norm
    from scipy.special import stdtrit

    mean, count = float(samples.mean()), len(samples)
    if count == 1:
        return mean, (-math.inf, math.inf)
    from_mean = norm(samples - mean, check_finite=False)  # unlike `std`, it cannot overflow
    margin = float(stdtrit(count - 1, 0.975) * from_mean / math.sqrt(count * (count - 1)))
    return mean, (mean - margin, mean + margin)
