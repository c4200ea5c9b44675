"""A Gymnasium environment, used by stepping it."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from nonmarkov.errors import InputError
from nonmarkov.processes.simulator import Session, Simulator

_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_finding_a_lock = threading.Lock()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Environment(Simulator):
    """`step` and `reset` are the environment's own, so only one session can run at a time.

    Neither may be a closure: a copy of the process would go on stepping the original.
    """

    live: Any = None
    """The object that steps change, if sessions share one."""
    ends_at_cuts: bool = False

    def session(self, seed: np.random.SeedSequence) -> Session:
        return _EnvironmentSession(self, int(seed.generate_state(1)[0]))

    def ending_at_cuts(self) -> Self:
        return replace(self, step=partial(_ending_at_cut, self.step), ends_at_cuts=True)


def _ending_at_cut(step: Callable[[Any], Any], action: Any) -> tuple[Any, ...]:
    observation, reward, terminated, truncated, info = step(action)
    return observation, reward, terminated | truncated, truncated, info


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VectorEnvironment(Environment):
    """Copies of an environment that step together. The spaces are those of one copy."""

    envs: Any

    def session(self, seed: np.random.SeedSequence) -> Session:
        raise InputError(
            f"{self.name} is a vector environment whose copies cannot be stepped alone, so only "
            "check, discover and solve take it; pass a single environment"
        )


def sole_use(process: object) -> AbstractContextManager[Any]:
    """Threads that play one environment take turns, or they would step each other's episodes."""
    if not isinstance(process, Environment) or process.live is None:
        return nullcontext()
    with _finding_a_lock:
        lock: AbstractContextManager[Any] = _locks.setdefault(id(process.live), threading.RLock())
    return lock


class _EnvironmentSession:
    def __init__(self, environment: Environment, seed: int) -> None:
        self.step: Any = environment.step
        self._reset: Any = environment.reset
        self._seed: int | None = seed

    def reset(self) -> Any:
        seed, self._seed = self._seed, None
        return self._reset(seed=seed)
