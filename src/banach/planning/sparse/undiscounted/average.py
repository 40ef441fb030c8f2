"""The average reward: the gains, then the bias."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from banach.kernels.arrays import Floats, Indices, Mask
from banach.linalg.krylov import largest
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy, Bounds
from banach.planning.budget import Budget, OutOfTime
from banach.planning.result import Lookahead, Outcome, Result
from banach.planning.sparse.undiscounted.bias import (
    RESIDUAL,
    class_bias,
    keeping_gain,
    raising_gain,
    with_bias,
)
from banach.planning.sparse.undiscounted.multichain import between, bound_gains

_PATIENCE = 5_000
"""Proposals are given up when this many of them do not halve the gap."""


def solve_average(
    operator: SparseOperator,
    accuracy: Accuracy,
    budget: Budget,
    proposals: Iterable[Floats] | None = None,
) -> Result:
    """`proposals` of the bias are tried first. They can settle only a model with one gain."""
    answer = None
    try:
        for answer in _certified(operator, proposals or (), accuracy):
            if answer.outcome == Outcome.CONVERGED:
                return answer
            budget.check()
        found = bound_gains(operator, accuracy, budget)
        outcome = Outcome.CONVERGED if found.met else Outcome.OUT_OF_DIGITS
        answer = _answer(found.bounds, found.policy, outcome, found.gains.bias.copy)
        if not found.met:
            budget.check()
            return answer
        if found.classes.inside.all():  # nothing is left to choose, so the bias can wait
            later = partial(class_bias, operator.dynamics, found.classes, found.gains, Budget())
            return _answer(found.bounds, found.policy, outcome, later)
        bounds, policy, bias, keeping = with_bias(operator, found, accuracy, budget)
        return _answer(bounds, policy, outcome, bias.copy, keeping)
    except OutOfTime:
        answer = answer or certify_average(operator, np.zeros(operator.n_states), accuracy)
        return answer._replace(outcome=Outcome.OUT_OF_TIME)


def certify_average(operator: SparseOperator, bias: Floats, accuracy: Accuracy) -> Result:
    """Odoni's bounds: every state's gain lies between the least and greatest of `T h - h`."""
    policy = operator.best(operator.dynamics.rewards)[0]
    below, above = operator.residuals(bias, policy)
    below[:], above[:] = below.min(), above.max()
    bounds = between(operator, below, above)
    outcome = Outcome.CONVERGED if accuracy.met(bounds) else Outcome.OUT_OF_DIGITS
    return _answer(bounds, policy, outcome, bias.copy)._replace(
        searched=False, method="one Bellman backup of the bias"
    )


def _certified(
    operator: SparseOperator, proposals: Iterable[Floats], accuracy: Accuracy
) -> Iterator[Result]:
    gap = math.inf
    for number, proposal in enumerate(proposals):
        answer = certify_average(operator, proposal, accuracy)
        yield answer
        if number % _PATIENCE == 0:
            if not answer.bounds.widest < gap / 2:
                return
            gap = answer.bounds.widest


def _answer(
    bounds: Bounds,
    policy: Indices,
    outcome: Outcome,
    bias: Callable[[], Floats],
    keeping: Mask | None = None,
) -> Result:
    method = "end components, and policy iteration with a vanishing discount"
    q = partial(_relative_q, bounds, bias, keeping)
    return Result(bounds, policy, outcome, method, q, bias, searched=True)


def _relative_q(
    bounds: Bounds, get_bias: Callable[[], Floats], keeping: Mask | None, operator: SparseOperator
) -> Lookahead:
    """Reward less gain, plus the next bias; an infinity for a pair that changes the gain."""
    bias = get_bias()
    q, error = operator.q(bias)
    q -= operator.per_pair(bounds.values)
    error += operator.per_pair(4 * bounds.radius()) + 2 * RESIDUAL * largest(bias)
    if keeping is None or len(keeping) != len(q):  # a policy was priced without its rivals
        keeping = keeping_gain(operator, bounds)
    q[~keeping], q[raising_gain(operator, bounds)] = -np.inf, np.inf
    return Lookahead(q, error)
