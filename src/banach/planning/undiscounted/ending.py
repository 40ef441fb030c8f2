"""Total reward in a model where every loop loses, and some policy surely ends."""

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.certificate import UNIT
from banach.linalg.krylov import largest
from banach.planning.accuracy import Accuracy, bounds_around
from banach.planning.answer import Answer, Outcome
from banach.planning.budget import Budget, OutOfTime
from banach.planning.certificates import unbounded
from banach.planning.operator import Operator
from banach.planning.search.newton import Search
from banach.planning.sharpen import first_share, sharpen
from banach.planning.undiscounted.structure import towards


def ending_policy(operator: Operator) -> Indices:
    return towards(operator, np.ones(operator.dynamics.rows.height, np.bool_), operator.terminal)


def solve_ending(
    operator: Operator, accuracy: Accuracy, budget: Budget, ending: Indices | None = None
) -> Answer:
    values = np.zeros(operator.n_states)
    policy = ending_policy(operator) if ending is None else ending
    if not operator.dynamics.sizes().any():
        exact = bounds_around(operator.dynamics.first_pair, values, values.copy(), values.copy())
        return Answer(exact, policy, Outcome.CONVERGED, "the graph alone")

    search, outcome, bounds = Search(operator, budget, policy), Outcome.OUT_OF_DIGITS, None
    share = first_share(0.0)

    def aim(now: Floats, _: float) -> float:
        top = largest(now)
        return max(share * (accuracy.tolerance or accuracy.relative * top), 16 * UNIT * top)

    try:
        search.run(operator.dynamics.rewards, values, aim)
        policy, noise = search.policy.copy(), np.full_like(values, 1e-9 * largest(values))
        for bounds, policy, met in sharpen(search, values, noise, accuracy):  # noqa: B007
            outcome = Outcome.CONVERGED if met else outcome
    except OutOfTime:
        outcome = Outcome.OUT_OF_TIME
    return Answer(bounds or unbounded(operator, values), policy, outcome, search.describe())
