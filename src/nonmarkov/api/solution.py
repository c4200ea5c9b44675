"""What `solve` returns."""

from dataclasses import dataclass, field

from nonmarkov.agents.agent import Agent
from nonmarkov.checking.result import Verdict
from nonmarkov.discovery.result import FrontierPoint
from nonmarkov.learning.result import Curve
from nonmarkov.results import Result


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(Result):
    agent: Agent
    """The best agent found."""
    value: float
    """Its discounted return from the start."""
    interval: tuple[float, float]
    """Bounds on the solver's error if `exact`; otherwise a 95% confidence interval."""
    exact: bool
    states: int
    """How many states its map has."""
    episode_return: float | None = None
    """Its plain return in an episode, where episodes end."""
    learned_agent: Agent | None = field(default=None, repr=False)
    """What Q-learning learned on the discovered map, from nothing."""
    learned_value: float | None = None
    curve: Curve | None = field(default=None, repr=False, metadata={"json": False})
    """How that Q-learning went."""
    memoryless_value: float | None = None
    """What Q-learning comes to earn on the last observation alone."""
    upper: float | None = None
    """A proved bound on the value of any agent that remembers no rewards."""
    converged: bool = False
    """Whether the search stopped because nothing was left to gain."""
    verdict: Verdict | None = field(default=None, repr=False)
    """On the state that the search started from."""
    frontier: tuple[FrontierPoint, ...] = field(default=(), repr=False)
    steps: int
    """Taken in the process, in all."""
    gamma: float
    seconds: float
    notes: tuple[str, ...] = ()
