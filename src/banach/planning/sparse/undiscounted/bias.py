"""The choice that the bias makes among policies of equal gain."""

import numpy as np

from banach.kernels.arrays import EPSILON, NONE, Floats, Indices, Mask
from banach.linalg.krylov import largest
from banach.models.dynamics import Dynamics
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.bounds.intervals import Bounds, between
from banach.planning.bounds.q_values import NextValues, expected_at_most
from banach.planning.budget import Budget
from banach.planning.sparse.search.newton import PolicyIteration
from banach.planning.sparse.undiscounted.gains import Gains, class_gains
from banach.planning.sparse.undiscounted.multichain import (
    Bounded,
    bound_gains,
    has_one_gain,
)
from banach.planning.sparse.undiscounted.policy_bias import bias_bounds
from banach.planning.sparse.undiscounted.quotient import Quotient
from banach.planning.sparse.undiscounted.shortest_path import ending_policy
from banach.planning.sparse.undiscounted.structure import (
    Classes,
    end_components,
    every_pair,
    owning,
    recurrent_classes,
)

_RESIDUAL = 1e-12
"""The share of the largest bias to which its equation is solved, at worst."""
_HAIR, _MEAN_DIGITS = 1e-11, 1e-9  # as shares of the rewards, and of the mean bias
_TRIES, _POLISHES = 4, 20


def collecting_most(
    operator: SparseOperator, found: Bounded, accuracy: Accuracy, budget: Budget
) -> tuple[Bounds, Indices, Mask]:
    """Of the policies with the best gain, one that also collects the most on the way.

    Returns bounds that hold its gain, the policy, and the pairs not known to lower the gain.
    """
    bounds, policy, _, classes, gains, _ = found
    keeping = expected_at_most(operator, bounds.upper) >= operator.per_pair(bounds.lower)
    if len(keeping) == np.count_nonzero(~operator.terminal):  # there is no choice to make
        return bounds, policy, keeping
    inner = _class_bias(operator.dynamics, classes, gains, budget)
    for _try in range(_TRIES):
        chosen = _collect_most(operator, found, keeping, inner, budget)
        if has_one_gain(operator, classes) or np.array_equal(chosen, policy):
            return bounds, chosen, keeping

        # A pair can lose too little gain to be seen in one step, and yet be taken many times.
        earned, wider = _holding(operator, found, chosen, accuracy, budget)
        if wider is not None:
            return wider, chosen, keeping
        suspects = chosen[(earned.upper < bounds.lower) & (chosen != policy)]
        suspects = suspects[~classes.inside[suspects]]
        if not len(suspects):
            break
        drift, error = operator.advantages(bounds.values, np.zeros(len(keeping)))
        sinking = suspects[(drift + error)[suspects] < 0]
        keeping[sinking if len(sinking) else suspects] = False
    return bounds, policy, keeping


def mend_split_classes(
    operator: SparseOperator, found: Bounded, keeping: Mask, accuracy: Accuracy, budget: Budget
) -> tuple[Bounds, Indices]:
    """Tied actions may let a policy settle in several parts of one class, and so pass up a reward
    on the way between them. Howard's improvement goes on until its own bias leaves none."""
    policy, classes = found.policy, found.classes
    states, parts = recurrent_classes(operator, policy, classes.members)
    labels, relative = classes.labels[states], found.gains.bias
    samples = np.empty(classes.number, np.uint32)
    samples[labels] = states
    others = samples[labels]
    split = np.isin(labels, labels[parts[states] != parts[others]])
    # Where the relative values are level, no part is any better to settle in than another.
    if (np.abs(relative[states] - relative[others])[split] <= _RESIDUAL * largest(relative)).all():
        return found.bounds, policy
    for _ in range(_POLISHES):
        budget.check()
        q, error = NextValues(bias_bounds(operator.dynamics.restrict(policy))).q(operator)
        rival, surely = operator.best(np.where(keeping, q - error, -np.inf))
        if not (better := surely > operator.chosen(q + error, policy)).any():
            break
        policy = np.where(better, rival, policy)
    if policy is not found.policy and (
        wider := _holding(operator, found, policy, accuracy, budget)[1]
    ):
        return wider, policy
    return found.bounds, found.policy


