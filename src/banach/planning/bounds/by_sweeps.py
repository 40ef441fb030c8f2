"""Bounds for each state that need neither the graph nor a discount."""

import math

import numpy as np

from banach.kernels.arrays import Floats, Mask
from banach.kernels.bounds.elementwise import repair_lower, repair_upper
from banach.kernels.bounds.rounding import UNIT
from banach.models.computed.checking import ModelStats
from banach.planning.bellman.protocol import BellmanOperator, Iterate, Span
from banach.planning.bounds.intervals import Bounds, enclosing
from banach.planning.budget import Budget


def multiples(span: Span, cost: float) -> Span:
    """Where every step costs so much, the multiples of the values that bound them."""
    short, over = max(-span.least, 0.0), max(span.greatest, 0.0)
    more = cost / (cost - short) * (1 + 8 * UNIT) if short < cost / 2 else math.inf
    return Span(cost / (cost + over) * (1 - 8 * UNIT), more)


def multiplied(ended: Mask, values: Floats, factors: Span) -> Bounds:
    """The bounds that those `multiples` give. Takes over the values."""
    less, more = factors
    lower = values * more if more < math.inf else np.where(ended, 0.0, -np.inf)
    upper = np.multiply(values, less, out=np.zeros_like(values), where=(values < 0) & (less > 0))
    return enclosing(values, lower, upper)


def by_sign(ended: Mask, values: Floats, stats: ModelStats, must_end: bool) -> Bounds:
    """What the signs of the rewards alone prove. Takes over the values."""
    lower = np.where(~ended & (must_end or stats.least < 0), -np.inf, 0.0)
    return enclosing(values, lower, np.where(~ended & (stats.greatest > 0), np.inf, 0.0))


def repaired(
    operator: BellmanOperator,
    iterate: Iterate,
    side: int,
    margin: tuple[float, float],
    tries: int,
    budget: Budget,
    strict: bool,
) -> bool:
    """Move a guess at an upper (1) or a lower (-1) bound outward until it passes the test, with or
    without a discount. Says whether it did. A `strict` lower bound proves that its policy ends."""
    function, vectors = repair_upper if side > 0 else repair_lower, (iterate.values, *iterate[3:])
    for _ in range(tries):
        operator.residual_bounds(iterate)
        report = operator.vectors.map(function, iterate.policy, vectors, *margin)
        if not report.error:
            return not strict or report.least > 0
        budget.check()
    return False
