"""What the charts of a result show. The page draws them as SVG, and `plot` with Matplotlib."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nonmarkov.arrays import Floats
from nonmarkov.counting import counted
from nonmarkov.learning.result import Curve
from nonmarkov.offline.results import FromLog
from nonmarkov.planning.aggregation.result import Aggregation
from nonmarkov.planning.result import Plan
from nonmarkov.report.forecast import Forecast
from nonmarkov.report.timelines import verdict_of
from nonmarkov.report.words import label, number

_MOST_TRACES = 6


class Series(NamedTuple):
    name: str
    x: Floats
    y: Floats
    band: Floats | None = None
    """The low and the high edge, [2, point]."""
    limit: float | None = None
    """Drawn dashed, in the same colour."""
    style: Literal["line", "stairs", "dots", "ring"] = "line"


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    y_name: str
    series: tuple[Series, ...]
    levels: tuple[tuple[str, float], ...] = ()
    """Named values to compare with."""
    caption: str = ""
    is_log: bool = False
    """Whether the x axis is logarithmic."""


class Comparison(NamedTuple):
    title: str
    intervals: dict[str, tuple[float, float]]


def comparison_of(result: Any) -> Comparison | None:
    if isinstance(result, FromLog):
        intervals = {"Logged behaviour": result.behaviour_interval, "Agent": result.interval}
        is_known = not np.isnan(list(intervals.values())).any()
        return Comparison("Value, as 95% intervals", intervals) if is_known else None
    if isinstance(result, Plan):
        return Comparison("Proved bounds", {"Optimal value": (result.lower, result.upper)})
    if (verdict := verdict_of(result)) and (witness := verdict.witness):
        intervals = dict(zip(("One history", "The other"), witness.intervals, strict=True))
        return Comparison(f"The worth of action {label(witness.action_name, 24)}", intervals)
    if (interval := getattr(result, "interval", None)) is not None:
        is_exact = getattr(result, "exact", False)
        return Comparison("Exact" if is_exact else "95% interval", {"Value": interval})
    return None


def charts_of(result: Any, forecast: Forecast | None) -> list[Chart]:
    charts = []
    frontier = [each for each in getattr(result, "frontier", ()) if np.isfinite(each.value)]
    if len(frontier) > 1:
        charts.append(_frontier(result, [(each.states, each.value) for each in frontier]))
    if isinstance(curve := getattr(result, "curve", None), Curve) and len(curve) > 1:
        charts += _learning(result, curve, forecast)
    if isinstance(result, Aggregation) and len(result.trials) > 1:
        tried = _points("A grid", [(each.states, each.loss) for each in result.trials], "dots")
        levels = _levels({"Epsilon": result.epsilon})
        charts.append(Chart("Loss against states", "States", "Loss", (tried,), levels, is_log=True))
    return charts


def _points(name: str, points: ArrayLike, style: Any) -> Series:
    x, y = np.array(points, dtype=np.float64).T
    return Series(name, np.maximum(x, 1), y, style=style)


def _levels(values: dict[str, float | None]) -> tuple[tuple[str, float], ...]:
    return tuple(
        (f"{name}: {number(value)}", value)
        for name, value in values.items()
        if value is not None and np.isfinite(value)
    )


def _frontier(result: Any, points: list[tuple[int, float]]) -> Chart:
    series = [_points("Best found", points, "stairs")]
    if np.isfinite(result.value):
        name = f"Chosen: {counted(result.states, 'state')}"
        series.append(_points(name, [(result.states, result.value)], "ring"))
    levels = {
        "Proved bound": result.upper,
        "Last observation alone": getattr(result, "memoryless_value", None),
        "Logged behaviour": getattr(result, "behaviour_value", None),
    }
    is_exact = getattr(result, "exact", not hasattr(result, "interval"))
    return Chart(
        "Value against states",
        "States",
        "Value",
        tuple(series),
        _levels(levels),
        "" if is_exact else "Estimates. All but the chosen one guided the search, so may be high.",
        is_log=points[-1][0] > 20 * points[0][0],
    )


def _runs(name: str, curve: Curve, runs: Floats, limit: float | None = None) -> Series:
    band = np.quantile(runs, [0.1, 0.9], axis=0) if len(runs) > 1 else None
    return Series(name, curve.steps.astype(np.float64), runs.mean(axis=0), band, limit)


def _learning(result: Any, curve: Curve, forecast: Forecast | None) -> Iterator[Chart]:
    runs = len(curve.reward)
    bands = f"The mean of {runs:,} runs, with the middle 80% shaded. " * (runs > 1)
    levels = (
        {"Predicted limit": forecast.promise, "Agent earns": forecast.earned} if forecast else {}
    )
    caption = bands
    if (learned_value := getattr(result, "learned_value", None)) is not None:
        levels = {"Learned agent earns": learned_value}
        caption += (
            "The two can differ: learning may use a smaller gamma, and exploring blurs states."
        )
    yield Chart(
        "What the table promises at the start",
        "Steps",
        "Value",
        (_runs("Q-learning", curve, curve.start_value),),
        _levels(levels),
        caption,
    )
    if curve.q is not None and (visits := getattr(result, "visits", None)) is not None:
        yield _entries(result, curve.q, visits, forecast.limit if forecast else None, bands)
    if not hasattr(result, "frontier") or not result.frontier:
        reward = (_runs("Exploring included", curve, curve.reward),)
        yield Chart("Reward while learning", "Steps", "Reward a step", reward, caption=bands)


def _entries(result: Any, q: Floats, visits: Any, limit: Floats | None, bands: str) -> Chart:
    state_map, series = result.agent.state, []
    for pair in sorted(np.argsort(-visits, axis=None, kind="stable")[:_MOST_TRACES].tolist()):
        state, action = divmod(pair, visits.shape[1])
        names = (state_map.name(state), state_map.interface.actions.name(action))
        end = None if limit is None or limit[state, action] == -np.inf else limit[state, action]
        name = f"q({', '.join(label(each, 24) for each in names)})"
        series.append(_runs(name, result.curve, q[:, :, state, action], end))
    title = "The most visited entries" if visits.size > _MOST_TRACES else "Each entry of the table"
    dashes = "Dashed: the predicted limit." * (limit is not None)
    return Chart(title, "Steps", "Action value", tuple(series), caption=bands + dashes)
