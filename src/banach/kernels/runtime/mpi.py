"""MPI processes that work in step, and fail together.

Every exchange begins with a meeting, at which each rank says whether it has failed. A rank that
fails attends one more meeting, to say so. The others, whichever meeting they have reached, then
raise its error in place of waiting for it.
"""

import math
import os
import pickle
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.extras import require
from banach.kernels.arrays import Floats
from banach.kernels.runtime.threads import sharing_cores

Item = TypeVar("Item")
Parcel = tuple[int, NDArray[Any]]
"""Another rank, and a flat array to send to it or to fill from it."""

_SLOTS = 4  # numbers that a rank can bring to a meeting
_MESSAGE = 1 << 30  # bytes; before version 4, MPI counts in 32 bits
_EAGER_SECONDS, _CROWDED_SECONDS = 2e-3, 1e-4  # of waiting awake, with a core to spare and without
_SLOWEST_LINK = 1e8  # bytes a second


class Communicator:
    """Each method is collective: all ranks call it, in the same order, inside `joined`."""

    def __init__(self, comm: Any) -> None:
        self._mpi, self._comm = require("mpi4py.MPI", "mpi"), comm
        self.rank: int = comm.Get_rank()
        self.size: int = comm.Get_size()
        self.leads = self.rank == 0
        self.neighbours = 1
        """The ranks on this machine, this one included."""
        self._eager = _CROWDED_SECONDS
        self._failure: BaseException | None = None
        self._busy = self._interrupted = False

    def compare(self, *numbers: float) -> Floats:
        """Everyone's numbers, with a row for each rank."""
        with self._undisturbed():
            table = self._meet(numbers)
        return self._unless_failed(table)

    def agree(self, wish: bool) -> bool:
        """Whether any rank wishes it."""
        return bool(self.compare(wish).any())

    def swap(self, outgoing: Iterable[Parcel], incoming: Iterable[Parcel]) -> float:
        """Send and receive arrays, which pair off in order. Returns the seconds that they took."""
        sends, receives = list(_messages(outgoing)), list(_messages(incoming))
        with self._undisturbed():
            table, began = self._meet(()), time.perf_counter()
            if self._failure is None:
                requests = [self._comm.Irecv(part, rank) for rank, part in receives]
                requests += [self._comm.Isend(part, rank) for rank, part in sends]
                self._wait(requests, sum(len(part) for _, part in sends + receives))
        self._unless_failed(table)
        return time.perf_counter() - began

    def collect(self, item: Item) -> list[Item]:
        """Everyone's item, which should be small."""
        packed = pickle.dumps(item)
        with self._undisturbed():
            table = self._meet(())
            parts = self._comm.allgather(packed) if self._failure is None else []
        self._unless_failed(table)
        return list(map(pickle.loads, parts))

    def send(self, make: Callable[[], Item], giver: int, takers: Sequence[int]) -> Item | None:
        """The takers get what `make` returns on the giver. Arrays in it travel without a copy."""
        parts: list[Any] = []
        if self.rank == giver:
            parts.insert(
                0, pickle.dumps(make(), 5, buffer_callback=lambda x: parts.append(x.raw()))
            )
        sizes = self.collect([len(part) for part in parts])[giver]
        room = [np.empty(size, np.uint8) for size in sizes if self.rank in takers]
        outgoing = [(rank, np.frombuffer(part, np.uint8)) for rank in takers for part in parts]
        self.swap(outgoing, [(giver, part) for part in room])
        return pickle.loads(room[0].data, buffers=room[1:]) if room else None

    def relay(self, step: Callable[[Item], Item], item: Item) -> Item:
        """Pass an item through `step` on each rank in turn."""
        for rank in range(self.size):
            item = self.collect(step(item) if rank == self.rank else item)[rank]
        return item

    def _meet(self, numbers: Sequence[float], own: BaseException | None = None) -> Floats:
        mine, table = np.zeros(1 + _SLOTS), np.empty((self.size, 1 + _SLOTS))
        if self._failure is not None:
            return table
        mine[: 1 + len(numbers)] = own is not None, *numbers
        self._wait([self._comm.Iallgather(mine, table)])
        if table[:, 0].any():
            first = int(table[:, 0].argmax())
            told = self._comm.bcast(_packed(own, first) if own else None, root=first)
            self._failure = own or _unpacked(*told)
        return table[:, 1 : 1 + len(numbers)]

    def _wait(self, requests: list[Any], size: int = 0) -> None:
        """MPI's own wait never sleeps, and would take a core from those who work.

        But data moves only while MPI is being asked, so this stays awake for that long.
        """
        began, eager = time.perf_counter(), self._eager + size / _SLOWEST_LINK
        while not self._mpi.Request.Testall(requests):
            if (waited := time.perf_counter() - began) > eager:
                time.sleep(min(waited / 50, 0.01))

    def _unless_failed(self, table: Floats) -> Floats:
        if self._failure is not None:
            raise self._failure
        if self._interrupted:
            self._interrupted = False
            raise KeyboardInterrupt
        return table

    @contextmanager
    def _undisturbed(self) -> Iterator[None]:
        """No rank may leave an exchange half done: the others could not be told."""
        before, self._busy = self._busy, True
        try:
            yield
        except BaseException:
            traceback.print_exc()
            self._comm.Abort(1)
        finally:
            self._busy = before

    def _on_interrupt(self, *_: Any) -> None:
        if not self._busy:
            self._busy = True  # a second one must not cut short the last meeting
            raise KeyboardInterrupt
        self._interrupted = True

    @contextmanager
    def _in_step(self) -> Iterator[None]:
        with ExitStack() as stack:
            handled = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            if handled and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGINT, self._on_interrupt)
                stack.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
            try:
                stack.enter_context(sharing_cores(self._find_neighbours()))
                yield
                self._busy = True
            except BaseException as error:
                self._busy = True
                self._meet((), error)
                raise
            self.compare()

    def _find_neighbours(self) -> float:
        """Returns how many ranks compete for each of this rank's cores."""
        cores = set(getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))(0))
        host = socket.gethostname()
        near = [theirs for name, theirs in self.collect((host, cores)) if name == host]
        self.neighbours = len(near)
        sharers = math.fsum(len(cores & theirs) / len(cores) for theirs in near)
        if sharers <= len(cores):
            self._eager = _EAGER_SECONDS
        return sharers


