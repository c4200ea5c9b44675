"""Growing arrays of records, for kernels that cannot allocate."""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from nonmarkov.compiling import kernel_with

Records: TypeAlias = NDArray[Any]

entry_point = kernel_with(_nrt=False, no_cfunc_wrapper=True)
"""A kernel that allocates nothing, so that its many array arguments are not reference-counted."""
routine = kernel_with(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)
"""The same for other kernels to call, and never Python. It compiles much faster."""
view = kernel_with(inline="always")
"""For a function that returns a slice, which Numba refuses of `inlined` and `routine`."""

# Numba compiles a callee again for each constant or narrow integer that it is passed. These casts
# prevent that.
wide: Callable[[Any], int] = cast("Any", np.int64)
flag: Callable[[Any], bool] = cast("Any", np.bool_)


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
