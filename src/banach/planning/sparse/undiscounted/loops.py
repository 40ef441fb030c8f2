"""Sorts the loops of a model by what going round them for ever would earn."""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import FLOOR
from banach.planning.budget import Budget
from banach.planning.sparse.undiscounted.gains import class_gains
from banach.planning.sparse.undiscounted.quotient import Quotient
from banach.planning.sparse.undiscounted.structure import (
    Classes,
    end_components,
    every_pair,
    owning,
    towards,
)


class Loops(NamedTuple):
    """Any loop that is none of these loses."""

    free: Classes
    """Every step pays exactly 0."""
    gaining: Mask
    level: Mask
    """Steps pay, but the best gain is 0 to within rounding."""
    undecided: Mask
    """float64 cannot find the sign of the best gain."""
    policy: Indices
    """In the last three, goes round the loop in question."""

    @staticmethod
    def none(operator: SparseOperator) -> "Loops":
        nowhere = np.full(operator.n_states, NONE, np.uint32)
        free = Classes(0, nowhere, np.zeros(operator.dynamics.rows.height, np.bool_))
        gaining, level, undecided = np.zeros((3, operator.n_states), np.bool_)
        return Loops(free, gaining, level, undecided, nowhere.copy())


def sort_loops(operator: SparseOperator, allowed: Mask, budget: Budget) -> Loops | None:
    """None if there is no loop at all."""
    rewards = operator.dynamics.rewards
    _, gaining, level, undecided, policy = nothing = Loops.none(operator)
    if not (allowed & (rewards >= 0)).any():  # every loop loses
        return nothing
    whole = end_components(operator, allowed, budget)
    if not whole.number:
        return None
    allowed = whole.inside
    free = end_components(operator, allowed & (rewards == 0), budget)
    if not (paying := allowed & (rewards > 0)).any():
        return Loops(free, gaining, level, undecided, policy)

    # A loop that pays and never charges gains, however little and however seldom.
    safe = end_components(operator, allowed & (rewards >= 0), budget)
    sources = np.flatnonzero(paying & safe.inside)
    policy[operator.owners[sources]] = sources
    np.minimum(policy, towards(operator, safe.inside, policy != NONE), out=policy)
    gaining |= policy != NONE

    # Elsewhere it takes the best gain of the rest, with free loops out of the way.
    mixed = whole.holding(owning(operator, paying)) & ~whole.holding(gaining)
    if mixed.any():
        quotient = Quotient(operator, allowed & mixed[operator.owners], free)
        merged = quotient.operator
        classes = end_components(merged, every_pair(merged), budget)
        gains = class_gains(merged, classes, _until_signed, budget)
        budget.check()
        lower, upper, scale = (by_state[quotient.leaders] for by_state in gains[:3])
        unsigned = classes.members[quotient.leaders] & ~(lower > 0) & ~(upper < 0)
        gaining |= lower > 0
        level |= unsigned & (upper - lower <= FLOOR * scale)
        undecided |= unsigned & ~level
        policy[mixed] = quotient.expand(gains.policy)[mixed]
    return Loops(free, gaining, level, undecided, policy)


def _until_signed(lower: Floats, upper: Floats) -> Floats:
    return np.where((lower > 0) | (upper < 0), np.inf, 0.0)
