"""The answers of `check` and `solve`: whether the state is good enough, and what to do if not."""

import math
from collections.abc import Mapping
from typing import cast

from nonmarkov.api.solution import Solution
from nonmarkov.checking.result import Verdict
from nonmarkov.counting import counted
from nonmarkov.experience.results import SampledVerdict
from nonmarkov.report.answers import (
    CERTAINTY,
    COST,
    MEMORY,
    STATE,
    Amount,
    Answer,
    answer,
    brief,
    capitalized,
    estimate,
    memory_of,
    plain_return,
    proved_ending,
    sampled_ending,
    sentences,
    subject,
)
from nonmarkov.report.words import number, rough, rounded, span
from nonmarkov.states import Spec


def headline(verdict: Verdict) -> str:
    state = capitalized(subject(verdict.state))
    if verdict.status == "uniform":
        return f"{state} is good enough."
    if verdict.status == "undecided":
        if isinstance(verdict, SampledVerdict):
            return f"{state} passed the test, which is no proof."
        return f"{state} could not be judged."
    if _is_free(verdict):
        return f"{state} leaves something out, at no cost here."
    gain = getattr(verdict, "gain_interval", None)
    if (gain[0] if gain else verdict.loss or 0) > verdict.tolerance:
        return f"{state} is not good enough."
    return f"{state} leaves something out."


def judgement(verdict: Verdict) -> str:
    if isinstance(verdict, SampledVerdict):
        return _tested(verdict)
    if verdict.status == "uniform":
        markov = {True: " It is Markov too.", False: " Yet it is not Markov.", None: ""}
        return (
            f"Q* is proved uniform within each state, to {verdict.tolerance:.1g}."
            f"{markov[verdict.markov]}"
        )
    low, high = map(number, verdict.spread)
    varies = "within one state, the worth of an action (Q*) varies by"
    if verdict.status == "undecided":
        bound = f": {varies} at most {high}" * math.isfinite(verdict.spread[1])
        return f"It is undecided whether it is Q-uniform{bound}."
    return f"It is not Q-uniform: {varies} {low}{' or more' * (low != high)}."


def _tested(verdict: SampledVerdict) -> str:
    state = subject(verdict.state)
    chance = "p < 1e-15" if (verdict.p_value or 0) < 1e-15 else f"p = {verdict.p_value:.2g}"
    if verdict.status == "undecided":
        gap = f"A gap in value under {verdict.detectable:.2g}, or one in rare histories,"
        return (
            f"It is undecided: the test found nothing that {state} lacks ({chance}). "
            f"{gap if math.isfinite(verdict.detectable) else 'Any gap'} could have been missed."
        )
    return (
        f"A test finds that {state} is not Q-uniform ({chance}). It lacks {brief(verdict.feature)}."
    )


def _bounded(interval: tuple[float, float]) -> str:
    return f"at least {number(interval[0])}" if interval[1] == math.inf else span(interval)


def _is_free(verdict: Verdict) -> bool:
    return verdict.loss_interval is not None and verdict.loss_interval[1] <= verdict.tolerance


def _cost(verdict: Verdict) -> str | None:
    if verdict.loss_interval is None:
        return None
    below = f"{_bounded(verdict.loss_interval)} below the optimum"
    return (
        f"Q-learning on it comes to earn {number(verdict.value)}, which is "
        f"{'the optimum' if _is_free(verdict) else below}."
    )


def _answered(points: Mapping[str, str | None]) -> dict[str, str]:
    return {question: reply for question, reply in points.items() if reply}


@answer.register
def _verdict(result: Verdict) -> Answer:
    worst = None
    is_open = result.status == "undecided" or (result.witness and result.loss is None)
    if is_open and math.isfinite(result.loss_bound or math.inf):
        worst = (
            f"However it explores, Q-learning ends within {number(result.q_error_bound)} of Q* "
            f"and loses at most {number(result.loss_bound)}."
        )
    certainty = {
        "uniform": "This is proved from the tables, for every history that can happen.",
        "not_uniform": "This is proved from the tables. The two histories below are an example.",
        "undecided": "Only the bounds are proved.",
    }
    is_lacking = result.status == "not_uniform" and not _is_free(result)
    points = {
        STATE: judgement(result),
        COST: sentences(_cost(result), worst, result.limit_note),
        MEMORY: "To search for a memory that does better, run solve." * is_lacking,
        CERTAINTY: certainty[result.status],
    }
    return Answer(headline(result), _answered(points))


