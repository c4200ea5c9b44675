"""A `Model` from the tables of a Gymnasium environment, if the environment follows them.

The tables are toy_text's: `P[state][action]` lists (probability, next state, reward, terminated).
They are accepted only if every step of a trial is one that they allow, at frequencies that fit.
True tables are turned down with a chance of at most 1e-6. Agreement is evidence, not proof.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.wrappers import TimeLimit

from nonmarkov.arrays import Bools, Floats
from nonmarkov.errors import InputError, fraction
from nonmarkov.processes.model import Model
from nonmarkov.processes.spaces import Finite
from nonmarkov.processes.tables import normalised
from nonmarkov.sources.gym_frequencies import FALSE_ALARMS, log_evidence, start_log_evidence
from nonmarkov.sources.gym_steering import reachable_states
from nonmarkov.sources.gym_trial import Trial

CHECK_STEPS = 50_000
CHECK_RESETS = 5_000
"""Long episodes say little about the start, so resets are made up to this number."""

Env = gymnasium.Env[Any, Any]


def model_of(env: Env, gamma: float, name: str, seed: int = 0) -> Model | str:
    """The model, or a sentence on why `env` must be stepped; that is empty if it has no tables.

    Resets `env` and takes at most `CHECK_STEPS` steps in it.
    """
    gamma = fraction("the discount gamma", gamma)
    core: Any = env.unwrapped
    own_spaces = (core.observation_space, core.action_space)
    if getattr(core, "P", None) is None or not all(isinstance(s, Discrete) for s in own_spaces):
        return ""
    try:
        if (env.observation_space, env.action_space) != own_spaces:
            raise InputError("a wrapper changes the observations or the actions")
        model = _checked(env, name, seed)
    except InputError as error:
        return f"The tables of {name} are not used: {error}."
    return model.with_gamma(gamma)


def _checked(env: Env, name: str, seed: int) -> Model:
    claimed, is_listed = _claimed(env.unwrapped, name)
    start = _claimed_start(env.unwrapped, claimed.n_states)
    trial = Trial(env, claimed, seed)
    trial.run(CHECK_STEPS, CHECK_RESETS)
    notes = []
    if start is None:
        if np.count_nonzero(trial.starts) > 1:
            raise InputError("the first state varies, and there is no initial_state_distrib")
        start = trial.starts / trial.starts.sum()
        notes.append(
            f"The start is taken to be state {claimed.states.name(int(start.argmax()))}, "
            f"as it was in all {trial.starts.sum():,} resets."
        )
    elif start_log_evidence(start, trial.starts) > -math.log(FALSE_ALARMS / 2):
        raise InputError("reset does not follow initial_state_distrib")
    if log_evidence(claimed, trial.outcomes, trial.earlier_actions) > -math.log(FALSE_ALARMS / 2):
        raise InputError("step does not give outcomes as often as P says")
    allowed = _allowed(env.unwrapped, claimed, trial, start)
    matters = reachable_states(claimed, allowed, start)[:, None] & allowed
    if (unlisted := np.argwhere(matters & ~is_listed)).size:
        raise InputError(f"{_pair(claimed.states, claimed.actions, *unlisted[0])} has no outcomes")
    basis = (
        f"Results rest on the environment's tables, which agreed with {CHECK_STEPS:,} steps. "
        f"These tried {np.count_nonzero(trial.tries[matters]):,} of the {matters.sum():,} "
        "reachable pairs of state and action."
    )
    return replace(
        claimed,
        start=start,
        mask=None if allowed.all() else allowed,
        time_limit=_time_limit(env, trial),
        notes=(basis, *notes),
    )


def _pair(states: Any, actions: Any, state: int, action: int) -> str:
    return f"P for state {states.name(state)}, action {actions.name(action)}"


def _claimed(core: Any, name: str) -> tuple[Model, Bools]:
    """P as a model, and which pairs it lists. The start and the discount are placeholders."""
    states = Finite(int(core.observation_space.n), int(core.observation_space.start))
    actions = Finite(int(core.action_space.n), int(core.action_space.start))
    shape = (states.size, actions.size)
    is_listed = np.ones(shape, dtype=np.bool_)
    outcomes: list[tuple[int, float, bool]] = []
    chances: list[float] = []
    bounds = [0]
    for state, action in np.ndindex(shape):
        try:
            row = _merged(_item(_item(core.P, states, state), actions, action), states)
        except (TypeError, ValueError, LookupError, OverflowError) as error:
            raise InputError(
                f"{_pair(states, actions, state, action)} is not a list of "
                f"(probability, next state, reward, terminated): {error}"
            ) from None
        if not row:  # Harmless for a terminal state or a masked action.
            is_listed[state, action] = False
            row = {(state, 0.0, True): 1.0}
        outcomes += row
        chances += row.values()
        bounds.append(len(chances))
    offsets = np.array(bounds, dtype=np.int64)
    probabilities = normalised(
        np.array(chances), offsets, lambda row: _pair(states, actions, *divmod(row, actions.size))
    )
    successors, paid, ends = map(np.array, zip(*outcomes, strict=True))
    is_constant = (paid == np.repeat(paid[offsets[:-1]], np.diff(offsets))).all()
    means = np.add.reduceat(paid * probabilities, offsets[:-1])
    model = Model(
        states=states,
        observations=states,
        actions=actions,
        gamma=0.0,
        name=name,
        offsets=offsets,
        successors=successors.astype(np.int32),
        probabilities=probabilities,
        ends=ends,
        rewards=(paid[offsets[:-1]] if is_constant else means).reshape(shape),
        outcome_rewards=None if is_constant else paid,
        start=np.full(states.size, 1 / states.size),
    )
    return model, is_listed


def _item(table: Any, space: Finite, index: int) -> Any:
    return table.get(space.value(index), {}) if isinstance(table, Mapping) else table[index]


def _merged(entries: Any, states: Finite) -> dict[tuple[int, float, bool], float]:
    row: dict[tuple[int, float, bool], float] = {}
    for chance, successor, reward, terminated in entries:
        if chance == 0:
            continue
        if not chance > 0:
            raise ValueError(f"{chance} is not a probability")
        if not math.isfinite(reward):
            raise ValueError(f"the reward is {reward}")
        outcome = (states.index(successor), float(reward), bool(terminated))
        row[outcome] = row.get(outcome, 0.0) + float(chance)
    return row


def _claimed_start(core: Any, n_states: int) -> Floats | None:
    if (given := getattr(core, "initial_state_distrib", None)) is None:
        return None
    try:
        chances = np.array(given, dtype=np.float64).reshape(n_states)
    except (TypeError, ValueError):
        raise InputError(f"initial_state_distrib is not {n_states} probabilities") from None
    return normalised(chances, np.array([0, n_states]), lambda row: "initial_state_distrib")


def _allowed(core: Any, claimed: Model, trial: Trial, start: Floats) -> Bools:
    """The masks that `info` showed, completed by `action_mask(state)` if that agrees with them."""
    shown = trial.has_shown_mask
    if not shown.any() or shown[reachable_states(claimed, trial.allowed, start)].all():
        return trial.allowed
    values = map(claimed.states.value, range(claimed.n_states))
    try:
        stated = np.array([core.action_mask(value) for value in values], dtype=np.bool_)
    except (AttributeError, TypeError, ValueError, LookupError):
        stated = np.empty(0, dtype=np.bool_)
    if stated.shape != trial.allowed.shape or (stated != trial.allowed)[shown].any():
        raise InputError(
            "the action masks of some states were never seen, and there is no "
            "action_mask(state) that agrees with info"
        )
    is_stuck = ~stated.any(axis=1)
    if (stuck := np.flatnonzero(is_stuck & reachable_states(claimed, stated, start))).size:
        raise InputError(f"state {claimed.states.name(stuck[0])} allows no action")
    stated[is_stuck] = True
    return stated


def _time_limit(env: Env, trial: Trial) -> int | None:
    if trial.cut_lengths:
        if trial.cut_lengths != {trial.longest_episode}:
            raise InputError("episodes are truncated, and not after a fixed number of steps")
        return trial.longest_episode
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, TimeLimit):
            limits.append(int(env._max_episode_steps))
        env = env.env
    return min(limits, default=None)
