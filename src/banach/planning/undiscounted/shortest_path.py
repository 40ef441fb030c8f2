"""Total reward in a model where every loop loses, and some policy surely ends."""

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.bellman.certificate import UNIT
from banach.linalg.krylov import largest
from banach.planning.accuracy import Accuracy, bounds_around
from banach.planning.answer import Answer, Outcome
from banach.planning.budget import Budget, OutOfTime
from banach.planning.certificates import first_share, unbounded
from banach.planning.operator import Operator
from banach.planning.search.newton import Search
from banach.planning.sharpen import sharpen
from banach.planning.undiscounted.structure import every_pair, towards


def ending_policy(operator: Operator) -> Indices:
    return towards(operator, every_pair(operator), operator.terminal)


def solve_ending(
    operator: Operator, accuracy: Accuracy, budget: Budget, ending: Indices | None
) -> Answer:
    """`ending` is a policy that surely ends, or None if they all do."""
    values = np.zeros(operator.n_states)
    policy = operator.best(operator.dynamics.rewards)[0] if ending is None else ending
    if not (operator.dynamics.rewards.any() or operator.dynamics.sizes().any()):
        exact = bounds_around(operator.dynamics.first_pair, values, values.copy(), values.copy())
        return Answer(exact, policy, Outcome.CONVERGED, "the graph alone")

    search, outcome, share = Search(operator, budget, ending), Outcome.OUT_OF_DIGITS, first_share(0)

    def aim(now: Floats, _: float) -> float:
        top = largest(now)
        return max(share * (accuracy.tolerance or accuracy.relative * top), 16 * UNIT * top)

    try:
        search.run(operator.dynamics.rewards, values, aim)
    except OutOfTime:
        outcome = Outcome.OUT_OF_TIME
    answer = Answer(unbounded(operator, values), search.policy.copy(), outcome, search.describe())
    if outcome == Outcome.OUT_OF_TIME:
        return answer
    return sharpen(search, answer, 1e-9 * largest(values), accuracy)
