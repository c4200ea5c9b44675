"""A Gymnasium environment, used by stepping it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nonmarkov.errors import InputError
from nonmarkov.processes.simulator import Session, Simulator


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Environment(Simulator):
    """`step` and `reset` are the environment's own, so only one session can run at a time."""

    def session(self, seed: np.random.SeedSequence) -> Session:
        return _EnvironmentSession(self, int(seed.generate_state(1)[0]))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VectorEnvironment(Environment):
    """Copies of an environment that step together. The spaces are those of one copy."""

    envs: Any

    def session(self, seed: np.random.SeedSequence) -> Session:
        raise InputError(
            f"{self.name} is a vector environment whose copies cannot be stepped alone, so only "
            "check, discover and solve take it; pass a single environment"
        )


class _EnvironmentSession:
    def __init__(self, environment: Environment, seed: int) -> None:
        self.step: Any = environment.step
        self._reset: Any = environment.reset
        self._seed: int | None = seed

    def reset(self) -> Any:
        seed, self._seed = self._seed, None
        return self._reset(seed=seed)
