"""A clock that stands still while kernels are compiled, or loaded from the cache."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event


@contextmanager
def working_clock() -> Iterator[Callable[[], float]]:
    """Gives a function that returns the seconds so far."""
    events: Any = event
    began = time.perf_counter()
    with events.install_listener("numba:compiler_lock", events.TimingListener()) as timer:
        yield lambda: time.perf_counter() - began - (timer.duration if timer.done else 0.0)
