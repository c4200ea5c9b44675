"""Gymnasium environments: by their tables where they have and follow them, else by stepping."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from nonmarkov.errors import InputError, suggestion
from nonmarkov.processes.environment import Environment, VectorEnvironment
from nonmarkov.processes.gym_spaces import from_gymnasium
from nonmarkov.processes.mask_forms import MaskFinder
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import DEFAULT_GAMMA, DEFAULT_GAMMA_NOTE, Process
from nonmarkov.processes.simulator import Session
from nonmarkov.sources.gym_tables import CHECK_STEPS, model_of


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


def _with_mask(method: Callable[..., Any], masks: MaskFinder) -> Callable[..., Any]:
    """`reset` or `step`, with the mask in its `info`."""

    def call(*arguments: Any, **settings: Any) -> Any:
        *outcome, info = method(*arguments, **settings)
        terminated = len(outcome) > 1 and outcome[2]
        return *outcome, info if terminated else {**info, "action_mask": masks(info)}

    return call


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
        _with_mask(env.step, masks) if masks.has_method else env.step,
        reset=_with_mask(env.reset, masks) if masks.has_method else env.reset,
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

    one_copy: Callable[[], Process]

    def session(self, seed: np.random.SeedSequence) -> Session:
        return cast("Environment", self.one_copy()).session(seed)


def _from_vector(envs: Any, gamma: float | None) -> Process:
    if envs.metadata.get("autoreset_mode") == gymnasium.vector.AutoresetMode.DISABLED:
        raise InputError("a vector environment must reset its copies itself; turn autoreset on")

    @cache
    def one_copy() -> Process:
        env = envs.envs[0] if isinstance(envs, SyncVectorEnv) else envs.env_fns[0]()
        return from_environment(env, gamma, False, None)

    spec, is_plain = envs.spec, type(envs) in (SyncVectorEnv, AsyncVectorEnv)
    kind = partial(_PlainVector, one_copy=one_copy) if is_plain else VectorEnvironment
    return kind(
        envs.step,
        reset=envs.reset,
        envs=envs,
        observations=from_gymnasium(envs.single_observation_space),
        actions=from_gymnasium(envs.single_action_space),
        gamma=DEFAULT_GAMMA if gamma is None else gamma,
        name=spec.id if spec else type(envs.unwrapped).__name__,
        time_limit=spec.max_episode_steps if spec else None,
        notes=(DEFAULT_GAMMA_NOTE,) if gamma is None else (),
    )


def ending_at_cuts(process: Process) -> Process:
    """The same environment, for a game whose real end it reports as `truncated`."""
    if not isinstance(process, Environment):
        raise InputError(f"finite_horizon is for Gymnasium environments, not for {process.name}")
    cutting = process.step

    def step(action: Any) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = cutting(action)
        return observation, reward, terminated | truncated, truncated, info

    if isinstance(process, _PlainVector):
        return replace(process, step=step, one_copy=lambda: ending_at_cuts(process.one_copy()))
    return replace(process, step=step)
