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
from banach.planning.sparse.undiscounted.multichain import Bounded, bound_gains
from banach.planning.sparse.undiscounted.shortest_path import solve_ending
from banach.planning.sparse.undiscounted.structure import Classes

_LAST_DIGITS = Accuracy(None, relative=2e-14, floor=2e-14)
_AIM, _ENOUGH = 1e-8, 5e-8  # as shares of the bias
_FEW, _ROUGH_STEPS = 200, 8  # with few recurrent states, a guess spares compiling an elimination


def bias_bounds(chain: Dynamics) -> Bounds:
    """For dynamics with one pair in each state that is not terminal.

    The total reward above the gain, until the chain reaches one chosen state of a recurrent class,
    is the bias plus a constant for each class. Those constants are the total's own long-run mean.
    So three certified solves bound it, each of which allows for the error of the one before.
    """
    operator, budget = SparseOperator(chain, 1.0), Budget()
    best = unbounded(operator.terminal, np.zeros(operator.n_states))
    with suppress(NotConverged, OutOfTime):
        found, tried = bound_gains(operator, _LAST_DIGITS, budget), None
        # Errors add up until the chosen state is reached, so it must be one that is often visited.
        few = np.count_nonzero(found.classes.members) <= _FEW
        for shares_of in (_rough_shares, _stationary_shares) if few else (_stationary_shares,):
            references = _most_visited(shares_of(operator, found.classes), found.classes)
            if tried is None or not np.array_equal(references, tried):
                bounds, tried = _bias_bounds(operator, found, references, budget), references
                best = min(best, bounds, key=lambda each: each.widest)
            if best.widest <= _ENOUGH * largest(best.values) or not found.classes.number:
                break
    return best


def _bias_bounds(
    operator: SparseOperator, found: Bounded, references: Indices, budget: Budget
) -> Bounds:
    chain, live, policy = operator.dynamics, ~operator.terminal, found.policy.copy()
    policy[references] = NONE
    if (policy == NONE).all():
        return between(operator.terminal, np.zeros(len(live)), np.zeros(len(live)))

    def paying(rewards: Floats, source: Bounds, sizes: Floats | float) -> SparseOperator:
        errors = source.radius()[live]
        return operator.with_rewards(rewards, sizes + sizes_allowing(rewards, errors))

    if not found.bounds.widest < np.inf:
        return found.bounds
    surplus = chain.rewards - found.bounds.values[live]
    accuracy = Accuracy(_AIM * (max(largest(surplus), largest(found.gains.bias)) or 1.0))
    stopping = paying(surplus, found.bounds, chain.sizes()).restrict(policy)
    # One state of many is slow to reach, and so a search for these totals would be slow.
    rough = found.gains.bias
    guess = rough - np.append(rough[references], 0.0).take(found.classes.labels, mode="clip")
    totals = solve_ending(stopping, accuracy, budget, None, guess).bounds
    if not totals.widest < np.inf:
        return totals
    means = bound_gains(paying(totals.values[live], totals, 0.0), accuracy, budget).bounds
    return between(operator.terminal, totals.lower - means.upper, totals.upper - means.lower)


def _rough_shares(operator: SparseOperator, classes: Classes) -> Floats:
    """Where the members gather in a few steps, each of which half stay put."""
    members, shares = classes.members, classes.members.astype(float)
    starts, columns, weights = operator.dynamics.rows.take(operator.first_pair[:-1][members])
    lengths, targets = np.diff(starts), columns.astype(np.intp)
    for _ in range(_ROUGH_STEPS):
        shares += np.bincount(targets, np.repeat(shares[members], lengths) * weights, len(shares))
    return shares


def _stationary_shares(operator: SparseOperator, classes: Classes) -> Floats:
    rows = Rows(*operator.graph, operator.dynamics.rows.weights)
    return recurrent_shares(rows, classes.members, classes.labels[classes.members])


def _most_visited(shares: Floats, classes: Classes) -> Indices:
    """One state of each class."""
    members = np.flatnonzero(classes.members)
    labels, most = classes.labels[members], np.zeros(classes.number)
    np.maximum.at(most, labels, shares[members])
    chosen, tops = np.empty(classes.number, np.uint32), shares[members] == most[labels]
    chosen[labels[tops]] = members[tops]
    return chosen
