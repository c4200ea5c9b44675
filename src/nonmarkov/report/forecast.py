"""What a small model says of a table that was learned on it: its limit, and its agent's value."""

from typing import Any, NamedTuple, cast

import numpy as np

from nonmarkov.agents.digit_agent import DigitAgent
from nonmarkov.agents.evaluation import exact_evaluation
from nonmarkov.api.checking import behaviour_for
from nonmarkov.arrays import Floats
from nonmarkov.checking.exact import check_model
from nonmarkov.checking.limit import NoLimit, limit_of
from nonmarkov.checking.result import Verdict
from nonmarkov.learning.result import Learning
from nonmarkov.learning.rules import learnable
from nonmarkov.planning.tolerances import scaled_tolerance
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline
from nonmarkov.report.answers import CERTAINTY, STATE, Answer, sentences
from nonmarkov.report.judgements import headline, judgement
from nonmarkov.report.words import number
from nonmarkov.states.product import product

_SECONDS = 0.25
_MOST_PAIRS = 2_000_000
"""Of a hidden state and a state, if each could meet each."""
_MOST_TRANSITIONS = 500_000


class Forecast(NamedTuple):
    words: str
    limit: Floats | None = None
    """[state, action], as `check` predicts it. Minus infinity where no history goes."""
    promise: float | None = None
    """The limit's value at the start."""
    earned: float | None = None
    verdict: Verdict | None = None

    def added_to(self, told: Answer) -> Answer:
        points = told.points | {CERTAINTY: sentences(told.points[CERTAINTY], self.words)}
        if self.verdict is not None:
            points[STATE] = f"{headline(self.verdict)} {judgement(self.verdict)}"
        earns = None if self.earned is None else f"Its agent earns {number(self.earned)}."
        return Answer(sentences(told.headline, earns), points)


def forecast_for(result: Any) -> Forecast | None:
    """None without a small model, or if predicting would be long work or run the user's code."""
    if not isinstance(result, Learning) or not result.origin or not (model := result.origin.model):
        return None
    agent = result.agent
    if isinstance(agent, DigitAgent) or agent.state.runs_as_python:
        return None
    if agent.state.by_observation is None and agent.states * model.n_states > _MOST_PAIRS:
        return None
    pairs = product(model, agent.state, seconds=_SECONDS)
    if pairs is None or pairs.transitions.nnz > _MOST_TRANSITIONS:
        return None
    earned = evaluation.value if (evaluation := exact_evaluation(model, agent)) else None
    behaviour = behaviour_for(model, agent.state, *result.origin.behaviour)
    verdict = None  # A POMDP's takes a search.
    if model.is_mdp:
        verdict = check_model(model, agent.state, behaviour, None, Deadline(_SECONDS))
    try:
        learned_on, tolerance = cast("Model", learnable(model)), scaled_tolerance(model, 2e-7)
        limit, caveat = limit_of(learned_on, pairs, behaviour, tolerance)
    except NoLimit as reason:
        return Forecast(str(reason), earned=earned, verdict=verdict)
    first = np.flatnonzero(pairs.start)
    offered = np.where(model.allowed[pairs.hidden[first]], limit[pairs.states[first]], -np.inf)
    promise, limit = float(pairs.start[first] @ offered.max(axis=1)), limit[: agent.states]
    is_known = np.isfinite(limit) & np.isfinite(agent.q)
    distance = np.abs(limit[is_known] - agent.q[is_known]).max(initial=0)
    words = (
        f"The table's predicted limit promises {number(promise)} at the start, and every entry "
        f"that was tried is within {distance:.2g} of that limit."
    )
    return Forecast(sentences(words, caveat), limit, promise, earned, verdict)
