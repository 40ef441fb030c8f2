"""The average reward: the gain of each end component, then the best way among them."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.kernels.certificate import UNIT
from banach.linalg.krylov import largest
from banach.models.dynamics import Dynamics
from banach.planning.accuracy import Accuracy, Bounds, bounds_around
from banach.planning.answer import Answer, Lookahead, Outcome
from banach.planning.budget import Budget, OutOfTime
from banach.planning.operator import Operator
from banach.planning.search.newton import Search
from banach.planning.undiscounted.ending import ending_policy, solve_ending
from banach.planning.undiscounted.gains import Gains, class_gains
from banach.planning.undiscounted.quotient import Quotient
from banach.planning.undiscounted.structure import Classes, end_components, owning, towards


class Bounded(NamedTuple):
    bounds: Bounds
    policy: Indices
    """Its gain is at least the lower bound."""
    met: bool
    classes: Classes
    gains: Gains


def solve_average(
    operator: Operator,
    accuracy: Accuracy,
    budget: Budget,
    proposals: Iterable[Floats] | None = None,
) -> Answer:
    """`proposals` of the bias are tried first. They can settle only a model with one gain."""
    answer = None
    try:
        for proposal in proposals or ():
            answer = certify_average(operator, proposal, accuracy)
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
            bias = partial(_class_bias, operator.dynamics, found.classes, found.gains, Budget())
            return _answer(found.bounds, found.policy, outcome, bias)
        bounds, policy, values = _with_bias(operator, found, accuracy, budget)
        return _answer(bounds, policy, outcome, values.copy)
    except OutOfTime:
        answer = answer or certify_average(operator, np.zeros(operator.n_states), accuracy)
        return answer._replace(outcome=Outcome.OUT_OF_TIME)


def certify_average(operator: Operator, bias: Floats, accuracy: Accuracy) -> Answer:
    """Odoni's bounds: every state's gain lies between the least and greatest of `T h - h`."""
    policy, zeros = operator.best(operator.dynamics.rewards)[0], np.zeros_like(bias)
    below, above = operator.residuals(bias, policy)
    extremes = float(below.min()), float(above.max())
    bounds = bounds_around(
        operator.dynamics.first_pair, zeros, zeros.copy(), zeros.copy(), *extremes
    )
    outcome = Outcome.CONVERGED if accuracy.met(bounds) else Outcome.OUT_OF_DIGITS
    return _answer(bounds, policy, outcome, bias.copy)._replace(
        method="one Bellman backup of the bias"
    )


def bound_gains(operator: Operator, accuracy: Accuracy, budget: Budget) -> Bounded:
    classes = end_components(operator, np.ones(operator.dynamics.rows.height, np.bool_), budget)
    # Gains of both signs may cancel on the way to them. Then they need all the digits there are.
    for factor in (4.0, 1e7):
        finer = accuracy.tighter(factor)
        gains = class_gains(operator, classes, partial(_allowed_width, finer), budget)
        bounds, policy, collected = _spread(operator, classes, gains, finer, budget)
        met = accuracy.excess(bounds, collected) <= 1
        if met or accuracy.tolerance is not None or not gains.lower.min() < 0 < gains.upper.max():
            break
    return Bounded(bounds, policy, met, classes, gains)


def _allowed_width(accuracy: Accuracy, lower: Floats, upper: Floats) -> Floats:
    return accuracy.allowed(lower / 2 + upper / 2)


def _spread(
    operator: Operator, classes: Classes, gains: Gains, accuracy: Accuracy, budget: Budget
) -> tuple[Bounds, Indices, Floats]:
    """Every state's gain, a policy that earns it, and the size of the rewards behind it.

    A state's gain is the best expected gain of the class in which it settles: a total reward,
    where settling ends the process and pays that gain.
    """
    first_pair, zeros = operator.dynamics.first_pair, np.zeros(operator.n_states)
    everywhere = np.ones_like(classes.inside)
    if classes.number + operator.has_terminal == 1:
        policy = gains.policy
        if not classes.members.all():
            settled = classes.members | operator.terminal
            policy = np.minimum(policy, towards(operator, everywhere, settled))
        member = classes.members.argmax()
        lower, upper, scale = (np.full_like(zeros, by_state[member]) for by_state in gains[:3])
        return bounds_around(first_pair, zeros, lower, upper), policy, scale

    quotient = Quotient(operator, everywhere, classes, classes.members)
    ending, unpaid = ending_policy(quotient.operator), np.zeros(len(everywhere))

    def settle(payoffs: Floats, accuracy: Accuracy) -> Answer:
        paying = quotient.operator.paying(quotient.carry(unpaid, payoffs))
        return solve_ending(paying, accuracy, budget, ending)

    below, above = settle(gains.lower, accuracy), settle(gains.upper, accuracy)
    lower, upper = below.bounds.lower[quotient.homes], above.bounds.upper[quotient.homes]
    bounds = bounds_around(first_pair, zeros, lower, upper)
    assert isinstance(below.policy, np.ndarray)
    policy = quotient.expand(below.policy)
    if not accuracy.met(bounds):
        zeros = settle(gains.scale, Accuracy(None, 0.1)).bounds.lower[quotient.homes].clip(0)
    return bounds, np.where(policy == NONE, gains.policy, policy), zeros


def _with_bias(
    operator: Operator, found: Bounded, accuracy: Accuracy, budget: Budget
) -> tuple[Bounds, Indices, Floats]:
    """Of the policies with the best gain, one that also collects the most on the way."""
    bounds, policy, _, classes, gains = found
    inner = _class_bias(operator.dynamics, classes, gains, budget)

    # Go on by pairs that keep the gain, or stop for the bias of a class that is good enough.
    leaving = classes.holding(owning(operator, ~classes.inside))
    kept = _keeping_gain(operator, bounds) & (leaving | ~classes.members)[operator.owners]
    kept[policy[(policy != NONE) & ~classes.members]] = True
    stops = classes.members & (gains.upper >= bounds.lower)
    quotient = Quotient(operator, kept, None, stops)
    # Charging a hair more than the gain makes every loop lose.
    charge = np.where(classes.members, bounds.upper, bounds.values)
    surplus = operator.dynamics.rewards - operator.per_pair(charge)
    surplus -= classes.inside * (1e-11 * (largest(operator.best(surplus)[1]) + largest(inner)))
    stopping = quotient.operator.paying(quotient.carry(surplus, inner))
    ending = ending_policy(stopping)
    if ((ending == NONE) & ~stopping.terminal).any():
        return bounds, policy, inner
    search, bias = Search(stopping, budget, ending), np.zeros(stopping.n_states)
    search.run(stopping.dynamics.rewards, bias, lambda now, _: 1e-12 * largest(now))
    chosen, bias = quotient.expand(search.policy), bias[: operator.n_states]
    chosen = np.where(chosen == NONE, gains.policy, chosen)
    if classes.number + operator.has_terminal == 1 or np.array_equal(chosen, policy):
        return bounds, chosen, bias

    # Which pairs keep the gain was judged within rounding, so the new policy is certified afresh.
    earned = bound_gains(operator.following(chosen), accuracy.tighter(2), budget)
    lower, zeros = np.minimum(earned.bounds.lower, bounds.lower), np.zeros_like(bias)
    wider = bounds_around(operator.dynamics.first_pair, zeros, lower, bounds.upper.copy())
    as_good = wider.radius() <= np.maximum(accuracy.allowed(wider.values), 2 * bounds.radius())
    return (wider, chosen, bias) if as_good.all() else (bounds, policy, bias)


def _class_bias(dynamics: Dynamics, classes: Classes, gains: Gains, budget: Budget) -> Floats:
    """Shifted, in each class, to have a mean of 0 where the policy keeps returning."""
    if not gains.bias.any():
        return gains.bias
    chain = Operator(dynamics.following(gains.policy), 1.0)
    chain = chain.paying(gains.bias[classes.members])
    inside = np.ones(chain.dynamics.rows.height, np.bool_)
    recurrent = end_components(chain, inside, budget)
    means = class_gains(chain, recurrent, lambda low, high: 1e-9 * np.maximum(-low, high), budget)
    shift = np.zeros(classes.number + 1)
    shift[classes.labels[recurrent.members]] = (means.lower / 2 + means.upper / 2)[
        recurrent.members
    ]
    return gains.bias - shift.take(classes.labels, mode="clip")


def _keeping_gain(operator: Operator, bounds: Bounds) -> Mask:
    return operator.onward(bounds.upper) >= operator.per_pair(bounds.lower)


def _answer(
    bounds: Bounds, policy: Indices, outcome: Outcome, bias: Callable[[], Floats]
) -> Answer:
    method = "end components, and policy iteration with a vanishing discount"
    return Answer(bounds, policy, outcome, method, partial(_relative_q, bounds, bias), bias)


def _relative_q(bounds: Bounds, get_bias: Callable[[], Floats], operator: Operator) -> Lookahead:
    """Reward less gain, plus the next bias; the worst infinity for a pair that lowers the gain."""
    bias = get_bias()
    q, error = operator.q(bias)
    q -= operator.per_pair(bounds.values)
    error += operator.per_pair(4 * bounds.radius()) + 64 * UNIT * largest(bias)
    return Lookahead(np.where(_keeping_gain(operator, bounds), q, -np.inf), error)
