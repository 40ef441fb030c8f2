"""The discounted objective."""

import math
from collections.abc import Iterable

import numpy as np

from banach.kernels.arrays import EPSILON, Floats
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import SIX_DIGITS, Accuracy
from banach.planning.bounds.contraction import contraction_bounds
from banach.planning.budget import OutOfTime
from banach.planning.request import Request
from banach.planning.result import OVERFLOW, Outcome, Result
from banach.planning.sparse.refine import refine
from banach.planning.sparse.search.newton import Aim, PolicyIteration

# The search aims at these shares of the allowed error.
_OF_TOLERANCE, _OF_SMALLEST, _OF_LARGEST = 0.9, 0.5, 0.01


def solve_discounted(
    request: Request, operator: SparseOperator, proposals: Iterable[Floats] | None = None
) -> Result:
    """`proposals` stand in for the search, as far as they go."""
    result = _solve(request, operator, proposals, request.values)
    if request.values is not None and result.outcome == Outcome.STALLED:
        return _solve(request, operator, None, None)  # a wild guess drowns digits
    return result


def _solve(
    request: Request,
    operator: SparseOperator,
    proposals: Iterable[Floats] | None,
    guess: Floats | None,
) -> Result:
    search, accuracy = PolicyIteration(operator, request.budget), request.accuracy
    values = np.zeros(operator.n_states) if guess is None else guess
    aim, outcome = _uniform_aim(operator, accuracy), Outcome.STALLED
    try:
        if proposals is None:
            search.run(operator.dynamics.rewards, values, aim, centred=not operator.has_terminal)
        else:
            _follow(proposals, values, search, aim)
    except OutOfTime:
        outcome = Outcome.STOPPED

    if operator.has_terminal:
        values[operator.terminal] = 0.0
    iterate = operator.iterate(values, search.policy.copy())
    bounds = contraction_bounds(operator, iterate, operator.residual_bounds(iterate))
    outcome = Outcome.CONVERGED if accuracy.met(bounds) else outcome
    result = Result(bounds, iterate.policy, outcome, search.describe())
    if outcome != Outcome.STALLED or accuracy.unreachable(bounds):
        return result
    if bounds.widest == math.inf:
        return result._replace(obstacle=OVERFLOW)
    return refine(search, result, bounds.radius(), accuracy)._replace(searched=True)


def _uniform_aim(operator: SparseOperator, accuracy: Accuracy) -> Aim:
    """The one residual for all states at which the contraction bounds meet the accuracy."""
    stop, tolerance = operator.stop_probability, accuracy.tolerance
    if tolerance is not None:
        return lambda *_: _OF_TOLERANCE * stop * tolerance

    def aim(values: Floats, centre: float) -> float:
        sizes = np.abs(values + centre / stop)
        if operator.has_terminal:
            sizes = sizes[~operator.terminal]
        wanted, top = _OF_SMALLEST * stop * SIX_DIGITS * sizes.min(), sizes.max()
        # If the smallest value asks too much, each state will get a bound of its own instead.
        rough = _OF_LARGEST * stop * SIX_DIGITS * top
        return float(wanted if wanted > 32 * EPSILON * top else rough)

    return aim


def _follow(proposals: Iterable[Floats], values: Floats, search: PolicyIteration, aim: Aim) -> None:
    stop = search.operator.stop_probability
    for proposal in proposals:
        values[:] = proposal
        span = search.operator.residual_bounds(search.operator.iterate(values, search.policy))
        goal = float(aim(values, span.middle))
        if not span.width / 2 > goal:
            return
        search.budget.report_gap(span.width / 2 / stop, goal / stop)
        search.budget.check()
