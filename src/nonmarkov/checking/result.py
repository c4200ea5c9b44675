"""What a check of a state map returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Floats
from nonmarkov.results import Result

Status = Literal["uniform", "not_uniform", "undecided"]


@dataclass(frozen=True)
class Timeline:
    """A history, in the process's own values. `observations` has one item more than `actions`."""

    observations: tuple[Any, ...]
    actions: tuple[Any, ...]
    rewards: tuple[float, ...]
    """Empty unless the state map reads rewards."""
    text: str
    """The same, with names."""

    def __len__(self) -> int:
        return len(self.actions)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Witness:
    """Two histories that share a state, and an action whose Q* differs between them."""

    state: Any
    state_name: str
    action: Any
    action_name: str
    histories: tuple[Timeline, Timeline]
    values: tuple[float, float]
    """Q* after each history, the lower first. Where the interval is wide, its lower end."""
    intervals: tuple[tuple[float, float], tuple[float, float]]
    """Proved bounds on the two values. They do not overlap."""


@dataclass(frozen=True, eq=False)
class Consequences:
    markov: bool | None = None
    limit: Floats | None = None
    limit_note: str | None = None
    agent: Agent | None = None
    value: float | None = None
    loss: float | None = None
    loss_interval: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Verdict(Result):
    """On a very large model, all from `markov` on is worked out when it is first read."""

    status: Status
    """`uniform` is proved, to within `tolerance`. `not_uniform` is proved by the witness."""
    spread: tuple[float, float]
    """Bounds on the largest difference in Q* between two reachable histories of one state."""
    witness: Witness | None
    tolerance: float
    gamma: float
    state: str
    """The map that was checked."""
    consequences: Consequences | Callable[[], Consequences] = field(
        repr=False, metadata={"json": False}
    )
    p_value: float | None = None
    """None for a model, which needs no statistics."""
    notes: tuple[str, ...] = ()

    json_properties: ClassVar = (
        *("markov", "limit", "limit_note", "value", "loss", "loss_interval"),
        *("q_error_bound", "loss_bound"),
    )

    @cached_property
    def _found(self) -> Consequences:
        return self.consequences() if callable(self.consequences) else self.consequences

    @property
    def markov(self) -> bool | None:
        """Whether the next state's distribution and the mean reward depend on the state alone."""
        return self._found.markov

    @property
    def limit(self) -> Floats | None:
        """The table that Q-learning converges to, [state, action]; 0 where it never goes."""
        return self._found.limit

    @property
    def limit_note(self) -> str | None:
        """Why there is no limit, or what it depends on."""
        return self._found.limit_note

    @property
    def agent(self) -> Agent | None:
        """Greedy in `limit`. Its map, `agent.state`, labels the rows."""
        return self._found.agent

    @property
    def value(self) -> float | None:
        """The agent's exact value."""
        return self._found.value

    @property
    def loss(self) -> float | None:
        """The optimum less `value`. If the optimum is only bounded, the least that this can be."""
        return self._found.loss

    @property
    def loss_interval(self) -> tuple[float, float] | None:
        return self._found.loss_interval

    @property
    def q_error_bound(self) -> float | None:
        """Q-learning ends within this of Q*, however it explores: spread / (1 − γ)."""
        return self.spread[1] / (1 - self.gamma) if self.gamma < 1 else None

    @property
    def loss_bound(self) -> float | None:
        """Its greedy policy then loses at most this: 2 spread / (1 − γ)²."""
        return 2 * self.spread[1] / (1 - self.gamma) ** 2 if self.gamma < 1 else None
