"""State maps written in Python, which kernels call back at every step."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.calling import call_python, python_handle
from nonmarkov.compiling import struct
from nonmarkov.errors import InputError
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Finite
from nonmarkov.states.key_index import KeyIndex, key_index
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker, StateMap

_BEGIN = -1
_SYMBOL, _REWARD, _LABEL, _FIELDS = range(4)


@dataclass
class History:
    """The episode so far. `observations` has one more item than the others; the first may be None.

    Where a process hides its rewards, `rewards` stays empty.
    """

    observations: list[Any]
    actions: list[Any] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


def _itself(memory: Any) -> Any:
    return memory


class Machine(StateMap):
    """A map given by its memory's rules.

    Args:
        start: `start(observation) -> memory`.
        update: `update(memory, action, observation, reward) -> memory`, leaving the old one whole.
        readout: `readout(memory) -> state`. By default the memory is the state.

    Memories and states must be hashable. If a model can reach only so many memories, an agent on
    this map can be evaluated exactly.
    """

    keeps_history = False

    def __init__(
        self,
        start: Callable[[Any], Any],
        update: Callable[[Any, Any, Any, Any], Any],
        readout: Callable[[Any], Hashable] = _itself,
    ) -> None:
        self.start, self.update, self.readout = start, update, readout

    def bind(self, interface: Interface) -> BoundMap:
        return BoundMachine(self, interface)

    def __repr__(self) -> str:
        function = self.readout if self.keeps_history else self.update
        return f"{type(self).__name__}({getattr(function, '__name__', '...')})"


class Function(Machine):
    """A map as the papers write it: `function(history) -> state`, any hashable value."""

    keeps_history = True

    def __init__(self, function: Callable[[History], Hashable]) -> None:
        super().__init__(_open, _extend, function)


def _open(observation: Any) -> History:
    return History([observation])


def _extend(history: History, action: Any, observation: Any, reward: float | None) -> History:
    history.actions.append(action)
    history.observations.append(observation)
    if reward is not None:
        history.rewards.append(reward)
    return history


@struct
class PythonTracker(NamedTuple):
    handle: Ints
    message: Floats
    memory: Floats
    known: KeyIndex

    def begin(self, lane: int, symbol: int, fields: Floats) -> int:
        return self.advance(lane, _BEGIN, symbol, 0.0, fields)

    def advance(self, lane: int, action: int, symbol: int, reward: float, fields: Floats) -> int:
        self.message[_SYMBOL], self.message[_REWARD] = symbol, reward
        for position in range(fields.shape[1]):
            self.message[_FIELDS + position] = fields[lane, position]
        call_python(self.handle, lane, action)
        self.known.probe[0] = self.message[_LABEL]
        return self.known.number()

    def spare(self) -> int:
        return self.known.spare()


class _Missing:
    """Stands for NaN, which equals nothing."""


def comparable(state: Any) -> Any:
    if isinstance(state, tuple):
        return tuple(map(comparable, state))
    return _Missing if isinstance(state, float | np.floating) and state != state else state


class _Numbering:
    def __init__(self, what: str, key: Callable[[Any], Any] = _itself) -> None:
        """`key` is asked only about an item that is not found as it is."""
        self._what, self._key = what, key
        self._numbers: dict[Hashable, int] = {}
        self.items: list[Any] = []

    def __call__(self, item: Any) -> int:
        try:
            if (number := self._numbers.get(item)) is not None:
                return number
            number = self._numbers.setdefault(self._key(item), len(self.items))
        except TypeError:
            raise InputError(f"the {self._what} {item!r} is not hashable; use a tuple") from None
        if number == len(self.items):
            self.items.append(item)
        return number


class BoundMachine(OpenMap):
    runs_as_python = True
    source: Machine

    def __init__(self, source: Machine, interface: Interface) -> None:
        super().__init__(source, interface, width=1)
        self.reads_rewards = interface.shows_rewards
        self.has_finite_memory = not source.keeps_history
        self._labels = _Numbering("state", comparable)

    def with_labels(self, labels: list[Any]) -> Self:
        return self.knowing(np.array([self._labels(label) for label in labels], float)[:, None])

    def label(self, state: int) -> Any:
        return self._labels.items[int(self.keys[state, 0])]

    def tracker(self, lanes: int = 1, room: int = 0) -> OpenTracker:
        return self._tracker([None] * lanes, room, numbered=False)

    def lone_tracker(self, room: int) -> tuple[OpenTracker, Any]:
        current = [None]
        return self._tracker(current, room, numbered=False), current

    def rewindable_tracker(self, room: int) -> OpenTracker:
        return self._tracker([None], room, numbered=True)

    def _tracker(self, current: list[Any], room: int, numbered: bool) -> OpenTracker:
        """`current` holds each lane's memory.

        Numbering every memory lets `memory` be rewound, but keeps them all alive.
        """
        machine, interface, space = self.source, self.interface, self.interface.observations
        message = np.zeros(_FIELDS + len(space.fields))
        memory = np.zeros((len(current), 1))
        memories = _Numbering("memory")
        histories: list[History] = []

        def recall(number: int) -> Any:
            if not machine.keeps_history:
                return memories.items[number]
            return History(*(list(column) for column in vars(histories[number]).values()))

        def store(now: Any) -> int:
            if not machine.keeps_history:
                return memories(now)
            histories.append(now)
            return len(histories) - 1

        def advance(lane: int, action: int) -> None:
            symbol, reward, _, *fields = message.tolist()
            numbers = iter([symbol] if isinstance(space, Finite) else fields)
            observation = None if symbol < 0 else space.assemble(numbers)
            try:
                if action == _BEGIN:
                    now = machine.start(observation)
                else:
                    before = recall(int(memory[lane, 0])) if numbered else current[lane]
                    paid = reward if interface.shows_rewards else None
                    now = machine.update(before, interface.actions.value(action), observation, paid)
                state = machine.readout(now)
            except Exception as error:
                raise InputError(
                    f"the state map {machine} raised {error!r} at the observation {observation!r}"
                ) from error
            current[lane] = now
            if numbered:
                memory[lane, 0] = store(now)
            message[_LABEL] = self._labels(state)

        return PythonTracker(python_handle(advance), message, memory, key_index(self.keys, room))
