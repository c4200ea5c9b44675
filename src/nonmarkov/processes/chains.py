"""Linear systems on Markov chains, solved with a bound on the error."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csgraph, linalg

from nonmarkov.arrays import Bools, Floats, Ints, Sparse
from nonmarkov.processes.sweeps import SweptSystem

_ALWAYS_FACTOR = 500
_NARROW_BAND = 4
_BAND_WASTE = 8
_WIDE_ROW = 20
"""Rows wider than this tend to mix in a few steps, too few to repay the setting up of sweeps."""
_FIRST_ITERATIONS = 50
_MOST_ITERATIONS = 1000
_RESIDUAL = 1e-13
_FAR = 100
_ENDS = 1e-12
"""A row that lacks less than this of 1 lacks it by rounding."""


def resolve(chain: Sparse, source: Floats) -> Floats:
    """The x with x = source + chain @ x. The powers of `chain` must tend to 0."""
    return Resolver(chain).solve(source)


class Resolver:
    """`resolve` for many sources. `factor` says that the chain is known to factor cheaply.

    Factoring fills in on chains that mix fast, which are those where Krylov methods shine. So
    those run first, for about as long as factoring would take.
    """

    def __init__(self, chain: Sparse, factor: bool = False) -> None:
        self._chain = chain = chain.tocsr()
        self._factor = factor or chain.shape[0] <= _ALWAYS_FACTOR
        if not self._factor:
            widths = np.diff(chain.indptr)
            moves = chain.indices - np.arange(len(widths), dtype=np.int32).repeat(widths)
            never_branches = widths.max() <= 2 and np.diff(self._system.indptr).max() <= 2
            self._factor = never_branches or np.abs(moves).max() <= _NARROW_BAND

    def solve(self, source: Floats) -> Floats:
        scale = np.abs(source).max(initial=0.0)
        if scale == 0:
            return np.zeros(len(source))
        if not self._factor:
            with np.errstate(all="ignore"):
                solution = self._iterate(source / scale)
            if solution is not None:
                return np.asarray(solution * scale)
            self._factor = True
        return np.asarray(self._solve_directly(source))

    def _iterate(self, source: Floats) -> Floats | None:
        """Each attempt corrects the best solution so far. `source` has the size 1."""
        solution, left, size = np.zeros(len(source)), source, 1.0
        for attempt in self._attempts():
            better = solution + size * attempt(left / size, rtol=_RESIDUAL / size)[0]
            residual = source + self._chain @ better - better
            largest = np.abs(residual).max()
            if largest <= 100 * _RESIDUAL * np.abs(better).max() < np.inf:
                return np.asarray(better)
            if largest < size:
                solution, left, size = better, residual, largest
        return None

    def _attempts(self) -> Iterator[Callable[..., Any]]:
        if self._chain.nnz > _WIDE_ROW * self._chain.shape[0]:
            yield partial(linalg.bicgstab, self._system, maxiter=_FIRST_ITERATIONS)
        else:
            yield partial(self._swept.solve, linalg.bicgstab, maxiter=_FIRST_ITERATIONS)
        if self._bandwidth > _FIRST_ITERATIONS:
            rounds = min(self._bandwidth, _MOST_ITERATIONS)
            yield partial(self._swept.solve, linalg.bicgstab, maxiter=rounds)
        if self._bandwidth > _MOST_ITERATIONS:
            yield partial(self._swept.solve, linalg.lgmres, maxiter=20)

    @cached_property
    def _swept(self) -> SweptSystem:
        return SweptSystem(self._chain)

    @cached_property
    def _system(self) -> Sparse:
        return sparse.eye_array(self._chain.shape[0], format="csr") - self._chain

    @cached_property
    def _solve_directly(self) -> Any:
        entries, size = self._system.tocoo(), self._system.shape[0]
        diagonals = entries.row - entries.col
        below, above = int(diagonals.max(initial=0)), -int(diagonals.min(initial=0))
        if (2 * below + above + 1) * size <= _BAND_WASTE * entries.nnz:
            shape = (size, 2 * below + above + 1)  # LAPACK's layout, with room for pivoting
            places = (entries.col, below + above + diagonals)
            band = sparse.coo_array((entries.data, places), shape=shape).toarray().T
            factors, pivots, singular = lapack.dgbtrf(band, below, above, overwrite_ab=True)
            if not singular:
                return lambda source: lapack.dgbtrs(factors, below, above, source, pivots)[0]
        return linalg.splu(self._system.tocsc(), panel_size=2, relax=1).solve

    @cached_property
    def _bandwidth(self) -> int:
        """In a good order. Hubs, such as a state that all reset to, are factored last for free."""
        system, size = self._system, self._system.shape[0]
        degrees = np.diff(system.indptr) + np.bincount(system.indices, minlength=size)
        ordinary = degrees < max(10 * size**0.5, 10 * degrees.mean())
        rest = system if ordinary.all() else system[ordinary][:, ordinary]
        places = np.argsort(csgraph.reverse_cuthill_mckee(rest))
        edges = rest.tocoo()
        return int(np.abs(places[edges.row] - places[edges.col]).max(initial=0))


def baseline_of(rewards: Floats) -> float:
    """The reward nearest 0, if all lie far from 0 and close together. Otherwise 0."""
    low, high = float(rewards.min()), float(rewards.max())
    nearest = min(max(low, 0.0), high)
    return nearest if abs(nearest) > _FAR * (high - low) else 0.0


def chain_values(chain: Sparse, rewards: Floats, gamma: float) -> tuple[Floats, float]:
    """The discounted return from each state, and a bound on its error.

    What a row of `chain` lacks of 1 ends the return. With gamma = 1, a state that can get caught
    in a paying loop is worth plus or minus infinity, or NaN where the sum has no limit. All
    values are NaN if ending takes too long for float64 to tell.
    """
    if gamma < 1:
        if (baseline := baseline_of(rewards)) and chain.sum(axis=1).min() < 1 - _ENDS:
            baseline = 0.0
        values, error = _certified(gamma * chain, rewards - baseline, horizon=1 / (1 - gamma))
        offset = baseline / (1 - gamma)
        return values + offset, error + 4 * float(np.finfo(np.float64).eps) * abs(offset)
    caught, worth = _endless_loops(chain, rewards)
    passing = sparse.diags_array((~caught).astype(np.float64)) @ chain
    horizon = _longest_wait(passing)
    if horizon == np.inf:
        return np.full(len(rewards), np.nan), np.inf
    values, error = _certified(passing, np.where(caught, 0.0, rewards), horizon)
    with np.errstate(invalid="ignore"):
        for limit, loops in ((np.inf, worth > 0), (-np.inf, worth < 0), (np.nan, np.isnan(worth))):
            values[can_reach(chain, loops)] += limit
    return values, error


def _longest_wait(chain: Sparse) -> float:
    """A bound on the mean steps to an end, or infinity if float64 cannot give one."""
    try:
        steps = resolve(chain, np.ones(chain.shape[0]))
    except RuntimeError:  # exactly singular
        return np.inf
    slack = np.abs(1 + chain @ steps - steps).max() + 4 * np.finfo(np.float64).eps * steps.max()
    return float(steps.max() / (1 - slack)) if slack < 0.5 and steps.min() > 0 else np.inf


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


def closed_classes(chain: Sparse) -> tuple[Ints, Bools]:
    """Each state's class, and whether the chain never leaves it. No entry may be repeated."""
    count, component = csgraph.connected_components(chain, connection="strong")
    edges = chain.tocoo()
    is_open = np.zeros(count, dtype=np.bool_)
    is_open[component[edges.row[component[edges.row] != component[edges.col]]]] = True
    is_open[component[chain.sum(axis=1) < 1 - _ENDS]] = True
    return component, ~is_open[component]


def _endless_loops(chain: Sparse, rewards: Floats) -> tuple[Bools, Floats]:
    """The states in closed classes, and for each the sign of its reward in the long run."""
    chain = chain.copy()
    chain.sum_duplicates()  # SciPy's search for components can loop for ever on a repeated entry
    chain.eliminate_zeros()
    component, caught = closed_classes(chain)
    count = int(component.max()) + 1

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
