"""Iterative solves with a checked error, for systems too costly to eliminate.

A = diag(sink + row sums) - rows has a non-negative inverse. So any u with A u >= 1 bounds how far a
residual r can move the solution: by max |r| * u, or for the transpose by |r| . u in total.
Residuals are kept in twice the precision, so that u may be huge.
"""

import math
from functools import cached_property, partial

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.linalg import products as kernels
from banach.kernels.linalg.vectors import combine, dot
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.linalg.aggregation import aggregate
from banach.linalg.graph import Components, Graph
from banach.linalg.incomplete import RowFactor, factor_by_rows
from banach.linalg.krylov import LinearMap, bicgstab, largest
from banach.linalg.rows import Rows
from banach.linalg.submatrices import transpose

TOLERANCE = 1e-10
"""The error allowed, relative to the solution's largest entry (transposed: to its total)."""

_ROUNDS, _MOST_POWER_STEPS = 12, 400
_SHORT_PATIENCE, _LONG_PATIENCE = 60, 400  # products in which the residual must halve
_DEEPEST = 1e-11
"""The most that one round in plain precision tries to shrink a residual by."""


class Stalled(Exception):
    """The iteration stopped making progress before its error was proven small."""


class LinearSystem:
    """Products with A and its transpose."""

    def __init__(self, rows: Rows, sink: Floats) -> None:
        self.rows, self.sink = rows, sink
        self.diagonal, self._remainder = sink.copy(), np.empty_like(sink)
        self._cuts = even_cuts(rows.height, len(rows.columns))
        in_parallel(kernels.add_outflows, self._cuts, rows, self.diagonal, self._remainder)

    @cached_property
    def flipped(self) -> Rows:
        return transpose(self.rows)

    def with_sink(self, sink: Floats) -> "LinearSystem":
        other = LinearSystem(self.rows, sink)
        other.flipped = self.flipped
        return other

    def multiply(self, x: Floats, transposed: bool = False) -> Floats:
        rows, product = self.flipped if transposed else self.rows, np.empty_like(x)
        in_parallel(kernels.multiply, self._cuts, rows, self.diagonal, x, product)
        return product

    def subtract(self, residual: Floats, x: Floats, transposed: bool) -> None:
        """Take the product with x from the residual, with no error from cancellation."""
        parts = self.flipped if transposed else self.rows, self.diagonal, self._remainder
        in_parallel(kernels.subtract_precisely, self._cuts, *parts, x, residual)


def power_iterate(system: LinearSystem) -> Floats:
    """Nearly stationary weights: step the chain of jumps, a little lazily, while that is fast."""
    outflows: Floats = np.where(system.diagonal > 0, system.diagonal, 1.0)
    x: Floats = outflows.min() / outflows
    pace = 0.95 / outflows
    moves: list[float] = []
    for _ in range(_MOST_POWER_STEPS):
        change = system.multiply(x, transposed=True)
        change *= pace
        combine(1.0, x, -1.0, change)
        moves.append(dot(change, change))
        if moves[-1] < 1e-31 * dot(x, x) or (len(moves) > 10 and moves[-1] > moves[-11] / 4):
            break
    return x


class Refinement:
    """BiCGSTAB in rounds. Its solves raise `Stalled` rather than return an unproven answer."""

    def __init__(self, system: LinearSystem, preconditioned: bool) -> None:
        self._system = system
        self._incomplete = _incomplete_factor(system) if preconditioned else None
        self._coarse = None
        if preconditioned:
            shares = power_iterate(system.with_sink(np.zeros_like(system.sink)))
            self._coarse = aggregate(system.rows, system.sink, shares)
        self._patience = _LONG_PATIENCE if preconditioned else _SHORT_PATIENCE

    def solve(self, b: Floats) -> Floats:
        return self._refine(b, False, None, self._time_bound)

    def solve_transposed(self, b: Floats, guess: Floats | None = None) -> Floats:
        return self._refine(b, True, guess, self._time_bound)

    @cached_property
    def _time_bound(self) -> Floats:
        """A u with A u >= 1: a bound on the expected time until the sink."""
        sink = self._system.sink
        if sink.min() > 1e-6 * sink.max():
            return np.full(len(sink), 1 / sink.min())
        return 2 * self._refine(np.ones(len(sink)), False, None, None)

    def _refine(
        self, b: Floats, transposed: bool, guess: Floats | None, time_bound: Floats | None
    ) -> Floats:
        """Without `time_bound`, stop once no entry of the residual is above 1/2."""
        x, residual, rounding = np.zeros_like(b), b.copy(), np.zeros_like(b)
        step, best, setbacks, drift = guess, math.inf, 0, 0.0
        for _ in range(_ROUNDS):
            if step is not None:
                self._system.subtract(residual, step, transposed)
                x += step
                drift += 2.0**-52 * (float(np.abs(x).sum()) if transposed else largest(x))
                rounding += 2.0**-52 * np.abs(residual)
                rounding += 2.0**-102 * self._system.diagonal * np.abs(step)
            slack = np.abs(residual) + rounding
            if time_bound is None:
                error, allowed = largest(slack), 0.5
            elif transposed:
                error, allowed = drift + dot(slack, time_bound), TOLERANCE * float(np.abs(x).sum())
            else:
                error = drift + largest(slack) * largest(time_bound)
                allowed = TOLERANCE * largest(x)
            if error <= allowed:
                return x
            setbacks += not error < best / 2
            if setbacks > 1 or not math.isfinite(error):
                break
            best = min(best, error)
            step = self._correction(residual, transposed, max(0.2 * allowed / error, _DEEPEST))
        raise Stalled

    def _correction(self, residual: Floats, transposed: bool, shrink: float) -> Floats:
        step, size = np.zeros_like(residual), largest(residual)
        multiply = partial(self._system.multiply, transposed=transposed)
        record, since, kept = size, 0, step
        with np.errstate(all="ignore"):  # an overflow shows in the residual
            for norm in bicgstab(multiply, self._preconditioner(transposed), residual, step):
                if norm <= shrink * size:
                    return step
                if norm < record / 2:
                    record, since, kept = norm, 0, step.copy()
                if (since := since + 1) > self._patience:
                    break
        gave_up = self._incomplete is None and since > self._patience and record > 1e-3 * size
        if gave_up or not np.isfinite(kept).all():
            raise Stalled
        return kept

    def _preconditioner(self, transposed: bool) -> LinearMap:
        system, factor, coarse = self._system, self._incomplete, self._coarse
        if factor is None:
            return lambda x: x / system.diagonal

        def solve(b: Floats) -> Floats:
            if coarse is None:
                return factor.solve(b)
            x = coarse.solve(b)
            return x + factor.solve(b - system.multiply(x))

        def solve_transposed(b: Floats) -> Floats:
            x = factor.solve_transposed(b)
            if coarse is not None:
                x += coarse.solve_transposed(b - system.multiply(x, transposed=True))
            return x

        return solve_transposed if transposed else solve


def _incomplete_factor(system: LinearSystem) -> RowFactor:
    rows = system.rows
    # Farthest from the sink first, so that each state still has a way out when its turn comes.
    draining = np.flatnonzero(system.sink).astype(np.uint32)
    order = Graph(*system.flipped[:2]).breadth_first(draining)[::-1].copy()
    whole, size = Components(1, np.zeros_like(order), order), len(rows.columns) + rows.height
    for drop in (0.01, 2.0):  # the second drops all fill
        factor = factor_by_rows(
            rows, system.sink, 1.0, whole, drop=drop, max_entries=5 * size, max_work=500 * size
        )
        if factor is not None:
            return factor
    raise Stalled
