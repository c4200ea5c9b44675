"""Step sizes, exploration and restarts: the settings that Theorem 7's conditions are about."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import MOST_EXACT
from nonmarkov.errors import InputError, fraction, positive, whole_number
from nonmarkov.processes.endings import end_components
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import DEFAULT_GAMMA, Process
from nonmarkov.saving.checkpoint import Checkpoint
from nonmarkov.states.maps import BoundMap

DEFAULT_EXPLORATION = 0.5
MOST_RUNS = 100_000
FREE_LOOP_NOTE = (
    "With gamma = 1, a loop that pays nothing leaves Q-learning without a single limit, so it "
    f"learns with gamma = {DEFAULT_GAMMA}."
)
_MOST_RESTARTS = 0.1
_FEWEST_RESTARTS = 1e-4
_SHORTEST_CUT = 1000
_HORIZONS_A_CUT = 20


@dataclass(frozen=True)
class StepSize:
    """α = (1 + rate · n)^−power, after n earlier visits to the (state, action) pair.

    A power above 1/2, up to 1, gives Σα = ∞ and Σα² < ∞. The default rate is 1 − γ. With γ = 1
    it is the share of steps that end an episode, which plays the same part.
    """

    rate: float | None = None
    power: float = 1.0

    def __post_init__(self) -> None:
        if self.rate is not None:
            positive("the step size's rate", self.rate)
        if not 0.5 < positive("the step size's power", self.power) <= 1:
            raise InputError(
                f"the step size's power must be above 0.5 and at most 1, not {self.power}; "
                "otherwise Q-learning need not converge"
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """As the user gave them. See `nonmarkov.learn`."""

    steps: int | None = None
    runs: int = 1
    seed: int = 0
    base: int | None = None
    mode: str = "auto"
    precision: float | None = None
    step_size: StepSize | None = None
    exploration: float | tuple[float, float] | None = None
    restart: bool | float | None = None
    average: bool = False
    initial: Any = 0.0
    threads: int | None = None
    checkpoint: Checkpoint | None = None

    def __post_init__(self) -> None:
        if self.steps is not None:
            object.__setattr__(self, "steps", whole_number("steps", self.steps, most=MOST_EXACT))
        object.__setattr__(self, "runs", whole_number("runs", self.runs, most=MOST_RUNS))
        object.__setattr__(self, "seed", whole_number("seed", self.seed, least=0))

    def deciding(self) -> dict[str, Any]:
        """Those on which the result depends."""
        names = (each.name for each in fields(self) if each.name not in ("threads", "checkpoint"))
        return {name: getattr(self, name) for name in names}

    def changed(self, *names: str) -> list[str]:
        """Those of these that are not at their defaults."""

        def is_default(value: Any, default: Any) -> bool:
            return isinstance(value, int | float | str | None) and value == default

        return [n for n in names if not is_default(getattr(self, n), getattr(Settings, n))]


class Rules(NamedTuple):
    """The settings as the kernel reads them."""

    gamma: float
    rate: float  # 0 to follow the share of steps that end an episode
    power: float
    averages: bool
    first_exploration: float
    last_exploration: float
    exploration_steps: float
    restart: float
    time_limit: int


def learnable(process: Process) -> Process:
    """The process, with a discount if Q-learning needs one.

    With γ = 1, a loop that pays nothing sustains any value that noise gives it. The table then
    has no single limit, and its greedy policy may stay in the loop for ever.
    """
    if process.gamma < 1 or not isinstance(process, Model):
        return process
    free = (process.allowed & (process.rewards == 0)).ravel()
    if not end_components(process, process.ends, free)[0].any():
        return process
    return replace(process, gamma=DEFAULT_GAMMA, notes=(*process.notes, FREE_LOOP_NOTE))


def restart_chance(process: Process, restart: bool | float | None) -> float:
    """The chance that a step is followed by a fresh episode.

    Many models end in an absorbing state, where learning would stop visiting everything else.
    """
    if restart is None:
        restart = isinstance(process, Model)
    if isinstance(restart, bool | np.bool_):
        if not restart:
            return 0.0
        return min(max(1 - math.sqrt(process.gamma), _FEWEST_RESTARTS), _MOST_RESTARTS)
    return fraction("restart", restart)


def _longest_episode(process: Process, restart: bool | float | None) -> int:
    """0 for no limit. A simulator that never ends would show its first states only once."""
    if isinstance(process, Model):
        return 0
    if process.time_limit or restart is not None or process.gamma == 1:
        return process.time_limit or 0
    return max(_SHORTEST_CUT, round(_HORIZONS_A_CUT / (1 - process.gamma)))


def default_exploration(process: Process, state_map: BoundMap) -> float:
    """Half the actions are random, or all where that could change what a model's table tends to.

    Behaviour that follows the table can make a map that is not uniform oscillate, or settle in
    one of several places. Random behaviour has one limit, which `check` predicts.
    """
    if isinstance(process, Model) and not (process.is_mdp and state_map.shows_observation):
        return 1.0
    return DEFAULT_EXPLORATION


def exploration_range(exploration: Any) -> tuple[float, float]:
    """The chance of a random action at first and in the end."""
    is_pair = isinstance(exploration, tuple | list | np.ndarray)
    both = np.ravel(exploration).tolist() if is_pair else (exploration, exploration)
    if len(both) != 2:
        raise InputError(f"exploration must be a chance or a pair of them, not {exploration!r}")
    first, last = (fraction("exploration", chance) for chance in both)
    if last == 0:
        raise InputError("exploration must stay above 0, or some actions stop being tried")
    return first, last


def rules_for(process: Process, state_map: BoundMap, steps: int, settings: Settings) -> Rules:
    exploration, restart = settings.exploration, settings.restart
    exploration = default_exploration(process, state_map) if exploration is None else exploration
    step_size = StepSize() if settings.step_size is None else settings.step_size
    if not isinstance(step_size, StepSize):
        raise InputError(f"step_size must be an nm.StepSize, not {step_size!r}")
    return Rules(
        process.gamma,
        float(step_size.rate or 1 - process.gamma),
        float(step_size.power),
        bool(settings.average),
        *exploration_range(exploration),
        exploration_steps=steps / 2,
        restart=restart_chance(process, restart),
        time_limit=_longest_episode(process, restart),
    )
