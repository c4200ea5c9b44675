"""Compiles a simulator's functions, when Numba accepts them, for kernels to call directly."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numba
import numpy as np

from nonmarkov.arrays import Floats, Ints, unshared
from nonmarkov.calling import OUTCOME, call_compiled, compiled_handle
from nonmarkov.compiling import struct
from nonmarkov.errors import InputError
from nonmarkov.processes.environment import Environment
from nonmarkov.processes.sampler import TERMINATED, UNOBSERVED, Masks, masks_of
from nonmarkov.processes.simulator import Simulator, as_python
from nonmarkov.processes.spaces import Finite


class _BadOutcome(InputError):
    """Raised in a kernel, which cannot format a message."""

    def __str__(self) -> str:
        observation, reward, count = self.args
        return (
            f"the simulator gave the observation {observation:g} and the reward {reward:g}; "
            f"it must give one of its {count} observations and a finite reward"
        )


class Compiled(NamedTuple):
    step: Ints
    reset: Ints  # empty if there is none
    first_memory: Any
    first_action: int
    first_observation: int
    n_observations: int


@struct
class CompiledSampler(NamedTuple):
    """Has one lane."""

    code: Compiled
    memory: Any
    rng: np.random.Generator
    masks: Masks
    fields: Floats

    def mask_row(self, lane: int) -> int:
        return 0

    def reset(self, lane: int) -> int:
        for cell in range(len(self.memory)):
            self.memory[cell] = self.code.first_memory[cell]
        return self.call(self.code.reset, 0)[0] if len(self.code.reset) else UNOBSERVED

    def send(self, lane: int, action: int) -> None:
        pass

    def receive(self, lane: int, action: int) -> tuple[int, float, int]:
        return self.call(self.code.step, action + self.code.first_action)

    def call(self, handle: Ints, action: int) -> tuple[int, float, int]:
        observation, reward, terminated = call_compiled(handle[0], self.memory, action, self.rng)
        symbol = observation - self.code.first_observation
        if 0 <= symbol < self.code.n_observations and symbol == int(symbol) and np.isfinite(reward):
            return int(symbol), reward, TERMINATED * terminated
        return _refuse(observation, reward, self.code.n_observations)  # type: ignore[no-any-return]


@numba.extending.register_jitable(_nrt=True)  # type: ignore[untyped-decorator]
def _refuse(observation: float, reward: float, count: int) -> tuple[int, float, int]:
    if count:
        raise _BadOutcome(observation, reward, count)
    return 0, 0.0, 0


_attempts: "WeakKeyDictionary[Simulator, Compiled | str]" = WeakKeyDictionary()


def compiled(simulator: Simulator) -> Compiled | str:
    """The compiled functions, or the reason why they run as Python."""
    if simulator not in _attempts:
        _attempts[simulator] = _attempt(simulator)
    return _attempts[simulator]


def compiled_sampler(code: Compiled, seed: np.random.SeedSequence) -> CompiledSampler:
    memory = unshared(len(code.first_memory), code.first_memory.dtype)
    rng = np.random.default_rng(seed)
    return CompiledSampler(code, memory, rng, masks_of(None), np.zeros((1, 1)))


def _attempt(simulator: Simulator) -> Compiled | str:
    observations, actions = simulator.observations, simulator.actions
    if isinstance(simulator, Environment):
        return "it is a Gymnasium environment"
    if numba.config.DISABLE_JIT:
        return "compiling is turned off"
    if not (isinstance(observations, Finite) and isinstance(actions, Finite)):
        return "its observations or actions have several fields"
    if (memory := _flat_numbers(simulator.memory)) is None:
        return "its memory is not a flat sequence of numbers"
    parameters = (numba.typeof(memory), numba.int64, numba.typeof(np.random.default_rng(0)))
    try:
        with warnings.catch_warnings(action="ignore"):
            step = _handle(simulator.step, parameters)
            reset = step[:0]
            if simulator.reset is not None:
                reset = _handle(_as_step(simulator.reset), parameters)
    except Exception as error:  # Numba refuses code with errors of many classes
        lines = [line for line in str(error).splitlines() if line and "Failed in" not in line]
        return f"Numba cannot compile it ({lines[0].strip() if lines else type(error).__name__})"
    return Compiled(step, reset, memory, actions.start, observations.start, observations.size)


def _flat_numbers(memory: Any) -> Any:
    if memory is None:
        return np.zeros(0)
    if isinstance(memory, np.ndarray):
        return memory.copy() if memory.ndim == 1 and memory.dtype.kind in "biuf" else None
    if isinstance(memory, list | tuple) and all(
        isinstance(item, float) or (isinstance(item, int) and abs(item) < 2**53) for item in memory
    ):
        return np.array(memory, dtype=np.float64)
    return None


def _as_step(reset: Callable[..., Any]) -> Callable[..., Any]:
    opening = numba.njit(boundscheck=True)(as_python(reset))
    return lambda memory, action, rng: (opening(memory, rng), 0.0, False)


def _handle(function: Any, parameters: tuple[Any, ...]) -> Ints:
    if hasattr(function, "overloads"):  # already Numba's, and perhaps cached on disk
        function.compile(parameters)
        if function.overloads[parameters].signature.return_type == OUTCOME:
            return compiled_handle(function.overloads[parameters])
    if not inspect.isfunction(source := as_python(function)):
        raise TypeError("it is not a plain function")
    fresh = numba.njit(OUTCOME(*parameters), boundscheck=True)(source)
    return compiled_handle(fresh.overloads[parameters])
