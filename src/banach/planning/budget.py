"""The time limit, Ctrl-C and the progress reports of one solve."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any, NamedTuple

_SHORT_SOLVE = 0.02
"""Seconds. A quicker solve has nothing to lose, and saves the cost of a signal handler."""


class Progress(NamedTuple):
    """What a `progress=` callback is told."""

    fraction: float
    """A guess at the share of the work done, from 0 to 1."""
    gap: float
    """The current estimate of the widest error. It may be infinite."""
    seconds: float


Listener = Callable[[Progress], None]


class Outcome(Enum):
    CONVERGED = auto()
    STOPPED = auto()
    """Short of the accuracy, as was asked: by a time limit, by Ctrl-C, or after one pass."""
    STALLED = auto()
    """The solver can do no better."""


class OutOfTime(Exception):
    """Unwinds a search, whose solver then certifies what it has."""

    outcome = Outcome.STOPPED


class Interrupts:
    """Turns the first Ctrl-C into a flag, so that a search stops where its bounds are whole."""

    def __init__(self, over_any_handler: bool) -> None:
        self.pressed = False
        self._over_any_handler, self._listening = over_any_handler, False
        self._usual: Any = None

    def listen(self) -> None:
        if not self._listening and threading.current_thread() is threading.main_thread():
            usual = signal.getsignal(signal.SIGINT)
            if usual is signal.default_int_handler or (self._over_any_handler and callable(usual)):
                self._usual = usual
                signal.signal(signal.SIGINT, self._handle)
        self._listening = True

    def restore(self) -> None:
        if self._usual is not None:
            signal.signal(signal.SIGINT, self._usual)

    def _handle(self, *arguments: Any) -> None:
        if self.pressed:
            self._usual(*arguments)
        self.pressed = True


class _Current(threading.local):
    interrupts: Interrupts | None = None


_current = _Current()


@contextmanager
def deferring_interrupts(over_any_handler: bool = False) -> Iterator[Interrupts]:
    """Within this, Ctrl-C spends every `Budget` of this thread, and a second one raises at once.

    A handler that the user has set is left alone, unless `over_any_handler`. Only the outermost
    of nested blocks learns that Ctrl-C was pressed.
    """
    own = Interrupts(over_any_handler)
    if _current.interrupts is not None:
        yield own
        return
    _current.interrupts = own
    try:
        yield own
    finally:
        _current.interrupts = None
        own.restore()


class Budget:
    """Under MPI, `agree` says whether any rank wishes to stop, so that all stop together."""

    def __init__(
        self,
        time_limit: float | None = None,
        listener: Listener | None = None,
        agree: Callable[[bool], bool] = bool,
    ) -> None:
        self.time_limit, self.listener, self.agree = time_limit, listener, agree
        self._started = time.perf_counter()
        self._first_gap = math.inf
        self._fraction = 0.0

    def spent(self) -> bool:
        """Whether the time is up, or Ctrl-C has been pressed."""
        seconds, interrupts = time.perf_counter() - self._started, _current.interrupts
        if interrupts is not None and seconds > _SHORT_SOLVE:
            interrupts.listen()
        pressed = interrupts is not None and interrupts.pressed
        return self.agree(pressed or seconds > (self.time_limit or math.inf))

    def check(self) -> None:
        if self.spent():
            raise OutOfTime

    def report(self, fraction: float, gap: float) -> None:
        if self.listener is None:
            return
        self._fraction = min(max(self._fraction, fraction), 1.0)
        try:
            self.listener(Progress(self._fraction, gap, time.perf_counter() - self._started))
        except KeyboardInterrupt:
            if _current.interrupts is None or _current.interrupts.pressed:
                raise
            _current.interrupts.pressed = True

    def report_gap(self, gap: float, goal: float) -> None:
        """Progress is the share of the digits gained since the first finite gap."""
        if self.listener is None:
            return
        if self._first_gap == math.inf:
            self._first_gap = gap
        if 0 < goal < min(gap, self._first_gap) and max(gap, self._first_gap) < math.inf:
            first = math.log(self._first_gap)
            self.report((first - math.log(gap)) / (first - math.log(goal)), gap)
        else:
            self.report(0.0, gap)
