"""State maps with all their states listed: the last observation, tables and automata."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nonmarkov.arrays import Floats, Ints, unshared
from nonmarkov.compiling import struct
from nonmarkov.errors import InputError
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Finite
from nonmarkov.states.maps import ENDLESS_ROOM, BoundMap, StateMap, Tracker

MOST_STATES = 10**8


@struct
class AutomatonTracker(NamedTuple):
    """With no `successors`, the state is the observation. One struct means one compilation."""

    successors: Ints  # flat; a stride of 0 drops an axis
    node_stride: int
    action_stride: int
    openings: Ints  # [symbol]
    unobserved: int  # the node that opens with no observation
    labels: Ints
    memory: Ints

    def begin(self, lane: int, symbol: int, fields: Floats) -> int:
        if len(self.successors) == 0:
            return symbol if symbol >= 0 else self.unobserved
        self.memory[lane, 0] = node = self.openings[symbol] if symbol >= 0 else self.unobserved
        return int(self.labels[node])

    def advance(self, lane: int, action: int, symbol: int, reward: float, fields: Floats) -> int:
        if len(self.successors) == 0:
            return symbol
        edge = self.memory[lane, 0] * self.node_stride + action * self.action_stride + symbol
        self.memory[lane, 0] = node = self.successors[np.uint64(edge)]
        return int(self.labels[node])

    def spare(self) -> int:
        return ENDLESS_ROOM


def observation_tracker(unobserved: int = 0, lanes: int = 1) -> Tracker:
    none, memory = np.zeros(0, dtype=np.uint32), np.zeros((lanes, 0), dtype=np.uint32)
    return AutomatonTracker(none, 0, 0, none, unobserved, none, memory)


class LastObservation(BoundMap):
    """Numbers states as the observations. If episodes open unobserved, that state is the last."""

    shows_observation = True

    def __init__(self, source: StateMap, interface: Interface) -> None:
        self._unobserved = interface.observations.size
        super().__init__(source, interface, self._unobserved + (not interface.observes_start))

    @cached_property
    def by_observation(self) -> Ints:  # type: ignore[override]
        return np.arange(self._unobserved)

    def tracker(self, lanes: int = 1, room: int = 0) -> Tracker:
        return observation_tracker(self._unobserved, lanes)

    def label(self, state: int) -> Any:
        return None if state == self._unobserved else self.interface.observations.value(state)

    def number(self, label: Any) -> int:
        if label is None and not self.interface.observes_start:
            return self._unobserved
        return self.interface.observations.index(label)

    def name(self, state: int) -> str:
        return "start" if state == self._unobserved else self.interface.observations.name(state)


class BoundAutomaton(BoundMap):
    def __init__(
        self, source: StateMap, interface: Interface, successors: Ints, openings: Ints, labels: Ints
    ) -> None:
        """`successors` is [node, action, observation]; the first two axes may have length 1.

        `openings` has the node for each first observation, and last the node for none.
        """
        super().__init__(source, interface, int(labels.max()) + 1)
        nodes, actions, symbols = successors.shape
        self._tracker = AutomatonTracker(
            successors.ravel(),
            actions * symbols * (nodes > 1),
            symbols * (actions > 1),
            openings[:-1].astype(np.uint32),
            int(openings[-1]),
            labels.astype(np.uint32, copy=False),
            openings,
        )

    def tracker(self, lanes: int = 1, room: int = 0) -> Tracker:
        return self._tracker._replace(memory=unshared((lanes, 1), np.uint32))

    def label(self, state: int) -> int:
        return state

    def number(self, label: Any) -> int:
        return Finite(self.size).index(label)


class Table(StateMap):
    """Maps the last observation to a state: `Table([0, 1, 0, 1])`. The labels number the states.

    If episodes open without an observation, that moment is one more state, the last.
    """

    def __init__(self, labels: ArrayLike) -> None:
        self.labels = _indices("a Table's labels", labels, (1,), MOST_STATES)

    def bind(self, interface: Interface) -> BoundMap:
        _require_length("the Table", len(self.labels), "observations", interface)
        states = int(self.labels.max()) + 1
        unobserved = 0 if interface.observes_start else states
        bound = BoundAutomaton(
            self,
            interface,
            self.labels[None, None, :],
            np.append(self.labels, unobserved),
            np.arange(max(states, unobserved + 1), dtype=np.uint32),
        )
        bound.by_observation = self.labels
        return bound

    def __repr__(self) -> str:
        return f"Table({np.array2string(self.labels, separator=', ', threshold=20)})"


class Automaton(StateMap):
    """A finite memory with explicit transitions.

    Args:
        transitions: The next node, [node, action, observation] or [node, observation].
        labels: The state of each node. By default each node is its own state.
        start: The first node, which then reads the first observation, if there is one, as if it
            followed action 0. Or a node for each first observation.
    """

    def __init__(
        self, transitions: ArrayLike, labels: ArrayLike | None = None, start: ArrayLike = 0
    ) -> None:
        self.transitions = _indices("an Automaton's transitions", transitions, (2, 3), len)
        nodes = len(self.transitions)
        labels = np.arange(nodes) if labels is None else labels
        self.labels = _indices("an Automaton's labels", labels, (1,), MOST_STATES)
        self.start = _indices("an Automaton's start", start, (0, 1), nodes)
        if len(self.labels) != nodes:
            raise InputError(f"the Automaton has {nodes} nodes, but {len(self.labels)} labels")

    def bind(self, interface: Interface) -> BoundMap:
        successors = self.transitions
        _require_length("the Automaton", successors.shape[-1], "observations", interface)
        if successors.ndim == 3:
            _require_length("the Automaton", successors.shape[1], "actions", interface)
        else:
            successors = successors[:, None, :]
        if self.start.ndim == 0:
            openings = np.append(successors[self.start, 0], self.start)
        elif interface.observes_start:
            _require_length("the Automaton's start", len(self.start), "observations", interface)
            openings = np.append(self.start, 0)
        else:
            raise InputError("the Automaton needs one start node: episodes open unobserved")
        return BoundAutomaton(self, interface, successors, openings, self.labels)

    def __repr__(self) -> str:
        return f"Automaton({len(self.labels):,} nodes, {self.labels.max() + 1:,} states)"


def _indices(
    what: str, values: ArrayLike, axes: tuple[int, ...], limit: int | Callable[[Any], int]
) -> Ints:
    try:
        numbers = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} must be a rectangular array") from None
    if numbers.dtype.kind not in "biuf" or numbers.ndim not in axes or numbers.size == 0:
        shape = " or ".join(map(str, axes))
        raise InputError(f"{what} must be whole numbers, in an array with {shape} axes")
    end = limit if isinstance(limit, int) else limit(numbers)
    valid = (numbers >= 0) & (numbers < np.int64(end))
    if numbers.dtype.kind == "f":
        valid &= numbers == numbers.round()
    if not valid.all():
        place = tuple(np.argwhere(np.atleast_1d(~valid))[0].tolist())
        raise InputError(
            f"{what} must be whole numbers from 0 to {end - 1:,}, "
            f"but {list(place)} is {np.atleast_1d(numbers)[place]}"
        )
    return np.array(numbers, dtype=np.uint32, order="C")


def _require_length(what: str, length: int, axis: str, interface: Interface) -> None:
    space = getattr(interface, axis)
    if not space.is_finite or space.size != length:
        size = f"{space.size:,}" if space.is_finite else "continuous ones"
        raise InputError(f"{what} covers {length:,} {axis}, but the process has {size}")
