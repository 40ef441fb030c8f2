"""The one place where compilation options are set."""

import inspect
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.dispatcher import Dispatcher

from banach.kernels.arrays import Floats, Indices
from banach.kernels.runtime.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Counting references to array arguments costs a helper more than its own work on a short row.
_INLINED = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}


def _borrowed_code(function: Callable[..., Any]) -> int:
    """A checksum of the other files whose kernels this one's file has imported, and of theirs."""
    imported = list(function.__globals__.values())
    for module in [name for name in imported if isinstance(name, ModuleType)]:
        imported += vars(module).values() if module.__name__.startswith("banach.") else ()
    others = [name.py_func for name in imported if isinstance(name, Dispatcher)]
    stamps = {
        (_checksum(other.__code__.co_filename), other.__qualname__)
        for other in others
        if other.__module__ != function.__module__
    }
    return zlib.crc32(repr(sorted(stamps)).encode())


@cache
def _checksum(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())


def _compile(function: Function, **options: Any) -> Function:
    # Numba's cache watches only a kernel's own file, but it does go by the kernel's name.
    function.__qualname__ += f"_{_borrowed_code(function):08x}"
    njit: Any = numba.njit
    compiled = njit(**_OPTIONS, **options)(function)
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
    return _compile(function, fastmath={"reassoc", "contract"})


def helper(function: Function) -> Function:
    """A small function that only kernels call. It is inlined, and makes no arrays."""
    return _compile(function, fastmath=False, **_INLINED)


def vector_helper(function: Function) -> Function:
    """A helper whose sums may be reordered and fused, whatever its caller allows."""
    return _compile(function, fastmath={"reassoc", "contract"}, **_INLINED)


def subroutine(function: Function) -> Function:
    """A larger function that only kernels call. It is compiled once, and makes no arrays."""
    return _compile(function, fastmath=False, no_cpython_wrapper=True, _nrt=False)


def vector_subroutine(function: Function) -> Function:
    """A subroutine whose sums may be reordered and fused."""
    return _compile(function, fastmath=_reordered(True), no_cpython_wrapper=True, _nrt=False)


def inlined(function: Callable[..., Any], /, reorder: bool = False, careful: bool = False) -> Any:
    """A helper that is made at run time.

    If `careful`, it may make arrays, and a bad index, a division by 0 or an unset variable raises.
    """
    njit: Any = numba.njit
    checks: dict[str, Any] = {}
    if careful:
        from banach.kernels.runtime.strict import StrictCompiler

        checks = {"boundscheck": True, "error_model": "python", "pipeline_class": StrictCompiler}
    options = _OPTIONS | _INLINED | {"_nrt": careful, "fastmath": _reordered(reorder)} | checks
    return njit(**options)(function)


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
        njit: Any = numba.njit
        return cast(Function, njit(**_OPTIONS, fastmath=_reordered(reorder))(copy))
    copy.__qualname__ += f"_{key}"
    copy.__globals__.update(dict.fromkeys(names))  # the key covers them, so no file is read
    compiled = _compile(copy, fastmath=_reordered(reorder))
    copy.__globals__.update(names)
    return cast(Function, compiled)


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
