"""`check`, `discover` and `solve` on a process that can only be stepped."""

import math
from typing import Any, cast

from nonmarkov.agents.evaluation import evaluate_agent
from nonmarkov.api.arguments import map_for
from nonmarkov.api.learning import learn
from nonmarkov.api.solution import Solution
from nonmarkov.errors import InputError, Interrupted
from nonmarkov.experience.candidates import field_names
from nonmarkov.experience.results import SampledDiscovery
from nonmarkov.experience.scouting import scout
from nonmarkov.experience.selecting import spec_of
from nonmarkov.experience.solving import DEFAULT_STEPS, discover_by_stepping
from nonmarkov.processes.process import Process
from nonmarkov.processes.simulator import Simulator
from nonmarkov.progress import Deadline
from nonmarkov.states import Spec
from nonmarkov.states.maps import BoundMap

_CHOOSING_SHARE = 0.4
_FEWEST_STEPS = 2_000
_MOST_SCOUTING_STEPS = 30_000
_MOST_CHOOSING_STEPS = 400_000


def given_map(process: Process, state: Any) -> BoundMap | None:
    """None stands for the last observation in bins, which are learned from the first steps."""
    if not isinstance(process, Simulator):
        raise InputError(f"{process.name} has no tables, and cannot be stepped either")
    if state is None and process.default_state == "obs" and not process.observations.is_finite:
        return None
    return map_for(process, state)


def solve_by_stepping(
    process: Process, given: BoundMap | None, deadline: Deadline, steps: int | None, seed: int
) -> Solution:
    try:
        found = discover_by_stepping(process, given, None, deadline, steps, seed, judge=True)
    except Interrupted as stop:
        raise Interrupted(_solution(process, cast("SampledDiscovery", stop.result))) from None
    except InputError as fault:
        if fault.result is not None:
            fault.result = _solution(process, cast("SampledDiscovery", fault.result))
        raise
    return _solution(process, found)


def best_map_for_digits(
    process: Process, given: BoundMap, deadline: Deadline, steps: int | None, seed: int
) -> tuple[BoundMap, int]:
    """`given`, or a memory that clearly earns more after short runs; and the steps taken."""
    budget = min(int((steps or DEFAULT_STEPS) * _CHOOSING_SHARE), _MOST_CHOOSING_STEPS)
    share = budget // 4
    if share < _FEWEST_STEPS or not (isinstance(process, Simulator) and process.actions.is_finite):
        return given, 0
    found, taken = scout(process, min(share, _MOST_SCOUTING_STEPS), seed, deadline)
    own = given.source.parts if isinstance(given.source, Spec) else ()
    shown = field_names(process.observations, "obs") if "obs" in own else ()
    if not (new := tuple(feature for feature in found if feature not in (*own, *shown))):
        return given, taken
    best, bar = given, -math.inf
    for state_map in (given, *(map_for(process, spec_of(each)) for each in (found, own + new))):
        if deadline.passed:
            break
        try:
            agent = learn(process, state_map, share - share // 4, seed=seed).agent
        except Interrupted:  # A trial run is no result of `solve`.
            raise KeyboardInterrupt from None
        except InputError as fault:
            fault.result = None
            raise
        taken += share
        try:
            earned = evaluate_agent(process, agent, seed=seed + 1, steps=share // 4)
        except InputError:  # Its episodes are too long to compare in so few steps.
            break
        taken -= share // 4 - earned.steps
        if state_map is given or earned.interval[0] > bar:
            best, bar = state_map, earned.interval[1]
    return best, taken


def _solution(process: Process, found: SampledDiscovery) -> Solution:
    return Solution(
        agent=found.agent,
        value=found.value,
        interval=found.interval,
        exact=False,
        states=found.states,
        episode_return=found.episode_return,
        learned_agent=found.agent,
        learned_value=found.value,
        memoryless_value=found.memoryless_value,
        converged=found.converged,
        verdict=found.verdict,
        frontier=found.frontier,
        steps=found.steps,
        gamma=process.gamma,
        seconds=found.seconds,
        notes=found.notes,
    )
