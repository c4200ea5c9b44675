"""Steps an environment beside its tables, and stops at the first step that they rule out."""

import math
from typing import Any

import gymnasium
import numpy as np

from nonmarkov.errors import InputError
from nonmarkov.processes.model import Model
from nonmarkov.sources.gym_steering import ARRIVED, Steering

NO_ACTION = -1

_RANDOM_SHARE_WHEN_STEERED = 0.1
_REWARD_ROUNDING = 1e-6  # Rewards may pass through float32.


class Trial:
    """Half of the steps are uniformly random. The others seek out pairs that those missed."""

    def __init__(self, env: gymnasium.Env[Any, Any], claimed: Model, seed: int) -> None:
        self.env, self.claimed, self.seed = env, claimed, seed
        self.outcomes: list[int] = []
        """For each step, its place among the model's outcomes."""
        self.earlier_actions: list[int] = []
        """For each step, the action before it in the episode, or `NO_ACTION`."""
        self.tries = np.zeros(claimed.rewards.shape, dtype=np.int64)
        self.starts = np.zeros(claimed.n_states, dtype=np.int64)
        self.allowed = np.ones(claimed.rewards.shape, dtype=np.bool_)
        self.has_shown_mask = np.zeros(claimed.n_states, dtype=np.bool_)
        self.cut_lengths: set[int] = set()
        self.longest_episode = 0
        self._masks: dict[int, list[Any]] = {}
        self._choices: list[Any] = [range(claimed.n_actions)] * claimed.n_states
        self._known_outcomes: dict[tuple[int, int, int, float, bool], int] = {}

    def run(self, steps: int, resets: int) -> None:
        """Raises `InputError`, saying what happened, if the tables do not allow it."""
        steering = Steering(self.claimed)
        # Advice costs time in proportion to the tables, so large ones get it less often.
        advice_lasts = max(100, len(self.claimed.successors) // 25)
        # The environment's generator has the plain seed; actions must be independent of it.
        draws = np.random.default_rng([self.seed, 1]).random((steps, 2)).tolist()
        first_action = self.claimed.actions.value(0)
        advice = None
        state, earlier, length = self._reset(self.seed), NO_ACTION, 0
        for step, (whether, which) in enumerate(draws, -(steps // 2)):
            if step >= 0 and step % advice_lasts == 0:
                advice = steering.advice(self.tries, self.allowed)
            choices = self._choices[state]
            if advice is None or whether < _RANDOM_SHARE_WHEN_STEERED:
                action = choices[int(which * len(choices))]
            elif (action := advice[state]) == ARRIVED or action not in choices:
                action = min(choices, key=self.tries[state].tolist().__getitem__)
            observation, reward, terminated, truncated, info = self.env.step(first_action + action)
            successor = self._state(observation)
            self._record((state, action, successor, float(reward), bool(terminated)))
            self.earlier_actions.append(earlier)
            state, earlier, length = successor, action, length + 1
            self.longest_episode = max(self.longest_episode, length)
            if truncated and not terminated:
                self.cut_lengths.add(length)
            if terminated or truncated:
                state, earlier, length = self._reset(), NO_ACTION, 0
            else:
                self._note_mask(state, info)
        for _ in range(resets - self.starts.sum()):
            self._reset()

    def _reset(self, seed: int | None = None) -> int:
        observation, info = self.env.reset(seed=seed)
        state = self._state(observation)
        self.starts[state] += 1
        self._note_mask(state, info)
        return state

    def _state(self, observation: Any) -> int:
        try:
            return self.claimed.states.index(observation)
        except InputError as error:
            raise InputError(f"the observation {error}") from None

    def _record(self, step: tuple[int, int, int, float, bool]) -> None:
        if (outcome := self._known_outcomes.get(step)) is None:
            outcome = self._known_outcomes[step] = self._find(*step)
        self.outcomes.append(outcome)
        self.tries[step[:2]] += 1

    def _find(self, state: int, action: int, successor: int, reward: float, ended: bool) -> int:
        model = self.claimed
        row = state * model.n_actions + action
        begin, end = model.offsets[row : row + 2].tolist()
        nearest, nearest_paid = -1, math.inf
        for outcome in (begin + (model.successors[begin:end] == successor).nonzero()[0]).tolist():
            paid = model.rewards[state, action]
            if model.outcome_rewards is not None:
                paid = model.outcome_rewards[outcome]
            if model.ends[outcome] == ended and abs(paid - reward) < abs(nearest_paid - reward):
                nearest, nearest_paid = outcome, paid
        if nearest < 0 or not math.isclose(nearest_paid, reward, rel_tol=_REWARD_ROUNDING):
            raise InputError(
                f"in state {model.states.name(state)}, action {model.actions.name(action)} led to "
                f"state {model.states.name(successor)} with reward {reward:.8g} and "
                f"terminated={ended}, which P does not list"
            )
        return nearest

    def _note_mask(self, state: int, info: dict[str, Any]) -> None:
        if (given := info.get("action_mask")) is None:
            return
        mask = np.asarray(given, dtype=np.bool_)
        if self._masks.get(state) == (flags := mask.tolist()):
            return
        name = self.claimed.states.name(state)
        if state in self._masks:
            raise InputError(f"the action mask of state {name} is not always the same")
        if mask.shape != (self.claimed.n_actions,):
            raise InputError(f"the action mask of state {name} is not one flag for each action")
        if not mask.any():
            raise InputError(f"state {name} allows no action")
        self._masks[state], self._choices[state] = flags, mask.nonzero()[0].tolist()
        self.allowed[state], self.has_shown_mask[state] = mask, True
