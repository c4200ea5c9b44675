"""The table that Q-learning converges to on a model, without running it.

Under a fixed exploring policy, the share of time spent in each (hidden state, tracker) pair
weighs the pairs within each state. Q-learning converges to the optimal values of the surrogate
MDP with those weights.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nonmarkov.arrays import Bools, Floats, Sparse
from nonmarkov.errors import InputError
from nonmarkov.planning.surrogate import surrogate
from nonmarkov.processes.chains import can_reach, closed_classes, resolve
from nonmarkov.processes.model import Model
from nonmarkov.states.product import UNREACHED, Product

_MOST_ROUNDS = 20
_LEAST_WEIGHT = 1e-200


@dataclass(frozen=True, eq=False)
class Behaviour:
    """How the learner acts: ε-greedy, or by a fixed table of chances, [state, action]."""

    exploration: float
    restart: float
    policy: Floats | None = None

    @property
    def visits_everything(self) -> bool:
        return 0 < self.restart < 1 and (self.policy is None or bool(self.policy.all()))


class NoLimit(Exception):
    """Says why Q-learning does not converge to one table."""


def limit_of(
    model: Model, pairs: Product, behaviour: Behaviour, tolerance: float
) -> tuple[Floats, str | None]:
    """The limit, with minus infinity where no history goes, and a caveat. Raises `NoLimit`."""
    allowed = model.allowed[pairs.hidden]
    evenly = allowed / allowed.sum(axis=1, keepdims=True)

    def under(chances: Floats) -> Floats:
        return _limit_under(model, pairs, chances, behaviour.restart, tolerance)

    if behaviour.policy is not None:
        chances = behaviour.policy[pairs.states] * allowed
        return under(chances / np.maximum(chances.sum(axis=1, keepdims=True), 1e-300)), None
    q = under(evenly)
    if behaviour.exploration == 1:
        return q, None
    # The greedy part of the behaviour follows the table, so look for a table that sustains itself.
    for _ in range(_MOST_ROUNDS):
        greedy = np.where(allowed, np.nan_to_num(q[pairs.states]), -np.inf).argmax(axis=1)
        chances = behaviour.exploration * evenly
        chances[np.arange(len(greedy)), greedy] += 1 - behaviour.exploration
        q, before = under(chances), q
        if np.allclose(q, before, rtol=0, atol=2 * tolerance):
            return q, "This table sustains itself under ε-greedy behaviour. Others may do so too."
    raise NoLimit(
        "No table was found that sustains itself under ε-greedy behaviour, so Q-learning may "
        "oscillate."
    )


def _limit_under(
    model: Model, pairs: Product, chances: Floats, restart: float, tolerance: float
) -> Floats:
    n_pairs, n_actions = chances.shape
    choosing = sparse.csr_array(
        (chances.ravel(), np.arange(chances.size), np.arange(n_pairs + 1) * n_actions)
    )
    chain = choosing @ pairs.transitions * (1 - restart)
    chain.eliminate_zeros()
    chain.sum_duplicates()
    weights = _occupancy(chain, pairs.start, renews=restart > 0)[:, None] * chances
    allowed, state_map = model.allowed[pairs.hidden], pairs.state_map
    tables = (pairs.transitions, pairs.rewards, allowed, pairs.start, model.gamma)
    possible = np.zeros((state_map.size, n_actions), dtype=np.bool_)
    visited = possible.copy()
    for table, flags in (
        (possible, allowed & (pairs.parents != UNREACHED)[:, None]),
        (visited, weights > 0),
    ):
        nodes, actions = np.nonzero(flags)
        table[pairs.states[nodes], actions] = True
    if len(missed := np.argwhere(possible & ~visited)):
        state, action = missed[0].tolist()
        raise NoLimit(
            f"There is no limit: action {model.actions.name(action)} stops being tried in state "
            f"{state_map.name(state)}."
        )
    try:
        return surrogate(*tables, pairs.states, state_map.size, weights).q(tolerance)
    except InputError:
        raise NoLimit(
            "There is no limit: with gamma = 1, the merged states form a loop that never ends."
        ) from None


def _occupancy(chain: Sparse, start: Floats, renews: bool) -> Floats:
    """The long-run share of steps in each pair, up to a factor. An ended episode starts anew."""
    visited: Bools = can_reach(chain.T, start > 0)
    if not renews:
        component, caught = closed_classes(chain)
        traps = np.unique(component[visited & caught])
        if len(traps) > 1:
            raise NoLimit(
                "There is no single limit: without restarts, a run is caught for good in one of "
                f"{len(traps)} parts of the model."
            )
        if len(traps):  # Then a return to any one pair of the trap serves as the new start.
            visited = component == traps[0]
            start = (np.arange(len(start)) == visited.argmax()) * 1.0
            chain = chain @ sparse.diags_array(1 - start)
    shares = np.zeros(len(start))
    within = chain if visited.all() else chain[visited][:, visited]
    shares[visited] = np.maximum(resolve(within.T.tocsr(), start[visited]), _LEAST_WEIGHT)
    return shares
