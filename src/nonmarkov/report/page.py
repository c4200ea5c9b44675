"""A result as HTML. It has no script and asks nothing of the network, and names stay text."""

import operator
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from nonmarkov.checking.result import Verdict
from nonmarkov.offline.results import FromLog
from nonmarkov.report.charts import charts_of, comparison_of
from nonmarkov.report.drawing import drawing_of, ranges_of
from nonmarkov.report.forecast import forecast_for
from nonmarkov.report.memory import Memory, memory_view
from nonmarkov.report.tables import NO_VALUE, advice_of, excerpt, values_of
from nonmarkov.report.text import answer
from nonmarkov.report.timelines import contrast_of
from nonmarkov.report.words import label
from nonmarkov.terminal import inert

_ROOM = (20, 10, 120)
"""For a table: its states, its actions, and the letters of a name."""


def as_page(result: Any) -> str:
    return _templates().get_template("page.html").render(_contents(result))


def as_fragment(result: Any) -> str:
    """For a notebook. Every style is confined to the fragment's own element."""
    return _templates().get_template("report.html").render(_contents(result))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nonmarkov.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["label"] = label
    templates.tests["contains"] = operator.contains
    return templates


def _shown(value: Any) -> Any:
    return inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _contents(result: Any) -> dict[str, Any]:
    told, forecast, values = answer(result), forecast_for(result), values_of(result)
    memory = None
    if isinstance(result, Verdict):
        if result.state != "obs" and result.state not in told.headline:
            memory = Memory("", spec=result.state, title="The state that was checked")
    elif agent := getattr(result, "agent", None):
        memory = memory_view(agent, result.origin and result.origin.model)
    table, comparison = values and excerpt(values, *_ROOM), None
    if isinstance(result, FromLog):
        table, comparison = advice_of(result, *_ROOM), comparison_of(result)
    return {
        "answer": forecast.added_to(told) if forecast else told,
        "origin": result.origin,
        "notes": result.notes,
        "contrast": contrast_of(result),
        "memory": memory,
        "drawings": list(map(drawing_of, charts_of(result, forecast))),
        "table": table,
        "ranges": comparison and ranges_of(comparison),
        "no_value": NO_VALUE,
    }
