"""What a search for a state map returns."""

from dataclasses import dataclass, field, replace
from typing import TypeVar

from nonmarkov.agents.agent import Agent
from nonmarkov.planning.conditioning import Conditioned
from nonmarkov.results import Result
from nonmarkov.states.maps import StateMap


@dataclass(frozen=True, eq=False)
class FrontierPoint:
    """The best agent that was found with this many states, and its value."""

    states: int
    value: float
    agent: Agent = field(repr=False, metadata={"json": False})


@dataclass(frozen=True, eq=False)
class Discovery(Result):
    state: StateMap
    """The smallest map found whose value is within the tolerance of the best."""
    states: int
    frontier: tuple[FrontierPoint, ...] = field(repr=False)
    """Rising in both states and value. `state` is one of its points."""
    agent: Agent = field(repr=False)
    """Planned on `state`."""
    value: float
    """The agent's exact value."""
    upper: float | None
    """A proved bound on the value of any policy, if there is one."""
    converged: bool
    """Whether the search stopped because nothing was left to gain."""
    seconds: float
    notes: tuple[str, ...] = ()


Found = TypeVar("Found", bound=Discovery)


def restored(found: Found, plain: Conditioned) -> Found:
    """From what was found on `plain.model`."""
    frontier = {
        point.agent: FrontierPoint(
            point.states, plain.restored(point.value), plain.restored_agent(point.agent)
        )
        for point in found.frontier
    }
    return replace(
        found,
        frontier=tuple(frontier.values()),
        agent=frontier[found.agent].agent,
        value=plain.restored(found.value),
        upper=None if found.upper is None else plain.restored(found.upper) + plain.blur,
    )
