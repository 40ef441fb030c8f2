"""All of policy iteration in one call, for models so small that calls cost more than sweeps."""

import math

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.bellman.search import improve_all, spread
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, kernel, vector_helper

GAVE_UP, SWEPT, ELIMINATED = range(3)

_ROUNDS = 100
_DIGITS = 2.0**-46  # the residual aimed for, as a share of the largest value
_FAST = 0.8  # sweeps that shrink the residual by less give way to elimination


@vector_helper
def _add_multiple(row: Floats, first: int, last: int, by: float, factor: Floats, base: int) -> None:
    for j in range(at(first), at(last)):
        row[j] += by * factor[at(base) + j]


@helper
def _eliminate(
    begins: Indices,
    ends: Indices,
    columns: Indices,
    weights: Floats,
    discount: float,
    stop: float,
    x: Floats,
    row: Floats,
    exits: Floats,
    firsts: Indices,
    lasts: Indices,
    factor: Floats,
) -> None:
    """Turn x into y, where `y = x + discount * P y`. Each pivot is a sum, so none cancels.

    The factor is a square, of which row i uses only the columns from `firsts[i]` to `lasts[i]`.
    """
    n = len(x)
    row[:] = 0.0
    for i in range(n):
        source, last, lost, total = i, i + 1, 1.0, x[i]
        if begins[i] < ends[i]:
            source, lost = min(signed(columns[begins[i]]), i), stop
            last = max(signed(columns[ends[i] - 1]) + 1, last)
        for k in range(begins[i], ends[i]):
            row[columns[k]] = discount * weights[k]
        for j in range(at(source), at(i)):
            through, row[j] = row[j], 0.0
            if through != 0:
                lost, total = lost + through * exits[j], total + through * x[j]
                _add_multiple(row, firsts[j], lasts[j], through, factor, signed(j) * n)
                last = max(last, signed(lasts[j]))
        row[i], pivot, first = 0.0, lost, i + 1
        while first < last and row[first] == 0:
            first += 1
        for j in range(at(first), at(last)):
            pivot += row[j]
        for j in range(at(first), at(last)):
            factor[at(i * n) + j], row[j] = row[j] / pivot, 0.0
        firsts[i], lasts[i], exits[i], x[i] = first, last, lost / pivot, total / pivot
    for i in range(n - 1, -1, -1):
        x[i] += _dot(x, firsts[i], lasts[i], factor, i * n)


@vector_helper
def _dot(x: Floats, first: int, last: int, factor: Floats, base: int) -> float:
    total = 0.0
    for j in range(at(first), at(last)):
        total += factor[at(base) + j] * x[j]
    return total


@kernel
def iterate_policies(
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    discount: float,
    stop: float,
    centred: bool,
    values: Floats,
    choice: Indices,
    residuals: Floats,
    marks: Indices,
    scratch: Floats,
) -> int:
    """Go on until only rounding is left. Leaves `choice` greedy, and `T v - v` in the residuals.

    `marks` has room for 4 numbers a state, and `scratch` for 2 and then a square matrix.
    """
    n, method, exact = len(values), SWEPT, False
    begins, ends, firsts, lasts = marks[:n], marks[n : 2 * n], marks[2 * n : 3 * n], marks[3 * n :]
    one, other, factor = scratch[:n], scratch[n : 2 * n], scratch[2 * n :]
    begins[:] = NONE
    for _ in range(_ROUNDS):
        model = first_pair, rewards, discount, stop
        rows = starts, columns, weights
        improve_all(signed(0), n, *model, values, choice, residuals, *rows, scratch[:0], 0.0)
        changed, low, high, top = 0, math.inf, -math.inf, 0.0
        for state in range(n):
            pair = choice[state]
            begin, end = (
                (starts[0], starts[0]) if pair == NONE else (starts[pair], starts[pair + 1])
            )
            changed += begin != begins[state]
            begins[state], ends[state] = begin, end
            low, high = min(low, residuals[state]), max(high, residuals[state])
            top = max(top, abs(values[state]))
        if not math.isfinite(high - low + top):
            break
        centre = (low + high) / 2 if centred else 0.0
        size = max(high - centre, centre - low)
        if size <= _DIGITS * top or (exact and not changed):
            return method

        if method == SWEPT:
            # While the policy is moving, a rough evaluation will do.
            goal = max(_DIGITS / 2 * max(top, size), 0.2 * size * changed / n)
            step, following, pace = residuals, one, 2 * size
            while goal < size < pace:
                system = begins, ends, columns, weights, discount, centre
                low, high = spread(signed(0), n, *system, step, following, values)
                step, following = following, step
                centre = (low + high) / 2 if centred else 0.0
                size, pace = max(high - centre, centre - low), pace * _FAST
            method, exact = SWEPT if size <= goal else ELIMINATED, size <= goal and not changed
        else:
            room = one, other, firsts, lasts, factor
            _eliminate(begins, ends, columns, weights, discount, stop, residuals, *room)
            for state in range(n):
                values[state] += residuals[state]
            exact = True
    return GAVE_UP
