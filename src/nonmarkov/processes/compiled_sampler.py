"""Compiles a simulator's functions, when Numba accepts them, for kernels to call directly."""

import inspect
import operator
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numba
import numpy as np
from numba.extending import register_jitable

from nonmarkov.arrays import Floats, Ints, unshared
from nonmarkov.calling import OUTCOME, call_compiled, compiled_handle
from nonmarkov.compiling import inlined, struct
from nonmarkov.errors import InputError
from nonmarkov.processes.choice import Spelling
from nonmarkov.processes.environment import Environment
from nonmarkov.processes.sampler import MOST_SYMBOLS, TERMINATED, UNOBSERVED, Masks, masks_of
from nonmarkov.processes.simulator import Simulator, as_python
from nonmarkov.processes.spaces import Array, Finite, Space
from nonmarkov.saving.fingerprints import fingerprint


class _BadOutcome(InputError):
    """Raised in a kernel, which cannot format a message."""

    def __str__(self) -> str:
        observation, reward, count = self.args
        seen = (
            "an invalid observation"
            if np.isnan(observation)
            else f"the observation {observation:g}"
        )
        return (
            f"the simulator gave {seen} and the reward {reward:g}; "
            f"it must give one of its {count} observations and a finite reward"
        )


class Compiled(NamedTuple):
    step: Ints
    reset: Ints  # empty if there is none
    first_memory: Any
    first_action: int
    first_observation: int
    n_observations: int


class _Kit(NamedTuple):
    """What it takes to pass arrays to and from the user's functions."""

    memory: Any
    is_spelled: bool  # if not, the ranks come from the action's index
    ranks: Ints
    action: Ints
    action_ranges: Ints  # [field]: its first value and its count
    fields: Floats
    field_ranges: Ints
    has_symbols: bool


@register_jitable  # type: ignore[untyped-decorator]
def _action_array(kit: _Kit, index: int) -> Ints:
    for field in range(len(kit.action) - 1, -1, -1):
        if not kit.is_spelled:
            index, kit.ranks[field] = divmod(index, kit.action_ranges[field, 1])
        kit.action[field] = kit.ranks[field] + kit.action_ranges[field, 0]
    return kit.action


@inlined
def _symbol_of_array(kit: _Kit, observation: Any) -> float:
    """Copies the fields. Not a number if they are outside the space."""
    if len(observation) != len(kit.fields):
        return np.nan
    symbol = 0.0
    for field in range(len(kit.fields)):
        rank = kit.fields[field] = observation[field] - kit.field_ranges[field, 0]
        if not 0 <= rank < kit.field_ranges[field, 1] or rank != int(rank):
            return np.nan
        symbol = kit.has_symbols * (symbol * kit.field_ranges[field, 1] + rank)
    return symbol


@inlined
def _as_it_is(kit: _Kit, number: Any) -> Any:
    return number


@struct
class CompiledSampler(NamedTuple):
    """Has one lane."""

    code: Compiled
    own_memory: Any
    memory: Any  # the same or, if actions or observations are arrays, a `_Kit` that holds it
    rng: np.random.Generator
    masks: Masks
    fields: Floats

    def mask_row(self, lane: int) -> int:
        return 0

    def reset(self, lane: int) -> int:
        for cell in range(len(self.own_memory)):
            self.own_memory[cell] = self.code.first_memory[cell]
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


@register_jitable(_nrt=True)  # type: ignore[untyped-decorator]
def _refuse(observation: float, reward: float, count: int) -> tuple[int, float, int]:
    if count:
        raise _BadOutcome(observation, reward, count)
    return 0, 0.0, 0


_COMPILED_PARTS = ("step", "reset", "observations", "actions", "memory")
_attempts: "WeakKeyDictionary[Simulator, Compiled | str]" = WeakKeyDictionary()
_recent: "deque[tuple[list[Any], str, Compiled]]" = deque(maxlen=8)


def compiled(simulator: Simulator, with_arrays: bool = False) -> Compiled | str:
    """The compiled functions, or the reason why they run as Python.

    Those that take or give arrays can be called only by `compiled_sampler`.
    """
    if not with_arrays and not isinstance(simulator, Environment) and _has_arrays(simulator):
        return "its observations or actions have several fields"
    if simulator not in _attempts:
        _attempts[simulator] = _reused_or_attempted(simulator)
    return _attempts[simulator]


def compiled_sampler(
    code: Compiled, simulator: Simulator, seed: np.random.SeedSequence, spelling: Spelling | None
) -> CompiledSampler:
    memory = unshared(len(code.first_memory), code.first_memory.dtype)
    rng, fields = np.random.default_rng(seed), np.zeros((1, len(simulator.observations.fields)))
    passed = _passed(simulator, memory, fields, spelling)
    return CompiledSampler(code, memory, passed, rng, masks_of(None), fields)


