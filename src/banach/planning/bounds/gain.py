"""Bounds on the gain: Odoni's, from the range of `T h - h` over a closed set of states."""

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.bounds.elementwise import extremes
from banach.planning.bellman.protocol import BellmanOperator, Iterate, Span
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.intervals import Bounds, between


def gain_span(operator: BellmanOperator, iterate: Iterate, ends: bool) -> Span:
    """Unless some step `ends`, terminal states, such as a grid's unused corners, do not count."""
    span = operator.residual_bounds(iterate)
    if ends or not operator.stats.terminal:
        return span
    vectors = iterate.values, iterate.below, iterate.above
    return Span(*operator.vectors.map(extremes, iterate.policy, vectors, 0, 0)[:2])


def gain_bounds(operator: BellmanOperator, iterate: Iterate, span: Span) -> Bounds:
    ended = iterate.ended(operator.vectors)
    return between(ended, np.full(len(ended), span.least), np.full(len(ended), span.greatest))


def fold_first(operator: SparseOperator, values: Floats) -> tuple[Floats, Floats]:
    """Bounds on the advantages. As rewards, these give each policy the gain that it had."""
    advantages, errors = operator.advantages(values)
    return advantages - errors, advantages + errors


def fold(
    operator: SparseOperator, low: tuple[Floats, Floats], high: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    """The same again for each side, given its values and its rewards."""
    return np.subtract(*operator.advantages(*low)), np.add(*operator.advantages(*high))
