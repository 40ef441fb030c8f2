"""Turning rows of raw weights into probability distributions.

Sums are compensated, so each is within about u = 2**-53 of exact at any row length.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices
from banach.kernels.casts import at
from banach.kernels.runtime.jit import helper, kernel

Flags: TypeAlias = NDArray[np.uint8]

SUM_TOLERANCE = 1e-5
ROUNDED_ZERO = -1e-12
"""A probability from here up to 0 is what rounding left of `1 - sum(others)`, and stands for 0."""

UNORDERED = 1
HAS_ZERO = 2
NEGATIVE = 4
NOT_FINITE = 8
OUT_OF_RANGE = 16
BAD_SUM = 32
INVALID = NEGATIVE | NOT_FINITE | OUT_OF_RANGE | BAD_SUM

_SUM_LIMIT = SUM_TOLERANCE + 2.0**-50  # 0.99999 is within the tolerance, however it rounds


@helper
def _add(total: float, error: float, term: float) -> tuple[float, float]:
    """Add a term to the unevaluated sum `total + error` (Knuth's two-sum)."""
    new = total + term
    part = new - total
    error += (total - (new - part)) + (term - part)
    if abs(error) > 2.0**-40 * abs(new):  # or the error's own rounding would grow with the length
        total = new + error
        part = total - new
        return total, (new - (total - part)) + (error - part)
    return new, error


@kernel
def normalise_rows(
    begin: int,
    end: int,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    width: int,
    slack: float,
    flags: Flags,
) -> int:
    """Flag each row; divide valid ones by a sum over `slack` from 1. Returns all flags raised."""
    raised = 0
    for row in range(begin, end):
        total, error, previous, found = 0.0, 0.0, np.int64(-1), 0
        for k in range(starts[row], starts[row + 1]):
            weight, column = weights[k], np.int64(columns[k])
            if not 0.0 < weight < np.inf:
                if ROUNDED_ZERO <= weight < 0.0:
                    weight = weights[k] = 0.0
                finite = abs(weight) < np.inf
                found |= HAS_ZERO if weight == 0 else NEGATIVE if finite else NOT_FINITE
            if column <= previous:
                found |= UNORDERED
            if column >= width:
                found |= OUT_OF_RANGE
            previous = column
            total, error = _add(total, error, weight)
        excess = abs((total - 1.0) + error)
        if not excess <= _SUM_LIMIT:
            found |= BAD_SUM
        if excess > slack and not found & INVALID:
            total += error
            for k in range(starts[row], starts[row + 1]):
                weights[k] /= total
        flags[row] = found
        raised |= found
    return raised


@kernel
def sort_rows(
    begin: int, end: int, starts: Indices, columns: Indices, weights: Floats, payoffs: Floats
) -> int:
    """Shell-sort each row by column; `payoffs` may be empty. Returns the number of repeats."""
    repeats, paid = 0, len(payoffs) > 0
    for row in range(begin, end):
        first, last = np.int64(starts[row]), np.int64(starts[row + 1])
        gap = 1
        while 9 * gap < last - first:
            gap = 3 * gap + 1
        while gap > 0:
            for k in range(first + gap, last):
                column, weight, payoff = columns[k], weights[k], payoffs[k] if paid else 0.0
                hole = k
                while hole - gap >= first and columns[hole - gap] > column:
                    columns[hole], weights[hole] = columns[hole - gap], weights[hole - gap]
                    if paid:
                        payoffs[hole] = payoffs[hole - gap]
                    hole -= gap
                columns[hole], weights[hole] = column, weight
                if paid:
                    payoffs[hole] = payoff
            gap //= 3
        for k in range(first + 1, last):
            repeats += columns[k] == columns[k - 1]
    return repeats


@kernel
def merge_rows(
    begin: int,
    end: int,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    new_starts: Indices,
    new_columns: Indices,
    new_weights: Floats,
) -> None:
    """Add up the repeated columns of sorted rows, writing from `new_starts[begin]` on."""
    target = np.int64(new_starts[begin])
    for row in range(begin, end):
        total, error, last = 0.0, 0.0, np.int64(starts[row + 1])
        for k in range(np.int64(starts[row]), last):
            total, error = _add(total, error, weights[k])
            if k + 1 == last or columns[k + 1] != columns[k]:
                new_columns[target], new_weights[target] = columns[k], total + error
                total, error = 0.0, 0.0
                target += 1
        if target == new_starts[row] + 1:
            new_weights[target - 1] = 1.0
        new_starts[row + 1] = target


@kernel
def expect_rows(
    begin: int,
    end: int,
    starts: Indices,
    weights: Floats,
    payoffs: Floats,
    means: Floats,
    sizes: Floats,
) -> int:
    """Each row's mean payoff and mean absolute payoff. Returns how many rows' payoffs vary."""
    varying = 0
    for row in range(begin, end):
        mean, mean_error, size, size_error, low, high = 0.0, 0.0, 0.0, 0.0, np.inf, -np.inf
        for k in range(starts[row], starts[row + 1]):
            payoff = payoffs[k]
            low = payoff if payoff < low else low
            high = payoff if payoff > high else high
            mean, mean_error = _add(mean, mean_error, weights[k] * payoff)
            size, size_error = _add(size, size_error, weights[k] * abs(payoff))
        mean = low if low == high else mean + mean_error
        means[row] = mean
        sizes[row] = size + size_error if low < 0.0 < high else abs(mean)
        if sizes[row] == 0.0 and low < high:  # an underflow must not pass for an exact zero
            sizes[row] = 5e-324
        varying += low < high
    return varying


@kernel
def group_entries(begin: int, end: int, keys: Indices, places: Indices, order: Indices) -> None:
    """A counting sort's second pass: `places` holds the next free position of each key."""
    for k in range(begin, end):
        order[places[keys[k]]] = k
        places[keys[k]] += 1


@kernel
def gather(begin: int, end: int, values: NDArray[Any], order: Indices, into: NDArray[Any]) -> None:
    """`into = values[order]`. `into` may be `order` itself."""
    for k in range(begin, end):
        into[at(k)] = values[order[at(k)]]


@kernel
def mix_rows(
    begin: int,
    end: int,
    groups: Indices,
    chosen: Indices,
    shares: Floats,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    new_starts: Indices,
    new_columns: Indices,
    new_weights: Floats,
    totals: Floats,
    errors: Floats,
) -> None:
    """Add up each group of chosen rows times their shares, unsorted.

    `totals` and `errors` have an entry per column, and are zero before and after.
    """
    target = np.int64(new_starts[begin])
    for group in range(begin, end):
        first = target
        for member in range(groups[group], groups[group + 1]):
            row = chosen[member]
            for k in range(starts[row], starts[row + 1]):
                column, term = columns[k], shares[member] * weights[k]
                if totals[column] == 0:
                    new_columns[target] = column
                    target += 1
                term = term if term > 0 else 5e-324  # what is possible must stay possible
                totals[column], errors[column] = _add(totals[column], errors[column], term)
        for place in range(first, target):
            column = new_columns[place]
            new_weights[place] = totals[column] + errors[column] if target > first + 1 else 1.0
            totals[column], errors[column] = 0.0, 0.0
        new_starts[group + 1] = target
