"""Bounds on the bias of a given policy."""

from contextlib import suppress

import numpy as np

from banach.errors import NotConverged
from banach.kernels.arrays import NONE, Floats, Indices
from banach.linalg.balance import recurrent_shares
from banach.linalg.krylov import largest
from banach.linalg.rows import Rows
from banach.models.dynamics import Dynamics
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.bounds.intervals import Bounds, between, unbounded
from banach.planning.bounds.rewards import sizes_allowing
from banach.planning.budget import Budget, OutOfTime
from banach.planning.result import ROUNDING
from banach.planning.sparse.undiscounted.multichain import bound_gains
from banach.planning.sparse.undiscounted.shortest_path import solve_ending
from banach.planning.sparse.undiscounted.structure import Classes

_LAST_DIGITS = Accuracy(None, relative=2e-14, floor=2e-14)
_AIM = 1e-8  # as a share of the bias


def bias_bounds(chain: Dynamics) -> Bounds:
    """For dynamics with one pair in each state that is not terminal.

    The total reward above the gain, until the chain reaches one chosen state of a recurrent class,
    is the bias plus a constant for each class. Those constants are the total's own long-run mean.
    So three certified solves bound it, each of which allows for the error of the one before.
    """
    operator = SparseOperator(chain, 1.0)
    with suppress(NotConverged, OutOfTime):
        return _bias_bounds(operator, Budget())
    return unbounded(operator.terminal, np.zeros(operator.n_states))


def _bias_bounds(operator: SparseOperator, budget: Budget) -> Bounds:
    chain, live = operator.dynamics, ~operator.terminal
    found = bound_gains(operator, _LAST_DIGITS, budget)
    policy, references = found.policy.copy(), _most_visited(operator, found.classes)
    policy[references] = NONE
    if (policy == NONE).all():
        return between(operator.terminal, np.zeros(len(live)), np.zeros(len(live)))

    def paying(rewards: Floats, source: Bounds, sizes: Floats | float) -> SparseOperator:
        if not source.widest < np.inf:
            raise NotConverged(ROUNDING)
        errors = source.radius()[live]
        return operator.with_rewards(rewards, sizes + sizes_allowing(rewards, errors))

    surplus = chain.rewards - found.bounds.values[live]
    accuracy = Accuracy(_AIM * (max(largest(surplus), largest(found.gains.bias)) or 1.0))
    stopping = paying(surplus, found.bounds, chain.sizes()).restrict(policy)
    # One state of many is slow to reach, and so a search for these totals would be slow.
    rough = found.gains.bias
    guess = rough - np.append(rough[references], 0.0).take(found.classes.labels, mode="clip")
    totals = solve_ending(stopping, accuracy, budget, None, guess).bounds
    means = bound_gains(paying(totals.values[live], totals, 0.0), accuracy, budget).bounds
    return between(operator.terminal, totals.lower - means.upper, totals.upper - means.lower)


def _most_visited(operator: SparseOperator, classes: Classes) -> Indices:
    """One state of each class. Errors add up until it is reached, so it must be reached soon."""
    if not classes.number:
        return np.empty(0, np.uint32)
    members, rows = classes.members, Rows(*operator.graph, operator.dynamics.rows.weights)
    shares = recurrent_shares(rows, members, labels := classes.labels[members])[members]
    most = np.zeros(classes.number)
    np.maximum.at(most, labels, shares)
    chosen, tops = np.empty(classes.number, np.uint32), shares == most[labels]
    chosen[labels[tops]] = np.flatnonzero(members)[tops]
    return chosen
