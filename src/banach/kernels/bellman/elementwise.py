"""The search's arithmetic on one state's numbers, for `Vectors.map`."""

import math
from typing import Any

from banach.kernels.arrays import EPSILON, NONE, Floats, Indices
from banach.kernels.casts import at

Mapped = tuple[float, float, float, float, float]
"""A state's new number, and then its part of a `Summary`: least, greatest, error and relative."""

function: Any = None


def map_states(
    begin: int, end: int, policy: Indices, x: Floats, y: Floats, z: Floats, a: float, b: float
) -> tuple[float, float, float, float]:
    """A template, which is compiled around each `function`."""
    least, greatest, error, relative = math.inf, -math.inf, 0.0, 0.0
    for state in range(begin, end):
        k = at(state)
        if policy[k] != NONE and x[k] != -math.inf:
            x[k], low, high, own, share = function(x[k], y[k], z[k], a, b)
            least, greatest = min(least, low), max(greatest, high)
            error, relative = max(error, own), max(relative, share)
    return least, greatest, error, relative


def move(value: float, below: float, above: float, stride: float, shift: float) -> Mapped:
    """Towards `T v`."""
    return value + stride * (below / 2 + above / 2) + shift, 0.0, 0.0, 0.0, 0.0


def measure(value: float, below: float, above: float, shift: float, _: float) -> Mapped:
    """Reports the range of the sizes of `T v + shift`, and the noise in a residual as the error."""
    size = abs(value + (below / 2 + above / 2) + shift)
    return value, size, max(size, abs(value)), above - below + 2 * EPSILON * abs(value), 0.0


def unsettled(value: float, below: float, above: float, share: float, amount: float) -> Mapped:
    """Reports the sizes of the values; and as the error, a residual beyond both rounding and a
    slack, which is a `share` of the value plus an `amount`."""
    miss = abs(below / 2 + above / 2)
    slack = (share + 4 * EPSILON) * abs(value) + amount + 2 * (above - below)
    return value, abs(value), abs(value), miss if miss > slack else 0.0, 0.0


def zero_below(value: float, _: float, __: float, noise: float, ___: float) -> Mapped:
    """A value lost in the noise restarts from 0, from where its own digits can build up."""
    return 0.0 if abs(value) <= noise else value, 0.0, 0.0, 0.0, 0.0


def widen(_: float, value: float, __: float, share: float, ___: float) -> Mapped:
    """Up by a share of its size, or down by a negative one."""
    return value * (1 + share if value > 0 else 1 - share), 0.0, 0.0, 0.0, 0.0


def greater(_: float, first: float, second: float, __: float, ___: float) -> Mapped:
    return max(first, second), 0.0, 0.0, 0.0, 0.0


def choose_anchor(_: float, value: float, residual: float, __: float, ___: float) -> Mapped:
    """Differences from a value that changes much would drown its successor's digits. So its
    anchor is 0, and it reports an error."""
    drowns = value != 0 and abs(residual) > abs(value) / 2
    return 0.0 if drowns else value, 0.0, 0.0, 1.0 if drowns else 0.0, 0.0
