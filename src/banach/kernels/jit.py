"""The one place where compilation options are set."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Counting references to array arguments costs a helper more than its own work on a short row.
_INLINED = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}


def _compile(function: Function, **options: Any) -> Function:
    njit: Any = numba.njit
    try:
        return cast(Function, njit(cache=True, **_OPTIONS, **options)(function))
    except RuntimeError:  # a read-only install with nowhere to keep the cache
        return cast(Function, njit(**_OPTIONS, **options)(function))


def kernel(function: Function) -> Function:
    """Compile on first call, keeping strict floating-point order. Releases the GIL."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered and fused, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract"})


def helper(function: Function) -> Function:
    """A small function that only kernels call. It is inlined, and makes no arrays."""
    return _compile(function, fastmath=False, **_INLINED)


def vector_helper(function: Function) -> Function:
    """A helper whose sums may be reordered and fused, whatever its caller allows."""
    return _compile(function, fastmath={"reassoc", "contract"}, **_INLINED)


class _CompileListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def on_start(self, event: event.Event) -> None:
        self._callback()

    def on_end(self, event: event.Event) -> None:
        pass


@contextmanager
def on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call back whenever a kernel is not in the cache and has to be compiled."""
    install: Any = event.install_listener
    with install("numba:compile", _CompileListener(callback)):
        yield
