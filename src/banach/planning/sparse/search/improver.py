"""Greedy passes that read as little of the model as its structure allows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.bellman import search as bellman
from banach.kernels.linalg.rows import find_twins
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.linalg.rows import Rows
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.sparse.search.policy_rows import PolicyRows

_SHARING = 4  # pairs to a distinct row, for finding them to pay


class Improver:
    """Reads every row, every time."""

    def __init__(self, operator: SparseOperator, rewards: Floats) -> None:
        self._operator, self._rewards = operator, rewards
        self._ceilings, self._drift = np.empty(0), 0.0
        self.work = self._full_work = 0.3 * operator.entries + len(rewards)
        """What the last pass cost."""

    def improve(self, values: Floats, choice: Indices, residuals: Floats) -> None:
        """Make `choice` greedy and fill `T v - v`."""
        rows, notes = self._operator.dynamics.rows, (self._ceilings, self._drift)
        self._pass(bellman.improve_all, values, choice, residuals, *rows, *notes)
        self.work = self._full_work

    def _pass(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        operator = self._operator
        model = (
            operator.dynamics.first_pair,
            self._rewards,
            operator.discount,
            operator.stop_probability,
        )
        return in_parallel(kernel, operator.cuts, *model, *arguments)


class _Screening(Improver):
    """No Q rises by more than the most that any value rose. So a pair that lost by more than
    that since it was last read still loses (Hastings's test)."""

    def __init__(self, operator: SparseOperator, rewards: Floats, held: PolicyRows) -> None:
        super().__init__(operator, rewards)
        self._held = held
        self._previous = np.empty(0)

    def improve(self, values: Floats, choice: Indices, residuals: Floats) -> None:
        operator = self._operator
        first = not len(self._previous)
        known = self._rewards if first else self._ceilings
        worthwhile, rise = operator.worth_screening(known, values, self._previous)
        self._drift += operator.discount * rise
        self._previous = values.copy()
        if first:
            self._ceilings = self._rewards.copy() if worthwhile else np.empty_like(self._rewards)
        if not worthwhile:
            super().improve(values, choice, residuals)
            return
        self._held.follow(choice)
        self._held.deficit(values, out=residuals)
        screen = *operator.dynamics.rows, self._ceilings, self._drift, *operator.scratch
        read = sum(self._pass(bellman.improve_screened, values, choice, residuals, *screen))
        self.work = 0.4 * (len(self._rewards) + (read + len(values)) * (5 + self._held.row_length))


class _Sharing(Improver):
    """Reads each distinct row once. Rows repeat where a choice fixes the next state's odds."""

    def __init__(
        self, operator: SparseOperator, rewards: Floats, kinds: Indices, rows: Rows
    ) -> None:
        super().__init__(operator, rewards)
        self._kinds, self._rows = kinds, rows
        self.work = 0.4 * (len(rewards) + len(rows.columns))

    def improve(self, values: Floats, choice: Indices, residuals: Floats) -> None:
        starts, columns, weights = self._rows
        zeros, onward = np.zeros(self._rows.height), np.empty(self._rows.height)
        view = starts[:-1], starts[1:], columns, weights
        cuts, discount = even_cuts(len(onward), len(columns)), self._operator.discount
        in_parallel(bellman.deficit, cuts, *view, -discount, 0.0, values, zeros, onward)
        self._pass(bellman.improve_shared, values, choice, residuals, self._kinds, onward)


def choose_improver(
    operator: SparseOperator, rewards: Floats, held: PolicyRows, rough: bool
) -> Improver:
    """`rough` allows an error that scales with the values, not with their differences."""
    if not operator.screenable:
        return Improver(operator, rewards)
    if rough and len(rewards) > max(_SHARING * operator.n_states, 2000):
        likely, most = _guess_distinct(operator.dynamics.rows), len(rewards) // _SHARING
        if likely < most and (shared := distinct_rows(operator, min(int(8 * likely), most))):
            return _Sharing(operator, rewards, *shared)
    return _Screening(operator, rewards, held)


def distinct_rows(operator: SparseOperator, most: int) -> tuple[Indices, Rows] | None:
    """Each pair's place among the distinct rows, and those rows; or None if there are many."""
    rows = operator.dynamics.rows
    kinds, cuts = np.empty(rows.height, np.uint32), even_cuts(rows.height, operator.entries)
    parts = in_parallel(lambda begin, end: _originals(rows, begin, 1, kinds[begin:end], most), cuts)
    found = [part for part in parts if part is not None]
    if len(found) < len(parts):
        return None
    for part in range(1, len(found)):
        kinds[cuts[part] : cuts[part + 1]] += sum(map(len, found[:part]))
    return kinds, rows.take(np.concatenate(found))


def _guess_distinct(rows: Rows) -> float:
    """From the twins in a sample, as one would guess the days of the year from birthdays."""
    sample = min(2 * math.isqrt(rows.height), rows.height)
    stride = int(0.618034 * rows.height)
    while math.gcd(stride, rows.height) > 1:
        stride += 1
    originals = _originals(rows, 0, stride, np.empty(sample, np.uint32), sample)
    twins = 0 if originals is None else sample - len(originals)
    return sample**2 / (2 * twins) if twins > 3 else math.inf


def _originals(rows: Rows, first: int, stride: int, kinds: Indices, most: int) -> Indices | None:
    table = np.full(1 << (2 * most).bit_length(), NONE, np.uint32)
    originals = np.empty(most, np.uint32)
    found = find_twins(first, stride, rows, table, originals, kinds)
    return originals[:found] if found >= 0 else None
