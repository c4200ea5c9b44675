"""`discover`."""

from dataclasses import replace
from typing import Any, cast

from nonmarkov.agents.opening import past_opening
from nonmarkov.api.arguments import step_budget
from nonmarkov.api.origins import with_origin
from nonmarkov.discovery.result import Discovery
from nonmarkov.errors import InputError, Interrupted, whole_number
from nonmarkov.processes.log import Log
from nonmarkov.processes.model import Model
from nonmarkov.processes.opening import with_opening
from nonmarkov.progress import Deadline
from nonmarkov.sources.load import load_within


@with_origin
def discover(
    process: Any,
    max_states: int | None = None,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    *,
    gamma: float | None = None,
    tolerance: float | None = None,
) -> Discovery:
    """A small state map that is good enough, and the frontier of states against value.

    For an MDP it gives the coarsest map on which Q* is uniform, to within `tolerance`. For a
    POMDP it gives the smallest memory found whose value is within `tolerance` of the best, after
    searching until nothing is left to gain or for `seconds`, 30 by default.
    Without tables it searches by playing, for at most `steps` steps, 10⁶ by default. On a log it
    searches the recorded episodes.
    """
    steps, seed = step_budget(steps), whole_number("seed", seed, least=0)
    model = load_within(steps, process, gamma)
    if not isinstance(model, Model):
        if tolerance is not None:
            raise InputError("tolerance needs tables; without them, maps are compared by value")
        most = None if max_states is None else whole_number("max_states", max_states)
        if isinstance(model, Log):
            from nonmarkov.api.offline import discover_in_log

            return discover_in_log(model, most, seconds, steps, seed)
        from nonmarkov.api.stepping import given_map
        from nonmarkov.experience.solving import discover_by_stepping

        given = given_map(model, None)
        return discover_by_stepping(model, given, most, Deadline(seconds), steps, seed)
    if model.is_mdp:
        from nonmarkov.discovery.mdp import discover_mdp

        return discover_mdp(model, max_states, seconds, tolerance)
    from nonmarkov.discovery.pomdp import discover_pomdp

    if not model.shows_start:
        return discover_pomdp(model, max_states, seconds, seed, tolerance)
    try:
        found = discover_pomdp(with_opening(model), max_states, seconds, seed, tolerance)
    except Interrupted as stop:
        raise Interrupted(_past_opening(cast("Discovery", stop.result), model)) from None
    return _past_opening(found, model)


def _past_opening(found: Discovery, model: Model) -> Discovery:
    agent = past_opening(found.agent, model)
    frontier = (
        replace(point, agent=past_opening(point.agent, model), value=point.value / model.gamma)
        for point in found.frontier
    )
    return replace(
        found,
        state=agent.state.source,
        agent=agent,
        frontier=tuple(frontier),
        value=found.value / model.gamma,
        upper=found.upper and found.upper / model.gamma,
    )
