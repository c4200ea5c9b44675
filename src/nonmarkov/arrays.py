"""Names for the array types used throughout, and arrays that threads can write to."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = Any  # a scipy.sparse.csr_array; SciPy ships no types

MOST_EXACT = 2**53
"""Whole numbers up to this size are the same as floats."""
_CACHE_LINES = 128


def unshared(shape: int | tuple[int, ...], dtype: Any, fill: Any = 0) -> NDArray[Any]:
    """A new array with cache lines of its own. Threads that write to one line stall each other."""
    size = shape if isinstance(shape, int) else math.prod(shape)
    margin = _CACHE_LINES // np.dtype(dtype).itemsize
    array = np.zeros(size + 2 * margin, dtype=dtype)[margin:-margin].reshape(shape)
    if np.any(fill):
        array[...] = fill
    return array
