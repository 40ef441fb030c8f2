"""What each objective's driver hands back, before the user's labels and sign go on."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Bounds

# Why an answer is out of digits, in the user's words.
ROUNDING = "rounding in float64 builds up over too many steps"
OVERFLOW = "the values overflow float64"
TOO_FINE = "float64 cannot hold so large a value so finely"


class Outcome(Enum):
    CONVERGED = auto()
    OUT_OF_TIME = auto()
    OUT_OF_DIGITS = auto()


class Lookahead(NamedTuple):
    """Each pair's Q, to be maximised, with a bound on its error."""

    q: Floats
    error: Floats


class Result(NamedTuple):
    bounds: Bounds
    policy: Indices | Sequence[Indices]
    """The pair for each state; under a horizon, one such rule for each number of steps left."""
    outcome: Outcome
    method: str
    look_ahead: Callable[[SparseOperator], Lookahead] | None = None
    """Gives Q on a model with the same states. None means one step on to `bounds`."""
    bias: Callable[[], Floats] | None = None
    loops: Sequence[tuple[float, Indices]] = ()
    """For each loop behind an infinite value: that value, and the loop's pairs."""
    searched: bool = False
    """Whether the search had to go on from the first values proposed."""


def look_ahead(operator: SparseOperator, bounds: Bounds) -> Lookahead:
    """One step, and then values within the bounds. Meeting -inf outweighs meeting +inf."""
    finite = np.isfinite(bounds.values)
    radius = bounds.radius()
    q, error = operator.q(np.where(finite, bounds.values, 0.0))
    error += operator.onward(np.where(np.isinf(radius), 0.0, radius))
    if np.isinf(radius).any():
        error[operator.may_reach(np.isinf(radius))] = np.inf
    if not finite.all():
        for infinity in (np.inf, -np.inf):
            q[operator.may_reach(bounds.values == infinity)] = infinity
    return Lookahead(q, error)
