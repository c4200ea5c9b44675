"""The Q table of a result. Only the rows and actions that are shown are ever listed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nonmarkov.agents.digit_agent import DigitAgent, decide, spelling_for
from nonmarkov.arrays import Floats, Ints
from nonmarkov.checking.result import Verdict
from nonmarkov.counting import counted
from nonmarkov.offline.results import FromLog
from nonmarkov.planning.result import Plan
from nonmarkov.processes.spaces import Finite, Space
from nonmarkov.report.timelines import interface_of
from nonmarkov.report.words import label, name_of, number

NO_VALUE = "–"
_VALUE = "value: "


@dataclass(frozen=True, eq=False)
class Values:
    title: str
    states: int
    state_name: Callable[[int], str]
    actions: Space
    q: Floats | DigitAgent
    """[state, action], with minus infinity for no value; or an agent that knows the values."""
    visits: Ints | None = None

    def best(self, states: Sequence[int] | Ints) -> Iterator[tuple[str | None, float]]:
        """The name and value of each state's best action, masks aside."""
        if not isinstance(agent := self.q, DigitAgent):
            for state in states:
                value = float(agent[state, action := int(agent[state].argmax())])
                yield self.actions.name(action) if value > -np.inf else None, value
            return
        spelling = spelling_for(agent.code)
        search = agent.search(spelling.choice, None)
        for state in states:
            decide(search, int(state))
            values = agent.values(np.array([state]), spelling.choice.ranks[:, None].copy())
            yield name_of(self.actions, spelling.action()), float(values[0])


class Excerpt(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    best: list[int]
    """The column to mark in each row, or -1."""
    rest: str
    """What was left out."""
    marks: str = "Each state's best action is marked."

    @property
    def width(self) -> int:
        """In letters."""
        return sum(
            max(map(len, column)) + 3 for column in zip(self.header, *self.rows, strict=True)
        )


def values_of(result: Any) -> Values | None:
    if isinstance(result, Plan):
        if result.q is None:
            return None
        states, actions = map(Finite, result.q.shape)
        known = interface_of(result)
        name = known.observations.name if known else states.name
        return Values("Q*", states.size, name, known.actions if known else actions, result.q)
    # The table of an agent from a log ranks actions by caution too, so holds no plain values.
    if (agent := getattr(result, "agent", None)) is None or isinstance(result, FromLog):
        return None
    title = "The agent's Q table"
    if isinstance(result, Verdict) and result.limit is not None:
        title = f"The table that Q-learning converges to, at gamma = {result.gamma:g}"
    elif isinstance(result, Verdict):
        title = "The Q table of an agent on this state"
    q, visits = agent if isinstance(agent, DigitAgent) else agent.q, getattr(result, "visits", None)
    if isinstance(agent, DigitAgent) and (listed := getattr(result, "q", None)) is not None:
        q = listed if visits is None else np.where(visits > 0, listed, -np.inf)
    return Values(title, agent.states, agent.state.name, agent.state.interface.actions, q, visits)


def excerpt(values: Values, most_states: int, most_actions: int, longest: int) -> Excerpt:
    """With more actions than fit, it shows each state's best one."""
    shown, rest = np.arange(min(values.states, most_states)), []
    if len(shown) < values.states:
        which = "first"
        if values.visits is not None:
            shown = np.argsort(-values.visits.sum(axis=1), kind="stable")[:most_states]
            which = "most visited"
        rest.append(f"the {which} {len(shown)} states")
    names = [label(values.state_name(state), longest) for state in shown.tolist()]
    if isinstance(values.q, DigitAgent) or values.actions.size > most_actions:
        header, best = ["best action", "value"], [-1] * len(shown)
        cells = [
            [label(name or NO_VALUE, longest), _cell(value)] for name, value in values.best(shown)
        ]
        rest.append("each state's best action")
    else:
        q = values.q[shown]
        header = [label(values.actions.name(action), 24) for action in range(q.shape[1])]
        cells = [list(map(_cell, row)) for row in q.tolist()]
        best = np.where(q.max(axis=1) > -np.inf, q.argmax(axis=1) + 1, -1).tolist()
    actions = values.actions
    choices = counted(actions.size, "action") if actions.is_finite else "continuous actions"
    whole = (
        f"Shown: {' and '.join(rest)}, of {counted(values.states, 'state')} and {choices} in all."
    )
    rows = [[name, *row] for name, row in zip(names, cells, strict=True)]
    return Excerpt(values.title, ["state", *header], rows, best, whole * bool(rest))


def advice_of(result: FromLog, most_states: int, most_actions: int, longest: int) -> Excerpt:
    table = result.states_table()
    valued = [name for name in table.columns if name.startswith(_VALUE)]
    valued = valued if len(valued) <= most_actions else []
    rows = [
        [
            label(row["meaning"], longest),
            label(str(row["recommendation"])) + " (fallback)" * row["fallback"],
            label(str(row["usual_action"])),
            f"{row['visits']:,}",
            f"{row['support']:,}",
            *(NO_VALUE if row[name] is None else f"{row[name]:.4g}" for name in valued),
        ]
        for row in table.head(most_states).iter_rows(named=True)
    ]
    header = ["state", "recommended", "usual", "visits", "support", *map(label, valued)]
    rest = (
        "Support counts the steps of the recommended action that the agent learned from. In a "
        "fallback the data is too thin to compare actions."
    )
    if len(rows) < len(table):
        rest += f" Shown: the most visited {len(rows)} of {counted(len(table), 'state')}."
    marked = header.index("recommended")
    is_new = table["recommendation"] != table["usual_action"]
    best = [marked if each else -1 for each in is_new.head(most_states)]
    marks = "Advice that differs from the usual action is marked."
    return Excerpt("What to do in each state", header, rows, best, rest, marks)


def _cell(value: float) -> str:
    return NO_VALUE if value == -np.inf else number(value)
