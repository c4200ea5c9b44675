"""The process that a state map induces after one history (Definition 2 of the first paper).

    p_h(s', r | s, a) = Σ P(o', r | h, a) over the o' with φ(h a o' r) = s'

The state is Markov exactly when p_h is the same for all histories h in a state.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.errors import InputError
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampling import INSPECTING, seeds_for
from nonmarkov.processes.simulator import Session, Simulator
from nonmarkov.states.follower import Follower
from nonmarkov.states.functions import History
from nonmarkov.states.key_index import keys_in
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker

_MOST_TRIES_A_SAMPLE = 100

_Step = tuple[Any, float, bool]  # observation, reward, whether it ends the return


@dataclass(frozen=True)
class Outcome:
    action: Any
    state: Any
    """None if the episode ends."""
    reward: float
    ends: bool
    probability: float
    interval: tuple[float, float]
    """Wilson's 95% interval where the probability is estimated."""


@dataclass(frozen=True)
class StateProcess:
    state: Any
    """φ(h)."""
    outcomes: tuple[Outcome, ...]
    exact: bool

    def probability(self, state: Any, action: Any) -> float:
        """The chance that `action` leads to `state`, with any reward."""
        return math.fsum(
            outcome.probability
            for outcome in self.outcomes
            if (outcome.state, outcome.action, outcome.ends) == (state, action, False)
        )


def induced_process(
    process: Process, state_map: BoundMap, history: History, samples: int, seed: int
) -> StateProcess:
    actions = _checked_actions(process, state_map, history)
    outcomes = []
    belief = _belief(process, history, actions) if isinstance(process, Model) else None
    for action in range(process.actions.size):
        if belief is None:
            steps = _sampled(cast("Simulator", process), history, action, samples, seed)
        else:
            steps = _listed(cast("Model", process), belief, action)
        weights: Counter[Any] = Counter()
        for (observation, reward, ends), weight in steps:
            last = (action, observation, reward)
            weights[None if ends else _label(state_map, history, actions, last), reward, ends] += (
                weight  # type: ignore[assignment]
            )
        total = weights.total()
        for (label, reward, ends), weight in weights.items():
            share = weight / total
            interval = _wilson(share, total) if belief is None else (share, share)
            value = process.actions.value(action)
            outcomes.append(Outcome(value, label, reward, ends, share, interval))
    return StateProcess(_label(state_map, history, actions), tuple(outcomes), belief is not None)


def _checked_actions(process: Process, state_map: BoundMap, history: History) -> list[int]:
    steps = len(history.actions)
    if len(history.observations) != steps + 1 or len(history.rewards) not in (0, steps):
        raise InputError(
            "a history has one more observation than actions, and a reward for each action or "
            "none at all; its first observation is None if episodes open unobserved"
        )
    if state_map.reads_rewards and len(history.rewards) != steps:
        raise InputError("the state map may read rewards, so the history needs them")
    try:
        actions = [process.actions.index(action) for action in history.actions]
    except InputError as error:
        raise InputError(f"the action {error}") from None
    _label(state_map, history, actions)  # checks the observations
    return actions


def _label(state_map: BoundMap, history: History, actions: list[int], *more: Any) -> Any:
    rewards = history.rewards or [0.0] * len(actions)
    steps = [*zip(actions, history.observations[1:], rewards, strict=True), *more]
    follower = Follower(state_map, room=len(steps) + 1)
    state = follower.begin(history.observations[0])
    for action, observation, reward in steps:
        state = follower.advance(action, observation, float(reward))
    if isinstance(state_map, OpenMap):
        state_map = state_map.knowing(keys_in(cast("OpenTracker", follower.tracker).known))
    label = state_map.label(state)
    return tuple(label.ravel().tolist()) if isinstance(label, np.ndarray) else label


def _branches(model: Model, belief: Floats, action: int) -> Iterator[tuple[int, _Step, float]]:
    """Each next hidden state and step, with its probability."""
    for hidden in np.flatnonzero(belief * model.allowed[:, action]).tolist():
        row = hidden * model.n_actions + action
        for at in range(model.offsets[row], model.offsets[row + 1]):
            entered, paid = int(model.successors[at]), model.outcome_rewards
            reward = float(model.rewards[hidden, action] if paid is None else paid[at])
            shown: Any = [(entered, 1.0)]
            if model.emissions is not None:
                signals = model.emissions[[action * model.n_states + entered]]
                shown = zip(signals.indices, signals.data, strict=True)
            for symbol, chance in shown:
                step = (model.observations.value(symbol), reward, bool(model.ends[at]))
                yield entered, step, float(belief[hidden] * model.probabilities[at] * chance)


def _listed(model: Model, belief: Floats, action: int) -> Iterator[tuple[_Step, float]]:
    return ((step, chance) for _, step, chance in _branches(model, belief, action))


def _belief(model: Model, history: History, actions: list[int]) -> Floats:
    """The chance of each hidden state, up to a common factor."""
    belief = model.start
    if model.observes_start:
        first = model.observations.index(history.observations[0])
        belief = belief * (np.arange(model.n_states) == first)
    for time, action in enumerate(actions):
        before, belief = belief / (belief.sum() or 1), np.zeros(model.n_states)
        for entered, step, chance in _branches(model, before, action):
            belief[entered] += chance * _agrees(model, history, time, step)
    if not belief.any():
        raise InputError(f"{model.name} cannot produce this history")
    return belief


def _agrees(process: Process, history: History, time: int, step: _Step) -> bool:
    observation, reward, ends = step
    flatten = process.observations.flatten
    return (
        not ends
        and flatten(observation) == flatten(history.observations[time + 1])
        and (not history.rewards or math.isclose(reward, history.rewards[time], abs_tol=1e-12))
    )


def _sampled(
    simulator: Simulator, history: History, action: int, samples: int, seed: int
) -> Iterator[tuple[_Step, float]]:
    """Replays the history's actions, and keeps the episodes that repeat it."""
    session, kept = simulator.session(seeds_for(INSPECTING, seed, action + 1)[action]), 0
    for _ in range(samples * _MOST_TRIES_A_SAMPLE):
        if _replays(simulator, session, history):
            observation, reward, terminated, *_ = session.step(simulator.actions.value(action))
            yield (observation, float(reward), bool(terminated)), 1
            if (kept := kept + 1) == samples:
                return
    if not kept:
        raise InputError(f"{simulator.name} never repeated this history; try a shorter one")


def _replays(simulator: Simulator, session: Session, history: History) -> bool:
    first, flatten = session.reset()[0], simulator.observations.flatten
    if simulator.observes_start and flatten(first) != flatten(history.observations[0]):
        return False
    for time, action in enumerate(history.actions):
        value = simulator.actions.value(simulator.actions.index(action))
        observation, reward, terminated, truncated, _ = session.step(value)
        if not _agrees(simulator, history, time, (observation, reward, terminated or truncated)):
            return False
    return True


def _wilson(share: float, count: float) -> tuple[float, float]:
    pull = 1.96**2 / count
    margin = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return (share + pull / 2 - margin) / (1 + pull), (share + pull / 2 + margin) / (1 + pull)
