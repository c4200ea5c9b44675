"""The chain over (node, hidden state) pairs, solved without being built.

Gauss-Seidel sweeps follow the controller's own order, and GMRES removes the slow modes that a
discount near 1 leaves. A solution's residual is at most `precision` (1 - gamma) of its size, or as
small as float64 allows.
"""

from collections.abc import Callable

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.discovery.controllers import kernels
from nonmarkov.discovery.controllers.beliefs import check
from nonmarkov.discovery.controllers.layout import Layout
from nonmarkov.progress import Deadline

_ROUNDING = 2e-15
_FEWEST_SWEEPS = 4
_CELLS_PER_CALL = 10_000
_MOST_CELLS_PER_CALL = 20_000_000
_BASIS = 24
_MOST_BASIS_CELLS = 40_000_000

Sweep = Callable[[Floats, float, int], Floats]
"""From a guess, the weight of the constant term and a number of sweeps to the next guess."""


def values_of(
    layout: Layout,
    blocks: Ints,
    actions: Ints,
    edges: Ints,
    guess: Floats,
    precision: float,
    deadline: Deadline | None,
) -> Floats:
    """The return from each pair, [node, place]."""
    scratch = kernels.scratch_for(layout)

    def sweep(start: Floats, pay: float, sweeps: int) -> Floats:
        values = start.reshape(guess.shape).copy()
        kernels.sweep_values(layout, blocks, actions, edges, pay, values, values, sweeps, scratch)
        return values.ravel()

    return _solve(sweep, guess, precision * (1 - layout.gamma), deadline)


def visits_of(
    layout: Layout,
    blocks: Ints,
    moves: tuple[Ints, Floats, Ints],
    start: int,
    guess: Floats,
    precision: float,
    deadline: Deadline | None,
) -> Floats:
    """The discounted number of visits to each pair. `moves` is as `sweep_flows` takes them."""
    scratch, (source, visits, first) = kernels.scratch_for(layout), np.zeros((3, *guess.shape))
    kernels.sweep_flows(layout, blocks, *moves, guess, 0.0, first, visits, 1, scratch)

    def sweep(flow: Floats, weight: float, sweeps: int) -> Floats:
        waiting, source[start] = flow.reshape(guess.shape).copy(), weight * layout.start
        kernels.sweep_flows(layout, blocks, *moves, source, 1.0, waiting, visits, sweeps, scratch)
        return waiting.ravel()

    leak = 1 - moves[1].sum(axis=1).max()
    sweep(_solve(sweep, first, precision * leak, deadline), 1.0, 1)
    return np.asarray(np.maximum(visits, 0))


def _solve(sweep: Sweep, guess: Floats, tolerance: float, deadline: Deadline | None) -> Floats:
    solution, before = guess.ravel(), np.inf
    sweeps = max(_FEWEST_SWEEPS, min(_CELLS_PER_CALL // guess.size, 32))
    while True:
        check(deadline)
        swept = sweep(solution, 1.0, sweeps)
        residual = swept - solution
        left, size = float(np.linalg.norm(residual)), float(np.linalg.norm(swept))
        wanted = max(tolerance, _ROUNDING) * sweeps * size
        if not left > wanted:
            return swept.reshape(guess.shape)
        if left > before / 4 and sweeps * guess.size < _MOST_CELLS_PER_CALL:
            sweeps, solution, before = 2 * sweeps, swept, np.inf
        else:
            step = _gmres(sweep, sweeps, residual / left, 0.5 * wanted / left, deadline)
            solution, before = solution + left * step, left


def _gmres(
    sweep: Sweep, sweeps: int, residual: Floats, wanted: float, deadline: Deadline | None
) -> Floats:
    """One cycle, for a residual of norm 1. SciPy's costs more than the sweeps of small chains."""
    most = min(_BASIS, max(_MOST_BASIS_CELLS // len(residual), 2))
    basis, hessenberg = np.empty((most + 1, len(residual))), np.zeros((most + 1, most))
    basis[0], normal = residual, np.ones(most + 1)
    for k in range(most):
        check(deadline)
        image, known = sweep(basis[k], 0.0, sweeps), basis[: k + 1]
        overlap = known @ image
        image -= overlap @ known
        length = float(np.linalg.norm(image))
        hessenberg[: k + 1, k], hessenberg[k + 1, k] = -overlap, -length
        hessenberg[k, k] += 1
        if length < 1e-14:
            break
        basis[k + 1] = image / length
        # The least residual is 1 over the norm of this vector, which is normal to the columns.
        normal[k + 1] = normal[: k + 1] @ hessenberg[: k + 1, k] / length
        if np.linalg.norm(normal[: k + 2]) * wanted > 1:
            break
    weights = np.linalg.lstsq(hessenberg[: k + 2, : k + 1], np.eye(k + 2)[0])[0]
    step: Floats = weights @ basis[: k + 1]
    return step
