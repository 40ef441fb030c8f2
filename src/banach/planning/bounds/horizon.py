"""The error of backward induction, and bounds on the stages that it does not run."""

import math
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Mask
from banach.kernels.bounds.rounding import TINY, UNIT
from banach.planning.bellman.protocol import Span, Summary
from banach.planning.bounds.contraction import carried_on
from banach.planning.bounds.intervals import Bounds, around

UNKNOWN = Span(-math.inf, math.inf)


class Stage(NamedTuple):
    """What is known of the values with so many steps left."""

    steps: int = 0
    error: float = 0.0
    relative: float = 0.0
    """It holds only if no reward or final value can cancel another."""
    change: Span = UNKNOWN
    """Of the last step, if every later step has the same operator."""

    def next(self, report: Summary, discount: float, change: Span) -> "Stage":
        """T shrinks the earlier error by the discount, and does not let a relative one grow."""
        error = discount * self.error + report.error
        relative = self.relative + report.relative + self.relative * report.relative
        return Stage(self.steps + 1, error * (1 + 4 * UNIT), relative * (1 + 4 * UNIT), change)

    def rest(self, discount: float, horizon: int) -> Span:
        """What the steps from here to the horizon add: none changes more than the last did."""
        steps = horizon - self.steps
        if steps and self.change == UNKNOWN:  # even with a discount of 0, a later rule pays anew
            return UNKNOWN
        if discount in (0, 1):
            return carried_on(steps * discount, self.change)
        weight = discount * -math.expm1(steps * math.log(discount)) / (1 - discount)
        return carried_on(weight, self.change)

    def bounds(self, ended: Mask, values: Floats, rest: Span, one_sign: bool) -> Bounds:
        radius = np.full(len(values), self.error)
        if one_sign and self.relative < 1 and rest == (0, 0):
            lost = 8 * TINY * self.steps * (values != 0)
            np.minimum(radius, self.relative * np.abs(values) + lost, out=radius)
        return around(ended, values, -radius, radius, *rest)
