"""Run serial kernels side by side.

Numba's own threading layers abort after a fork or under concurrent callers; plain threads around
kernels that release the GIL do neither.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import numba

Result = TypeVar("Result")

MIN_SHARE = 100_000
"""Work, in matrix entries, below which waking a thread costs more than it saves."""

_sharers = 1.0


def thread_count() -> int:
    """This process's share of the cores available, or `NUMBA_NUM_THREADS` where it is set."""
    return int(numba.config.NUMBA_NUM_THREADS / _sharers) or 1  # type: ignore[attr-defined]


@contextmanager
def sharing_cores(processes: float) -> Iterator[None]:
    """While so many processes work on the same cores."""
    global _sharers
    before, _sharers = _sharers, 1.0 if "NUMBA_NUM_THREADS" in os.environ else processes
    try:
        yield
    finally:
        _sharers = before


class _SerialBlas:
    """Holds BLAS to one thread. The limit is the whole process's, so the last to leave lifts it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._limit, self._users = threading.Lock(), ExitStack(), 0

    def __enter__(self) -> None:
        from threadpoolctl import OpenBLASController, threadpool_limits

        with self._lock:
            if not self._users:
                # Only the thread that set a limit may lift it, until that thread lets go.
                self._limit.callback(OpenBLASController.clear_controlling_thread)
                self._limit.callback(threadpool_limits(1, "blas").restore_original_limits)
                OpenBLASController.clear_controlling_thread()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users = max(self._users - 1, 0)  # a fork may have reset the count
            if not self._users:
                self._limit.close()


@cache
def _pool() -> ThreadPoolExecutor:
    """The caller is one more thread."""
    return ThreadPoolExecutor(max(numba.config.NUMBA_NUM_THREADS - 1, 1), "banach")  # type: ignore[attr-defined]


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.reset)


def even_cuts(count: int, work: int) -> list[int]:
    """Cut `range(count)` into a part per thread, or fewer if the whole is little `work`."""
    if work < 2 * MIN_SHARE:
        return [0, count]
    parts = max(1, min(thread_count(), count, work // MIN_SHARE))
    return [count * part // parts for part in range(parts + 1)]


def side_by_side(task: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """`task(item)` for each item, on a thread of its own."""
    return in_parallel(lambda k, _: task(items[k]), list(range(len(items) + 1)))


def in_parallel(task: Callable[..., Result], cuts: list[int], *arguments: Any) -> list[Result]:
    """`task(begin, end, *arguments)` for each part between the cuts. Tasks must not nest."""
    if len(cuts) == 2:
        return [task(cuts[0], cuts[1], *arguments)]
    first, *others = pairwise(cuts)
    waiting: list[Callable[[], Result]] = []
    for part in others:
        try:
            waiting.append(_pool().submit(task, *part, *arguments).result)
        except RuntimeError:  # a pool takes no work once the main thread has ended
            waiting.append(partial(task, *part, *arguments))
    return [task(*first, *arguments), *(result() for result in waiting)]
