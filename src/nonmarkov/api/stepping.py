"""`check`, `discover` and `solve` on a process that can only be stepped."""

from typing import Any, cast

from nonmarkov.api.arguments import map_for
from nonmarkov.api.solution import Solution
from nonmarkov.errors import InputError, Interrupted
from nonmarkov.experience.results import SampledDiscovery
from nonmarkov.experience.solving import discover_by_stepping
from nonmarkov.processes.process import Process
from nonmarkov.processes.simulator import Simulator
from nonmarkov.progress import Deadline
from nonmarkov.states.maps import BoundMap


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
    return _solution(process, found)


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
