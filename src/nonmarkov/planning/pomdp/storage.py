"""Growing arrays of records, for kernels that cannot allocate."""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from nonmarkov.compiling import kernel_with

Records: TypeAlias = NDArray[Any]

entry_point = kernel_with(_nrt=False, no_cfunc_wrapper=True)
"""A kernel that allocates nothing, so that its many array arguments are not reference-counted."""
pasted = kernel_with(inline="always")
"""Compiled only as a part of its caller. So it may return a slice, and its callees are not
optimised once more on its account."""

flag = cast("Callable[[Any], bool]", np.bool_)
"""Numba compiles a callee again for each constant that it is passed. This and `signed` stop it."""


def record(**fields: Any) -> np.dtype[Any]:
    """A type whose fields read as attributes, compiled or not."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def with_room(array: Records, used: int, spare: int) -> Records:
    """`array` if `spare` more items fit after the first `used`, and otherwise a longer copy."""
    if used + spare <= len(array):
        return array
    longer = np.zeros((2 * (used + spare), *array.shape[1:]), dtype=array.dtype)
    longer[:used].view(np.uint8)[:] = array[:used].view(np.uint8)  # records copy slowly
    return longer
