"""Gymnasium environments: by their tables where they have and follow them, else by stepping."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import gymnasium

from nonmarkov.errors import InputError, suggestion
from nonmarkov.processes.environment import Environment
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import DEFAULT_GAMMA, DEFAULT_GAMMA_NOTE, Process
from nonmarkov.sources.gym_spaces import from_gymnasium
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


def from_environment(env: Any, gamma: float | None, tables: bool, budget: int | None) -> Process:
    """`budget` is the caller's limit on steps. Checking the tables must fit within it."""
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            "a source must be a path, a built-in name, a Gymnasium id or Env, or a process, "
            f"not {type(env).__name__}"
        )
    spec = env.spec
    stepped = Environment(
        env.step,
        reset=env.reset,
        observations=from_gymnasium(env.observation_space),
        actions=from_gymnasium(env.action_space),
        gamma=DEFAULT_GAMMA if gamma is None else gamma,
        name=spec.id if spec else type(env.unwrapped).__name__,
        time_limit=spec.max_episode_steps if spec else None,
        notes=(DEFAULT_GAMMA_NOTE,) if gamma is None else (),
    )
    if not tables or not hasattr(env.unwrapped, "P"):
        return stepped
    model: Model | str = f"Its tables were not used: verifying them takes {CHECK_STEPS:,} steps."
    if budget is None or budget >= CHECK_STEPS:
        model = model_of(env, stepped.gamma, stepped.name)
    if isinstance(model, str):
        return replace(stepped, notes=(*stepped.notes, model)) if model else stepped
    return replace(model, notes=stepped.notes + model.notes)
