"""An agent's recommendations as tables: one row for each state, or for each row of a log."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.arrays import Bools, Ints
from nonmarkov.errors import InputError
from nonmarkov.offline.cautious import Fit
from nonmarkov.offline.episodes import batch_of
from nonmarkov.offline.matching import in_spaces
from nonmarkov.offline.meanings import meanings, value_label
from nonmarkov.processes.log import Log
from nonmarkov.states.maps import BoundMap

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class Advice:
    log: Log
    agent: Agent
    fit: Fit | None
    """None if the agent was not learned from this log."""
    load: Callable[..., Any]

    @cached_property
    def _logged(self) -> tuple[BoundMap, Ints, Ints]:
        return _walk(self.log, self.agent.state)

    @cached_property
    def _taken(self) -> Ints:
        """[state, action], in the whole log. The last state is for overflow."""
        state_map, states, actions = self._logged
        width = self.agent.q.shape[1]
        counts = np.bincount(states * width + actions, minlength=(state_map.size + 1) * width)
        return counts.reshape(-1, width)

    def _falls_back(self, states: Ints) -> Bools:
        if self.fit is None:
            return states >= self.agent.states
        return self.fit.falls_back[np.minimum(states, self.agent.states)]

    def _columns(self, state_map: BoundMap, states: Ints) -> "dict[str, pl.Series]":
        import polars as pl

        distinct, places = np.unique(states, return_inverse=True)
        words = meanings(state_map, distinct[distinct < state_map.size].tolist())
        advised = self.agent.policy[np.minimum(states, self.agent.states)]
        return {
            "state": pl.Series(states),
            "meaning": pl.Series([*words, "any other"]).gather(places),
            "recommendation": self._labels().gather(advised),
            "fallback": pl.Series(self._falls_back(states)),
        }

    def _labels(self) -> "pl.Series":
        import polars as pl

        actions = self.agent.state.interface.actions
        labels = [value_label(actions, index, "action") for index in range(actions.size)]
        return pl.Series(labels, strict=False)

    def states_table(self) -> "pl.DataFrame":
        import polars as pl

        visits = self._taken.sum(axis=1)
        states = np.argsort(-visits, kind="stable")[: np.count_nonzero(visits)]
        known, labels = np.minimum(states, self.agent.states), self._labels()
        q, tried = self.agent.q, self._taken[states]
        if self.fit is not None:
            q, tried = self.fit.q, np.pad(self.fit.visits, ((0, 1), (0, 0)))[known]
        q = np.pad(q, ((0, 1), (0, 0)), constant_values=np.nan)[known]
        q[np.isinf(q)] = np.nan
        columns = self._columns(self._logged[0], states)
        columns["visits"] = pl.Series(visits[states])
        columns["support"] = pl.Series(tried[np.arange(len(states)), self.agent.policy[known]])
        columns["usual_action"] = labels.gather(self._taken[states].argmax(axis=1))
        order = ("state", "meaning", "visits", "recommendation", "fallback", "support")
        table = {name: columns[name] for name in (*order, "usual_action")}
        for name, numbers in (("value", q), ("tried", tried)):
            for action in np.flatnonzero(self._taken.any(axis=0)).tolist():
                column = pl.Series(numbers[:, action], nan_to_null=True)
                table[f"{name}: {labels[action]}"] = column
        return pl.DataFrame(table)

    def annotate(self, source: Any = None, **reading: Any) -> "pl.DataFrame":
        import polars as pl

        log, (state_map, states, _) = self.log, self._logged
        if source is not None:
            if not isinstance(log := self.load(source, **reading), Log):
                raise InputError(f"only a log can be annotated, and {log.name} is none")
            state_map, states, _ = _walk(log, state_map)
        table, added = log.table(), self._columns(state_map, states)
        steps = np.full(len(table), np.nan)  # A row that is no step gets no advice.
        steps[slice(len(states)) if log.rows is None else log.rows] = np.arange(len(states))
        places = pl.Series(steps, nan_to_null=True).cast(pl.Int64)
        for name, column in added.items():
            free = _free("state_meaning" if name == "meaning" else name, table.columns)
            table = table.with_columns(column.gather(places).alias(free))
        return table


def _walk(log: Log, state_map: BoundMap) -> tuple[BoundMap, Ints, Ints]:
    """The map with the states that it meets, and each step's state and action, in logged order."""
    batch = batch_of(in_spaces(log, state_map.interface))
    state_map, states = batch.states(state_map)
    return state_map, states[batch.before], batch.actions


def _free(name: str, taken: list[str]) -> str:
    folded = {each.casefold() for each in taken}
    options = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(option for option in options if option not in folded)
