"""Lets an agent from a log play a process, which numbers the same values in its own way.

The translated agent takes the action that the original would, given the process's raw values.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.digit_agent import DigitAgent
from nonmarkov.agents.widening import widened
from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import struct
from nonmarkov.errors import InputError
from nonmarkov.processes.column_spaces import Columns, Listed, Range
from nonmarkov.processes.process import Interface, Process
from nonmarkov.processes.sampler import MOST_SYMBOLS, UNOBSERVED
from nonmarkov.processes.spaces import Finite, Group, Interval, Space
from nonmarkov.states.maps import BoundMap, Tracker

MOST_VALUES = 2_000_000
_AS_IT_IS = -1


@struct
class _TranslatedTracker(NamedTuple):
    inner: Tracker
    memory: Any
    numbers: (
        Floats  # for each finite field in turn: the agent's number for each value, and for none
    )
    firsts: Ints  # [field]: where its numbers start
    nones: Ints  # [field]: where they end
    strides: Ints
    is_single: bool  # whether the process's symbol is its only field
    actions: Ints
    fields: Floats

    def translated(self, lane: int, symbol: int, fields: Floats) -> int:
        own = 0
        for field in range(len(self.firsts)):
            number = float(symbol) if self.is_single else fields[lane, field]
            if symbol == UNOBSERVED:
                number = self.numbers[self.nones[field]]
            elif self.firsts[field] != _AS_IT_IS:
                number = self.numbers[self.firsts[field] + int(number)]
            self.fields[lane, field] = number
            if self.strides[field]:
                own += self.strides[field] * int(number)
        return own

    def begin(self, lane: int, symbol: int, fields: Floats) -> int:
        return self.inner.begin(lane, self.translated(lane, symbol, fields), self.fields)

    def advance(self, lane: int, action: int, symbol: int, reward: float, fields: Floats) -> int:
        own = self.translated(lane, symbol, fields)
        return self.inner.advance(lane, self.actions[action], own, reward, self.fields)

    def spare(self) -> int:
        return self.inner.spare()


class _TranslatedMap(BoundMap):
    def __init__(self, inner: BoundMap, interface: Interface, actions: Ints) -> None:
        super().__init__(inner.source, interface, inner.size)
        self.runs_as_python, self.reads_rewards = inner.runs_as_python, inner.reads_rewards
        self.has_finite_memory = inner.has_finite_memory
        self._inner, own, given = inner, inner.interface.observations, interface.observations
        pairs = list(zip(own.fields, given.fields, strict=True))
        tables = [_numbers(*pair, interface.observes_start) for pair in pairs]
        ends = np.cumsum([len(table) for table in tables])
        is_listed = [isinstance(field, Finite) for field in given.fields]
        strides = [0] * len(pairs)
        if own.is_finite and own.size <= MOST_SYMBOLS:
            strides = [math.prod(own.sizes[at + 1 :]) for at in range(len(pairs))]
        self._parts = (
            np.concatenate(tables),
            np.where(is_listed, np.append(0, ends[:-1]), _AS_IT_IS),
            ends - 1,
            np.array(strides, dtype=np.int64),
            isinstance(given, Finite),
            actions,
        )

    def _around(self, inner: Tracker, lanes: int) -> Tracker:
        fields = np.zeros((lanes, len(self.interface.observations.fields)))
        return _TranslatedTracker(inner, inner.memory, *self._parts, fields)

    def tracker(self, lanes: int = 1, room: int = 0) -> Tracker:
        return self._around(self._inner.tracker(lanes, room), lanes)

    def rewindable_tracker(self, room: int) -> Tracker:
        return self._around(self._inner.rewindable_tracker(room), 1)

    def label(self, state: int) -> Any:
        return self._inner.label(state)

    def number(self, label: Any) -> int:
        return self._inner.number(label)


def translated(agent: Agent, process: Process) -> Agent:
    """An agent from a log, in the process's spaces. Any other is returned as it is."""
    if not isinstance(agent, Agent) or isinstance(agent, DigitAgent):
        return agent
    own, given = agent.state.interface, process.interface
    if own == given or not (_is_logged(own.observations) or _is_logged(own.actions)):
        return agent
    try:
        _require_alike(own.observations, given.observations)
        _require_alike(own.actions, given.actions)
        actions = _actions(own.actions, given.actions)
        labels = [getattr(field, "names", None) or () for field in given.observations.fields]
        agent = widened(agent, labels)
        state = _TranslatedMap(agent.state, given, np.maximum(actions, 0))
    except InputError as error:
        raise InputError(f"the agent's log does not fit {process.name}: {error}") from None
    # An action that the log never had is the last resort, where a mask allows no other.
    table = np.where(actions < 0, np.finfo(np.float64).min, agent.acting_table[:, actions])
    table[:, actions >= 0] = np.maximum(table[:, actions >= 0], np.finfo(np.float64).min / 2)
    return Agent(state, table[:-1], table[-1])


def _is_logged(space: Space) -> bool:
    return isinstance(space, Columns) or any(isinstance(f, Range | Listed) for f in space.fields)


def _require_alike(own: Space, given: Space) -> None:
    if len(own.fields) != len(given.fields):
        raise InputError(f"{len(own.fields)} columns stand for {len(given.fields)} fields")
    if (
        isinstance(own, Group)
        and isinstance(given, Group)
        and own.keys
        and given.keys not in (None, own.keys)
    ):
        raise InputError(f"it has the columns {own.keys}, not {given.keys}")
    if sum(field.count for field in given.fields if isinstance(field, Finite)) > MOST_VALUES:
        raise InputError(f"the fields may have {MOST_VALUES:,} values in all")


def _values(own: Finite | Interval, given: Finite) -> list[Any]:
    """As a log would hold them: by name, unless the agent's own are plain numbers."""
    if given.names and (isinstance(own, Listed) and own.has_text):
        return list(given.names)
    if given.names and all(name.lstrip("-").isdecimal() for name in given.names):
        return list(map(int, given.names))
    return list(map(given.value, range(given.count)))


def _numbers(own: Finite | Interval, given: Finite | Interval, observes_start: bool) -> Floats:
    """The agent's number for each of the field's values, and last for no observation."""
    if isinstance(given, Interval) and isinstance(own, Finite):
        raise InputError("a continuous field held only whole numbers in the log")
    values = _values(own, given) if isinstance(given, Finite) else []
    nothing = [0] if observes_start else own.flatten(None)
    return np.array([own.flatten(value)[0] for value in values] + nothing, dtype=np.float64)


def _actions(own: Space, given: Space) -> Ints:
    """The agent's index for each of the process's actions, or -1 if the log never had it."""
    if not given.is_finite or given.size > MOST_VALUES:
        raise InputError(f"the actions must be finite, and at most {MOST_VALUES:,}")
    indices = np.zeros(1, dtype=np.int64)
    for mine, theirs in zip(own.fields, given.fields, strict=True):
        assert isinstance(mine, Finite)
        assert isinstance(theirs, Finite)
        known = {str(mine.value(index)): index for index in range(mine.count)}
        places = np.array([known.pop(str(value), -1) for value in _values(mine, theirs)])
        if known:
            raise InputError(f"the action {next(iter(known))} is not one of the process's")
        combined = indices[:, None] * mine.count + places
        indices = np.where((indices[:, None] < 0) | (places < 0), -1, combined).ravel()
    return indices
