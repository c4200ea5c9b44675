"""Agents that fetch the data which random play seldom gives."""

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.fitting import Replay
from nonmarkov.experience.lab import EXPLORING, REHEARSING, STRAYING, VARIED, Lab, finished
from nonmarkov.experience.racing import Contender
from nonmarkov.experience.recording import Style
from nonmarkov.experience.samples import rewards_repeat
from nonmarkov.experience.scoring import centred
from nonmarkov.experience.selecting import Features, spec_of
from nonmarkov.experience.stages import Chain, chain_for
from nonmarkov.states import Spec
from nonmarkov.states.maps import BoundMap

_TRIPS = 3
_DISCOUNT = 0.97
_LEAST_DOUBT = 0.1
"""Of a reward that has never varied, in standard deviations of all rewards."""
_MOST_GUESSES, _CONFIRMATIONS = 20, 3
_FEW_SUCCESSES = 300
_REHEARSALS = 8
_SLIPS = (1.5, 4.0)
"""Random actions in a rehearsed episode."""


def explore(lab: Lab, state_map: BoundMap, steps: float) -> None:
    """Plans trips to the states and actions whose mean reward is least certain.

    Those are the seldom tried ones, and those whose reward the state leaves unexplained.
    """
    for _ in range(_TRIPS):
        if lab.is_spent:
            return
        lab.play(_doubter(lab.batch(), state_map), EXPLORING, steps / _TRIPS)


def _doubter(batch: Batch, state_map: BoundMap) -> Agent:
    replay = Replay.of(batch, state_map)
    squares = centred(batch.rewards, replay.pairs) ** 2 / (batch.rewards.var() or 1.0)
    visits = np.maximum(replay.visits, 1)
    spreads = np.sqrt(np.bincount(replay.pairs, squares, len(visits)) / visits)
    doubts = ((spreads + _LEAST_DOUBT) / np.sqrt(visits))[replay.pairs]
    rewards = np.zeros(len(batch.rows.rewards))
    # Less the usual doubt, so that an episode's end is no loss.
    rewards[batch.before + 1] = doubts - np.median(doubts)
    doubting = Batch(batch.interface, batch.rows._replace(rewards=rewards))
    q = Replay(doubting, replay.state_map, replay.states).q(_DISCOUNT)
    return replay.agent(np.where(np.isfinite(q), q, q.max() + _LEAST_DOUBT))


def pursue(lab: Lab, seen: Features, steps: float, known: Chain | None) -> Chain | None:
    """Guesses the stages before a rare reward, and plays on each guess until one stands.

    A guess that lacks a stage leads to misses, and those show what it lacks.
    """
    guesses, tested = [known] * (_CONFIRMATIONS - 1), known
    for _ in range(_MOST_GUESSES):
        guesses.append(chain := chain_for(lab.batch()))
        stands = len(set(guesses[-_CONFIRMATIONS:])) == 1
        if chain is None or lab.is_spent or (stands and chain == tested):
            break
        if stands:  # Only a success without it shows that a stage is needless.
            tested = chain
            for shorter in chain.shortcuts():
                _follow(lab, _bound(lab, seen, shorter), EXPLORING, steps / 6)
        else:
            explore(lab, state_map := _bound(lab, seen, chain), steps / 2)
            _follow(lab, state_map, STRAYING, steps / 2)
    return chain


def _bound(lab: Lab, seen: Features, chain: Chain) -> BoundMap:
    return spec_of((*seen, str(chain))).bind(lab.process.interface)


def _follow(lab: Lab, state_map: BoundMap, style: Style, steps: float) -> None:
    if not lab.is_spent:
        replay = Replay.of(lab.batch(), state_map)
        lab.play(replay.agent(replay.q(min(lab.process.gamma, _DISCOUNT))), style, steps)


def successes_are_rare(lab: Lab) -> bool:
    """Whether few exploring episodes have had the best reward."""
    batch = lab.batch(*VARIED)
    is_best = batch.rewards == batch.rewards.max()
    count = len(np.unique(batch.episodes[is_best]))
    return rewards_repeat(batch) and count < min(_FEW_SUCCESSES, len(batch.starts) / 10)


def rehearse(lab: Lab, steps: float) -> Contender | None:
    """Repeats the best episodes' actions with a few slips. Gives the best one, as an agent.

    Near misses and near hits show what a rare reward depends on.
    """
    for turn in range(_REHEARSALS):
        if lab.is_spent or (best := _best_episode(lab, turn % 4)) is None:
            break
        chance = min(_SLIPS[turn % 2] / len(best), 0.5)
        lab.play(_repeating(best, lab), Style(chance), steps / _REHEARSALS, filed_as=REHEARSING)
    best = _best_episode(lab, 0)
    return None if best is None else Contender(_repeating(best, lab), ("clock",), None)


def _best_episode(lab: Lab, place: int) -> Batch | None:
    """Equal returns count as one place."""
    batch = finished(lab.batch())
    returns = batch.returns(min(lab.process.gamma, 0.999))
    values, firsts = np.unique(returns, return_index=True)
    if not len(good := firsts[values > np.median(returns)] if len(values) else ()):
        return None
    return batch.only(np.arange(len(returns)) == good[-1 - place % len(good)])


def _repeating(episode: Batch, lab: Lab) -> Agent:
    replay = Replay.of(episode, Spec("clock").bind(episode.interface))
    return replay.agent(replay.means(episode.returns_to_go(lab.process.gamma)))
