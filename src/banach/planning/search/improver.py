"""Greedy passes that read as little of the model as its structure allows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from banach.kernels import bellman
from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.rows import find_twins
from banach.kernels.threads import even_cuts, in_parallel
from banach.linalg.rows import Rows
from banach.planning.operator import Operator
from banach.planning.search.policy_rows import PolicyRows

_FEW_ENTRIES = 32  # in one state: up to here, reading all of them beats choosing among them
_SHARING = 6  # pairs to a distinct row, for finding them to pay


class Improver:
    """Reads every row, every time."""

    def __init__(self, operator: Operator, rewards: Floats) -> None:
        self._operator, self._rewards = operator, rewards
        self.work = 0.4 * operator.entries + len(rewards)
        """What the last pass cost."""

    def improve(self, values: Floats, choice: Indices, residuals: Floats) -> None:
        """Make `choice` greedy and fill `T v - v`."""
        self._pass(bellman.improve_all, values, choice, residuals, *self._operator.dynamics.rows)

    def _pass(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        operator = self._operator
        model = operator.dynamics.first_pair, self._rewards, operator.discount, operator.leak
        return in_parallel(kernel, operator.cuts, *model, *arguments)


class _Screening(Improver):
    """No Q rises by more than the most that any value rose. So a pair that lost by more than
    that since it was last read still loses (Hastings's test)."""

    def __init__(self, operator: Operator, rewards: Floats, held: PolicyRows) -> None:
        super().__init__(operator, rewards)
        self._held = held
        self._ceilings = rewards.copy()
        self._drift = 0.0
        self._previous = np.zeros(operator.n_states)

    def improve(self, values: Floats, choice: Indices, residuals: Floats) -> None:
        operator = self._operator
        rise = np.subtract(values, self._previous, out=self._previous).max()
        self._drift += operator.discount * float(rise)
        self._previous[:] = values
        self._held.follow(choice)
        self._held.deficit(values, out=residuals)
        screen = *operator.dynamics.rows, self._ceilings, self._drift, *operator.scratch
        read = sum(self._pass(bellman.improve_screened, values, choice, residuals, *screen))
        self.work = 0.4 * (len(self._rewards) + (read + len(values)) * (5 + self._held.row_length))


class _Sharing(Improver):
    """Reads each distinct row once. Rows repeat where a choice fixes the next state's odds."""

    def __init__(self, operator: Operator, rewards: Floats, kinds: Indices, rows: Rows) -> None:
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


def choose_improver(operator: Operator, rewards: Floats, held: PolicyRows, rough: bool) -> Improver:
    """`rough` allows an error that scales with the values, not with their differences."""
    if operator.entries <= _FEW_ENTRIES * operator.n_states or operator.entries < 20_000:
        return Improver(operator, rewards)
    if rough and len(rewards) > 4 * operator.n_states and _rows_repeat(operator.dynamics.rows):
        shared = distinct_rows(operator, len(rewards) // _SHARING)
        if shared is not None:
            return _Sharing(operator, rewards, *shared)
    return _Screening(operator, rewards, held)


def distinct_rows(operator: Operator, most: int) -> tuple[Indices, Rows] | None:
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


def _rows_repeat(rows: Rows) -> bool:
    """As with birthdays, a sample this large holds a dozen twins if the rows are worth sorting."""
    sample = min(2 * math.isqrt(rows.height), rows.height)
    stride = int(0.618034 * rows.height)
    while math.gcd(stride, rows.height) > 1:
        stride += 1
    return _originals(rows, 0, stride, np.empty(sample, np.uint32), max(sample - 4, 1)) is not None


def _originals(rows: Rows, first: int, stride: int, kinds: Indices, most: int) -> Indices | None:
    table = np.full(1 << (2 * most).bit_length(), NONE, np.uint32)
    originals = np.empty(most, np.uint32)
    found = find_twins(first, stride, *rows, table, originals, kinds)
    return originals[:found] if found >= 0 else None
