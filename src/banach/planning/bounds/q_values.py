"""Bounds on Q, from bounds on the values that follow a step."""

from typing import Protocol

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.bounds.rounding import UNIT
from banach.planning.bellman.protocol import Estimate
from banach.planning.bounds.intervals import Bounds

_NOT_FINITE = (np.inf, np.isposinf), (-np.inf, np.isneginf), (np.nan, np.isnan)
"""Meeting one outweighs meeting those before it."""


class HasQ(Protocol):
    def q(self, values: Floats, *, paid: bool = True) -> Estimate: ...


def expected_at_most(operator: HasQ, values: Floats) -> Floats:
    """An upper bound on each pair's discounted expected next value."""
    expected, errors = operator.q(values, paid=False)
    return expected + errors


class NextValues:
    """Bounds, taken apart once so that they can serve many runs of states."""

    def __init__(self, bounds: Bounds) -> None:
        radius, self._infinite = bounds.radius(), []
        self._unknown = np.isinf(radius).astype(float) if np.isinf(radius).any() else None
        self._radius = np.where(np.isinf(radius), 0.0, radius)
        self._finite = np.where(np.isfinite(bounds.values), bounds.values, 0.0)
        for kind, test in _NOT_FINITE:
            if (states := test(bounds.values)).any():
                self._infinite.append((kind, states.astype(float)))

    def q(self, operator: HasQ) -> Estimate:
        q, error = operator.q(self._finite)
        error = (error + expected_at_most(operator, self._radius)) * (1 + 4 * UNIT)
        if self._unknown is not None:
            error[expected_at_most(operator, self._unknown) > 0] = np.inf
        for kind, states in self._infinite:
            q[expected_at_most(operator, states) > 0] = kind
        return Estimate(q, error)
