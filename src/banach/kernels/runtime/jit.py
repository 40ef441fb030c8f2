"""The one place where compilation options are set."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.dispatcher import Dispatcher

from banach.kernels.arrays import Floats, Indices
from banach.kernels.runtime.sources import source_checksum

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Counting references to array arguments costs a helper more than its own work on a short row.
_INLINED = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}


def _compile(function: Function, **options: Any) -> Function:
    compiled = _njit(**_OPTIONS, **options)(function)
    with suppress(Exception):  # without its source or Numba's internals, a kernel runs uncached
        from banach.kernels.runtime.cache import KernelCache

        # The name tells versions apart on disk, and in the machine code of their callers.
        function.__qualname__ += f"_{source_checksum(function.__code__.co_filename)}"
        compiled._cache = KernelCache(function)  # what `cache=True` does with Numba's own class
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile on first call, keeping strict floating-point order. Releases the GIL."""
    return _compile(function)


def light_kernel(function: Function) -> Function:
    """A kernel that makes no arrays, and so is quicker to call: it counts no references."""
    return _compile(function, _nrt=False)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered and fused, so that they vectorise."""
    return _compile(function, fastmath=_reordered(True))


def helper(function: Function) -> Function:
    """A small function that only kernels call. It is inlined, and makes no arrays."""
    return _compile(function, fastmath=False, **_INLINED)


def vector_helper(function: Function) -> Function:
    """A helper whose sums may be reordered and fused, whatever its caller allows."""
    return _compile(function, fastmath=_reordered(True), **_INLINED)


def subroutine(function: Function) -> Function:
    """A larger function that only kernels call. It is compiled once, and makes no arrays."""
    return _compile(function, fastmath=False, no_cpython_wrapper=True, _nrt=False)


def vector_subroutine(function: Function) -> Function:
    """A subroutine whose sums may be reordered and fused."""
    return _compile(function, fastmath=_reordered(True), no_cpython_wrapper=True, _nrt=False)


def inlined(function: Callable[..., Any], /, reorder: bool = False, **options: Any) -> Any:
    """A helper that is made at run time, with any other `options` of `numba.njit`."""
    return _njit(**_OPTIONS | _INLINED | options, fastmath=_reordered(reorder))(function)


def filled(template: Callable[..., Any], names: dict[str, Any]) -> Callable[..., Any]:
    """A plain copy of `template` that sees other global names."""
    return FunctionType(template.__code__, template.__globals__ | names)


def specialised(
    template: Function, names: dict[str, Any], key: str | None, reorder: bool = False
) -> Function:
    """A kernel from a `filled` copy of `template`.

    It is cached only under a `key`, which must stand for all that those names hold.
    """
    copy: Any = filled(template, names)
    if key is None:
        return cast(Function, _njit(**_OPTIONS, fastmath=_reordered(reorder))(copy))
    copy.__qualname__ += f"_{key}"
    return cast(Function, _compile(copy, fastmath=_reordered(reorder)))


def _reordered(reorder: bool) -> set[str] | bool:
    return {"reassoc", "contract"} if reorder else False


def prepare(*kernels: Any) -> None:
    """Load or compile kernels ahead of their first call, for the types that they declare."""
    types = {
        bool: numba.boolean,
        int: numba.int64,
        float: numba.float64,
        Floats: numba.float64[::1],
        Indices: numba.uint32[::1],
    }
    for compiled in kernels:
        if isinstance(compiled, Dispatcher):  # it is not, with NUMBA_DISABLE_JIT
            declared = inspect.signature(compiled.py_func).parameters.values()
            compiled.compile(tuple(types[parameter.annotation] for parameter in declared))


class _CompileListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def on_start(self, event: event.Event) -> None:
        if event.data["dispatcher"].stats.cache_path:  # a user's own functions are not kept
            self._callback()

    def on_end(self, event: event.Event) -> None:
        pass


@contextmanager
def on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call back whenever a kernel is not in the cache and has to be compiled."""
    install: Any = event.install_listener
    with install("numba:compile", _CompileListener(callback)):
        yield
