"""The bounds that the search starts from."""

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Floats, Ints
from nonmarkov.planning.conditioning import within_reach
from nonmarkov.planning.mdp import plan_mdp
from nonmarkov.processes.chains import chain_values
from nonmarkov.processes.model import Model
from nonmarkov.progress import Deadline

_LEAST_SECONDS = 1e-3


def seeing_bound(model: Model, deadline: Deadline) -> Floats:
    """Bounds on Q* from above, [state, action]: the values of an agent that sees the state."""
    plan = plan_mdp(model, seconds=max(deadline.left / 4, _LEAST_SECONDS))
    assert plan.q is not None
    bound = np.full(model.rewards.shape, -np.inf)
    bound[model.allowed] = plan.q[model.allowed] + plan.error
    near, reached = within_reach(model)
    if near is not model:  # The error is the same in all states, and follows the largest value.
        bound[reached] = seeing_bound(near, deadline)[reached]
    return bound


def floor_of(model: Model) -> float:
    """Less than any policy is worth in any state."""
    if model.gamma == 1:
        return -np.inf
    return min(float(model.rewards.min()), 0.0) / (1 - model.gamma) - model.reward_scale


def blind_vectors(model: Model, deadline: Deadline) -> tuple[Floats, Ints]:
    """Bounds from below on policies that ignore what they see, [vector, state], and their actions.

    Each repeats one action, or the first allowed one where that is masked. With gamma = 1 those
    may never end, so there are also policies that take an action and then act at random.
    """
    n_states, n_actions = model.rewards.shape
    states, floor = np.arange(n_states), floor_of(model)
    worst = np.full(n_states, floor + model.reward_scale)
    vectors, first_allowed = [], model.allowed.argmax(axis=1)
    for action in range(n_actions):
        rows = states * n_actions + np.where(model.allowed[:, action], action, first_allowed)
        if deadline.left < deadline.seconds / 2:
            vectors.append(worst)
        else:
            vectors.append(_at_least(model, model.transitions[rows], model.rewards.ravel()[rows]))
    if model.gamma == 1:
        chances = (model.allowed / model.allowed.sum(axis=1, keepdims=True)).ravel()
        mixing = sparse.csr_array((chances, (states.repeat(n_actions), np.arange(len(chances)))))
        mixing.eliminate_zeros()
        wander = _at_least(model, mixing @ model.transitions, mixing @ model.rewards.ravel())
        vectors.extend((model.rewards + (model.transitions @ wander).reshape(n_states, -1)).T)
    actions = np.arange(len(vectors)) % n_actions
    values = np.where(model.allowed.T[actions], np.maximum(vectors, worst), floor)
    near, reached = within_reach(model)
    if near is not model:
        values[:, reached] = blind_vectors(near, deadline)[0][:, reached]
    return values, actions


def _at_least(model: Model, chain: sparse.csr_array, rewards: Floats) -> Floats:
    values, error = chain_values(chain, rewards, model.gamma)
    # An endless loop that the Model accepts pays nothing or loses, so what is not finite is lost.
    return np.where(np.isfinite(values), values - error, -np.inf)
