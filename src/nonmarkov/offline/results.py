"""What `check`, `discover`, `learn` and `evaluate` return for a log."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from nonmarkov.agents.evaluation import Evaluation
from nonmarkov.experience.results import SampledDiscovery, SampledVerdict
from nonmarkov.learning.result import Learning
from nonmarkov.offline.advice import Advice
from nonmarkov.offline.alignment import Shift

if TYPE_CHECKING:
    import polars as pl

Comparison = Literal["better", "worse", "indistinguishable"]


@dataclass(frozen=True, eq=False, kw_only=True)
class FromLog:
    """How a result's agent compares with the behaviour that was logged.

    A value is the discounted return of an episode that starts and is cut as the logged ones are.
    The agent's is estimated from steps that had no say in its map or its table. Intervals are 95%
    confidence intervals, if the logged actions depended on nothing that the log leaves out.
    """

    interval: tuple[float, float]
    behaviour_value: float
    behaviour_interval: tuple[float, float]
    behaviour_return: float | None
    """The logged episodes' mean plain return. None if they are too few."""
    improvement: float
    """The agent's value less the behaviour's."""
    improvement_interval: tuple[float, float]
    comparison: Comparison
    """The agent is "better" or "worse" only if `improvement_interval` leaves out 0."""
    held_out_episodes: int
    held_out_steps: int
    fallback_share: float | None
    """Of the logged steps: those whose state has too little data to compare two actions."""
    shift: Shift | None
    """Whether rewards look written one row "late" or "early". A note then says what to check."""
    advice: Advice = field(repr=False, metadata={"json": False})

    def states_table(self) -> "pl.DataFrame":
        """A row for each state in the log, the most visited first.

        Its columns are `state`, `meaning`, `visits`, `recommendation`, `fallback`, `support` and
        `usual_action`, then `value: a` and `tried: a` for each action a. `visits` counts the whole
        log. `support` and `tried` count the steps that the agent learned from.
        """
        return self.advice.states_table()

    def annotate(self, log: Any = None, **reading: Any) -> "pl.DataFrame":
        """The log's table, with `state`, `state_meaning`, `recommendation` and `fallback` added.

        A name that is taken gets a number. `log` is another log or its source, which `load` reads
        with the options `reading`.
        """
        return self.advice.annotate(log, **reading)


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggedVerdict(FromLog, SampledVerdict):
    """`agent` is learned on the state that was checked. `gain` is from held-out steps."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggedDiscovery(FromLog, SampledDiscovery):
    """The frontier's other values come from the steps that guided the search."""

    gamma: float


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggedLearning(FromLog, Learning):
    """`q` is minus infinity for a pair that was never tried. The agent takes, among the actions
    with enough support, the one whose value has the highest lower confidence bound.
    """

    value: float
    episode_return: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggedEvaluation(FromLog, Evaluation):
    pass
