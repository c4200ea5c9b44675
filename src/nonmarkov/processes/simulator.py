"""A process that can only be sampled, written by the user as a function of the history."""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

import numpy as np

from nonmarkov.errors import InputError, whole_number
from nonmarkov.processes.process import DEFAULT_GAMMA, DEFAULT_GAMMA_NOTE, Process
from nonmarkov.processes.spaces import Array, Finite, Space


class Session(Protocol):
    """One running copy of a simulator, in its own spaces. It reads like a Gymnasium `Env`."""

    def reset(self) -> tuple[Any, dict[str, Any]]: ...

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Simulator(Process):
    """A process given by `step(memory, action, rng) -> (observation, reward, terminated)`.

    `memory` is whatever the process keeps of the history, and `step` changes it in place. Each
    episode gets a fresh copy of it. `rng` is a NumPy `Generator`. The optional
    `reset(memory, rng) -> observation` opens an episode; without it nothing is seen at first.

    `observations` and `actions` are each a count, a list of names, a Gymnasium space, or
    `Simulator.factors(3, 3, 2)` for an array of whole numbers. The functions are compiled if Numba
    accepts them, the spaces are counts or rows of counts, and `memory` is a flat sequence of
    numbers; otherwise they run as they are, with the same results.
    """

    step: Callable[..., Any]
    _: KW_ONLY
    observations: Any  # a `Space` once built
    actions: Any
    gamma: Any = None
    memory: Any = None
    reset: Callable[..., Any] | None = None
    name: str = "simulator"

    def __post_init__(self) -> None:
        if self.gamma is None:
            object.__setattr__(self, "gamma", DEFAULT_GAMMA)
            object.__setattr__(self, "notes", (*self.notes, DEFAULT_GAMMA_NOTE))
        super().__post_init__()
        for what in ("observations", "actions"):
            object.__setattr__(self, what, _space_of(what, getattr(self, what)))
        if not callable(self.step) or not (self.reset is None or callable(self.reset)):
            raise InputError("a Simulator's step and reset must be functions")
        if self.time_limit is not None:
            object.__setattr__(self, "time_limit", whole_number("time_limit", self.time_limit))

    @staticmethod
    def factors(*counts: int) -> Space:
        """Arrays of whole numbers, each from 0 up to its count, like `MultiDiscrete`."""
        whole_number("the number of factors", len(counts))
        fields = tuple(Finite(whole_number("a factor's count", count)) for count in counts)
        return Array(fields, (len(fields),), "int64")

    @property
    def observes_start(self) -> bool:
        return self.reset is not None

    def session(self, seed: np.random.SeedSequence) -> Session:
        return _FunctionSession(self, np.random.default_rng(seed))

    def __repr__(self) -> str:
        return f"Simulator({self.name!r}, gamma={self.gamma:g})"


def _space_of(what: str, given: Any) -> Space:
    if isinstance(given, Space):
        return given
    if hasattr(given, "is_np_flattenable"):  # a Gymnasium space, known without importing it
        from nonmarkov.processes.gym_spaces import from_gymnasium

        return from_gymnasium(given)
    return Finite.of(what, given)


def as_python(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function itself, or its source if Numba has wrapped it."""
    return getattr(function, "py_func", function)


class _FunctionSession:
    def __init__(self, simulator: Simulator, rng: np.random.Generator) -> None:
        self._simulator, self._rng = simulator, rng
        self._step = as_python(simulator.step)
        self._memory: Any = None

    def reset(self) -> tuple[Any, dict[str, Any]]:
        memory, opening = self._simulator.memory, self._simulator.reset
        self._memory = copy.deepcopy(list(memory) if isinstance(memory, tuple) else memory)
        return (None if opening is None else as_python(opening)(self._memory, self._rng)), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        outcome = self._step(self._memory, action, self._rng)
        if not isinstance(outcome, tuple) or len(outcome) != 3:
            raise InputError(
                f"{self._simulator.name}: step must return (observation, reward, terminated), "
                f"not {outcome!r}"
            )
        return outcome[0], outcome[1], bool(outcome[2]), False, {}
