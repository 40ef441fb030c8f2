"""The time limit and the progress reports of one solve."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """What a `progress=` callback is told."""

    fraction: float
    """A guess at the share of the work done, from 0 to 1."""
    gap: float
    """The current estimate of the widest error. It may be infinite."""
    seconds: float


class OutOfTime(Exception):
    """Unwinds a search, whose driver then certifies what it has."""


class Budget:
    def __init__(
        self, time_limit: float | None = None, listener: Callable[[Progress], None] | None = None
    ) -> None:
        self.time_limit = time_limit
        self._started = time.perf_counter()
        self._deadline = math.inf if time_limit is None else self._started + time_limit
        self._listener = listener
        self._first_gap = math.inf
        self._fraction = 0.0

    def check(self) -> None:
        if time.perf_counter() > self._deadline:
            raise OutOfTime

    def report(self, fraction: float, gap: float) -> None:
        if self._listener is not None:
            self._fraction = min(max(self._fraction, fraction), 1.0)
            self._listener(Progress(self._fraction, gap, time.perf_counter() - self._started))

    def report_gap(self, gap: float, goal: float) -> None:
        """Progress is the share of the digits gained since the first finite gap."""
        if self._listener is None:
            return
        if self._first_gap == math.inf:
            self._first_gap = gap
        if 0 < goal < min(gap, self._first_gap) and max(gap, self._first_gap) < math.inf:
            first = math.log(self._first_gap)
            self.report((first - math.log(gap)) / (first - math.log(goal)), gap)
        else:
            self.report(0.0, gap)
