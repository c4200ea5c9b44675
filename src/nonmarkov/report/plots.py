"""A result as a Matplotlib figure. No setting of Matplotlib's changes, and names stay text."""

import io
import textwrap
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nonmarkov.agents.digit_agent import DigitAgent
from nonmarkov.counting import counted
from nonmarkov.offline.results import FromLog
from nonmarkov.report.charts import Chart, charts_of, comparison_of
from nonmarkov.report.forecast import forecast_for
from nonmarkov.report.tables import Values, values_of
from nonmarkov.report.text import answer
from nonmarkov.report.words import label

_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_MOST_CELLS = 40
_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "stairs": {"marker": "o", "drawstyle": "steps-post"},
    "dots": {"marker": "o", "linestyle": ""},
    "ring": {"marker": "o", "linestyle": "", "markersize": 12, "fillstyle": "none"},
}


class _NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a bare figure only after pyplot has been used."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def as_figure(result: Any) -> Figure:
    """The charts; or where there are none, the intervals and the Q table."""
    panels: list[Any] = [
        partial(_chart, chart) for chart in charts_of(result, forecast_for(result))
    ]
    is_bare = not panels
    if (is_bare or isinstance(result, FromLog)) and (comparison := comparison_of(result)):
        panels.insert(0, partial(_intervals, *comparison))
    if is_bare and (values := values_of(result)) and values.states:
        panels.append(partial(_table, values))
    figure = _NotebookFigure(figsize=(5.5 * max(len(panels), 1), 4.2), layout="constrained")
    for place, draw in enumerate(panels, 1):
        draw(figure.add_subplot(1, len(panels), place))
    # Matplotlib's own wrapping would read a name with dollars as a formula.
    figure.suptitle(textwrap.fill(answer(result).headline, 55 * max(len(panels), 1)), **_PLAIN)
    return figure


def _chart(chart: Chart, axes: Axes) -> None:
    for name, x, y, band, limit, style in chart.series:
        (line,) = axes.plot(x, y, label=name, **_STYLES[style])
        if band is not None:
            axes.fill_between(x, *band, color=line.get_color(), alpha=0.2, linewidth=0)
        if limit is not None:
            axes.axhline(limit, color=line.get_color(), linestyle="--", linewidth=1)
    for (name, value), dashes in zip(chart.levels, ("--", ":"), strict=False):
        axes.axhline(value, color="0.4", linestyle=dashes, linewidth=1, label=name)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.set(title=chart.title, xlabel=chart.x_name, ylabel=chart.y_name)
    if chart.is_log:
        axes.set_xscale("log")
    for text in axes.legend(fontsize="small").get_texts():
        text.set(**_PLAIN)


def _intervals(title: str, intervals: dict[str, tuple[float, float]], axes: Axes) -> None:
    for place, ends in enumerate(intervals.values()):
        axes.plot(ends, (place, place), marker="|", markersize=16, markeredgewidth=2, linewidth=4)
    axes.set_yticks(range(len(intervals)), list(intervals))
    axes.set_ylim(len(intervals) - 0.5, -0.5)
    axes.set_title(title, **_PLAIN)


def _table(values: Values, axes: Axes) -> None:
    states = range(min(values.states, _MOST_CELLS))
    if isinstance(values.q, DigitAgent) or values.actions.size > _MOST_CELLS:
        q, names = np.array([[value] for _, value in values.best(states)]), ["best action"]
    else:
        q = values.q[: len(states)]
        names = [label(values.actions.name(action), 18) for action in range(q.shape[1])]
    axes.figure.colorbar(axes.imshow(np.ma.masked_invalid(q), aspect="auto"), label="Value")
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", **_PLAIN)
    rows = [label(values.state_name(state), 24) for state in states]
    axes.set_yticks(states, rows, fontsize=min(10, 200 / len(rows)), **_PLAIN)
    part = f": the first {len(states)} of {counted(values.states, 'state')}"
    axes.set_title("Q table" + part * (len(states) < values.states))
