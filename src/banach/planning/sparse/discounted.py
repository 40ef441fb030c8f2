"""The discounted objective."""

import math
from collections.abc import Iterable

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.bounds.rounding import UNIT
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import SIX_DIGITS, Accuracy
from banach.planning.bounds.per_state import contraction_bounds
from banach.planning.budget import Budget, OutOfTime
from banach.planning.result import Outcome, Result
from banach.planning.sparse.refine import refine
from banach.planning.sparse.search.newton import Aim, Search


def solve_discounted(
    operator: SparseOperator,
    accuracy: Accuracy,
    budget: Budget,
    proposals: Iterable[Floats] | None = None,
    guess: Floats | None = None,
) -> Result:
    """`proposals` stand in for the search, as far as they go. Else it starts from the `guess`."""
    search = Search(operator, budget)
    values = np.zeros(operator.n_states) if guess is None else guess
    aim, outcome = _uniform_aim(operator, accuracy), Outcome.OUT_OF_DIGITS
    try:
        if proposals is None:
            search.run(operator.dynamics.rewards, values, aim, centred=not operator.has_terminal)
        else:
            _follow(proposals, values, search, aim)
    except OutOfTime:
        outcome = Outcome.OUT_OF_TIME

    policy = search.policy.copy()
    bounds = contraction_bounds(operator, values, policy)
    answer = Result(bounds, policy, outcome, search.describe())
    if accuracy.met(bounds):
        return answer._replace(outcome=Outcome.CONVERGED)
    if outcome == Outcome.OUT_OF_TIME or bounds.widest == math.inf or accuracy.unreachable(bounds):
        return answer
    return refine(search, answer, bounds.radius(), accuracy)._replace(searched=True)


def certify_discounted(operator: SparseOperator, values: Floats, accuracy: Accuracy) -> Result:
    policy = operator.best(operator.dynamics.rewards)[0]
    bounds = contraction_bounds(operator, values, policy)
    outcome = Outcome.CONVERGED if accuracy.met(bounds) else Outcome.OUT_OF_DIGITS
    return Result(bounds, policy, outcome, "one Bellman backup of the values given")


def _uniform_aim(operator: SparseOperator, accuracy: Accuracy) -> Aim:
    """The one residual for all states at which the contraction bounds meet the accuracy."""
    leak, tolerance = operator.stop_probability, accuracy.tolerance
    if tolerance is not None:
        return lambda *_: 0.9 * leak * tolerance

    def aim(values: Floats, centre: float) -> float:
        sizes = np.abs(values + centre / leak)
        if operator.has_terminal:
            sizes = sizes[~operator.terminal]
        wanted, top = 0.5 * leak * SIX_DIGITS * sizes.min(), sizes.max()
        # If the smallest value asks too much, each state will get a bound of its own instead.
        return float(wanted if wanted > 32 * UNIT * top else 0.01 * leak * SIX_DIGITS * top)

    return aim


def _follow(proposals: Iterable[Floats], values: Floats, search: Search, aim: Aim) -> None:
    leak = search.operator.stop_probability
    for proposal in proposals:
        values[:] = proposal
        below, above = search.operator.residuals(values, search.policy)
        low, high = float(below.min()), float(above.max())
        goal = float(aim(values, (low + high) / 2))
        if not (high - low) / 2 > goal:
            return
        search.budget.report_gap((high - low) / 2 / leak, goal / leak)
        search.budget.check()
