"""Results from a log, in plain sentences: how the agent compares with what was done."""

from collections.abc import Iterator
from typing import Any

from nonmarkov.api.logged_solution import LoggedSolution
from nonmarkov.counting import counted
from nonmarkov.offline.results import FromLog, LoggedEvaluation, LoggedVerdict
from nonmarkov.report.answers import (
    CERTAINTY,
    COST,
    MEMORY,
    STATE,
    Amount,
    Answer,
    answer,
    brief,
    estimate,
    memory_of,
    sentences,
)
from nonmarkov.report.judgements import headline, judgement
from nonmarkov.report.words import columns, label, margins, rough, rounded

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
        cost = f"With what the state lacks, an agent gained {gain}."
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
    lacking = result.feature if isinstance(result, LoggedVerdict) else None
    agent = "On the state as it is, the agent" if lacking else "The agent"
    return sentences(
        lacking and f"Add {brief(lacking)} to the state, or run solve to search for a memory.",
        f"{agent} uses {memory_of(result.advice.agent)}.",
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
        Amount(name, rounded(value, interval), margins(interval))
        for name, value, interval in (
            ("Logged behaviour", result.behaviour_value, result.behaviour_interval),
            ("Agent", result.value, result.interval),
            ("Difference", result.improvement, result.improvement_interval),
        )
    ]
    plain = getattr(result, "episode_return", None)
    if plain is not None and result.behaviour_return is not None and result.gamma < 1:
        logged = f"logged: {rough(result.behaviour_return)}"
        amounts.append(Amount("Agent's plain return an episode", rough(plain), logged))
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
