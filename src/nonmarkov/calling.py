"""Calls from a cached kernel to a function that is known only at run time.

Passing a function to a kernel would compile the kernel again in every process. A handle is a
one-element array that holds the function's address and keeps it alive. Exceptions pass through.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic, overload

from nonmarkov.arrays import Ints

OUTCOME = types.Tuple((types.float64, types.float64, types.boolean))
"""What a compiled function returns: observation, reward, terminated."""


def python_handle(function: Callable[[int, int], None]) -> Ints:
    return _viewed(ctypes.py_object(function))


def _viewed(pointer: Any) -> Ints:
    return np.frombuffer(pointer, dtype=np.uintp)


def call_python(handle: Ints, first: int, second: int) -> None:
    ctypes.cast(int(handle[0]), ctypes.py_object).value(int(first), int(second))


def _type_call_python(context: Any, address: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        numbers = [python.long_from_longlong(number) for number in arguments[1:]]
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), numbers)
        for reference in (*numbers, result):
            python.decref(reference)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.void(types.uintp, types.int64, types.int64), generate


_call_python = intrinsic(_type_call_python)
overload(call_python, strict=False)(
    lambda handle, first, second: (
        lambda handle, first, second: _call_python(handle[0], first, second)
    )
)


def compiled_handle(compiled: Any) -> Ints:
    """From one of a Numba function's `overloads`, which must return `OUTCOME`."""
    address = ctypes.c_size_t(
        compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    )
    address.code = compiled  # type: ignore[attr-defined]
    return _viewed(address)


def _type_call_compiled(context: Any, address: Any, memory: Any, action: Any, rng: Any) -> Any:
    parameters = (memory, types.int64, rng)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(OUTCOME, parameters).as_pointer()
        status, result = convention.call_function(
            builder, builder.inttoptr(arguments[0], pointer), OUTCOME, parameters, arguments[1:]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return OUTCOME(types.uintp, *parameters), generate


call_compiled = intrinsic(_type_call_compiled)
"""`call_compiled(handle[0], memory, action, rng)`, in kernels only."""