@answer.register
def _sampled_verdict(result: SampledVerdict) -> Answer:
    cost = memory = None
    if result.gain_interval is not None and result.value is not None:
        cost = (
            f"An agent on this state earned {rough(result.value)}. With what it lacks, one gained "
            f"{estimate(result.gain, result.gain_interval)}."
        )
    if result.feature is not None:
        memory = f"Add {brief(result.feature)} to the state, or run solve to search for a memory."
    certainty = (
        f"This is a test at the level {result.level:g}, and took {counted(result.steps, 'step')}. "
        "Data alone never proves a state good enough."
    )
    points = {STATE: judgement(result), COST: cost, MEMORY: memory, CERTAINTY: certainty}
    return Answer(headline(result), _answered(points))


@answer.register
def _solution(result: Solution) -> Answer:
    verdict, cost = result.verdict, None
    if verdict is not None and verdict.loss_interval is not None:
        cost = _cost(verdict)
    elif result.memoryless_value is not None and str(result.agent.state) != "obs":
        cost = f"On the last observation alone, an agent earned {_memoryless(result)}."
    if math.isnan(result.value) and not result.exact:
        memory = f"It uses {memory_of(result.agent)}. To see what it earns, run evaluate."
        return Answer("The best agent found was not measured.", {MEMORY: memory})
    earned = number(result.value) if result.exact else estimate(result.value, result.interval)
    memory = f"The best agent found uses {memory_of(result.agent)}, and earns {earned}."
    if result.exact:
        certainty = sentences(
            "The values are exact.", proved_ending(result), f"All this took {result.seconds:.1f} s."
        )
    else:
        certainty = sampled_ending(result)
    points = {
        STATE: judgement(verdict) if verdict else None,
        COST: cost,
        MEMORY: sentences(memory, plain_return(result)),
        CERTAINTY: certainty,
    }
    how = "exact" if result.exact else "estimated"
    return Answer(
        _solved(result),
        _answered(points),
        _amounts(result),
        f"Value from the start, at gamma = {result.gamma:g} ({how})",
    )


def _solved(result: Solution) -> str:
    verdict = result.verdict
    if verdict is None:
        return f"The best agent found earns {_best(result)}."
    before = verdict.value
    if before is None and verdict.state == "obs":
        before = result.memoryless_value
    is_beaten = before is not None and result.interval[0] > before + verdict.tolerance
    if verdict.status == "uniform" or not is_beaten or str(result.agent.state) == verdict.state:
        return headline(verdict)
    memory = memory_of(result.agent)
    if isinstance(result.agent.state.source, Spec):
        memory = subject(result.agent.state, otherwise="another state")
    memory = capitalized(memory)
    if not result.exact:
        return f"{headline(verdict)} {memory} earned more."
    effect = "fixes it" if result.converged else "does better"
    return f"{capitalized(subject(verdict.state))} is not good enough. {memory} {effect}."


def _best(result: Solution) -> str:
    return number(result.value) if result.exact else rounded(result.value, result.interval)


def _memoryless(result: Solution) -> str:
    return (number if result.exact else rough)(cast("float", result.memoryless_value))


def _amounts(result: Solution) -> tuple[Amount, ...]:
    amounts = []
    if result.memoryless_value is not None:
        amounts.append(Amount("Last observation alone", _memoryless(result)))
    amounts.append(Amount("Best agent", _best(result), counted(result.states, "state")))
    if result.learned_agent is not None and result.exact:
        effort = f"{counted(result.learned_agent.states, 'state')}, {counted(result.steps, 'step')}"
        amounts.append(Amount("Q-learning from nothing", number(result.learned_value), effort))
    if result.upper is not None:
        amounts.append(Amount("No agent can beat", number(result.upper)))
    return tuple(amounts)
