"""Linear systems on Markov chains, solved with a bound on the error."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from nonmarkov.arrays import Bools, Floats, Sparse

_ALWAYS_FACTOR = 500
_KRYLOV_ITERATIONS = 1000
_RESIDUAL = 1e-13
_ENDS = 1e-12
"""A row that lacks less than this of 1 lacks it by rounding."""


def resolve(chain: Sparse, source: Floats) -> Floats:
    """The x with x = source + chain @ x. The powers of `chain` must tend to 0."""
    system = sparse.eye_array(len(source), format="csr") - chain
    scale = np.abs(source).max(initial=0.0)
    if scale == 0:
        return np.zeros(len(source))
    solution: Floats
    # Factoring fills in on chains that mix fast, which are those where Krylov methods shine.
    if len(source) > _ALWAYS_FACTOR:
        for method, rounds in ((linalg.bicgstab, _KRYLOV_ITERATIONS), (linalg.lgmres, 20)):
            with np.errstate(all="ignore"):
                solution, _ = method(system, source / scale, rtol=_RESIDUAL, maxiter=rounds)
                residual = np.abs(system @ solution - source / scale).max()
            if residual <= 100 * _RESIDUAL * np.abs(solution).max() < np.inf:
                solution *= scale
                return solution
    solution = linalg.splu(system.tocsc()).solve(source)
    return solution


def chain_values(chain: Sparse, rewards: Floats, gamma: float) -> tuple[Floats, float]:
    """The discounted return from each state, and a bound on its error.

    What a row of `chain` lacks of 1 ends the return. With gamma = 1, a state that can get caught
    in a paying loop is worth plus or minus infinity, or NaN where the sum has no limit.
    """
    if gamma < 1:
        return _certified(gamma * chain, rewards, horizon=1 / (1 - gamma))
    caught, worth = _endless_loops(chain, rewards)
    passing = sparse.diags_array((~caught).astype(np.float64)) @ chain
    horizon = float(resolve(passing, np.ones(len(rewards))).max())
    values, error = _certified(passing, np.where(caught, 0.0, rewards), horizon)
    with np.errstate(invalid="ignore"):
        for limit, loops in ((np.inf, worth > 0), (-np.inf, worth < 0), (np.nan, np.isnan(worth))):
            values[can_reach(chain, loops)] += limit
    return values, error


def can_reach(graph: Sparse, targets: Bools) -> Bools:
    """Which nodes have a path to a target, the targets included."""
    if not targets.any():
        return targets
    distances = csgraph.dijkstra(
        graph.T, indices=np.flatnonzero(targets), unweighted=True, min_only=True
    )
    reaches: Bools = np.isfinite(distances)
    return reaches


def _certified(chain: Sparse, rewards: Floats, horizon: float) -> tuple[Floats, float]:
    values = resolve(chain, rewards)
    residual = np.abs(rewards + chain @ values - values).max()
    rounding = 4 * np.finfo(np.float64).eps * np.abs(values).max()
    return values, float((residual + rounding) * horizon)


def _endless_loops(chain: Sparse, rewards: Floats) -> tuple[Bools, Floats]:
    """The states in closed classes, and for each the sign of its reward in the long run."""
    count, component = csgraph.connected_components(chain, connection="strong")
    edges = chain.tocoo()
    is_open = np.zeros(count, dtype=np.bool_)
    is_open[component[edges.row[component[edges.row] != component[edges.col]]]] = True
    is_open[component[chain.sum(axis=1) < 1 - _ENDS]] = True
    caught = ~is_open[component]

    # The reward on a round trip from one state of each class has the sign of the class's mean.
    anchors = np.unique(component, return_index=True)[1]
    away = caught.copy()
    away[anchors] = False
    trips = sparse.diags_array(caught * 1.0) @ chain @ sparse.diags_array(away * 1.0)
    net = resolve(trips, rewards * caught)[anchors]
    gross = resolve(trips, np.abs(rewards) * caught)[anchors]
    sign = np.where(np.abs(net) > 1e-9 * gross, np.sign(net), np.nan)
    pays = np.bincount(component, weights=np.abs(rewards) * caught, minlength=count) > 0
    return caught, np.where(pays, sign, 0.0)[component]
