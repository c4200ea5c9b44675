"""What an agent earns: exactly on a model, and from fresh episodes otherwise."""

from dataclasses import dataclass

import numpy as np

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.translating import translated
from nonmarkov.arrays import Floats
from nonmarkov.errors import InputError
from nonmarkov.processes.chains import chain_values
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.results import Result
from nonmarkov.states.product import Product, product

_LONGEST_FOLLOWED = 100_000
"""An episode that outlasts this many steps counts as one that does not end."""


@dataclass(frozen=True)
class Evaluation(Result):
    value: float
    """The discounted return from the start."""
    interval: tuple[float, float]
    """Bounds on the solver's error if `exact`; otherwise a 95% confidence interval."""
    exact: bool
    gamma: float
    episode_return: float | None = None
    """The plain sum of an episode's rewards, up to any time limit. None if episodes do not end."""
    episode_return_interval: tuple[float, float] | None = None
    episodes: int = 0
    steps: int = 0
    notes: tuple[str, ...] = ()


def evaluate_agent(
    process: Process,
    agent: Agent,
    episodes: int | None = None,
    seed: int = 0,
    steps: int | None = None,
) -> Evaluation:
    """`episodes`, `seed` and the budget `steps` matter only where episodes must be played."""
    agent = translated(agent, process)
    _require_same_spaces(process, agent)
    if isinstance(process, Model) and (exact := exact_evaluation(process, agent)):
        return exact
    from nonmarkov.agents.playing import estimate

    return estimate(process, agent, episodes, seed, steps)


def exact_evaluation(model: Model, agent: Agent) -> Evaluation | None:
    """None if the agent's memory on this model is too large to list."""
    chain = product(model, agent.state, agent.acting_table)
    if chain is None:
        return None
    value, error = _from_start(chain, model.gamma)
    plain, plain_error = _episode_return(model, chain)
    return Evaluation(
        value,
        (value - error, value + error),
        exact=True,
        gamma=model.gamma,
        episode_return=plain,
        episode_return_interval=None
        if plain is None
        else (plain - plain_error, plain + plain_error),
        notes=model.notes,
    )


def _from_start(chain: Product, gamma: float) -> tuple[float, float]:
    values, error = chain_values(chain.transitions, chain.rewards[:, 0], gamma)
    first = np.flatnonzero(chain.start)
    with np.errstate(invalid="ignore"):
        return float(chain.start[first] @ values[first]), error


def _episode_return(model: Model, chain: Product) -> tuple[float | None, float]:
    if model.time_limit is None:
        return _from_start(chain, gamma=1) if model.ends.any() else (None, 0.0)
    total, forward = 0.0, chain.transitions.T
    present: Floats = chain.start
    for _ in range(min(model.time_limit, _LONGEST_FOLLOWED)):
        total += float(present @ chain.rewards[:, 0])
        present = forward @ present
        if present.sum() < 1e-18:
            return total, 0.0
    if model.time_limit <= _LONGEST_FOLLOWED:
        return total, 0.0
    return None, 0.0


def _require_same_spaces(process: Process, agent: Agent) -> None:
    if not isinstance(agent, Agent):
        raise InputError(f"an Agent is needed, such as result.agent, not {type(agent).__name__}")
    own, given = agent.state.interface, process.interface
    for what in ("observations", "actions"):
        if not getattr(own, what).fits(getattr(given, what)):
            raise InputError(f"the agent was made for other {what} than those of {process.name}")
    if own.observes_start != given.observes_start:
        raise InputError(f"the agent and {process.name} differ on whether the start is observed")
