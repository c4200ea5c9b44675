"""A result as a screenful of text: its answer, then the witness or its main table."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator
from functools import singledispatch
from typing import Any

from nonmarkov.api.solution import Solution
from nonmarkov.checking.result import Verdict
from nonmarkov.discovery.result import Discovery
from nonmarkov.learning.result import Learning
from nonmarkov.offline.results import FromLog
from nonmarkov.report import aggregation, judgements, offline_text
from nonmarkov.report.answers import answer, brief
from nonmarkov.report.tables import excerpt, values_of
from nonmarkov.report.timelines import Step, contrast_of
from nonmarkov.report.words import columns, counted, inert, label, number, span
from nonmarkov.states import Spec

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


def as_text(result: Any) -> str:
    width = min(shutil.get_terminal_size((_WIDTH, 0)).columns, _WIDTH)
    notes = [f"Note: {inert(note)}" for note in getattr(result, "notes", ())]
    wrapped = (
        textwrap.fill(line, width, subsequent_indent="    ", break_on_hyphens=False)
        if len(line) > width
        else line
        for line in [*lines(result), *([""] * bool(notes)), *notes]
    )
    return "\n".join(wrapped)


@singledispatch
def lines(result: Any) -> Iterable[str]:
    told = answer(result)
    yield from map(inert, [told.headline, *told.points.values()])
    if told.amounts:
        yield from ["", f"{told.caption}:", *columns(told.amounts, "<><")]
    if spec := _abridged_spec(result):
        yield from ["", f"The state in full: {inert(spec)}"]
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


def _abridged_spec(result: Any) -> str | None:
    """A spec that was found, if the sentences do not give all of it."""
    found = result.agent.state.source if isinstance(result, Solution | Discovery) else None
    return found.text if isinstance(found, Spec) and brief(found) != found.text else None


def _told(steps: list[Step]) -> Iterator[str]:
    for place, (action, observation, reward, *_, skipped) in enumerate(steps):
        if skipped:
            yield f"... {skipped:,} more steps ..." if place else "..."
        if action is None:
            yield "start" if observation is None else f"start in {label(observation)}"
        else:
            paid = f", get {reward:g}" if reward else ""
            yield f"do {label(action)}, see {label(str(observation))}{paid}"
