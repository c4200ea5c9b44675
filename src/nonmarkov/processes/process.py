"""What every process has, whether or not it has tables."""

from dataclasses import dataclass, replace
from typing import Any, Self

from nonmarkov.errors import InputError, fraction
from nonmarkov.processes.spaces import Space

DEFAULT_GAMMA = 0.99
DEFAULT_GAMMA_NOTE = f"The source has no discount of its own, so gamma is {DEFAULT_GAMMA}."


@dataclass(frozen=True)
class Interface:
    """All that a state map or an agent needs to know of a process."""

    observations: Space
    actions: Space
    observes_start: bool
    """Whether an episode opens with an observation."""
    shows_rewards: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Process:
    """A history-based decision process (Definition 1 of the first paper)."""

    observations: Space
    actions: Space
    gamma: float
    name: str = "process"
    time_limit: int | None = None
    """Steps after which an episode is cut. Values look past the cut; plain returns do not."""
    default_state: Any = "obs"
    """The state map to use when the caller names none."""
    hides_rewards: bool = False
    """Whether state maps are barred from reading rewards, as in a `.pomdp` file."""
    notes: tuple[str, ...] = ()
    """What was assumed in loading it. Results repeat these."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", fraction("the discount gamma", self.gamma))

    @property
    def observes_start(self) -> bool:
        return True

    @property
    def interface(self) -> Interface:
        return Interface(
            self.observations, self.actions, self.observes_start, not self.hides_rewards
        )

    def with_gamma(self, gamma: float) -> Self:
        notes = tuple(note for note in self.notes if note != DEFAULT_GAMMA_NOTE)
        return replace(self, gamma=gamma, notes=notes)

    def ending_at_cuts(self) -> Self:
        """The same process, for a game whose real end it reports as `truncated`."""
        raise InputError(f"finite_horizon is for Gymnasium environments, not for {self.name}")
