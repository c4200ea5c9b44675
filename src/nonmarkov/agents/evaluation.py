"""What an agent earns: exactly on a model, and from fresh episodes otherwise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from nonmarkov.agents.agent import Agent
from nonmarkov.agents.translating import translated
from nonmarkov.arrays import Bools, Floats, Sparse
from nonmarkov.errors import InputError
from nonmarkov.processes.chains import chain_values
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.processes.spaces import Finite
from nonmarkov.results import Result
from nonmarkov.states.maps import OpenMap
from nonmarkov.states.product import product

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


class _Chain(NamedTuple):
    transitions: Sparse
    rewards: Floats
    start: Floats


def evaluate_agent(
    process: Process,
    agent: Agent,
    episodes: int | None = None,
    seed: int = 0,
    steps: int | None = None,
) -> Evaluation:
    """`episodes`, `seed` and the budget `steps` matter only where episodes must be played."""
    agent = translated(agent, process)
    require_same_spaces(process, agent)
    if isinstance(process, Model) and (exact := exact_evaluation(process, agent)):
        return exact
    from nonmarkov.agents.playing import estimate

    return estimate(process, agent, episodes, seed, steps)


def exact_evaluation(model: Model, agent: Agent) -> Evaluation | None:
    """None if the agent's memory on this model is too large to list."""
    chain = _chain_of(model, agent)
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


def _chain_of(model: Model, agent: Agent) -> _Chain | None:
    """Only what the agent can reach. With no memory on an MDP, it is some of the model's rows."""
    if not model.is_mdp or agent.state.by_observation is None:
        pairs = product(model, agent.state, agent.acting_table)
        if pairs is None:
            return None
        return _Chain(pairs.transitions, pairs.rewards[:, 0], pairs.start)
    q = agent.acting_table[agent.state.by_observation]
    if model.mask is not None:
        q = np.where(model.mask, q, -np.inf)
    rows = np.arange(model.n_states) * model.n_actions + q.argmax(axis=1)
    moves = model.transitions[rows]
    if (reached := _reached(moves, model.start)).all():
        return _Chain(moves, model.rewards.ravel()[rows], model.start)
    rewards = model.rewards.ravel()[rows[reached]]
    return _Chain(moves[reached][:, reached], rewards, model.start[reached])


def _reached(moves: Sparse, start: Floats) -> Bools:
    """Searches from one further state, which leads to the start."""
    size = len(start)
    graph = sparse.vstack([moves, sparse.csr_array(start[None])], format="csr")
    graph.resize((size + 1, size + 1))
    reached = np.zeros(size + 1, dtype=np.bool_)
    reached[csgraph.breadth_first_order(graph, size, return_predecessors=False)] = True
    return reached[:-1]


def _from_start(chain: _Chain, gamma: float) -> tuple[float, float]:
    values, error = chain_values(chain.transitions, chain.rewards, gamma)
    first = np.flatnonzero(chain.start)
    with np.errstate(invalid="ignore"):
        return float(chain.start[first] @ values[first]), error


def _episode_return(model: Model, chain: _Chain) -> tuple[float | None, float]:
    if model.time_limit is None:
        return _from_start(chain, gamma=1) if model.ends.any() else (None, 0.0)
    total, forward = 0.0, chain.transitions.T
    present: Floats = chain.start
    for _ in range(min(model.time_limit, _LONGEST_FOLLOWED)):
        total += float(present @ chain.rewards)
        present = forward @ present
        if present.sum() < 1e-18:
            return total, 0.0
    if model.time_limit <= _LONGEST_FOLLOWED:
        return total, 0.0
    return None, 0.0


def require_same_spaces(process: Process, agent: Agent) -> None:
    if not isinstance(agent, Agent):
        raise InputError(f"an Agent is needed, such as result.agent, not {type(agent).__name__}")
    own, given = agent.state.interface, process.interface
    for what in ("observations", "actions"):
        if not getattr(own, what).fits(getattr(given, what)):
            raise InputError(f"the agent was made for other {what} than those of {process.name}")
    # Samplers give a lone number as a symbol only, and such a map would look for it in the fields.
    reads_fields = isinstance(agent.state, OpenMap) and not isinstance(own.observations, Finite)
    if reads_fields and isinstance(given.observations, Finite):
        raise InputError(f"the agent was made for other observations than those of {process.name}")
    if own.observes_start != given.observes_start:
        raise InputError(f"the agent and {process.name} differ on whether the start is observed")
