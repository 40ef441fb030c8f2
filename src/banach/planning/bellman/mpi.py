"""The Bellman operator shared among MPI ranks, each of which sweeps a run of the states."""

import math
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.runtime.mpi import Communicator
from banach.models.computed.checking import ModelStats, combined
from banach.models.computed.model import ComputedMDP
from banach.planning.bellman.computed import ComputedOperator
from banach.planning.bellman.protocol import Elementwise, Iterate, Pay, Span, Summary
from banach.planning.bellman.sparse import SparseOperator

_BLOCK_BITS = 16  # there are at most 2**16 blocks of states
_SAMPLES, _SAMPLED_OUTCOMES = 256, 1 << 14
_COMPILING_SECONDS = 0.5  # for the kernel that finds which values a rank reads

Runs = list[tuple[int, slice]]
"""Some states for each of the other ranks."""


class MpiOperator:
    """A `BellmanOperator` and its `VectorSpace`. Rank r has the states from `cuts[r]` on.

    A vector has room for all states, but only this rank's own entries are kept up to date. Before
    a sweep, the ranks swap the values that they read. At first that means all of them. Finding out
    which are really read takes a pass, so it waits until swapping has cost as much.

    `first_code` is added to the local operator's code for an action, to get the whole model's.
    """

    def __init__(
        self,
        local: SparseOperator | ComputedOperator,
        communicator: Communicator,
        cuts: list[int],
        stats: ModelStats,
        diameter: int,
        first_code: int = 0,
    ) -> None:
        self._local, self._communicator, self._first_code = local, communicator, first_code
        self.n_states, self.stats, self.diameter = cuts[-1], stats, diameter
        self.discount, self.decode, self.vectors = local.discount, local.decode, self
        runs = [slice(*run) for run in pairwise(cuts)]
        self._own = runs[communicator.rank]
        self._theirs: Runs = [(k, run) for k, run in enumerate(runs) if k != communicator.rank]
        self._mine: Runs = [(rank, self._own) for rank, _ in self._theirs]
        self.offered, self.needed = self._mine, self._theirs
        self._swapping = self._longest_pass = 0.0  # seconds

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        return self._recoded(array, np.subtract)

    def fetch(self, vector: NDArray[Any]) -> NDArray[Any]:
        vector = self._recoded(vector, np.add)
        self._swap(vector, self._mine, self._theirs)
        return vector

    def _recoded(self, vector: NDArray[Any], shift: np.ufunc) -> NDArray[Any]:
        if vector.dtype == np.uint32 and self._first_code:
            own = (vector := vector.copy())[self._own]
            shift(own, np.uint32(self._first_code), out=own, where=own != NONE)
        return vector

    def map(
        self, function: Elementwise, policy: Indices, xyz: tuple[Floats, ...], a: float, b: float
    ) -> Summary:
        own = tuple(vector[self._own] for vector in xyz)
        summary = self._local.vectors.map(function, policy[self._own], own, a, b)
        return Summary.over(self._communicator.compare(*summary).tolist())

    def residual_bounds(
        self, iterate: Iterate, *, paid: bool = True, optimistic: bool = False
    ) -> Span:
        sweep = partial(self._local.residual_bounds, iterate, paid=paid, optimistic=optimistic)
        return self._together(iterate.values, sweep)

    def apply_policy(self, iterate: Iterate, out: Floats, stride: float, pay: Pay) -> Span:
        sweep = partial(self._local.apply_policy, iterate, out, stride, pay)
        return self._together(iterate.values, sweep)

    def narrow(self) -> None:
        """From now on, swap only the run of each rank's states that spans what is read of them."""
        shift = max(self.n_states.bit_length() - _BLOCK_BITS, 0)
        marks = np.zeros((self.n_states >> shift) + 1, bool)
        self._local.mark_reached(shift, marks)
        firsts, self.needed = np.flatnonzero(marks) << shift, []
        for rank, run in self._theirs:
            found = firsts[(firsts + (1 << shift) > run.start) & (firsts < run.stop)].tolist()
            if found:
                span = max(found[0], run.start), min(found[-1] + (1 << shift), run.stop)
                self.needed.append((rank, slice(*span)))
        wishes, me = self._communicator.collect(dict(self.needed)), self._communicator.rank
        self.offered = [(rank, wish[me]) for rank, wish in enumerate(wishes) if me in wish]

    def _together(self, values: Floats, sweep: Callable[[], Span]) -> Span:
        self._swapping += self._swap(values, self.offered, self.needed)
        began = time.perf_counter()
        span = sweep() if self._own.start < self._own.stop else Span(math.inf, -math.inf)
        self._longest_pass = max(self._longest_pass, time.perf_counter() - began)
        due = self._swapping > self._longest_pass + _COMPILING_SECONDS
        least, greatest, wishes = self._communicator.compare(*span, due).T
        if self.needed is self._theirs and wishes.any():
            self.narrow()
        return Span(float(least.min()), float(greatest.max()))

    def _swap(self, vector: NDArray[Any], outgoing: Runs, incoming: Runs) -> float:
        return self._communicator.swap(
            [(rank, vector[run]) for rank, run in outgoing],
            [(rank, vector[run]) for rank, run in incoming],
        )


def share_computed(model: ComputedMDP, discount: float, communicator: Communicator) -> MpiOperator:
    """The ranks also share the check of the outcomes, unless all have made it."""
    cuts = _sampled_cuts(model, communicator.size)
    begin, end = cuts[communicator.rank : communicator.rank + 2]
    if communicator.agree("survey" not in vars(model)):
        found = communicator.collect(model.survey_of(begin, end) if begin < end else None)
        if not (stats := combined(filter(None, found))).pairs:
            raise ModelError("There is nothing to decide: no state has an action.")
        vars(model)["survey"] = stats
    local = ComputedOperator(model, discount, slice(begin, end))
    return MpiOperator(local, communicator, cuts, local.stats, local.diameter)


def share_stored(local: SparseOperator, cuts: list[int], communicator: Communicator) -> MpiOperator:
    parts = communicator.collect(local.stats)
    first_code = sum(part.pairs for part in parts[: communicator.rank])
    diameter = 2 * math.isqrt(cuts[-1])
    return MpiOperator(local, communicator, cuts, combined(parts), diameter, first_code)


def _sampled_cuts(model: ComputedMDP, parts: int) -> list[int]:
    """Runs of states with equal work, judged by a sample that is the same on every rank."""
    n_states = len(model.states)
    edges = np.linspace(0, n_states, min(n_states, _SAMPLES) + 1).astype(int).tolist()
    rng, work = np.random.default_rng(0), [0.0]
    for begin, end in pairwise(edges):
        count = max(1, min((end - begin) // 64, _SAMPLED_OUTCOMES // model.width))
        first = int(rng.integers(begin, end - count + 1))
        # Even an action that is not allowed has to be asked about.
        each = model.survey_of(first, first + count).outcomes / count + len(model.actions) / 4 + 2
        work.append(work[-1] + each * (end - begin))
    shares = np.linspace(0, work[-1], parts + 1)
    cuts: list[int] = np.interp(shares, work, edges).round().astype(int).tolist()
    return cuts