def _holding(
    operator: SparseOperator, found: Bounded, policy: Indices, accuracy: Accuracy, budget: Budget
) -> tuple[Bounds, Bounds | None]:
    """Bounds on another policy's gain; and those that also hold the best, if tight enough."""
    bounds = found.bounds
    earned = bound_gains(operator.restrict(policy), accuracy.tighter(2), budget).bounds
    wider = between(operator.terminal, np.minimum(earned.lower, bounds.lower), bounds.upper.copy())
    allowed = np.maximum(accuracy.allowed(wider.values, found.scale), 2 * bounds.radius())
    return earned, wider if (wider.radius() <= allowed).all() else None


def _collect_most(
    operator: SparseOperator, found: Bounded, keeping: Mask, inner: Floats, budget: Budget
) -> Indices:
    """Go on by pairs that keep the gain, or stop for the bias of a class that is good enough.

    The policy already found does just that, so some policy surely ends.
    """
    bounds, classes, gains = found.bounds, found.classes, found.gains
    leaving = classes.holding(owning(operator, keeping & ~classes.inside))
    stops = classes.members & (gains.upper >= bounds.lower)
    quotient = Quotient(operator, keeping & (leaving | ~stops)[operator.owners], None, stops)

    # Counted above the class's own bias, stopping pays 0, and no step within the class pays more.
    base, within = np.where(stops, inner, 0.0), classes.inside & stops[operator.owners]
    surplus = operator.dynamics.rewards - operator.per_pair(bounds.values)
    shaped = operator.advantages(base, surplus).value
    exact = quotient.carry(np.minimum(shaped, 0.0, out=shaped, where=within))
    # Charging a hair for those steps makes every loop lose, as the search needs.
    scale = largest(operator.best(surplus)[1]) or largest(surplus) or 1.0
    hairs = quotient.carry(np.where(within, _HAIR * scale, 0.0))
    stopping = quotient.operator.with_rewards(exact - hairs)
    search = PolicyIteration(stopping, budget, ending_policy(stopping))
    _totals(search)
    if hairs.any():
        _polish(stopping.with_rewards(exact), search.policy, budget)
    chosen = quotient.expand(search.policy)
    return np.where(chosen == NONE, gains.policy, chosen)


def _polish(operator: SparseOperator, policy: Indices, budget: Budget) -> None:
    """Improve the policy in place, by strict gains only.

    The hairs add up over very many steps, and values that overshoot sink by only a hair a step.
    """
    for _ in range(_POLISHES):
        totals = _totals(PolicyIteration(operator.restrict(policy), budget))
        rival, edge = operator.best(np.subtract(*operator.advantages(totals)))
        better = np.where(edge > 2 * _RESIDUAL * largest(totals), rival, policy)
        if np.array_equal(better, policy):
            break
        if ((ending_policy(operator.restrict(better)) == NONE) & ~operator.terminal).any():
            break
        policy[:] = better


def _totals(search: PolicyIteration) -> Floats:
    def aim(now: Floats, _: float) -> float:
        return (32 * EPSILON if search.direct else _RESIDUAL) * largest(now)

    totals = np.zeros(search.operator.n_states)
    search.run(search.operator.dynamics.rewards, totals, aim)
    return totals


def _class_bias(dynamics: Dynamics, classes: Classes, gains: Gains, budget: Budget) -> Floats:
    """Shifted, in each class, to have a mean of 0 where the policy keeps returning."""
    if not gains.bias.any():
        return gains.bias
    chain = SparseOperator(dynamics.restrict(gains.policy), 1.0).with_rewards(
        gains.bias[classes.members]
    )
    recurrent = end_components(chain, every_pair(chain), budget)
    means = class_gains(
        chain, recurrent, lambda low, high: _MEAN_DIGITS * np.maximum(-low, high), budget
    )
    shift, members = np.zeros(classes.number + 1), recurrent.members
    shift[classes.labels[members]] = means.lower[members] / 2 + means.upper[members] / 2
    return gains.bias - shift.take(classes.labels, mode="clip")
