"""Results from a log, in plain sentences: how the agent compares with what was done."""

from collections.abc import Iterator
from typing import Any

from nonmarkov.api.logged_solution import LoggedSolution
from nonmarkov.offline.results import FromLog, LoggedEvaluation, LoggedVerdict
from nonmarkov.report.answers import (
    CERTAINTY,
    COST,
    MEMORY,
    STATE,
    Amount,
    Answer,
    answer,
    estimate,
    memory_of,
    sentences,
)
from nonmarkov.report.judgements import headline, judgement
from nonmarkov.report.words import columns, counted, label, number, span

_MOST_ROWS, _LONGEST_MEANING = 8, 160
_COMPARISONS = {
    "better": "The agent is better than the logged behaviour.",
    "worse": "The agent is worse than the logged behaviour.",
    "indistinguishable": "The data cannot tell the agent and the logged behaviour apart.",
}


@answer.register(FromLog)
def _from_log(result: Any) -> Answer:
    is_check = isinstance(result, LoggedVerdict)
    verdict = result if is_check else result.verdict if isinstance(result, LoggedSolution) else None
    comparison = _COMPARISONS[result.comparison]
    cost = None
    if is_check and result.gain_interval is not None:
        gain = estimate(result.gain, result.gain_interval)
        cost = f"Adding that changes an agent's value by {gain}."
    points = {
        STATE: verdict and judgement(verdict),
        COST: cost,
        MEMORY: _memory(result, comparison if is_check else None),
        CERTAINTY: _certainty(result),
    }
    first = headline(result) if is_check else comparison
    if result.shift is not None:
        first = f"The rewards may be misaligned by one row; see the first note. {first}"
    return Answer(
        first,
        {question: reply for question, reply in points.items() if reply},
        _amounts(result),
        f"Value from the start, at gamma = {result.gamma:g} (with 95% intervals)",
    )


def _memory(result: Any, comparison: str | None) -> str:
    share = result.fallback_share
    return sentences(
        f"The agent uses {memory_of(result.advice.agent)}.",
        f"It falls back on the logged behaviour in {share:.1%} of the rows." if share else None,
        comparison,
    )


def _certainty(result: Any) -> str:
    steps, episodes = counted(result.held_out_steps, "step"), result.held_out_episodes
    is_outside = isinstance(result, LoggedEvaluation) and result.advice.fit is None
    return sentences(
        f"The agent's value is estimated from {steps} in {counted(episodes, 'episode')}"
        + ("." if is_outside else ", which had no say in choosing it."),
        "Data alone never proves a state good enough." * isinstance(result, LoggedVerdict),
    )


def _amounts(result: Any) -> tuple[Amount, ...]:
    amounts = [
        Amount("Logged behaviour", number(result.behaviour_value), span(result.behaviour_interval)),
        Amount("Agent", number(result.value), span(result.interval)),
        Amount("Difference", number(result.improvement), span(result.improvement_interval)),
    ]
    if (plain := getattr(result, "episode_return", None)) is not None and result.gamma < 1:
        logged = f"logged: {number(result.behaviour_return)}"
        amounts.append(Amount("Agent's plain return an episode", number(plain), logged))
    return tuple(amounts)


def recommendations(result: FromLog) -> Iterator[str]:
    """The most visited states, for the terminal."""
    table = result.states_table()
    rows = [
        (
            f"{row['visits']:,}",
            label(str(row["usual_action"]), 16),
            label(str(row["recommendation"]), 16) + " (fallback)" * row["fallback"],
            label(row["meaning"], _LONGEST_MEANING),
        )
        for row in table.head(_MOST_ROWS).iter_rows(named=True)
    ]
    yield from columns([("visits", "usual", "recommended", "state"), *rows], "><")
    if len(table) > len(rows):
        yield f"  ... of {counted(len(table), 'state')} in all"
