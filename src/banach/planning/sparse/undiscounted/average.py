"""The average reward: the gains, then the choice among policies of equal gain."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from banach.kernels.arrays import Floats
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.bounds.gain import gain_bounds
from banach.planning.budget import OutOfTime
from banach.planning.request import Request
from banach.planning.result import Outcome, Result
from banach.planning.sparse.undiscounted.bias import collecting_most, mend_split_classes
from banach.planning.sparse.undiscounted.multichain import bound_gains

_METHOD = "end components, and policy iteration with a vanishing discount"
_PATIENCE = 5_000
"""Proposals are given up when this many of them do not halve the gap."""


def solve_average(
    request: Request, operator: SparseOperator, proposals: Iterable[Floats] = ()
) -> Result:
    """`proposals` of the bias are tried first. They can settle only a model with one gain."""
    accuracy, budget, result = request.accuracy, request.budget, None
    try:
        for result in _certified(operator, proposals, accuracy):
            if result.outcome == Outcome.CONVERGED:
                return result
            budget.check()
        found = bound_gains(operator, accuracy, budget)
        outcome = Outcome.CONVERGED if found.met else Outcome.STALLED
        result = Result(
            found.bounds, found.policy, outcome, _METHOD, relative=found.gains.bias, searched=True
        )
        if not found.met:
            budget.check()
        elif request.policy is None:
            keeping = found.classes.inside
            if not keeping.all():
                bounds, policy, keeping = collecting_most(operator, found, accuracy, budget)
                found = found._replace(bounds=bounds, policy=policy)
                result = result._replace(excluded=~keeping)
            bounds, policy = mend_split_classes(operator, found, keeping, accuracy, budget)
            return result._replace(bounds=bounds, policy=policy)
        return result
    except OutOfTime:
        result = result or _one_backup(operator, np.zeros(operator.n_states), accuracy)
        return result._replace(outcome=Outcome.STOPPED)


def _one_backup(operator: SparseOperator, bias: Floats, accuracy: Accuracy) -> Result:
    iterate = operator.iterate(bias, np.zeros(operator.n_states, np.uint32))
    bounds = gain_bounds(operator, iterate, operator.residual_bounds(iterate))
    outcome = Outcome.CONVERGED if accuracy.met(bounds) else Outcome.STALLED
    return Result(bounds, iterate.policy, outcome, "one Bellman backup of the bias", relative=bias)


def _certified(
    operator: SparseOperator, proposals: Iterable[Floats], accuracy: Accuracy
) -> Iterator[Result]:
    gap = math.inf
    for number, proposal in enumerate(proposals):
        result = _one_backup(operator, proposal, accuracy)
        yield result
        if number % _PATIENCE == 0:
            if not result.bounds.widest < gap / 2:
                return
            gap = result.bounds.widest