@contextmanager
def joined(comm: Any) -> Iterator[Communicator | None]:
    """Wraps an mpi4py communicator. If any rank's block raises, every rank's does.

    None gives None, and a `Communicator` that is already at work gives itself.
    """
    if comm is None or isinstance(comm, Communicator):
        yield comm
        return
    mpi = require("mpi4py.MPI", "mpi")
    if not isinstance(comm, mpi.Intracomm) or comm == mpi.COMM_NULL:
        raise ModelError(
            f"comm must be an mpi4py communicator that holds this process, such as "
            f"MPI.COMM_WORLD, not {comm!r}."
        )
    private = comm.Dup()  # so that our messages cannot meet the caller's
    try:
        communicator = Communicator(private)
        with communicator._in_step():
            yield communicator
    finally:
        private.Free()


def _messages(parcels: Iterable[Parcel]) -> Iterator[Parcel]:
    for rank, array in parcels:
        raw = array.view(np.uint8)
        yield from ((rank, raw[k : k + _MESSAGE]) for k in range(0, len(raw), _MESSAGE))


def _packed(error: BaseException, rank: int) -> tuple[bytes, str, str]:
    packed = b""
    with suppress(Exception):
        packed = pickle.dumps(error.__reduce__()[:2])  # without attributes, which may be huge
    place = "".join(traceback.format_tb(error.__traceback__, limit=-3)).rstrip()
    return packed, f"{type(error).__name__}: {error}", f"Raised on rank {rank}:\n{place}"


def _unpacked(packed: bytes, words: str, place: str) -> BaseException:
    error: BaseException = RuntimeError(words)
    with suppress(Exception):
        make, arguments = pickle.loads(packed)
        error = make(*arguments)
    error.add_note(place)
    return error
