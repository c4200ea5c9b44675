"""Calls from a kernel to heavy code that is compiled only once.

A kernel is compiled again for each kind of sampler and tracker, and with it all that it calls, at
a cost that grows with the structs that it passes on. A pinned struct is copied to memory instead,
beside the address of a routine that works on it. The caller sees one small array.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload

from nonmarkov.arrays import Ints
from nonmarkov.calling import compiled_handle, python_handle
from nonmarkov.compiling import kernel_with

_NUMBERS = (types.int64,) * 3


def pinned(entry: Any, held: Any) -> Ints:
    """A handle for `call_pinned`. It keeps `held` alive, and shares its arrays.

    `entry(box, first, second, third)` is a `routine` that takes whole numbers, finds `held` in
    `box[0]`, and returns a float. `held` must hold no Booleans, which memory stores differently.
    """
    if numba.config.DISABLE_JIT:
        return python_handle(partial(entry, [held]))
    kind = numba.typeof(held)
    entry.compile(parameters := (types.CPointer(kind), *_NUMBERS))
    code, context = entry.overloads[parameters], cpu_target.target_context
    assert code.signature.return_type == types.float64
    words = (ctypes.c_size_t * (2 + context.get_abi_sizeof(context.get_value_type(kind)) // 8))()
    words.kept = held, code
    handle = np.frombuffer(words, dtype=np.uintp)
    handle[0] = compiled_handle(code)[0]
    _copy(held, handle[1:].ctypes.data)
    return handle


def _type_store(context: Any, held: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, address = arguments
        builder.store(value, builder.inttoptr(address, value.type.as_pointer()))
        return context.get_dummy_value()

    return types.void(held, types.intp), generate


_store = intrinsic(_type_store)


@kernel_with(_nrt=False)
def _copy(held: Any, address: int) -> None:
    _store(held, address)


def call_pinned(handle: Ints, first: int, second: int, third: int) -> float:
    entry: Callable[..., float] = ctypes.cast(int(handle[0]), ctypes.py_object).value
    return entry(first, second, third)


def _type_call(context: Any, code: Any, box: Any, first: Any, second: Any, third: Any) -> Any:
    parameters = (types.voidptr, *_NUMBERS)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code, box, *numbers = arguments
        convention = context.call_conv
        pointer = convention.get_function_type(types.float64, parameters).as_pointer()
        passed = [builder.inttoptr(box, context.get_value_type(types.voidptr)), *numbers]
        status, result = convention.call_function(
            builder, builder.inttoptr(code, pointer), types.float64, parameters, passed
        )
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(types.uintp, types.intp, *_NUMBERS), generate


_call = intrinsic(_type_call)
overload(call_pinned, strict=False, jit_options={"_nrt": False})(
    lambda handle, first, second, third: (
        lambda handle, first, second, third: _call(
            handle[0], np.intp(handle.ctypes.data) + 8, first, second, third
        )
    )
)
