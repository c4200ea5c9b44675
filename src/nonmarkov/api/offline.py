"""`check`, `discover`, `learn`, `solve` and `evaluate` on a log."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.digit_agent import DigitAgent
from nonmarkov.api.arguments import map_for
from nonmarkov.api.logged_solution import LoggedSolution
from nonmarkov.checking.result import Consequences
from nonmarkov.discovery.result import FrontierPoint
from nonmarkov.errors import InputError, Interrupted, whole_number
from nonmarkov.experience.checking import LEVEL, verdict_on
from nonmarkov.experience.joining import with_features
from nonmarkov.experience.results import SampledVerdict
from nonmarkov.experience.selecting import Features
from nonmarkov.learning.result import Curve
from nonmarkov.offline.cautious import Fit
from nonmarkov.offline.context import in_the_present
from nonmarkov.offline.episodes import Episodes
from nonmarkov.offline.matching import in_spaces
from nonmarkov.offline.results import (
    FromLog,
    LoggedDiscovery,
    LoggedEvaluation,
    LoggedLearning,
    LoggedVerdict,
)
from nonmarkov.offline.searching import Search
from nonmarkov.offline.study import Study
from nonmarkov.offline.trial import Trial
from nonmarkov.processes.log import Log
from nonmarkov.progress import Deadline
from nonmarkov.sources.load import load
from nonmarkov.states.maps import BoundMap

_GAIN_STEPS = 150_000
"""`check` tests every step, but learns and values its agents on this many."""
_GUARANTEE = "it takes no action without support, except the most logged one where it falls back"
_OUTSIDE_AGENT = "The interval holds only if the agent was not chosen by looking at these episodes."
_COARSE_BINS = (
    "What the state lacks is in the row itself: the log is too short for bins as fine as its "
    "continuous columns need. That is no sign that memory is needed."
)


def _study(log: Log, seconds: float | None, steps: int | None, seed: int) -> Study:
    seed = whole_number("seed", seed, least=0)
    return Study(log, Episodes.of(log, steps), Deadline(seconds), seed, load)


def _map(study: Study, state: Any) -> BoundMap:
    log = study.log
    if state is None and log.default_state == "obs":
        return study.last_observation
    state_map = map_for(log, state)
    return study.last_observation if str(state_map) == "obs" else state_map


def _notes_on_bins(study: Study, state_map: BoundMap, guilty: list[Features]) -> tuple[str, ...]:
    is_binned = state_map is study.last_observation and not study.log.observations.is_finite
    return (_COARSE_BINS,) * bool(is_binned and guilty and in_the_present(guilty[0]) == guilty[0])


def check_log(
    log: Log,
    state: Any,
    level: float,
    tolerance: float | None,
    seconds: float | None,
    steps: int | None,
    seed: int,
) -> LoggedVerdict:
    study = _study(log, seconds, steps, seed)
    batch, sample = study.episodes.batch, study.episodes.batch.first(_GAIN_STEPS).copy()
    study = replace(study, episodes=replace(study.episodes, batch=sample))
    steps, batch, state_map = (
        len(batch),
        batch.without_blind_steps(),
        _map(study, state),
    )  # frees the whole
    verdict, guilty = verdict_on(batch, state_map, study.sight, level, tolerance, study.deadline)
    del batch
    notes = _notes_on_bins(study, state_map, guilty)
    plain = study.fit(state_map := study.for_acting(state_map))
    judged = study.judge(plain.agent, plain)
    found = {each.name: getattr(verdict, each.name) for each in fields(SampledVerdict)}
    found |= {
        "gamma": log.gamma,
        "steps": steps,
        "consequences": Consequences(agent=plain.agent, value=judged.estimate.value),
        "notes": judged.notes + verdict.notes + notes,
    }
    if guilty:
        richer = study.fit(with_features(state_map, guilty[0], study.episodes.learning))
        gain = study.value(richer.agent) - judged.estimate
        found |= {"gain": gain.value, "gain_interval": gain.interval(seed)}
    return LoggedVerdict(**found, **judged.fields)


def learn_from_log(log: Log, state: Any, steps: int | None, seed: int) -> LoggedLearning:
    study = _study(log, None, steps, seed)
    fitted, batch = study.fit(study.for_acting(_map(study, state))), study.episodes.learning
    judged = study.judge(fitted.agent, fitted)
    reward, value = np.array([[batch.rewards.mean()]]), np.array([[judged.estimate.value]])
    return LoggedLearning(
        agent=fitted.agent,
        q=fitted.q,
        tables=fitted.q[None],
        visits=fitted.visits,
        curve=Curve(np.array([len(batch)]), reward, value, None),
        steps=len(batch),
        runs=1,
        gamma=log.gamma,
        guarantee=_GUARANTEE,
        notes=judged.notes,
        value=judged.estimate.value,
        episode_return=judged.episode_return,
        **judged.fields,
    )


def discover_in_log(
    log: Log, max_states: int | None, seconds: float | None, steps: int | None, seed: int
) -> LoggedDiscovery:
    study = _study(log, seconds, steps, seed)
    found, was_stopped = _discover(study, study.last_observation, max_states)
    if was_stopped:
        raise Interrupted(found)
    return found


def solve_log(
    log: Log, state: Any, seconds: float | None, steps: int | None, seed: int
) -> LoggedSolution:
    study = _study(log, seconds, steps, seed)
    batch, state_map = study.episodes.batch, _map(study, state)
    verdict, guilty = verdict_on(batch, state_map, study.sight, LEVEL, None, study.deadline)
    notes = verdict.notes + _notes_on_bins(study, state_map, guilty)
    found, was_stopped = _discover(study, state_map, None)
    shared = ["agent", "value", "states", "episode_return", "memoryless_value", "converged"]
    shared += ("frontier", "steps", "seconds", "notes", *(each.name for each in fields(FromLog)))
    solution = LoggedSolution(
        **{name: getattr(found, name) for name in shared},
        exact=False,
        learned_agent=found.agent,
        learned_value=found.value,
        verdict=replace(verdict, gamma=log.gamma, notes=notes),
        gamma=log.gamma,
    )
    if was_stopped:
        raise Interrupted(solution)
    return solution


def _discover(study: Study, start: BoundMap, most: int | None) -> tuple[LoggedDiscovery, bool]:
    """Also whether Ctrl-C stopped the search."""
    search, was_stopped = Search(study, study.for_acting(start), most), False
    try:
        converged = search.run()
    except KeyboardInterrupt:
        converged, was_stopped = False, True
    fitted = search.fitted(search.best)
    agent, judged = fitted.agent, study.judge(fitted.agent, fitted)
    frontier = [FrontierPoint(agent.states, judged.estimate.value, agent)]
    for each in sorted(search.winners, key=lambda each: (-each.states, -each.estimate.value)):
        if each.states < search.best.states and each.estimate.value < frontier[0].value:
            smaller = search.fitted(each).agent
            if smaller.states < frontier[0].states:
                frontier.insert(0, FrontierPoint(smaller.states, each.estimate.value, smaller))
    memoryless = study.fit(study.for_acting(study.last_observation))
    unfinished = "The search was stopped." if was_stopped else "The search ran out of time."
    found = LoggedDiscovery(
        state=agent.state.source,
        states=agent.states,
        frontier=tuple(frontier),
        agent=agent,
        value=judged.estimate.value,
        gamma=study.log.gamma,
        upper=None,
        converged=converged,
        episode_return=judged.episode_return,
        memoryless_value=study.value(memoryless.agent).value,
        steps=len(study.episodes.batch),
        seconds=study.deadline.elapsed,
        notes=judged.notes + (unfinished,) * (not converged),
        **judged.fields,
    )
    return found, was_stopped


def evaluate_on_log(log: Log, agent: Agent, episodes: int | None, seed: int) -> LoggedEvaluation:
    if not isinstance(agent, Agent):
        raise InputError(f"an Agent is needed, such as result.agent, not {type(agent).__name__}")
    if isinstance(agent, DigitAgent):
        raise InputError("an agent that was learned in digits cannot be valued on a log")
    study = _study(in_spaces(log, agent.state.interface), None, None, seed)
    batch, fitted = study.episodes.batch, _as_learned_here(study, agent)
    first = 0 if fitted is None else study.episodes.held_out.start
    last = len(batch)
    if episodes is not None:
        beyond = batch.episodes[first] + whole_number("episodes", episodes)
        last = int(np.searchsorted(batch.episodes, beyond))
    trial = Trial(batch, slice(first, last), log.gamma)
    judged = study.judge(agent, fitted, trial)
    return LoggedEvaluation(
        value=judged.estimate.value,
        exact=False,
        gamma=log.gamma,
        episode_return=judged.episode_return,
        episode_return_interval=None if judged.plain is None else judged.plain.interval(seed),
        episodes=trial.episodes,
        steps=len(trial),
        notes=judged.notes + (_OUTSIDE_AGENT,) * (fitted is None),
        **judged.fields,
    )


def _as_learned_here(study: Study, agent: Agent) -> Fit | None:
    """The fit that gave the agent, if this log did. The steps that taught it must not judge it."""
    for gamma in study.sights:
        fitted = study.fit(agent.state, gamma)
        if fitted.agent.q.shape == agent.q.shape and np.allclose(fitted.agent.q, agent.q):
            return fitted
    return None
