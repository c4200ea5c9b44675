"""Sequentializes a process that can only be stepped. It moves once for every d digits.

A compiled simulator stays compiled, with the same results as in Python, unless padding is masked.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nonmarkov.actions.codes import Positional
from nonmarkov.actions.fillers import Filler
from nonmarkov.actions.sequential import Sequential, shared_fields
from nonmarkov.actions.spelling import Speller
from nonmarkov.arrays import MOST_EXACT
from nonmarkov.errors import InputError
from nonmarkov.processes.compiled_sampler import Compiled, as_compiled, compiled
from nonmarkov.processes.environment import Environment
from nonmarkov.processes.simulator import Session, Simulator
from nonmarkov.processes.spaces import Finite

_MOST_COMPILED_WORDS = 2**20
# Cells that follow the original's memory.
_POSITION, _WORD, _NODE, _SEEN = range(-4, 0)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SequentialSimulator(Sequential, Simulator):
    original: Simulator
    observations: Any
    actions: Any
    gamma: Any

    def session(self, seed: np.random.SeedSequence) -> Session:
        return _DigitSession(self.original.session(seed), self.filler, self.masks_padding)

    def ending_at_cuts(self) -> Any:
        ending = self.original.ending_at_cuts()
        anew = sequential_simulator(ending, self.filler, self.masks_padding)
        return replace(anew, gamma=self.gamma, notes=self.notes)

    def __reduce__(self) -> Any:
        """A copy makes its own functions, as those for compiling cannot be pickled."""
        kept = {name: value for name, value in vars(self).items() if name not in ("step", "reset")}
        return sequential_simulator, (self.original, self.filler, self.masks_padding), kept


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _SequentialEnvironment(SequentialSimulator, Environment):
    """Runs as Python."""


def sequential_simulator(
    simulator: Simulator, filler: Filler, masks_padding: bool
) -> SequentialSimulator:
    fields = shared_fields(simulator, filler, masks_padding)
    inner = compiled(simulator)
    obstacle = inner if isinstance(inner, str) else _obstacle(inner, filler, masks_padding)
    if isinstance(inner, Compiled) and not obstacle:
        return SequentialSimulator(**_compiled_functions(simulator, inner, filler), **fields)
    if not isinstance(simulator, Environment):
        fields["notes"] += (f"The simulator runs as Python, because {obstacle}.",)
    session = _DigitSession(simulator.session(np.random.SeedSequence(0)), filler, masks_padding)
    reset = session.reset if simulator.observes_start else None
    live = getattr(simulator, "live", None)
    return _SequentialEnvironment(session.step, reset=reset, live=live, **fields)


class _DigitSession:
    def __init__(self, inner: Session, filler: Filler, masks_padding: bool) -> None:
        self._inner, self._filler, self._speller = inner, filler, Speller(filler.code)
        self._always_masks = self._masks = masks_padding and filler.code.is_padded
        self._digit = Finite(filler.code.base).index
        self._prefix: list[int] = []
        self._seen: Any = None

    def reset(self) -> tuple[Any, dict[str, Any]]:
        observation, info = self._inner.reset()
        is_seen = self._filler.observes_start
        return self._arrive(observation if is_seen else None, info, is_seen, is_over=False)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._prefix.append(digit := self._digit(action))
        if not self._speller.push(digit):
            return self._filler.show(self._seen, self._prefix), 0.0, False, False, self._mask()
        observation, reward, terminated, truncated, info = self._inner.step(self._speller.action())
        shown, info = self._arrive(observation, info, is_seen=True, is_over=terminated)
        return shown, reward, terminated, truncated, info

    def _arrive(
        self, observation: Any, info: dict[str, Any], is_seen: bool, is_over: bool
    ) -> tuple[Any, dict[str, Any]]:
        if is_seen:
            real = self._filler.real
            try:  # a copy, and a check: a stray value could pass for a filler
                observation = real.assemble(iter(real.flatten(observation)))
            except InputError as error:
                raise InputError(f"the simulator's observation {error}") from None
        info = dict(info)
        mask = info.pop("action_mask", None)
        self._speller.begin(None if is_over else mask)
        self._masks, self._seen, self._prefix = (
            self._always_masks or mask is not None,
            observation,
            [],
        )
        return self._filler.show(observation, ()), info | self._mask()

    def _mask(self) -> dict[str, Any]:
        return {"action_mask": self._speller.offered()} if self._masks else {}


def _obstacle(inner: Compiled, filler: Filler, masks_padding: bool) -> str:
    code = filler.code
    if masks_padding and code.is_padded:
        return "its padding is masked; with padding='duplicate' it can be compiled"
    most_words = MOST_EXACT if type(code) is Positional else _MOST_COMPILED_WORDS
    if not filler.stride or code.base**code.digits > most_words:
        return "it has too many prefixes to number"
    if inner.first_memory.dtype not in (np.float64, np.int64):
        return "its memory is neither float64 nor int64"
    return ""


def _compiled_functions(simulator: Simulator, inner: Compiled, filler: Filler) -> dict[str, Any]:
    """They hold the original's functions, not addresses, so they can go to another process."""
    code, first_action, first_seen = filler.code, inner.first_action, inner.first_observation
    base, digits, last_action, count = code.base, code.digits, code.size - 1, inner.n_observations
    table = np.zeros(0, dtype=np.int64) if type(code) is Positional else code.action_table()
    blank, is_dummy = filler.stride - 1, filler.kind == "dummy"
    stride = filler.stride if filler.shows_prefix else 0
    inner_step = as_compiled(simulator.step)
    inner_reset: Any = simulator.reset and as_compiled(simulator.reset)

    def step(memory: Any, digit: int, rng: Any) -> tuple[float, float, bool]:
        memory[_POSITION] += 1
        memory[_WORD] = memory[_WORD] * base + digit
        if memory[_POSITION] < digits:
            memory[_NODE] = memory[_NODE] * base + 1 + digit
            symbol = blank if is_dummy else memory[_SEEN] + memory[_NODE] * stride
            return float(first_seen + symbol), 0.0, False
        word = int(memory[_WORD])
        action = first_action + (table[word] if len(table) else min(word, last_action))
        seen, reward, terminated = inner_step(memory[:_POSITION], action, rng)
        if not 0 <= seen - first_seen < count:
            raise InputError("the simulator gave an observation that is not one of its own")
        memory[_POSITION:] = 0
        memory[_SEEN] = seen - first_seen
        return float(seen), float(reward), bool(terminated)

    def reset(memory: Any, rng: Any) -> float:
        seen = float(inner_reset(memory[:_POSITION], rng))
        if not 0 <= seen - first_seen < count:
            raise InputError("the simulator gave an observation that is not one of its own")
        memory[_SEEN] = seen - first_seen
        return seen

    cells = np.array([0, 0, 0, blank], dtype=inner.first_memory.dtype)
    return {
        "step": step,
        "reset": None if inner_reset is None else reset,
        "memory": np.append(inner.first_memory, cells),
    }
