"""How the package uses Numba: a few decorators, and a disk cache that cannot go stale.

- `kernel`: a compiled function, called from Python or from kernels in its own file.
- `routine`: a compiled function that only kernels call, from any file.
- `inlined`: a small function for kernels in any file. From Python it runs as Python.
- `struct`: a NamedTuple of arrays whose methods are `inlined`. A kernel that calls
  `tracker.advance(...)` is compiled once for each class of tracker, and still caches.

Numba notices edits only to a kernel's own file. So each cache entry is also named after a digest
of every file that holds inlined code. Several processes may fill the cache at once.
"""

import hashlib
import inspect
import logging
import re
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import caching, cgutils, event, types
from numba.core.typing import templates
from numba.extending import intrinsic, overload, register_jitable

from nonmarkov.progress import record_compile_time

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

signed = cast("Callable[[Any], int]", np.int64)
"""In a kernel, `int` would leave a small unsigned number as it is."""

log = logging.getLogger("nonmarkov")

# Without the runtime (`_nrt`) nothing can be allocated, and no array is reference-counted. The
# counting is atomic, and would cost more than a whole step of Q-learning.
_INLINED = {"forceinline": True, "_nrt": False, "error_model": "numpy"}


@cache
def _digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    shared = re.compile(rb"^@(inlined|struct|routine)\b|^_INLINED", re.MULTILINE)
    return hashlib.sha256(b"".join(filter(shared.search, sources))).hexdigest()[:12]


class _FilePerSignature(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Numba numbers its files through an index, and two processes can take the same number."""

    def _name_for(self, key: Any) -> Any:
        described = repr((key, self._source_stamp, self._version)).encode()
        return self._data_name(int(hashlib.sha256(described).hexdigest()[:15], 16))

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name_for(key), (key, data))

    def load(self, key: Any) -> Any:
        try:
            stored_key, data = self._load_data(self._name_for(key))
        except OSError:
            return None
        return data if stored_key == key else None


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """`kernel`, with further options for `numba.njit`."""

    def decorate(function: Function) -> Function:
        function.__qualname__ += f"_{_digest()}"
        compiled = numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
        if not numba.config.DISABLE_JIT:
            compiled._cache._cache_file.__class__ = _FilePerSignature
        return cast("Function", compiled)

    return decorate


def kernel(function: Function) -> Function:
    return kernel_with()(function)


def routine(function: Function) -> Function:
    """A kernel that allocates nothing and that only kernels call. It compiles much faster."""
    return kernel_with(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def inlined(function: Function) -> Function:
    return cast("Function", register_jitable(**_INLINED)(function))


_methods: dict[str, dict[type, Callable[..., Any]]] = {}


def struct(cls: Class) -> Class:
    """Methods of the same name must have the same parameters in every struct."""
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            if name not in _methods:
                _methods[name] = {}
                _declare_method(name, inspect.signature(method))
            _methods[name][cls] = method
    return cls


def _declare_method(name: str, signature: inspect.Signature) -> None:
    def choose(self: Any, *arguments: Any) -> Callable[..., Any] | None:
        return _methods[name].get(self.instance_class)

    choose.__signature__ = signature  # type: ignore[attr-defined]
    # What `overload_method` does, except that it would claim the name in every NamedTuple there is.
    general = templates.make_overload_method_template(types.BaseNamedTuple, name, choose, "never")

    def resolve(self: Any, owner: Any, attribute: str) -> Any:
        is_ours = owner.instance_class in _methods[name]
        return general._resolve(self, owner, attribute) if is_ours else None

    templates.infer_getattr(type(general)(general.__name__, (general,), {"_resolve": resolve}))
    overload(choose, strict=False, jit_options=_INLINED)(choose)


def prefetch(array: Any, index: Any) -> None:
    """Starts to load `array[index]` into the cache. Any index is safe."""


def _type_prefetch(context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        int32 = cgutils.int32_t
        declaration = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        hint = cgutils.get_or_insert_function(builder.module, declaration, "llvm.prefetch.p0")
        builder.call(hint, [address, int32(0), int32(3), int32(1)])  # read, keep, data
        return context.get_dummy_value()

    return types.void(array, types.uintp), generate


_prefetch = intrinsic(_type_prefetch)
overload(prefetch, strict=False, jit_options=_INLINED)(
    lambda array, index: lambda array, index: _prefetch(array, index)
)


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("nonmarkov.") and not self.announced:
            self.announced = True
            log.info("Compiling for this machine. Later runs reuse the result.")

    def on_end(self, ended: Any) -> None:
        pass


class _Stopwatch(event.Listener):  # type: ignore[misc]
    """Keeps compiling, and loading what was compiled, out of search budgets."""

    depth = 0  # Numba's lock nests, and threads wait for it.
    began = 0.0
    counting = threading.Lock()

    def on_start(self, started: Any) -> None:
        with self.counting:
            if self.depth == 0:
                self.began = time.monotonic()
            self.depth += 1

    def on_end(self, ended: Any) -> None:
        with self.counting:
            self.depth -= 1
            if self.depth == 0:
                record_compile_time(time.monotonic() - self.began)


event.register("numba:compile", _Announcer())
event.register("numba:compiler_lock", _Stopwatch())
