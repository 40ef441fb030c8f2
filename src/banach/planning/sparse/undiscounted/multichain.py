"""Every state's optimal gain: that of each end component, then the best way among them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import NONE, Floats, Indices
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.bounds.intervals import Bounds, between
from banach.planning.budget import Budget
from banach.planning.result import Result
from banach.planning.sparse.undiscounted.gains import Gains, class_gains
from banach.planning.sparse.undiscounted.quotient import Quotient
from banach.planning.sparse.undiscounted.shortest_path import ending_policy, solve_ending
from banach.planning.sparse.undiscounted.structure import (
    Classes,
    end_components,
    every_pair,
    towards,
)

_TIGHTENINGS = 4.0, 1e7


class Bounded(NamedTuple):
    bounds: Bounds
    policy: Indices
    """Its gain is at least the lower bound."""
    met: bool
    classes: Classes
    gains: Gains
    scale: Floats
    """The size of the rewards behind each gain, or 0 where no floor was needed."""


def bound_gains(operator: SparseOperator, accuracy: Accuracy, budget: Budget) -> Bounded:
    classes = end_components(operator, every_pair(operator), budget)
    # Gains of both signs may cancel on the way to them. Then they need all the digits there are.
    for factor in _TIGHTENINGS:
        finer = accuracy.tighter(factor)
        gains = class_gains(operator, classes, partial(_allowed_width, finer), budget)
        bounds, policy, collected = _spread(operator, classes, gains, finer, budget)
        met = accuracy.excess(bounds, collected) <= 1
        if met or accuracy.tolerance is not None or not gains.lower.min() < 0 < gains.upper.max():
            break
    return Bounded(bounds, policy, met, classes, gains, collected)


def _allowed_width(accuracy: Accuracy, lower: Floats, upper: Floats) -> Floats:
    return accuracy.allowed(lower / 2 + upper / 2)


def _spread(
    operator: SparseOperator, classes: Classes, gains: Gains, accuracy: Accuracy, budget: Budget
) -> tuple[Bounds, Indices, Floats]:
    """Every state's gain, a policy that earns it, and the size of the rewards behind it.

    A state's gain is the best expected gain of the class in which it settles: a total reward,
    where settling ends the process and pays that gain.
    """
    everywhere, n = every_pair(operator), operator.n_states
    if has_one_gain(operator, classes):
        policy = gains.policy
        if not classes.members.all():
            settled = classes.members | operator.terminal
            policy = np.minimum(policy, towards(operator, everywhere, settled))
        member = classes.members.argmax()
        lower, upper, scale = (np.full(n, by_state[member]) for by_state in gains[:3])
        return between(operator.terminal, lower, upper), policy, scale

    quotient = Quotient(operator, everywhere, classes, classes.members)
    ending, unpaid = ending_policy(quotient.operator), np.zeros(len(everywhere))

    def settle(payoffs: Floats, accuracy: Accuracy) -> Result:
        paying = quotient.operator.with_rewards(quotient.carry(unpaid, payoffs))
        return solve_ending(paying, accuracy, budget, ending)

    below, above = settle(gains.lower, accuracy), settle(gains.upper, accuracy)
    lower, upper = below.bounds.lower[quotient.leaders], above.bounds.upper[quotient.leaders]
    bounds, scale = between(operator.terminal, lower, upper), np.zeros(n)
    assert isinstance(below.policy, np.ndarray)
    policy = quotient.expand(below.policy)
    if not accuracy.met(bounds):
        scale = settle(gains.scale, Accuracy(None, 0.1)).bounds.lower[quotient.leaders].clip(0)
    return bounds, np.where(policy == NONE, gains.policy, policy), scale


def has_one_gain(operator: SparseOperator, classes: Classes) -> bool:
    """Whether there is only one place to settle in. The terminal states count as one."""
    return classes.number + operator.has_terminal == 1
