"""What Q-learning returns."""

from dataclasses import dataclass, field
from typing import Any

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.digit_agent import DigitAgent
from nonmarkov.arrays import Floats, Ints
from nonmarkov.errors import InputError
from nonmarkov.results import Result


@dataclass(frozen=True, eq=False)
class Curve:
    """Learning over time, at up to 100 checkpoints."""

    steps: Ints
    reward: Floats
    """[run, checkpoint]: the mean reward a step since the last checkpoint, exploring included."""
    start_value: Floats
    """[run, checkpoint]: what the table promised at the starts of the latest episodes."""
    q: Floats | None
    """[run, checkpoint, state, action], if the map lists its states and the tables are small."""

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        return f"Curve({len(self)} checkpoints, {len(self.reward)} runs)"


@dataclass(frozen=True, eq=False)
class Learning(Result):
    agent: Agent
    """Greedy in `q`, among the actions that were tried."""
    q: Floats | None = field(repr=False)
    """[state, action], the mean of the runs. A pair that was never tried keeps its first value.

    In digits this and the next two are None unless they are small. `q_of` always works.
    """
    tables: Floats | None = field(repr=False, metadata={"json": False})
    """[run, state, action]."""
    visits: Ints | None = field(repr=False)
    """[state, action], over all runs. None where values are shared."""
    curve: Curve
    steps: int
    """Taken by each run."""
    runs: int
    gamma: float
    guarantee: str
    notes: tuple[str, ...] = ()
    mode: str = "flat"
    """How values were kept: "flat", "exact" or "shared"."""
    converged: bool | None = None
    """Whether, by an estimate, under 1% of the first values' error is left. Noise remains, and
    rare states may lag. None in digits."""

    def q_of(self, state: Any, action: Any) -> float:
        """The learned value, by the user's own labels for the state and the action."""
        try:
            row = self.agent.state.number(state)
        except InputError as error:
            raise InputError(f"q_of, state: {error}") from None
        try:
            if isinstance(self.agent, DigitAgent):
                return self.agent.value_of(row, action)
            assert self.q is not None
            return float(self.q[row, self.agent.state.interface.actions.index(action)])
        except InputError as error:
            raise InputError(f"q_of, action: {error}") from None
