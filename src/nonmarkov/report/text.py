"""A result as a screenful of text. Each kind of result registers its own `lines`."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from functools import singledispatch
from typing import Any

import numpy as np

from nonmarkov.agents.evaluation import Evaluation
from nonmarkov.api.solution import Solution
from nonmarkov.checking.result import Timeline, Verdict
from nonmarkov.discovery.result import Discovery
from nonmarkov.experience.results import SampledDiscovery, SampledVerdict
from nonmarkov.learning.result import Learning
from nonmarkov.planning.result import Plan

_MOST_ROWS, _MOST_COLUMNS, _MOST_STEPS = 20, 8, 8
_WIDTH = 100


def as_text(result: Any) -> str:
    notes = [f"Note: {note}" for note in getattr(result, "notes", ())]
    wrapped = (
        textwrap.fill(line, _WIDTH, subsequent_indent="    ") if len(line) > _WIDTH else line
        for line in [*lines(result), *([""] * bool(notes)), *notes]
    )
    return "\n".join(wrapped)


@singledispatch
def lines(result: Any) -> Iterable[str]:
    raise TypeError(f"{type(result).__name__} has no text form")


def number(value: float | None) -> str:
    return "unknown" if value is None else f"{value + 0.0:.6g}"


def span(interval: tuple[float, float]) -> str:
    low, high = map(number, interval)
    return low if low == high else f"{low} to {high}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def columns(rows: Sequence[Sequence[str]], align: str) -> Iterator[str]:
    """`align` has a `<` or `>` for each column; the last repeats."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = align.ljust(len(widths), align[-1])
    for row in rows:
        cells = zip(row, sides, widths, strict=True)
        yield ("  " + "  ".join(f"{cell:{side}{width}}" for cell, side, width in cells)).rstrip()


@lines.register
def _solution(result: Solution) -> Iterator[str]:
    if result.verdict is not None:
        yield from _judgement(result.verdict)
        yield ""
    how = "exact" if result.exact else f"95% interval {span(result.interval)}"
    yield f"Value from the start, at gamma = {result.gamma:g} ({how}):"
    rows = []
    if result.memoryless_value is not None:
        rows.append(("Last observation alone", number(result.memoryless_value), ""))
    rows.append(("Best agent", number(result.value), counted(result.states, "state")))
    if result.learned_agent is not None and result.exact:
        effort = f"{counted(result.learned_agent.states, 'state')}, {counted(result.steps, 'step')}"
        rows.append(("Q-learning from nothing", number(result.learned_value), effort))
    if result.upper is not None:
        rows.append(("No agent can beat", number(result.upper), ""))
    yield from columns(rows, "<><")
    if result.episode_return is not None:
        yield f"The best agent's plain return is {number(result.episode_return)} an episode."
    if isinstance(result.verdict, SampledVerdict):
        yield from _search_by_playing(result)
    elif result.frontier:
        yield f"{_ending(result.converged)} All this took {result.seconds:.1f} s."


def _ending(converged: bool) -> str:
    if converged:
        return "The search ended with nothing left to gain."
    return "The search did not prove that nothing is left to gain."


def _judgement(verdict: Verdict) -> Iterator[str]:
    state = "The last observation" if verdict.state == "obs" else f"The state {verdict.state}"
    if isinstance(verdict, SampledVerdict):
        yield from _tested(state, verdict)
    elif verdict.status == "uniform":
        markov = {True: " It is Markov too.", False: " Yet it is not Markov.", None: ""}
        yield (
            f"{state} is good enough: Q* is proved uniform within each state, to "
            f"{verdict.tolerance:.1g}.{markov[verdict.markov]}"
        )
    elif (witness := verdict.witness) is not None:
        yield (
            f"{state} is not Q-uniform. Both of these histories end in state "
            f"{witness.state_name}, but action {witness.action_name} is worth"
        )
        for history, (low, high), value in zip(
            witness.histories, witness.intervals, witness.values, strict=True
        ):
            worth = f"{value:.6g}" if high - low <= verdict.tolerance else span((low, high))
            yield f"  {worth} after: {_shortened(history)}"
    else:
        yield f"{state} is undecided: Q* spreads by {span(verdict.spread)} within a state."


def _tested(state: str, verdict: SampledVerdict) -> Iterator[str]:
    chance = "p < 1e-15" if (verdict.p_value or 0) < 1e-15 else f"p = {verdict.p_value:.2g}"
    if verdict.status == "undecided":
        yield f"{state} is undecided: the test found nothing that it lacks ({chance})."
        gap = f"A gap in value under {verdict.detectable:.2g}, or one in rare histories,"
        yield f"{gap if np.isfinite(verdict.detectable) else 'Any gap'} could have been missed."
        return
    yield f"{state} is not Q-uniform ({chance}). It lacks: {verdict.feature}"
    if (witness := verdict.witness) is not None:
        yield f"In state {witness.state_name}, action {witness.action_name} is worth"
        for history, interval in zip(witness.histories, witness.intervals, strict=True):
            yield f"  {span(interval)} after histories like: {_shortened(history)}"


