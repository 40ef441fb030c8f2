"""Which states can end, found by sweeps of flags. Only the sign of a residual is read."""

import numpy as np

from banach.kernels.arrays import Mask
from banach.kernels.bounds.elementwise import mark_improper, mark_reaching
from banach.planning.bellman.protocol import BellmanOperator, Iterate, Vector
from banach.planning.budget import Budget


def can_end(operator: BellmanOperator, iterate: Iterate) -> bool:
    """Whether any step may lead to a terminal state."""
    return bool(operator.stats.terminal) and _reach(
        operator, iterate, _end_flags(operator, iterate)
    )


def improper_states(operator: BellmanOperator, iterate: Iterate, budget: Budget) -> Mask:
    """The states from which no policy surely ends."""
    flags, ruled_out = _end_flags(operator, iterate), True
    while ruled_out:
        budget.check()
        while _reach(operator, iterate, flags):
            budget.check()
        summary = operator.vectors.map(mark_improper, iterate.policy, (flags,) * 3, 0, 0)
        ruled_out = summary.least == -np.inf
    improper: Mask = operator.vectors.fetch(flags) == -np.inf
    return improper


def _end_flags(operator: BellmanOperator, iterate: Iterate) -> Vector:
    """0 in terminal states, and -1 in the others."""
    flags = operator.vectors.put(np.zeros(operator.n_states))
    operator.residual_bounds(iterate.at(flags), paid=False)  # its policy shows which are terminal
    operator.vectors.map(mark_improper, iterate.policy, (flags,) * 3, 0, 0)
    return flags


def _reach(operator: BellmanOperator, iterate: Iterate, flags: Vector) -> bool:
    """Give a 0 to each state that may step to one. Returns whether any state gained it."""
    operator.residual_bounds(iterate.at(flags), paid=False)
    vectors = flags, iterate.below, iterate.above
    return operator.vectors.map(mark_reaching, iterate.policy, vectors, 0, 0).greatest > 0
