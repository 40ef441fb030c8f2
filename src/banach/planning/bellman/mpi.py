"""The home in which each rank sweeps a run of the states."""

import math
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.runtime.mpi import Communicator
from banach.models.computed.model import ComputedMDP
from banach.models.mdp import MDP
from banach.planning.bellman.protocol import Pay, Rule, Span
from banach.planning.sweeps.ranks.parts import ComputedPart, StoredPart

_BLOCK_BITS = 16  # there are at most 2**16 blocks of states

Runs = list[tuple[int, slice]]
"""Some states for each of the other ranks."""


class RanksHome:
    """A vector has room for all states, but only this rank's own entries are kept up to date.

    Before a sweep, the ranks swap the values that they read. At first that means all of them.
    Finding out which are really read takes a pass, so it waits until swapping has cost as much.
    """

    def __init__(self, model: MDP, team: Communicator) -> None:
        self.part = (
            ComputedPart(model, team) if isinstance(model, ComputedMDP) else StoredPart(model, team)
        )
        self.n_states, self.survey = len(model.states), self.part.survey
        self._team, self._local, self.leads = team, self.part.home, team.leads
        self.breadth = int(team.compare(self._local.breadth if self._local else 0).max())
        runs = [slice(*run) for run in pairwise(self.part.cuts)]
        self._own = runs[team.rank]
        if self._local is not None:
            self._local.begin, self._local.end = self._own.start, self._own.stop
        self._theirs: Runs = [(rank, run) for rank, run in enumerate(runs) if rank != team.rank]
        self._mine: Runs = [(rank, self._own) for rank, _ in self._theirs]
        self.offered, self.needed = self._mine, self._theirs
        self._swapping = self._last_pass = 0.0  # seconds

    def agree(self, wish: bool) -> bool:
        return self._team.agree(wish)

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype == np.uint32 and self.part.first_choice:
            array, own = array.copy(), self._own
            array[own] -= np.uint32(self.part.first_choice) * (array[own] != NONE)
        return array

    def fetch(self, vector: NDArray[Any]) -> NDArray[Any]:
        if vector.dtype == np.uint32 and self.part.first_choice:
            vector, own = vector.copy(), self._own
            vector[own] += np.uint32(self.part.first_choice) * (vector[own] != NONE)
        self._swap(vector, self._mine, self._theirs)
        return vector

    def bound(
        self,
        values: Floats,
        policy: Indices,
        below: Floats,
        above: Floats,
        discount: float,
        *,
        fixed: bool = False,
        paid: bool = True,
        anchored: bool = True,
    ) -> Span:
        def sweep() -> Span:
            if self._local is None:
                policy[self._own], below[self._own], above[self._own] = NONE, 0.0, 0.0
                return self._idle()
            began = time.perf_counter()
            span = self._local.bound(
                values, policy, below, above, discount, fixed=fixed, paid=paid, anchored=anchored
            )
            self._last_pass = time.perf_counter() - began
            return span

        return self._together(values, sweep)

    def follow(
        self,
        values: Floats,
        policy: Indices,
        out: Floats,
        discount: float,
        *,
        stride: float = 1.0,
        pay: Pay = Pay.REWARDS,
    ) -> Span:
        def sweep() -> Span:
            if self._local is None:
                out[self._own] = values[self._own]
                return self._idle()
            return self._local.follow(values, policy, out, discount, stride=stride, pay=pay)

        return self._together(values, sweep)

    def each(
        self, rule: Rule, policy: Indices, x: Floats, y: Floats, z: Floats, a: float, b: float
    ) -> tuple[float, float, float]:
        marks = self._local.each(rule, policy, x, y, z, a, b) if self._local else (-math.inf,) * 3
        first, second, third = self._team.compare(*marks).max(axis=0).tolist()
        return first, second, third

    def narrow(self) -> None:
        """From now on, swap only the run of each rank's states that spans what is read of them."""
        shift = max(self.n_states.bit_length() - _BLOCK_BITS, 0)
        marks = np.zeros((self.n_states >> shift) + 1, bool)
        self.part.mark_reached(shift, marks)
        firsts, self.needed = np.flatnonzero(marks) << shift, []
        for rank, run in self._theirs:
            found = firsts[(firsts + (1 << shift) > run.start) & (firsts < run.stop)].tolist()
            if found:
                span = max(found[0], run.start), min(found[-1] + (1 << shift), run.stop)
                self.needed.append((rank, slice(*span)))
        wishes, me = self._team.collect(dict(self.needed)), self._team.rank
        self.offered = [(rank, wish[me]) for rank, wish in enumerate(wishes) if me in wish]

    def _idle(self) -> Span:
        """Terminal states count as 0, and no states as nothing."""
        return Span(0.0, 0.0) if self._own.start < self._own.stop else Span(math.inf, -math.inf)

    def _together(self, values: Floats, sweep: Callable[[], Span]) -> Span:
        self._swapping += self._swap(values, self.offered, self.needed)
        span = sweep()
        due = self._swapping > self._last_pass + self.part.setup_seconds
        least, greatest, wishes = self._team.compare(*span, due).T
        if self.needed is self._theirs and wishes.any():
            self.narrow()
        return Span(float(least.min()), float(greatest.max()))

    def _swap(self, vector: NDArray[Any], outgoing: Runs, incoming: Runs) -> float:
        return self._team.swap(
            [(rank, vector[run]) for rank, run in outgoing],
            [(rank, vector[run]) for rank, run in incoming],
        )
