"""`solve`: judge the state, find a better one, learn on it, and measure the agent."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, cast

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.evaluation import Evaluation, evaluate_agent
from nonmarkov.api.arguments import map_for, step_budget
from nonmarkov.api.checking import behaviour_for
from nonmarkov.api.discovering import discover
from nonmarkov.api.learning import Where, learn, subject
from nonmarkov.api.origins import with_origin
from nonmarkov.api.solution import Solution
from nonmarkov.checking.exact import check_model
from nonmarkov.checking.result import Verdict
from nonmarkov.discovery.relearning import learn_on
from nonmarkov.discovery.result import Discovery
from nonmarkov.errors import InputError, Interrupted, whole_number
from nonmarkov.learning.result import Learning
from nonmarkov.processes.log import Log
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.progress import Deadline
from nonmarkov.saving.checkpoint import Checkpoint, opened, part_of, remembered
from nonmarkov.saving.fingerprints import fingerprint
from nonmarkov.sources.load import load_within
from nonmarkov.states.maps import BoundMap, StateMap

_CHECKING_SHARE = 0.05
_EVALUATING_SHARE = 0.2
_SHORTFALL = 0.01
_IGNORES_REWARDS = "The search and its bound cover agents that remember no rewards."
_UNMEASURED = "Stopped before the agent's value was measured."


@with_origin
def solve(
    process: Any,
    state: Any = None,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    *,
    gamma: float | None = None,
    checkpoint: Where = None,
) -> Solution:
    """The best agent that can be found, with its true value.

    On a model it checks `state`, which is the last observation by default, discovers a memory
    and runs Q-learning on that. Without tables it does the same from played episodes.

    Args:
        process: A process, or any source that `load` takes.
        state: The state to judge, and to beat. Its agent is returned if none found is better
            or smaller.
        seconds: A soft budget for searching, 30 by default. Q-learning follows it.
        steps: A hard budget on steps of the process. Without tables, 10⁶ by default.
        checkpoint: A file to keep the work in. The same call goes on from it after a kill.

    Ctrl-C raises `Interrupted`, a `KeyboardInterrupt` whose `result` has the best agent so far.
    """
    steps, seed = step_budget(steps), whole_number("seed", seed, least=0)
    Deadline(seconds)  # refuses a bad budget before any work
    process = load_within(steps, process, gamma)
    if isinstance(process, Log):
        from nonmarkov.api.offline import solve_log

        return solve_log(process, state, seconds, steps, seed)
    given: BoundMap | None
    if is_searched := _is_searched_by_stepping(process):
        from nonmarkov.api.stepping import given_map, solve_by_stepping

        given = given_map(process, state)
    else:
        given = map_for(process, state)
    budgets = {"seconds": Deadline(seconds).seconds, "steps": steps, "seed": seed}
    with opened(checkpoint, lambda: subject(process, given) | budgets) as kept:
        deadline = Deadline(seconds)
        if isinstance(process, Model):
            assert given is not None
            return _from_model(process, given, deadline, steps, seed, kept)
        kept = _for(kept, process, given)
        if is_searched:
            search = partial(solve_by_stepping, process, given, deadline, steps, seed)
            return remembered(kept, "solution", search)
        assert given is not None
        return _by_stepping(process, given, deadline, steps, seed, kept)


def _is_searched_by_stepping(process: Process) -> bool:
    if isinstance(process, Model):
        return False
    from nonmarkov.experience.lab import MOST_ACTIONS

    return process.actions.is_finite and process.actions.size <= MOST_ACTIONS


def _for(
    kept: Checkpoint | None, process: Process | None, on: BoundMap | None
) -> Checkpoint | None:
    """The part for these very objects. With others in their place, a stage is done again."""
    return kept and kept.within(fingerprint((process, on and on.source), with_random=False))


def _from_model(
    model: Model,
    given: BoundMap,
    deadline: Deadline,
    steps: int | None,
    seed: int,
    kept: Checkpoint | None,
) -> Solution:
    seconds = deadline.seconds * (1 - _CHECKING_SHARE)
    try:
        found = remembered(kept, "search", partial(discover, model, seconds=seconds, seed=seed))
    except Interrupted as stop:
        raise Interrupted(_planned(model, cast("Discovery", stop.result), deadline)) from None
    solution = _planned(model, found, deadline)
    try:
        judge = partial(_judged, solution, model, given, found, deadline)
        kept = _for(kept, None, found.agent.state)
        solution = remembered(_for(kept, None, given), "judged", judge)
        learning = learn_on(
            model, found.agent.state, steps, seed, found.value, part_of(kept, "learning")
        )
    except KeyboardInterrupt:
        notes = (*solution.notes, "Stopped before Q-learning had finished.")
        raise Interrupted(replace(solution, seconds=deadline.elapsed, notes=notes)) from None
    learned = evaluate_agent(model, learning.agent)
    tolerance = cast("Verdict", solution.verdict).tolerance
    if not learned.value >= found.value - _SHORTFALL * abs(found.value) - tolerance:
        note = f"Q-learning fell short of the planned agent in {learning.steps:,} steps."
        solution = replace(solution, notes=(*solution.notes, note))
    return replace(
        _better(solution, model, learning.agent, learned),
        learned_agent=learning.agent,
        learned_value=learned.value,
        curve=learning.curve,
        steps=learning.steps,
        seconds=deadline.elapsed,
    )


def _judged(
    solution: Solution, model: Model, given: BoundMap, found: Discovery, deadline: Deadline
) -> Solution:
    """With the verdict on the given state, and that state's agent if it is better."""
    verdict = _check(model, given, found, deadline)
    last_observation = map_for(model, "obs")
    is_memoryless = str(given) == str(last_observation)
    memoryless = verdict if is_memoryless else _check(model, last_observation, found, deadline)
    solution = replace(solution, verdict=verdict, memoryless_value=memoryless.value)
    if given.reads_rewards and not model.is_mdp:  # The search did not cover such agents.
        solution = replace(solution, upper=None, converged=False)
    for each in (verdict,) if is_memoryless else (verdict, memoryless):
        if each.value is not None and each.value >= solution.value - each.tolerance:
            solution = _better(solution, model, each.agent)
    return solution


