"""One radius for all states: MacQueen's bounds, from the range of `T v - v`."""

import math

from banach.kernels.bounds.rounding import LARGEST, TINY, UNIT
from banach.linalg.krylov import largest
from banach.planning.bellman.protocol import BellmanOperator, Iterate, Span
from banach.planning.bounds.intervals import Bounds, around, unbounded


def contraction_bounds(operator: BellmanOperator, iterate: Iterate, span: Span) -> Bounds:
    """From what `residual_bounds` gave for the iterate, whose residuals they take over."""
    fetch, discount = operator.vectors.fetch, operator.discount
    values, ended = fetch(iterate.values), iterate.ended(operator.vectors)
    if not (largest(values) < LARGEST and math.isfinite(span.width)) or values[ended].any():
        return unbounded(ended, values)
    later = carried_on(discount / (1 - discount), span)
    return around(ended, values, fetch(iterate.below), fetch(iterate.above), *later)


def carried_on(future: float, span: Span) -> Span:
    """`future` times the span, widened for underflow and for a `future` that was rounded."""
    if future == 0:
        return Span(0.0, 0.0)
    down, up = future * span.least, future * span.greatest
    return Span(
        down - 16 * UNIT * abs(down) - TINY * (span.least != 0),
        up + 16 * UNIT * abs(up) + TINY * (span.greatest != 0),
    )
