"""The one place where compilation options are set."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from types import FunctionType
from typing import Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba.core import event
from numba.core.dispatcher import Dispatcher

from banach.kernels.arrays import Floats, Indices
from banach.kernels.runtime.sources import source_checksum

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit
_install_listener: Any = event.install_listener
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Counting references to array arguments costs a helper more than its own work on a short row.
_INLINED = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
_EXAMPLES = {bool: False, int: 0, float: 0.0, Floats: np.empty(0), Indices: np.empty(0, np.uint32)}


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
    """A `light_kernel` from a `filled` copy of `template`.

    It is cached only under a `key`, which must stand for all that those names hold.
    """
    copy: Any = filled(template, names)
    options = {"fastmath": _reordered(reorder), "_nrt": False}
    if key is None:
        return cast(Function, _njit(**_OPTIONS, **options)(copy))
    copy.__qualname__ += f"_{key}"
    return cast(Function, _compile(copy, **options))


def _reordered(reorder: bool) -> set[str] | bool:
    return {"reassoc", "contract"} if reorder else False


def prepare(*kernels: Any, tuples: Sequence[type] = ()) -> None:
    """Load or compile kernels ahead of their first call, for the types that they declare.

    `tuples` are the named tuples that they name in quotes.
    """
    names = {kind.__name__: kind for kind in tuples}

    def examples(declaring: Any) -> list[Any]:
        hints = get_type_hints(declaring, None, names)
        hints.pop("return", None)
        return [_EXAMPLES[x] if x in _EXAMPLES else x(*examples(x)) for x in hints.values()]

    for compiled in kernels:
        if isinstance(compiled, Dispatcher):  # it is not, with NUMBA_DISABLE_JIT
            compiled.compile(tuple(map(numba.typeof, examples(compiled.py_func))))


class _CompileListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def on_start(self, event: event.Event) -> None:
        if event.data["dispatcher"].stats.cache_path:  # a user's own functions are not kept
            self._callback()

    def on_end(self, event: event.Event) -> None:
        pass


def on_compile(callback: Callable[[], None]) -> AbstractContextManager[Any]:
    """Call back whenever a kernel is not in the cache and has to be compiled."""
    return _install_listener("numba:compile", _CompileListener(callback))  # type: ignore[no-any-return]


@contextmanager
def working_clock() -> Iterator[Callable[[], float]]:
    """Gives a function that returns the seconds so far, less those of compiling and loading."""
    began = time.perf_counter()
    with _install_listener("numba:compiler_lock", event.TimingListener()) as timer:  # type: ignore[no-untyped-call]
        yield lambda: time.perf_counter() - began - (timer.duration if timer.done else 0.0)
