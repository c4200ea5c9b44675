"""A result as a screenful of text: its answer, then the witness or its main table."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator
from functools import singledispatch
from typing import Any

from nonmarkov.checking.result import Verdict
from nonmarkov.counting import counted
from nonmarkov.discovery.result import Discovery
from nonmarkov.learning.result import Learning
from nonmarkov.offline.results import FromLog
from nonmarkov.report import aggregation, judgements, offline_text
from nonmarkov.report.answers import answer, brief
from nonmarkov.report.tables import excerpt, values_of
from nonmarkov.report.timelines import Step, contrast_of, verdict_of
from nonmarkov.report.words import columns, label, number, span
from nonmarkov.states import Spec
from nonmarkov.terminal import inert

# Importing a module registers its answers.
__all__ = [
    "aggregation",
    "answer",
    "as_text",
    "columns",
    "counted",
    "judgements",
    "lines",
    "number",
    "span",
]

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_NAME = 8, 6, 36
_WIDTH = 100
_GLUE = "\0"
"""Stands for a space at which no line may break. Inert text has none of its own."""


def as_text(result: Any) -> str:
    width = min(shutil.get_terminal_size((_WIDTH, 0)).columns, _WIDTH)
    notes = [f"Note: {inert(note)}" for note in getattr(result, "notes", ())]
    specs = sorted(map(inert, _specs(result).values()), key=len, reverse=True)
    told = [*lines(result), *([""] * bool(notes)), *notes]
    return "\n".join(_wrapped(line, width, specs) if len(line) > width else line for line in told)


def _wrapped(line: str, width: int, specs: list[str]) -> str:
    """A spec stays on one line, so that it can be pasted."""
    for spec in specs:
        line = line.replace(spec, spec.replace(" ", _GLUE))
    return textwrap.fill(
        line, width, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False
    ).replace(_GLUE, " ")


@singledispatch
def lines(result: Any) -> Iterable[str]:
    told = answer(result)
    yield from map(inert, [told.headline, *told.points.values()])
    if told.amounts:
        yield from ["", f"{told.caption}:", *columns(told.amounts, "<><")]
    for what, spec in _specs(result).items():
        if brief(spec) != spec:
            yield from ["", f"{what} in full: {inert(spec)}"]
    is_advice = isinstance(result, FromLog) and not isinstance(result, Verdict)
    if not is_advice and (contrast := contrast_of(result)):
        yield from ["", f"{contrast.lead}:"]
        for steps, worth in contrast.lines:
            yield f"  {worth} after: {'; '.join(_told(steps))}"
    if isinstance(result, FromLog):
        yield from ["", *offline_text.recommendations(result)]
    elif isinstance(result, Discovery):
        rows = [(f"{point.states:,}", number(point.value)) for point in result.frontier]
        if len(rows) > 2 * _MOST_ROWS:
            rows[_MOST_ROWS:-_MOST_ROWS] = [("...", "")]
        yield from ["", *columns([("states", "value"), *rows], ">")]
    is_predicted = isinstance(result, Verdict) and result.limit is not None
    is_listed = isinstance(result, Learning) and result.q is not None
    if (is_predicted or is_listed) and (values := values_of(result)):
        table = excerpt(values, _MOST_ROWS, _MOST_COLUMNS, _LONGEST_NAME)
        yield from ["", f"{table.title}:", *columns([table.header, *table.rows], "<>")]
        yield from filter(None, [table.rest])


def _specs(result: Any) -> dict[str, str]:
    """Those that a reader may want to paste, by what they are."""
    specs = {}
    if (agent := getattr(result, "agent", None)) and isinstance(agent.state.source, Spec):
        specs["The state"] = agent.state.source.text
    if feature := getattr(verdict_of(result), "feature", None):
        specs["What it lacks"] = str(feature)
    return specs


def _told(steps: list[Step]) -> Iterator[str]:
    for place, (action, observation, reward, *_, skipped) in enumerate(steps):
        if skipped:
            yield f"... {skipped:,} more steps ..." if place else "..."
        if action is None:
            yield "start" if observation is None else f"start in {label(observation)}"
        else:
            paid = f", get {reward:g}" if reward else ""
            yield f"do {label(action)}, see {label(str(observation))}{paid}"
