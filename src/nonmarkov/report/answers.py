"""The answer in plain sentences, which the terminal and the page share.

"Proved" is said only of what a model's tables prove. Estimates come with their intervals.
"""

import re
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, NamedTuple

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.evaluation import Evaluation
from nonmarkov.api.solution import Solution
from nonmarkov.counting import counted
from nonmarkov.discovery.result import Discovery
from nonmarkov.experience.results import SampledDiscovery
from nonmarkov.learning.result import Learning
from nonmarkov.planning.result import Plan
from nonmarkov.report.words import label, margins, number, rough, rounded
from nonmarkov.states import Spec

STATE, COST = "Is the state good enough?", "What does it cost?"
MEMORY, CERTAINTY = "Which memory works?", "How sure is this?"
_LONGEST_SPEC, _LONGEST_SUBJECT = 120, 50
_EDGES = re.compile(r"\[[-+\d.e]+(, [-+\d.e]+){4,}\]")


class Amount(NamedTuple):
    name: str
    value: str
    remark: str = ""


@dataclass(frozen=True)
class Answer:
    headline: str
    points: dict[str, str] = field(default_factory=dict)
    """Sentences, each under the question that it answers."""
    amounts: tuple[Amount, ...] = ()
    caption: str = ""
    """What the amounts are."""


@singledispatch
def answer(result: Any) -> Answer:
    raise TypeError(f"{type(result).__name__} has no text form")


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def brief(spec: object) -> str:
    """For use in a sentence: without long lists of numbers."""
    return label(_EDGES.sub("[…]", str(spec)), _LONGEST_SPEC)


def subject(state: object, otherwise: str = "the state") -> str:
    if (text := brief(state)) == "obs":
        return "the last observation"
    return f"the state {text}" if len(text) <= _LONGEST_SUBJECT else otherwise


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def estimate(value: float | None, interval: tuple[float, float]) -> str:
    ends, told = margins(interval), "unknown" if value is None else rounded(value, interval)
    return (
        f"{told} (the episodes showed no spread)"
        if ends == told
        else f"{told} (95% interval {ends})"
    )


def memory_of(agent: Agent) -> str:
    states = counted(agent.states, "state")
    if not isinstance(spec := agent.state.source, Spec):
        return f"a {'memory' if agent.state.by_observation is None else 'map'} of {states}"
    what = "the last observation" if spec.text == "obs" else brief(spec)
    return f"{what} ({states})"


def plain_return(result: Solution | SampledDiscovery | Evaluation) -> str | None:
    if result.episode_return is None:
        return None
    written = number if getattr(result, "exact", False) else rough
    return f"Its plain return is {written(result.episode_return)} an episode."


def proved_ending(result: Solution | Discovery) -> str:
    if result.upper is None:
        return "The search did not prove that nothing is left to gain."
    is_mdp = result.origin is not None and result.origin.is_mdp
    is_narrow = result.agent.state.interface.shows_rewards and not is_mdp
    rivals = "no agent that remembers no rewards" if is_narrow else "no agent"
    bound = f"It is proved that {rivals} can beat {number(result.upper)}"
    if result.converged:
        return f"{bound}: within the tolerance, nothing is left to gain."
    return f"{bound}, so up to {max(result.upper - result.value, 0):.3g} may be left to gain."


def sampled_ending(result: Solution | SampledDiscovery) -> str:
    return sentences(
        "More data had stopped helping." * result.converged,
        "Playing cannot prove that no agent does better.",
        f"All this took {counted(result.steps, 'step')} and {result.seconds:.1f} s.",
    )


@answer.register
def _discovery(result: Discovery) -> Answer:
    points = {CERTAINTY: f"That value is exact. {proved_ending(result)}"}
    if (markov_states := getattr(result, "markov_states", None)) is not None:
        markov = f"The coarsest Markov map has {counted(markov_states, 'state')}."
        points = {"And a Markov map?": markov} | points
    return Answer(
        f"A map of {counted(result.states, 'state')} earns {number(result.value)}.", points
    )


@answer.register
def _sampled_discovery(result: SampledDiscovery) -> Answer:
    memory = f"The agent's state is {memory_of(result.agent)}."
    return Answer(
        f"A map of {counted(result.states, 'state')} earns "
        f"{estimate(result.value, result.interval)}.",
        {MEMORY: sentences(memory, plain_return(result)), CERTAINTY: sampled_ending(result)},
    )


@answer.register
def _learning(result: Learning) -> Answer:
    effort = f"{counted(result.runs, 'run')} of {counted(result.steps, 'step')}"
    actions = result.agent.state.interface.actions
    choices = counted(actions.size, "action") if actions.is_finite else "continuous actions"
    learned = f"Values at gamma = {result.gamma:g}, for {memory_of(result.agent)} and {choices}."
    if len(result.curve):
        promised = result.curve.start_value[:, -1]
        spread = f" ({margins((promised.min(), promised.max()))} over the runs)" * (result.runs > 1)
        learned += (
            f" At the latest starts the table promised {rough(promised.mean())}{spread}, which "
            "need not be what its agent earns."
        )
    return Answer(
        f"Q-learning made {effort}.",
        {
            "What was learned?": learned,
            STATE: "Learning cannot tell whether the state is good enough. To find out, run check.",
            CERTAINTY: f"Guarantee: {result.guarantee}.",
        },
    )


@answer.register
def _plan(result: Plan) -> Answer:
    status = "Converged" if result.converged else "Did not converge"
    return Answer(
        f"Optimal value at gamma = {result.gamma:g}: {result.lower:.9g} to {result.upper:.9g}.",
        {
            CERTAINTY: f"{status}: the error is at most {result.error:.2g}, for a tolerance of "
            f"{result.tolerance:.2g}, after {result.seconds:.2f} s."
        },
    )


@answer.register
def _evaluation(result: Evaluation) -> Answer:
    value = f"{number(result.value)} (exact)"
    if not result.exact:
        value = (
            f"{estimate(result.value, result.interval)}, from {counted(result.episodes, 'episode')}"
        )
    plain = plain_return(result)
    return Answer(
        f"The agent's value at gamma = {result.gamma:g} is {value}.",
        {"Without the discount?": plain} if plain else {},
    )
