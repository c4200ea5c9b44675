"""Symmetric Gauss-Seidel sweeps as a preconditioner, at about the cost of one plain product.

With self-loops summed, a chain's system is I - L - U, where L and U are strictly triangular. Then
(I - L)⁻¹ (I - L - U) (I - U)⁻¹ v = t + (I - L)⁻¹ (v - t), with t = (I - U)⁻¹ v (Eisenstat).
Nothing here is trusted: the caller checks the residual.
"""

from typing import Any

import numpy as np
from scipy.sparse import linalg

from nonmarkov.arrays import Floats, Ints, Sparse
from nonmarkov.compiling import kernel_with

_EDGE = np.dtype([("state", np.uint32), ("successor", np.uint32), ("weight", np.float64)])


@kernel_with(_nrt=False)
def _split(offsets: Ints, successors: Ints, weights: Floats, repeats: Floats, edges: Any) -> Any:
    """Lists L from the front of `edges` and U from the back. Returns where each stops."""
    front, back = 0, len(edges) - 1
    for state in range(len(repeats)):
        leaving = 1.0
        for entry in range(offsets[state], offsets[state + 1]):
            leaving -= weights[entry] * (successors[entry] == state)
        repeats[state] = 1 / leaving
        for entry in range(offsets[state], offsets[state + 1]):
            successor = successors[entry]
            edge = edges[front if successor < state else back]
            edge.state, edge.successor = state, successor
            edge.weight = weights[entry] * repeats[state]
            front += successor < state
            back -= successor > state
    return front, back + 1


@kernel_with(_nrt=False)
def _sweep(edges: Any, values: Floats) -> None:
    """One loop over edges, since the processor would guess the end of each short row wrongly."""
    for index in range(len(edges)):
        edge = edges[index]
        values[edge.state] += edge.weight * values[edge.successor]


class SweptSystem:
    """x = source + chain @ x, for Krylov methods."""

    def __init__(self, chain: Sparse) -> None:
        self._repeats, edges = np.empty(chain.shape[0]), np.empty(chain.nnz, dtype=_EDGE)
        offsets, successors = chain.indptr.astype(np.int64), chain.indices.astype(np.int32)
        front, back = _split(offsets, successors, chain.data, self._repeats, edges)
        self._lower, self._upper = edges[:front], edges[back:]

    def solve(self, method: Any, source: Floats, **options: Any) -> tuple[Floats, int]:
        """What `method`, one of SciPy's, returns."""
        source = source * self._repeats
        _sweep(self._lower, source)
        system = linalg.LinearOperator((len(source),) * 2, self._times, dtype=np.float64)
        solution, status = method(system, source, **options)
        _sweep(self._upper, solution)
        return solution, status

    def _times(self, vector: Floats) -> Floats:
        swept = vector.copy()
        _sweep(self._upper, swept)
        rest = vector - swept
        _sweep(self._lower, rest)
        rest += swept
        return rest
