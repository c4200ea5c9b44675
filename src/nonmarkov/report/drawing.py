"""Lays out a chart in percent, so that it fits any width while its text keeps its size."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nonmarkov.arrays import Floats
from nonmarkov.report.charts import Chart, Comparison, Series

_MOST_TICKS = 6
_MARGIN = 0.05


class Axis(NamedTuple):
    low: float
    high: float
    is_log: bool
    is_downward: bool

    def place(self, values: ArrayLike) -> Floats:
        scaled = np.log10(values) if self.is_log else np.asarray(values)
        share = (scaled - self.low) / (self.high - self.low)
        placed: Floats = np.round(100 * (1 - share if self.is_downward else share), 2)
        return placed


class Stroke(NamedTuple):
    style: str
    line: str
    band: str
    dots: list[tuple[float, float]]
    limit: float | None


class Drawing(NamedTuple):
    chart: Chart
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    strokes: list[Stroke]
    levels: list[float]


class Ranges(NamedTuple):
    comparison: Comparison
    x_ticks: list[tuple[float, str]]
    places: list[list[float]]


def drawing_of(chart: Chart) -> Drawing:
    heights: list[ArrayLike] = [[value for _, value in chart.levels]]
    for each in chart.series:
        heights += [part for part in (each.y, each.band, each.limit) if part is not None]
    x = _axis([each.x for each in chart.series], chart.is_log, is_downward=False)
    y = _axis(heights, is_log=False, is_downward=True)
    return Drawing(
        chart,
        _ticks(x, least_step=1),
        _ticks(y, least_step=0),
        [_stroke(each, x, y) for each in chart.series],
        [float(y.place(value)) for _, value in chart.levels],
    )


def _axis(parts: list[ArrayLike], is_log: bool, is_downward: bool) -> Axis:
    values = np.concatenate([np.ravel(part) for part in parts])
    values = values[np.isfinite(values)]
    values = np.log10(values) if is_log else values
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    margin = _MARGIN * (high - low)
    if high - low <= 1e-4 * abs(high):  # Rounding is not worth magnifying.
        margin = abs(high) / 2 or 1.0
    return Axis(low - margin, high + margin, is_log, is_downward)


def _ticks(axis: Axis, least_step: float) -> list[tuple[float, str]]:
    rough = max((axis.high - axis.low) / _MOST_TICKS, least_step)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(size * unit for size in (1, 2, 5, 10) if size * unit >= rough)
    values = [step * at for at in range(math.floor(axis.low / step), math.ceil(axis.high / step))]
    if axis.is_log:
        multiples = (1, 3) if axis.high - axis.low < 3 else (1,)
        values = [multiple * 10**power for power in values for multiple in multiples]
    ticks = zip(axis.place(values).tolist(), map(_short, values), strict=True)
    return [(place, text) for place, text in ticks if 0 <= place <= 100]


def ranges_of(comparison: Comparison) -> Ranges:
    """An endless interval runs to the edge."""
    x = _axis(list(comparison.intervals.values()), is_log=False, is_downward=False)
    places = [x.place(ends).clip(0, 100).tolist() for ends in comparison.intervals.values()]
    return Ranges(comparison, _ticks(x, least_step=0), places)


def _short(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:g}{letter}"
    return f"{value + 0.0:g}"


def _stroke(series: Series, x: Axis, y: Axis) -> Stroke:
    is_finite = np.isfinite(series.y)
    across, down = x.place(series.x[is_finite]), y.place(series.y[is_finite])
    dots = [] if series.style == "line" else list(zip(across.tolist(), down.tolist(), strict=True))
    line = band = ""
    if series.style == "line":
        line = _points(across, down)
    elif series.style == "stairs":
        line = _points(across.repeat(2)[1:], down.repeat(2)[:-1])
    if series.band is not None:
        low, high = y.place(series.band[:, is_finite])
        band = _points(np.append(across, across[::-1]), np.append(low, high[::-1]))
    limit = None if series.limit is None else float(y.place(series.limit))
    return Stroke(series.style, line, band, dots, limit)


def _points(across: Floats, down: Floats) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in zip(across, down, strict=True))
