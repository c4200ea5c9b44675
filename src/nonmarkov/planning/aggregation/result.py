"""What extreme state aggregation returns."""

from dataclasses import dataclass, field

from nonmarkov.agents.agent import Agent
from nonmarkov.processes.model import Model
from nonmarkov.results import Result
from nonmarkov.states.maps import StateMap

_NOT_IN_JSON = {"json": False}


@dataclass(frozen=True)
class Trial:
    """A grid that was measured."""

    width: float
    states: int
    loss: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Aggregation(Result):
    states: int
    """How many cells of the grid are occupied."""
    loss: float
    """The optimum's value less the agent's. If the optimum is only bounded, the most it can be."""
    loss_interval: tuple[float, float]
    worst_loss: float | None
    """The greatest loss from any state that can be reached. None for a POMDP."""
    loss_bound: float | None
    """What the theorem allows `worst_loss` to be at this width. None for a POMDP."""
    value: float
    """The agent's exact value in the original process."""
    converged: bool
    """Whether `loss` is at most `epsilon`."""
    log10_bound: float
    """Of the states that are enough for `epsilon`: Theorem 5.2, or 5.3 if `binary`."""
    width: float
    theorem_width: float
    """The width at which the theorem's bound on the loss is `epsilon`."""
    q_error: float
    """A bound on the error of the values of Q* that were put in cells."""
    lifted_states: int
    """How many states the agent has. Without `binary`, they are the cells."""
    nodes: int | None
    """For a POMDP, how many beliefs the agent's tracker tells apart."""
    binary: bool
    grid: str
    """How the width was chosen: "measured", "theorem" or "given"."""
    epsilon: float
    gamma: float
    reward_range: float
    reward_shift: float
    """What was taken off each reward in `process` and `surrogate`. It changes no decision."""
    trials: tuple[Trial, ...]
    """Every grid that was measured, the coarsest first."""
    seconds: float
    agent: Agent = field(metadata=_NOT_IN_JSON)
    """Acts in the original process, a whole action at a time."""
    state: StateMap = field(metadata=_NOT_IN_JSON)
    """The map from the histories of `process` to cells."""
    process: Model = field(metadata=_NOT_IN_JSON)
    """The model itself or, if `binary`, its binarized form (for a POMDP, that of its tracker)."""
    surrogate: Model = field(metadata=_NOT_IN_JSON)
    """The MDP whose states are the cells."""
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        kind = "binary" if self.binary else "flat"
        return (
            f"Aggregation({kind}, {self.states:,} states at width {self.width:.3g}, "
            f"loss {self.loss:.3g} for epsilon {self.epsilon:g}, bound 10^{self.log10_bound:.1f})"
        )
