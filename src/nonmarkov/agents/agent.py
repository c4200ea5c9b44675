"""An agent: a state map and a table of action values, acting on raw observations."""

import copy
import math
import os
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nonmarkov.arrays import Floats, Ints
from nonmarkov.errors import InputError
from nonmarkov.processes.python_sampler import allowed_actions
from nonmarkov.states.follower import Follower
from nonmarkov.states.maps import BoundMap


def _is_finite(reward: Any) -> bool:
    try:
        return math.isfinite(reward)
    except (TypeError, OverflowError):
        return False


class Agent:
    """Takes the allowed action of highest value in its state; ties go to the first.

    `q` is [state, action]. In a state that its map has never met, the actions have the values
    `unknown`. By default they tie.
    """

    def __init__(self, state: BoundMap, q: ArrayLike, unknown: ArrayLike | None = None) -> None:
        self.state = state
        self.q: Floats = np.array(q, dtype=np.float64, order="C")
        shape = (state.size, state.interface.actions.size)
        if self.q.shape != shape or np.isnan(self.q).any():
            raise InputError(f"an agent's q must be numbers, [state, action], of shape {shape}")
        self.unknown: Floats = np.zeros(shape[1]) if unknown is None else np.array(unknown, float)
        if self.unknown.shape != shape[1:] or np.isnan(self.unknown).any():
            raise InputError(f"an agent's values for unknown states must be {shape[1]} numbers")
        self._advice: int | None = None

    @property
    def states(self) -> int:
        return self.state.size

    @cached_property
    def acting_table(self) -> Floats:
        """`q` with a last row for unknown states, and finite so that masks outweigh it."""
        table: Floats = np.nan_to_num(np.vstack([self.q, self.unknown]), copy=False)
        return table

    @cached_property
    def policy(self) -> Ints:
        """The index of the best action in each state, masks aside, and last in unknown states."""
        best: Ints = self.acting_table.argmax(axis=1)
        return best

    @cached_property
    def _follower(self) -> Follower:
        return Follower(self.state)

    def reset(self, observation: Any = None, mask: Any = None) -> Any:
        """Starts an episode, and returns the first action."""
        return self._advise(self._follower.begin(observation), mask)

    def step(self, observation: Any, reward: float, mask: Any = None, action: Any = None) -> Any:
        """Returns the next action. Pass `action` if what was done was not the last advice."""
        if self._advice is None:
            raise InputError("call agent.reset before agent.step")
        try:
            done = self._advice if action is None else self._note(action)
        except InputError as error:
            raise InputError(f"the action {error}") from None
        paid = 0.0
        if self.state.reads_rewards and not _is_finite(paid := reward):
            raise InputError(f"the reward {reward!r} is not a finite number")
        return self._advise(self._follower.advance(done, observation, float(paid)), mask)

    def _note(self, action: Any) -> int:
        return self.state.interface.actions.index(action)

    def _advise(self, state: int, mask: Any) -> Any:
        actions = self.state.interface.actions
        if mask is None:
            self._advice = self.policy.item(state)
        else:
            allowed = np.flatnonzero(allowed_actions(actions, mask))
            if not len(allowed):
                raise InputError("the action mask allows no action")
            self._advice = allowed.item(self.acting_table[state, allowed].argmax())
        return actions.value(self._advice)

    def save(self, path: str | os.PathLike[str]) -> None:
        from nonmarkov.agents.storage import save_agent

        save_agent(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str], state: Any = None) -> "Agent":
        """Reads a saved agent. A map written in Python is not stored: pass it again as `state`."""
        from nonmarkov.agents.storage import load_agent

        return load_agent(path, state)

    def __reduce__(self) -> Any:
        return type(self), (self.state, self.q, self.unknown), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        """The episode under way. A copy goes on from there, apart from the original."""
        if self._advice is None:
            return {}
        return {"advice": self._advice, "memory": copy.deepcopy(self._follower.memory)}

    def __setstate__(self, episode: dict[str, Any]) -> None:
        if episode:
            self._advice, self._follower.memory[:] = episode["advice"], episode["memory"]

    def __repr__(self) -> str:
        return f"Agent({self.state}, {self.states:,} states, {self.q.shape[1]:,} actions)"