def _check(model: Model, state_map: BoundMap, found: Discovery, deadline: Deadline) -> Verdict:
    optimum = (found.value, math.inf if found.upper is None else found.upper)
    budget = Deadline(deadline.seconds * _CHECKING_SHARE)
    return check_model(model, state_map, behaviour_for(model, state_map), None, budget, optimum)


def _planned(model: Model, found: Discovery, deadline: Deadline) -> Solution:
    earned = evaluate_agent(model, found.agent)
    caveats = () if model.is_mdp or model.hides_rewards else (_IGNORES_REWARDS,)
    return Solution(
        **_earnings(found.agent, earned),
        upper=found.upper,
        converged=found.converged,
        frontier=found.frontier,
        steps=0,
        gamma=model.gamma,
        seconds=deadline.elapsed,
        notes=tuple(dict.fromkeys(model.notes + found.notes + caveats)),
    )


def _better(
    solution: Solution, model: Model, agent: Agent | None, earned: Evaluation | None = None
) -> Solution:
    if agent is None:
        return solution
    earned = earned or evaluate_agent(model, agent)
    is_as_good = earned.interval[1] >= solution.interval[0] and agent.states < solution.states
    is_better = earned.interval[0] > solution.interval[1] or (is_as_good and not model.is_mdp)
    return replace(solution, **_earnings(agent, earned)) if is_better else solution


def _earnings(agent: Agent, earned: Evaluation) -> dict[str, Any]:
    return {
        "agent": agent,
        "states": agent.states,
        "value": earned.value,
        "interval": earned.interval,
        "exact": earned.exact,
        "episode_return": earned.episode_return,
    }


def _by_stepping(
    process: Process,
    given: BoundMap,
    deadline: Deadline,
    steps: int | None,
    seed: int,
    kept: Checkpoint | None,
) -> Solution:
    from nonmarkov.api.stepping import best_map_for_digits

    def choose() -> tuple[StateMap | None, int]:
        best, taken = best_map_for_digits(process, given, deadline, steps, seed)
        return None if best is given else best.source, taken

    chosen, choosing = remembered(kept, "choice", choose)
    state_map = given if chosen is None else map_for(process, chosen)
    steps = steps and steps - choosing
    for_evaluating = steps and math.ceil(steps * _EVALUATING_SHARE)
    if steps == for_evaluating == 1:
        raise InputError("steps must be at least 2: some to learn, and some to evaluate")
    stop: KeyboardInterrupt | InputError | None = None
    try:
        for_learning, kept = steps and steps - (for_evaluating or 0), part_of(kept, "learning")
        learning = learn(process, state_map, for_learning, seed=seed, checkpoint=kept)
    except (Interrupted, InputError) as error:
        if error.result is None:
            raise
        learning, stop = cast("Learning", error.result), error
    earned = Evaluation(math.nan, (-math.inf, math.inf), False, process.gamma, notes=(_UNMEASURED,))
    try:
        if not isinstance(stop, InputError):
            earned = evaluate_agent(process, learning.agent, seed=seed, steps=for_evaluating)
    except (KeyboardInterrupt, InputError) as error:
        stop = error
    note = f"With so many actions, little or no memory is searched for. The state is {state_map}."
    solution = Solution(
        **_earnings(learning.agent, earned),
        learned_agent=learning.agent,
        learned_value=earned.value,
        curve=learning.curve,
        memoryless_value=earned.value if str(state_map) == "obs" else None,
        steps=choosing + learning.steps + earned.steps,
        gamma=process.gamma,
        seconds=deadline.elapsed,
        notes=(
            *dict.fromkeys(learning.notes + earned.notes),
            f"Learned in the {learning.mode} mode. Guarantee: {learning.guarantee}.",
            note,
        ),
    )
    if isinstance(stop, InputError):
        stop.result = solution
        raise stop
    if stop is not None:
        raise Interrupted(solution)
    return solution
