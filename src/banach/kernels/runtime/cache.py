"""Numba's cache on disk, made safe to share between processes and to keep read-only."""

import hashlib
import inspect
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import llvmlite  # type: ignore[import-untyped]
import numpy as np
from numba.core import caching, config

_caching: Any = caching  # its stubs leave out what a subclass needs
_UNREADABLE = (OSError, EOFError, pickle.UnpicklingError)
_CHANGED = (AttributeError, TypeError)  # by a version of Numba with other internals
_SETTINGS = "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "USING_SVML"

# In order: NUMBA_CACHE_DIR, beside the source, the user's own. Each stands only if it is writable.
_WRITABLE = _caching.CompileResultCacheImpl._locator_classes
_READABLE: list[Any] = [
    type(locator.__name__, (locator,), {"ensure_cache_path": lambda _: None})
    for locator in _WRITABLE[:2]
]


class _Files(_caching.IndexDataCacheFile):  # type: ignore[misc]
    """One kernel's index, and a file of machine code for each signature and processor."""

    def load(self, key: Any) -> Any:
        with suppress(*_UNREADABLE):
            return super().load(key)

    def save(self, key: Any, data: Any) -> None:
        # Numba takes the next free number, and writes the index first. So of two processes that
        # save at once, one's index can name the other's code, or that of an older source, for good.
        identity = repr((key, self._source_stamp, self._version)).encode()
        name = self._data_name(int.from_bytes(hashlib.sha256(identity).digest()[:8]))
        self._save_data(name, data)
        index = {}
        with suppress(*_UNREADABLE):
            index = self._load_index()
        self._save_index(index | {key: name})  # an entry lost in a race is only compiled again


class _Implementation(_caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*_WRITABLE, *_READABLE)


class KernelCache(_caching.FunctionCache):  # type: ignore[misc]
    """Writes to the first folder that allows it, and reads the first folder even if it does not."""

    _impl_class = _Implementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        names = self._impl.filename_base, self._impl.locator.get_source_stamp()
        self._cache_file = _Files(self.cache_path, *names)
        locators = (kind.from_function(function, inspect.getfile(function)) for kind in _READABLE)
        first = next(filter(None, locators), self._impl.locator).get_cache_path()
        self._read_only = _Files(first, *names) if first != self.cache_path else None

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba's key has its own version and the processor, but not these."""
        settings = repr([getattr(config, name, None) for name in _SETTINGS])
        return (
            super()._index_key(signature, codegen),
            settings,
            np.__version__,
            llvmlite.__version__,
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(*_CHANGED):
            return super().load_overload(signature, context)

    def _load_overload(self, signature: Any, context: Any) -> Any:
        if self._read_only is not None:
            found = self._read_only.load(self._index_key(signature, context.codegen()))
            if found is not None:
                return self._impl.rebuild(context, found)
        return super()._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, *_CHANGED):  # a read-only or full disk costs time, and nothing else
            super().save_overload(signature, compiled)


def is_writable() -> bool:
    """Whether there is anywhere to keep what is compiled now."""
    return any(locator.from_function(is_writable, __file__) for locator in _WRITABLE)
