"""Agents that decide an action field by field, with no table over all actions."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from nonmarkov.actions.codes import Positional
from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with, struct
from nonmarkov.errors import InputError
from nonmarkov.processes.choice import Choice, Spelling
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.sampler import Sampler
from nonmarkov.states.follower import Follower
from nonmarkov.states.maps import BoundMap, Tracker

MOST_LISTED_PAIRS = 300_000_000


class Search(Protocol):
    """A `struct` that knows action values."""

    @property
    def choice(self) -> Choice: ...

    def best_action(self, state: int) -> float:
        """Puts the best action under the choice's mask in its ranks, and returns its value."""


@struct
class DigitPolicy(NamedTuple):
    search: Search

    def advised_action(self, sampler: Sampler, state: int) -> int:
        self.search.choice.take_offer(sampler.mask_row(0))
        self.search.best_action(state)
        return self.search.choice.action_index()


@kernel_with(_nrt=False)
def decide(search: Search, state: int) -> int:
    search.choice.take_offer(0)
    search.best_action(state)
    return search.choice.action_index()


def spelling_for(code: Positional, process: Process | None = None) -> Spelling:
    counts = [factor.count for factor in code.factors]
    mask = process.mask if isinstance(process, Model) else None
    return Spelling(code.actions, counts, code.action_of, mask)


@dataclass(frozen=True)
class _LatestAction:
    spelling: Spelling

    def value(self, index: int) -> Any:
        return self.spelling.action()


def spelled_map(state_map: BoundMap, spelling: Spelling) -> BoundMap:
    """The map to make trackers from. One in Python is shown actions that have no index."""
    if spelling.is_indexed or not state_map.runs_as_python:
        return state_map
    shown, actions = copy.copy(state_map), _LatestAction(spelling)
    shown.interface = replace(state_map.interface, actions=actions)  # type: ignore[arg-type]
    return shown


class DigitAgent(Agent, ABC):
    mode: ClassVar[str]

    def __init__(self, state: BoundMap, code: Positional) -> None:
        self.state, self.code, self._advice = state, code, None

    @abstractmethod
    def search(self, choice: Choice, tracker: Tracker | None) -> Search:
        """For kernels. `tracker` tells the fields of states that the map has never met."""

    @abstractmethod
    def values(self, states: Ints, ranks: Ints) -> Floats:
        """Of pairs; `ranks` is [field, pair]."""

    @abstractmethod
    def arrays(self) -> dict[str, Any]:
        """All that its file needs beside the map and the code."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, state: BoundMap, code: Positional, arrays: dict[str, Any]) -> Self:
        """Raises `ValueError` for arrays that kernels could not safely read."""

    def value_of(self, state: int, action: Any) -> float:
        return float(self.values(np.array([state]), self._ranks_of(action)[:, None])[0])

    def listed_values(self, states: int) -> Floats:
        """[state, action], for the first states."""
        actions = self.code.actions
        if not actions.is_finite or states * actions.size > MOST_LISTED_PAIRS:
            raise InputError("this agent's actions are too many to list; use q_of")
        listed = np.empty(states * actions.size)
        for first in range(0, len(listed), batch := 2**16):
            own, indices = divmod(np.arange(first, min(first + batch, len(listed))), actions.size)
            choice = self._spelling.choice
            ranks = indices // choice.strides[:, None] % choice.counts[:, None]
            listed[first : first + batch] = self.values(own, ranks)
        return listed.reshape(states, actions.size)

    @cached_property
    def q(self) -> Floats:  # type: ignore[override]
        """Lists every action's value, on first use."""
        return self.listed_values(self.states)

    @cached_property
    def acting_table(self) -> Floats:
        """Preferences that give its own choices, with a last row for unknown states."""
        table, search = self._preferences(), self.search(spelling_for(self.code).choice, None)
        for state, row in enumerate(table):
            row[decide(search, state)] = np.finfo(np.float64).max
        return table

    def _preferences(self) -> Floats:
        return self.listed_values(self.states + 1)

    @cached_property
    def _spelling(self) -> Spelling:
        return spelling_for(self.code)

    @cached_property
    def _follower(self) -> Follower:
        return Follower(spelled_map(self.state, self._spelling))

    @cached_property
    def _search(self) -> Search:
        return self.search(self._spelling.choice, self._follower.tracker)

    def _ranks_of(self, action: Any) -> Ints:
        word, code = self.code.encode(action), self.code
        runs = (word[factor.positions.start : factor.positions.stop] for factor in code.factors)
        return np.array(list(map(code.rank, runs)), dtype=np.int64)

    def _note(self, action: Any) -> int:
        self._spelling.choice.ranks[:] = self._ranks_of(action)
        return int(self._spelling.choice.action_index())

    def _advise(self, state: int, mask: Any) -> Any:
        if not self._spelling.offer(mask):
            raise InputError("the action mask allows no action")
        self._advice = decide(self._search, state)
        return self._spelling.action()

    def __reduce__(self) -> Any:
        return self.from_arrays, (self.state, self.code, self.arrays()), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        episode = super().__getstate__()
        return episode and episode | {"ranks": self._spelling.choice.ranks.copy()}

    def __setstate__(self, episode: dict[str, Any]) -> None:
        super().__setstate__(episode)
        if episode:
            self._spelling.choice.ranks[:] = episode["ranks"]

    def __repr__(self) -> str:
        size = self.code.size
        actions = f"{size:,}" if size < 10**9 else f"about 2^{size.bit_length() - 1}"
        return f"Agent({self.state}, {self.states:,} states, {actions} actions, {self.mode})"


def require(is_sound: Any) -> None:
    if not is_sound:
        raise ValueError("arrays that do not fit together")
