"""Total reward in a model where every loop loses, and some policy surely ends."""

import numpy as np

from banach.kernels.arrays import EPSILON, Floats, Indices
from banach.linalg.krylov import largest
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.bounds.intervals import around, unbounded
from banach.planning.bounds.per_state import first_share
from banach.planning.budget import Budget, OutOfTime
from banach.planning.result import Outcome, Result
from banach.planning.sparse.refine import refine
from banach.planning.sparse.search.newton import PolicyIteration
from banach.planning.sparse.undiscounted.structure import every_pair, towards

_NOISE = 1e-9  # of the largest value, that the search is taken to leave


def ending_policy(operator: SparseOperator) -> Indices:
    return towards(operator, every_pair(operator), operator.terminal)


def solve_ending(
    operator: SparseOperator,
    accuracy: Accuracy,
    budget: Budget,
    ending: Indices | None,
    guess: Floats | None = None,
) -> Result:
    """`ending` is a policy that surely ends, or None if they all do. It takes over the `guess`."""
    values = np.zeros(operator.n_states)
    policy = operator.best(operator.dynamics.rewards)[0] if ending is None else ending
    if not (operator.dynamics.rewards.any() or operator.dynamics.sizes().any()):
        exact = around(operator.terminal, values, values.copy(), values.copy())
        return Result(exact, policy, Outcome.CONVERGED, "the graph alone")

    search, values = PolicyIteration(operator, budget, ending), values if guess is None else guess
    outcome, share = Outcome.STALLED, first_share(0)

    def aim(now: Floats, _: float) -> float:
        top = largest(now)
        return max(share * (accuracy.tolerance or accuracy.relative * top), 16 * EPSILON * top)

    try:
        search.run(operator.dynamics.rewards, values, aim)
    except OutOfTime:
        outcome = Outcome.STOPPED
    result = Result(
        unbounded(operator.terminal, values), search.policy.copy(), outcome, search.describe()
    )
    if outcome == Outcome.STOPPED:
        return result
    return refine(search, result, _NOISE * largest(values), accuracy)