def _passed(simulator: Simulator, memory: Any, fields: Floats, spelling: Spelling | None) -> Any:
    observations, actions = simulator.observations, simulator.actions
    if not _has_arrays(simulator):
        return memory
    ranks = spelling.choice.ranks if spelling else np.zeros(len(actions.fields), dtype=np.int64)
    return _Kit(
        memory,
        spelling is not None,
        ranks,
        np.zeros(len(ranks), dtype=getattr(actions, "dtype", np.int64)),
        _ranges(actions),
        fields[0],
        _ranges(observations),
        observations.size <= MOST_SYMBOLS,
    )


def _has_arrays(simulator: Simulator) -> bool:
    return not all(isinstance(own, Finite) for own in (simulator.observations, simulator.actions))


def _ranges(space: Space) -> Ints:
    return np.array([(f.start, f.count) for f in space.fields if isinstance(f, Finite)])


def _is_plain(space: Space) -> bool:
    is_row = isinstance(space, Array) and len(space.shape) == 1
    return isinstance(space, Finite) or (is_row and space.is_finite)


def _reused_or_attempted(simulator: Simulator) -> Compiled | str:
    """A copy, as from `with_gamma`, shares the code unless a variable that it reads changed."""
    parts = [getattr(simulator, name, None) for name in _COMPILED_PARTS]
    for known, digest, code in tuple(_recent):
        if all(map(operator.is_, known, parts)) and digest == fingerprint(parts):
            return code
    if isinstance(attempt := _attempt(simulator), Compiled):
        _recent.append((parts, fingerprint(parts), attempt))
    return attempt


def _attempt(simulator: Simulator) -> Compiled | str:
    observations, actions = simulator.observations, simulator.actions
    if isinstance(simulator, Environment):
        return "it is a Gymnasium environment"
    if numba.config.DISABLE_JIT:
        return "compiling is turned off"
    if not (_is_plain(observations) and _is_plain(actions)):
        return "its observations or actions are neither whole numbers nor rows of them"
    if (memory := _flat_numbers(simulator.memory)) is None:
        return "its memory is not a flat sequence of numbers"
    passed = _passed(simulator, memory, np.zeros((1, 1)), None)
    parameters = (numba.typeof(passed), numba.int64, numba.typeof(np.random.default_rng(0)))

    def handle(function: Callable[..., Any]) -> Ints:
        return _handle(function if passed is memory else _with_kit(function, simulator), parameters)

    try:
        with warnings.catch_warnings(action="ignore"):
            step = handle(simulator.step)
            reset = step[:0] if simulator.reset is None else handle(_as_step(simulator.reset))
    except Exception as error:  # Numba refuses code with errors of many classes
        return f"Numba cannot compile {_refusal(error)}"
    starts = (getattr(space, "start", 0) for space in (actions, observations))
    return Compiled(step, reset, memory, next(starts), next(starts), min(observations.size, 2**62))


def _refusal(error: Exception) -> str:
    """The place, and the innermost of Numba's reasons."""
    lines = [line.strip() for line in str(error).splitlines() if line and "Failed in" not in line]
    inner = [line.removeprefix("TypingError: ") for line in lines if line.startswith("TypingError")]
    reason = next(filter(None, [*inner, *lines]), type(error).__name__)
    line = getattr(getattr(error, "loc", None), "line", None)
    return f"{f'its line {line}' if line else 'it'} ({reason})"


def as_compiled(function: Any) -> Any:
    """For other compiled code to call."""
    return function if hasattr(function, "overloads") else numba.njit(boundscheck=True)(function)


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
    opening = as_compiled(as_python(reset))
    return lambda memory, action, rng: (opening(memory, rng), 0.0, False)


def _with_kit(function: Any, simulator: Simulator) -> Callable[..., Any]:
    own = as_compiled(function)
    give: Any = _action_array if isinstance(simulator.actions, Array) else _as_it_is
    take: Any = _symbol_of_array if isinstance(simulator.observations, Array) else _as_it_is

    def step(kit: _Kit, action: int, rng: np.random.Generator) -> tuple[float, float, bool]:
        observation, reward, terminated = own(kit.memory, give(kit, action), rng)
        return take(kit, observation), reward, terminated

    return step


def _handle(function: Any, parameters: tuple[Any, ...]) -> Ints:
    if hasattr(function, "overloads"):  # already Numba's, and perhaps cached on disk
        function.compile(parameters)
        if function.overloads[parameters].signature.return_type == OUTCOME:
            return compiled_handle(function.overloads[parameters])
    if not inspect.isfunction(source := as_python(function)):
        raise TypeError("it is not a plain function")
    fresh = numba.njit(OUTCOME(*parameters), boundscheck=True)(source)
    return compiled_handle(fresh.overloads[parameters])
