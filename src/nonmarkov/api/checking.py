"""`check`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nonmarkov.api.arguments import map_for, step_budget
from nonmarkov.api.origins import with_origin
from nonmarkov.arrays import Floats
from nonmarkov.checking.exact import check_model
from nonmarkov.checking.limit import Behaviour
from nonmarkov.checking.result import Verdict
from nonmarkov.errors import InputError, fraction, positive, whole_number
from nonmarkov.learning.rules import (
    default_exploration,
    exploration_range,
    learnable,
    restart_chance,
)
from nonmarkov.processes.log import Log
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline
from nonmarkov.sources.load import load_within
from nonmarkov.states.maps import BoundMap, OpenMap


@with_origin
def check(
    process: Any,
    state: Any = None,
    tolerance: float | None = None,
    level: float = 0.05,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    *,
    gamma: float | None = None,
    exploration: Any = None,
    restart: bool | float | None = None,
) -> Verdict:
    """Whether Q* is uniform within each state, and what it costs if not.

    On a model the answer is proved. Otherwise it is a statistical test, from episodes that are
    played or were logged.

    Args:
        process: A process, or any source that `load` takes.
        state: As for `learn`.
        tolerance: The spread of Q* that still counts as uniform. By default 10⁻⁶ of a typical
            difference between rewards for an MDP, and 10⁻³ of it for a POMDP.
        level: The test's chance of a false alarm. A model needs no test, `steps` or `seed`.
        steps: A hard budget. Verifying an environment's tables takes 50,000 steps. Without
            tables it is 300,000 by default: half to test, and half to measure a gain. Of a log,
            all steps are used by default.
        seconds: A soft budget for searching, 30 by default.
        exploration: The behaviour whose limit is predicted: as for `learn`, or a fixed chance for
            each action, [state, action].
        restart: As for `learn`.
    """
    fraction("level", level)
    seed, steps = whole_number("seed", seed, least=0), step_budget(steps)
    tolerance = None if tolerance is None else positive("tolerance", tolerance)
    model = load_within(steps, process, gamma)
    if not isinstance(model, Model):
        if exploration is not None or restart is not None:
            raise InputError("exploration and restart set the limit to predict, which needs tables")
        if isinstance(model, Log):
            from nonmarkov.api.offline import check_log

            return check_log(model, state, level, tolerance, seconds, steps, seed)
        from nonmarkov.api.stepping import given_map
        from nonmarkov.experience.checking import check_by_stepping

        given = given_map(model, state)
        return check_by_stepping(model, given, level, tolerance, Deadline(seconds), steps, seed)
    state_map = map_for(model, state)
    behaviour = behaviour_for(model, state_map, exploration, restart)
    return check_model(model, state_map, behaviour, tolerance, Deadline(seconds))


def behaviour_for(
    model: Model, state_map: BoundMap, exploration: Any = None, restart: bool | float | None = None
) -> Behaviour:
    """By default, the behaviour of `learn`."""
    restarts = restart_chance(learnable(model), restart)
    if exploration is None:
        return Behaviour(default_exploration(model, state_map), restarts)
    if np.ndim(np.asarray(exploration, dtype=object)) < 2:
        return Behaviour(exploration_range(exploration)[1], restarts)
    return Behaviour(1.0, restarts, _policy(exploration, state_map))


def _policy(chances: ArrayLike, state_map: BoundMap) -> Floats:
    if isinstance(state_map, OpenMap):
        raise InputError("a table of chances needs a map that lists its states, such as a Table")
    shape = (state_map.size, state_map.interface.actions.size)
    try:
        policy = np.asarray(chances, dtype=np.float64)
    except (TypeError, ValueError):
        policy = np.zeros(0)
    if policy.shape != shape:
        raise InputError(f"exploration as a table must be [state, action], of the shape {shape}")
    if (wrong := np.flatnonzero(~((policy >= 0).all(1) & np.isclose(policy.sum(1), 1)))).size:
        raise InputError(f"exploration in state {state_map.name(int(wrong[0]))} must sum to 1")
    return policy
