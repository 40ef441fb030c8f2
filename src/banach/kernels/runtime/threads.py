"""Run serial kernels side by side.

Numba's own threading layers abort after a fork or under concurrent callers; plain threads around
kernels that release the GIL do neither.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

import numba

Result = TypeVar("Result")

MIN_SHARE = 100_000
"""Work, in matrix entries, below which waking a thread costs more than it saves."""

_Reply = SimpleQueue[tuple[int, Any, BaseException | None]]
_Task = tuple[Callable[..., Any], tuple[Any, ...], int, _Reply]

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


class _Pool:
    """Lighter than `ThreadPoolExecutor`, whose futures cost as much as a small sweep."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.tasks: SimpleQueue[_Task] = SimpleQueue()
        self.size = 0

    def grow(self, size: int) -> None:
        while self.size < size:
            self.size += 1
            threading.Thread(target=self._serve, name="banach", daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._run(*self.tasks.get())

    @staticmethod
    def _run(task: Callable[..., Any], arguments: tuple[Any, ...], part: int, to: _Reply) -> None:
        try:
            to.put((part, task(*arguments), None))
        except BaseException as error:
            to.put((part, None, error))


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


_pool, serial_blas = _Pool(), _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)
    os.register_at_fork(after_in_child=serial_blas.reset)


def even_cuts(count: int, work: int) -> list[int]:
    """Cut `range(count)` into a part per thread, or fewer if the whole is little `work`."""
    parts = max(1, min(thread_count(), count, work // MIN_SHARE))
    return [count * part // parts for part in range(parts + 1)]


def in_parallel(task: Callable[..., Result], cuts: list[int], *arguments: Any) -> list[Result]:
    """`task(begin, end, *arguments)` for each part between the cuts. Tasks must not nest."""
    parts = len(cuts) - 1
    if parts == 1:
        return [task(cuts[0], cuts[1], *arguments)]
    _pool.grow(min(parts, max(thread_count(), 2)) - 1)
    replies: _Reply = SimpleQueue()
    for part in range(1, parts):
        _pool.tasks.put((task, (cuts[part], cuts[part + 1], *arguments), part, replies))
    results = [task(cuts[0], cuts[1], *arguments)] * parts
    for _ in range(1, parts):
        part, results[part], error = replies.get()
        if error is not None:
            raise error
    return results
