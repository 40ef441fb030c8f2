"""Stationary weights whose ratios may pass the range of float64.

A wide number is held in a complex one, and stands for real * STEP ** imag. Unless it is zero,
its real part lies between STEP ** -0.5 and STEP ** 0.5.
"""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Indices, Integers
from banach.kernels.linalg.fronts import Matrix, Tree
from banach.kernels.linalg.rows import find_entry
from banach.kernels.runtime.jit import helper, kernel

if TYPE_CHECKING:
    from banach.linalg.rows import Rows

Wides: TypeAlias = NDArray[np.complex128]

STEP_BITS = 500
_STEP, _HALF_STEP = 2.0**STEP_BITS, 2.0 ** (STEP_BITS // 2)


@helper
def _wide(value: float, power: float) -> complex:
    while 0 < value < 1 / _HALF_STEP:
        value, power = value * _STEP, power - 1
    if value > _HALF_STEP:
        value, power = value / _STEP, power + 1
    return complex(value, power)


@helper
def _times(a: complex, b: complex) -> complex:
    return _wide(a.real * b.real, a.imag + b.imag)


@helper
def _over(a: complex, b: complex) -> complex:
    return _wide(a.real / b.real, a.imag - b.imag)


@helper
def _plus(a: complex, b: complex) -> complex:
    if a.real == 0 or (b.real != 0 and b.imag > a.imag):
        a, b = b, a
    share = 1.0 if a.imag == b.imag else 1 / _STEP if a.imag == b.imag + 1 else 0.0
    return _wide(a.real + share * b.real, a.imag)


@kernel
def balance_in_detail(
    rows: "Rows", tolerance: float, x: Wides, depths: Indices, queue: Indices
) -> float:
    """Weights that balance the flow along each edge of a search tree. `depths` comes zeroed.

    Returns the largest relative imbalance on any other edge, as soon as it passes the tolerance.
    An edge with no reverse is infinitely out of balance. Rows must be sorted.
    """
    starts, columns, weights = rows
    head = tail = 0
    worst = 0.0
    for root in range(len(x)):
        if depths[root] == 0:
            x[root], depths[root], queue[tail] = 1.0, 1, root
            tail += 1
        while head < tail:
            state = queue[head]
            head += 1
            for k in range(starts[state], starts[state + 1]):
                other = columns[k]
                back = find_entry(starts, columns, other, state)
                if back < 0:
                    return np.inf
                due = _over(_times(x[state], _wide(weights[k], 0.0)), _wide(weights[back], 0.0))
                if depths[other] == 0:
                    x[other], depths[other], queue[tail] = due, depths[state] + 1, other
                    tail += 1
                elif depths[other] != depths[state] - 1 or due != x[other]:
                    ratio = _over(due, x[other])
                    worst = max(worst, abs(ratio.real - 1) if ratio.imag == 0 else np.inf)
                    if worst > tolerance:
                        return worst
    return worst


@kernel
def eliminate_wide(
    begin: int, end: int, tree: Tree, matrix: Matrix, places: Integers, indices: Indices, out: Wides
) -> None:
    """Eliminate fronts with no sink. Each is kept whole at its place, pivots on its diagonal."""
    starts, columns, weights = matrix.rows
    for front in range(begin, end):
        first, base = tree.offsets[front], places[front]
        size = tree.offsets[front + 1] - first
        for i in range(size):
            indices[tree.members[first + i]] = i
        for i in range(tree.pivots[front]):
            state = tree.members[first + i]
            for k in range(starts[state], starts[state + 1]):
                if tree.homes[columns[k]] >= front:
                    to = base + i * size + indices[columns[k]]
                    out[to] = _wide(weights[k], 0.0)
        for k in range(matrix.inflow_offsets[front], matrix.inflow_offsets[front + 1]):
            entry = matrix.inflow_entries[k]
            to = base + indices[matrix.inflow_sources[k]] * size + indices[columns[entry]]
            out[to] = _wide(weights[entry], 0.0)
        child = tree.children[front]
        while child != NONE:
            listed = tree.offsets[child]
            width = tree.offsets[child + 1] - listed
            for i in range(tree.pivots[child], width):
                for j in range(tree.pivots[child], width):
                    to = base + tree.slots[listed + i] * size + tree.slots[listed + j]
                    out[to] = _plus(out[to], out[places[child] + i * width + j])
            child = tree.siblings[child]

        for k in range(tree.pivots[front]):
            row, pivot = base + k * size, 0j
            for j in range(k + 1, size):
                pivot = _plus(pivot, out[row + j])
            out[row + k] = pivot
            for i in range(k + 1, size):
                to = base + i * size
                if out[to + k].real > 0:
                    share = _over(out[to + k], pivot)
                    for j in range(k + 1, size):
                        out[to + j] = _plus(out[to + j], _times(share, out[row + j]))


@kernel
def substitute_wide(tree: Tree, places: Integers, fronts: Wides, x: Wides) -> None:
    """Balance each state against those eliminated after it. The last of each class gets 1."""
    for front in range(len(tree.pivots) - 1, -1, -1):
        first, base = tree.offsets[front], places[front]
        size = tree.offsets[front + 1] - first
        for k in range(tree.pivots[front] - 1, -1, -1):
            inflow, pivot = 0j, fronts[base + k * size + k]
            for i in range(k + 1, size):
                arriving = _times(x[tree.members[first + i]], fronts[base + i * size + k])
                inflow = _plus(inflow, arriving)
            x[tree.members[first + k]] = _over(inflow, pivot) if pivot.real > 0 else 1 + 0j
