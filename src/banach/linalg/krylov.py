"""Iterative linear solves."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.linalg.vectors import combine, dot

LinearMap = Callable[[Floats], Floats]


def largest(vector: Floats) -> float:
    """The maximum norm, without a temporary array."""
    return float(max(vector.max(), -vector.min()))


def bicgstab(
    multiply: LinearMap, precondition: LinearMap, right: Floats, x: Floats
) -> Iterator[float]:
    """Van der Vorst's BiCGSTAB. Adds the solution to `x`, which should come in as zeros.

    Yields the residual's maximum norm after each product, and ends only on a breakdown. The
    caller decides when to stop, and should check the true residual.
    """
    size = largest(right)
    if not 0 < size < math.inf:
        return
    residual = right / size  # so that no inner product overflows or vanishes
    # A shadow with no zeros avoids the breakdown that a sparse right side otherwise causes.
    shadow = residual + np.sin(np.arange(1, len(right) + 1, dtype=np.float32)) / len(right) ** 0.5
    direction, rho = residual.copy(), dot(shadow, residual)
    while True:
        step = precondition(direction)
        image = multiply(step)
        if not 0 < abs(along := dot(shadow, image)) < math.inf:
            return
        alpha = rho / along
        combine(1.0, x, alpha * size, step)
        combine(1.0, residual, -alpha, image)
        yield size * largest(residual)

        step = precondition(residual)
        second = multiply(step)
        if not 0 < (length := dot(second, second)) < math.inf:
            return
        omega = dot(second, residual) / length
        combine(1.0, x, omega * size, step)
        combine(1.0, residual, -omega, second)
        yield size * largest(residual)

        previous, rho = rho, dot(shadow, residual)
        if previous * omega == 0:
            return
        combine(1.0, direction, -omega, image)
        combine(rho * alpha / (previous * omega), direction, 1.0, residual)