@lines.register
def _sampled_verdict(result: SampledVerdict) -> Iterator[str]:
    yield from _judgement(result)
    if result.gain_interval is not None:
        yield (
            f"Adding it changed an agent's value by {number(result.gain)} (95% interval "
            f"{span(result.gain_interval)}), from {number(result.value)}."
        )
    yield f"This took {counted(result.steps, 'step')}."


def _search_by_playing(result: Solution | SampledDiscovery) -> Iterator[str]:
    yield f"The state is: {result.agent.state}"
    ending = "More data had stopped helping. " * result.converged
    yield f"{ending}All this took {counted(result.steps, 'step')} and {result.seconds:.1f} s."


@lines.register
def _sampled_discovery(result: SampledDiscovery) -> Iterator[str]:
    earned = f"{number(result.value)} (95% interval {span(result.interval)})"
    yield f"A map of {counted(result.states, 'state')} earns {earned}."
    yield from _search_by_playing(result)
    rows = [(f"{point.states:,}", number(point.value)) for point in result.frontier]
    yield from ["", *columns([("states", "value"), *rows], ">")]


def _shortened(history: Timeline) -> str:
    parts = history.text.split("; ")
    if len(parts) > _MOST_STEPS + 2:
        half = _MOST_STEPS // 2
        parts[half:-half] = [f"... {len(parts) - 2 * half:,} more steps ..."]
    return "; ".join(parts)


@lines.register
def _verdict(result: Verdict) -> Iterator[str]:
    yield from _judgement(result)
    if result.status == "not_uniform":
        markov = {True: " The state is Markov.", False: " The state is not Markov.", None: ""}
        yield f"Q* spreads by {span(result.spread)} within a state.{markov[result.markov]}"
    if result.loss_interval is not None:
        is_free = result.loss_interval[1] <= result.tolerance
        loss = "is the optimum" if is_free else f"is {span(result.loss_interval)} below the optimum"
        yield f"Q-learning comes to earn {number(result.value)}, which {loss}."
    if result.status != "uniform" and result.loss_bound is not None:
        yield (
            f"However it explores, it ends within {number(result.q_error_bound)} of Q* and loses "
            f"at most {number(result.loss_bound)}."
        )
    if result.limit is not None and result.agent is not None:
        yield f"\nThe table that it converges to, at gamma = {result.gamma:g}:"
        yield from _table(result.agent.state, result.limit)
    if result.limit_note:
        yield result.limit_note


def _table(state_map: Any, q: Any) -> Iterator[str]:
    shown = np.asarray(q[:_MOST_ROWS, :_MOST_COLUMNS])
    header = ["state", *map(state_map.interface.actions.name, range(shown.shape[1]))]
    rows = [[state_map.name(state), *map(number, row)] for state, row in enumerate(shown.tolist())]
    yield from columns([header, *rows], "<>")
    if shown.shape != q.shape:
        yield f"  ... of {counted(len(q), 'state')} and {counted(q.shape[1], 'action')} in all"


@lines.register
def _learning(result: Learning) -> Iterator[str]:
    yield (
        f"Q-learning at gamma = {result.gamma:g}: {counted(result.runs, 'run')} of "
        f"{counted(result.steps, 'step')}, on {counted(result.agent.states, 'state')}."
    )
    yield f"Guarantee: {result.guarantee}."
    if result.q is not None:
        yield ""
        yield from _table(result.agent.state, result.q)


@lines.register
def _plan(result: Plan) -> Iterator[str]:
    status = "Converged" if result.converged else "Did not converge"
    yield f"Optimal value at gamma = {result.gamma:g}: {result.lower:.9g} to {result.upper:.9g}."
    yield (
        f"{status}: the error is at most {result.error:.2g}, for a tolerance of "
        f"{result.tolerance:.2g}, after {result.seconds:.2f} s."
    )


@lines.register
def _discovery(result: Discovery) -> Iterator[str]:
    yield f"A map of {counted(result.states, 'state')} earns {number(result.value)}."
    if result.upper is not None:
        yield f"No agent can beat {number(result.upper)}."
    if (markov_states := getattr(result, "markov_states", None)) is not None:
        yield f"The coarsest Markov map has {counted(markov_states, 'state')}."
    yield f"{_ending(result.converged)}\n"
    rows = [(f"{point.states:,}", number(point.value)) for point in result.frontier]
    yield from columns([("states", "value"), *rows], ">")


@lines.register
def _evaluation(result: Evaluation) -> Iterator[str]:
    how = f"95% interval {span(result.interval)}, from {counted(result.episodes, 'episode')}"
    how = "exact" if result.exact else how
    yield f"Value at gamma = {result.gamma:g}: {number(result.value)} ({how})."
    if result.episode_return is not None:
        yield f"Plain return: {number(result.episode_return)} an episode."
