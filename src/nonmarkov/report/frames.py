"""The tables of a result as Polars frames, in the user's own names."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, fields
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from nonmarkov.agents.digit_agent import DigitAgent
from nonmarkov.checking.result import Witness
from nonmarkov.errors import InputError, suggestion
from nonmarkov.learning.result import Curve
from nonmarkov.offline.results import FromLog
from nonmarkov.processes.process import Interface
from nonmarkov.report.tables import Values, values_of
from nonmarkov.report.timelines import interface_of, steps_of, verdict_of


def as_frame(result: Any, table: str | None) -> pl.DataFrame:
    makers = dict(_tables(result))
    if table is not None and table not in makers:
        raise InputError(f"this result has no table {table!r}. {suggestion(table, makers)}")
    return makers[table or next(iter(makers))]()


def _tables(result: Any) -> Iterator[tuple[str, Callable[[], pl.DataFrame]]]:
    """The main one comes first."""
    if isinstance(result, FromLog):
        yield "states", result.states_table
    if values := values_of(result):
        if not isinstance(values.q, DigitAgent):
            yield "q", partial(_q, values)
        yield "policy", partial(_policy, values)
    yield "summary", partial(_summary, result)
    if frontier := getattr(result, "frontier", ()):
        rows = [{"states": point.states, "value": point.value} for point in frontier]
        yield "frontier", partial(pl.DataFrame, rows)
    if isinstance(curve := getattr(result, "curve", None), Curve):
        yield "curve", partial(_curve, curve)
    if (verdict := verdict_of(result)) and verdict.witness:
        yield "witness", partial(_witness, verdict.witness, interface_of(result))
    if trials := getattr(result, "trials", ()):
        yield "trials", partial(pl.DataFrame, list(map(asdict, trials)))


def _names(name: Callable[[int], str], count: int) -> pl.Series:
    return pl.Series(list(map(name, range(count))), dtype=pl.String)


def _q(values: Values) -> pl.DataFrame:
    q = np.asarray(values.q)
    states, actions = np.divmod(np.arange(q.size), q.shape[1])
    is_known = q.ravel() > -np.inf
    columns = {
        "state": _names(values.state_name, len(q)).gather(states),
        "action": _names(values.actions.name, q.shape[1]).gather(actions),
        "q": pl.Series(np.where(is_known, q.ravel(), np.nan), nan_to_null=True),
        "best": is_known & (q.argmax(axis=1)[states] == actions),
    }
    return pl.DataFrame(
        columns | ({} if values.visits is None else {"visits": values.visits.ravel()})
    )


def _policy(values: Values) -> pl.DataFrame:
    rows = [
        (values.state_name(state), action, None if action is None else value)
        for state, (action, value) in enumerate(values.best(range(values.states)))
    ]
    schema = {"state": pl.String, "action": pl.String, "q": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def _summary(result: Any) -> pl.DataFrame:
    """One row of the numbers and words. An interval takes two columns."""
    names = [each.name for each in fields(result) if each.metadata.get("json", True)]
    row = {"process": result.origin.process} if result.origin else {}
    for name in (*names, *getattr(result, "json_properties", ())):
        value = getattr(result, name)
        if isinstance(value, int | float | str | np.generic):
            row[name] = value.item() if isinstance(value, np.generic) else value
        elif isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], float):
            row[f"{name}_low"], row[f"{name}_high"] = value
    return pl.DataFrame([row])


def _curve(curve: Curve) -> pl.DataFrame:
    runs = len(curve.reward)
    return pl.DataFrame(
        {
            "run": np.arange(runs).repeat(len(curve)),
            "steps": np.tile(curve.steps, runs),
            "reward": curve.reward.ravel(),
            "start_value": curve.start_value.ravel(),
        }
    )


def _witness(witness: Witness, interface: Interface | None) -> pl.DataFrame:
    rows = [
        (side, time, step.action, step.observation, step.reward, witness.values[side])
        for side, history in enumerate(witness.histories)
        for time, step in enumerate(steps_of(history, interface))
    ]
    schema = {"history": int, "step": int, "action": str, "observation": str}
    return pl.DataFrame(rows, schema | {"reward": float, "worth": float}, orient="row")
