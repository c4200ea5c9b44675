"""Gymnasium environments: by their tables where they have and follow them, else by stepping."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from nonmarkov.errors import InputError, suggestion
from nonmarkov.processes.environment import Environment, VectorEnvironment
from nonmarkov.processes.gym_spaces import from_gymnasium
from nonmarkov.processes.mask_forms import MaskFinder, mask_of_copy
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import DEFAULT_GAMMA, DEFAULT_GAMMA_NOTE, Process
from nonmarkov.processes.simulator import Session
from nonmarkov.sources.gym_tables import CHECK_STEPS, model_of

_OF_COPIES = (SyncVectorEnv, AsyncVectorEnv)


def make(name: str, other_names: Iterable[str]) -> Any:
    try:
        return gymnasium.make(name, disable_env_checker=True)
    except (gymnasium.error.DependencyNotInstalled, gymnasium.error.DeprecatedEnv) as error:
        raise InputError(f"{name}: {error}") from None
    except ImportError as error:
        raise InputError(f"{name}: {error}") from None
    except (gymnasium.error.Error, ValueError):
        raise InputError(
            f"{name!r} is not a file, a built-in problem or a Gymnasium environment. "
            + suggestion(name, [*other_names, *gymnasium.registry])
        ) from None


def _with_mask(method: Callable[..., Any], masks: MaskFinder, /, *given: Any, **named: Any) -> Any:
    """`reset` or `step`, with the mask in its `info`."""
    *outcome, info = method(*given, **named)
    terminated = len(outcome) > 1 and outcome[2]
    return *outcome, info if terminated else {**info, "action_mask": masks(info)}


def _limit_in_digits(env: Any) -> int | None:
    """A limit inside the digit wrapper counts real steps, and one outside it counts digits."""
    limits, digits = [], 1
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps * digits)
        elif hasattr(env, "spells_actions"):
            digits *= env.get_wrapper_attr("digits")
        env = env.env
    return min(limits, default=None)


def from_environment(env: Any, gamma: float | None, tables: bool, budget: int | None) -> Process:
    """`budget` is the caller's limit on steps. Checking the tables must fit within it."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        return _from_vector(env, gamma)
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            "a source must be a path, a built-in name, a Gymnasium id or Env, or a process, "
            f"not {type(env).__name__}"
        )
    spec, actions = env.spec, from_gymnasium(env.action_space)
    time_limit, masks = spec.max_episode_steps if spec else None, MaskFinder(env, actions)
    if env.has_wrapper_attr("spells_actions"):
        gamma = env.get_wrapper_attr("gamma") if gamma is None else gamma
        time_limit = _limit_in_digits(env)
    stepped = Environment(
        partial(_with_mask, env.step, masks) if masks.has_method else env.step,
        reset=partial(_with_mask, env.reset, masks) if masks.has_method else env.reset,
        live=env.unwrapped,
        observations=from_gymnasium(env.observation_space),
        actions=actions,
        gamma=DEFAULT_GAMMA if gamma is None else gamma,
        name=spec.id if spec else type(env.unwrapped).__name__,
        time_limit=time_limit,
        notes=(DEFAULT_GAMMA_NOTE,) if gamma is None else (),
    )
    if not tables or masks.has_method or not hasattr(env.unwrapped, "P"):
        return stepped
    model: Model | str = f"Its tables were not used: verifying them takes {CHECK_STEPS:,} steps."
    if budget is None or budget >= CHECK_STEPS:
        model = model_of(env, stepped.gamma, stepped.name)
    if isinstance(model, str):
        return replace(stepped, notes=(*stepped.notes, model)) if model else stepped
    return replace(model, notes=stepped.notes + model.notes)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _PlainVector(VectorEnvironment):
    """Has no vector wrapper, so work that follows one history can step a single copy."""

    @cached_property
    def _one_copy(self) -> Environment:
        copy = _first_copy(self.envs)
        return copy.ending_at_cuts() if self.ends_at_cuts else copy

    def session(self, seed: np.random.SeedSequence) -> Session:
        return self._one_copy.session(seed)


def _first_copy(envs: Any) -> Environment:
    env = envs.envs[0] if isinstance(envs, SyncVectorEnv) else envs.env_fns[0]()
    return cast("Environment", from_environment(env, None, False, None))


def _with_masks(
    method: Callable[..., Any], masks: MaskFinder, envs: Any, /, *given: Any, **named: Any
) -> Any:
    """A vector's `reset` or `step`, with what each copy's `action_masks()` gives in its `info`."""
    *outcome, info = method(*given, **named)
    ask = cache(partial(envs.call, "action_masks"))
    found = [
        masks.either(mask_of_copy(info, copy), lambda copy=copy: ask()[copy])  # type: ignore[misc]
        for copy in range(envs.num_envs)
    ]
    return *outcome, {**info, "action_mask": found, "_action_mask": [True] * len(found)}


def _from_vector(envs: Any, gamma: float | None) -> Process:
    if envs.metadata.get("autoreset_mode") == gymnasium.vector.AutoresetMode.DISABLED:
        raise InputError("a vector environment must reset its copies itself; turn autoreset on")
    inner, spec, actions = envs.unwrapped, envs.spec, from_gymnasium(envs.single_action_space)

    def copies_have(name: str) -> bool:
        can_ask = isinstance(inner, _OF_COPIES) and not inner.closed
        return can_ask and all(inner.call("has_wrapper_attr", name))

    # `make_vec` keeps a limit that it was given among the settings. One below 1 stands for none.
    time_limit = spec and spec.kwargs.get("max_episode_steps", spec.max_episode_steps)
    if copies_have("spells_actions"):
        copy = _first_copy(inner)
        gamma, time_limit = copy.gamma if gamma is None else gamma, copy.time_limit
    step, reset = envs.step, envs.reset
    if copies_have("action_masks"):
        masks = MaskFinder(None, actions)
        step, reset = (partial(_with_masks, method, masks, inner) for method in (step, reset))
    return (_PlainVector if type(envs) in _OF_COPIES else VectorEnvironment)(
        step,
        reset=reset,
        envs=envs,
        live=inner,
        observations=from_gymnasium(envs.single_observation_space),
        actions=actions,
        gamma=DEFAULT_GAMMA if gamma is None else gamma,
        name=spec.id if spec else type(inner).__name__,
        time_limit=time_limit if time_limit and time_limit > 0 else None,
        notes=(DEFAULT_GAMMA_NOTE,) if gamma is None else (),
    )
