"""The classic methods, written to be read and watched.

Each iterative method is a generator of its steps, and ends once a step changes nothing but
rounding. Values go in and come out in the model's own sign. To get bounds as well, pass a
method's name to `banach.solve` or `banach.evaluate`.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import EPSILON, Floats
from banach.kernels.bounds.rounding import TINY
from banach.linalg.krylov import largest
from banach.models.arguments import complete_policy, require_model
from banach.models.mdp import MDP
from banach.models.objectives import Discounted, FiniteHorizon, StateValues, require_objective
from banach.models.policies import Policy, StochasticPolicy
from banach.models.policies.induced import induced
from banach.planning.action_values import ActionValues
from banach.planning.arguments import final_values, finite_values
from banach.planning.bellman.pairs import Pairs
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.bounds.intervals import Bounds
from banach.planning.bounds.q_values import NextValues
from banach.planning.budget import Budget
from banach.planning.request import Request
from banach.planning.sparse.discounted import solve_discounted

__all__ = [
    "Step",
    "action_values",
    "backward_induction",
    "bellman_expectation",
    "bellman_optimality",
    "greedy",
    "iterative_evaluation",
    "linear_evaluation",
    "policy_iteration",
    "q_value_iteration",
    "relative_value_iteration",
    "value_iteration",
]

OneStep = Discounted | FiniteHorizon
"""An objective that says how to discount one step."""

_LAST_DIGITS = Accuracy(None, relative=1e-14, floor=1e-14)


class Step(NamedTuple):
    """Where a method stands after one iteration."""

    number: int
    """From 1. In backward induction, the steps left."""
    values: Floats
    policy: Policy | StochasticPolicy
    q: ActionValues
    """The action values that this step worked out."""


def action_values(model: MDP, values: StateValues, objective: OneStep) -> ActionValues:
    """Q(s, a) = r(s, a) + discount * E[V(next)]."""
    require_objective(objective, Discounted, FiniteHorizon)
    return _q(model, objective.discount, _given(model, values))


def greedy(q: ActionValues) -> Policy:
    """Policy improvement: the best action in each state, and the first of any that tie."""
    if not isinstance(q, ActionValues):
        raise ModelError(
            f"greedy takes action values, such as a solution's `q`, not {type(q).__name__}. "
            "For state values, write greedy(action_values(model, values, objective))."
        )
    model = q.model
    return Policy(model, Pairs(model.first_pair).best(model.sign * q.by_pair)[0])


def bellman_optimality(model: MDP, values: StateValues, objective: OneStep) -> Floats:
    """(T V)(s) = max over a of Q(s, a)."""
    q = action_values(model, values, objective)
    return _expected(q, greedy(q))


def bellman_expectation(model: MDP, policy: Any, values: StateValues, objective: OneStep) -> Floats:
    """(T_policy V)(s) = sum over a of policy(a | s) Q(s, a)."""
    return _expected(action_values(model, values, objective), complete_policy(model, policy))


def linear_evaluation(model: MDP, policy: Any, objective: Discounted) -> Floats:
    """The solution V of (I - discount * P) V = r."""
    rule, discount = (
        complete_policy(model, policy),
        require_objective(objective, Discounted).discount,
    )
    return model.sign * _solve_linear(rule, discount).values + 0.0


def iterative_evaluation(
    model: MDP, policy: Any, objective: Discounted, values: StateValues = 0.0
) -> Iterator[Step]:
    """V <- T_policy V."""
    rule, discount = (
        complete_policy(model, policy),
        require_objective(objective, Discounted).discount,
    )
    now, settled = _given(model, values), _Settling(discount)
    for number in count(1):
        q = _q(model, discount, now)
        before, now = now, _expected(q, rule)
        yield Step(number, now.copy(), rule, q)
        if settled(before, now):
            return


def value_iteration(model: MDP, objective: Discounted, values: StateValues = 0.0) -> Iterator[Step]:
    """V <- T V."""
    discount = require_objective(objective, Discounted).discount
    now, settled = _given(model, values), _Settling(discount)
    for number in count(1):
        before, step = now, _back_up(number, model, discount, now)
        now = step.values.copy()
        yield step
        if settled(before, now):
            return


def q_value_iteration(model: MDP, objective: Discounted) -> Iterator[Step]:
    """Q(s, a) <- r(s, a) + discount * E[max over b of Q(next, b)], from Q = 0."""
    discount = require_objective(objective, Discounted).discount
    q = ActionValues(model, np.zeros(len(require_model(model).pair_actions)))
    settled = _Settling(discount)
    for number in count(1):
        before, q = q, _q(model, discount, _expected(q, greedy(q)))
        policy = greedy(q)
        yield Step(number, _expected(q, policy), policy, q)
        if settled(before.by_pair, q.by_pair):
            return


def policy_iteration(model: MDP, objective: Discounted, policy: Any = None) -> Iterator[Step]:
    """Evaluate, then improve. An action gives way only to one that is surely better, so ties
    and rounding cannot make it go round for ever."""
    operator = SparseOperator(
        require_model(model).dynamics, require_objective(objective, Discounted).discount
    )
    myopic = greedy(ActionValues(model, model.rewards))
    rule = myopic if policy is None else complete_policy(model, policy)
    for number in count(1):
        bounds = _solve_linear(rule, operator.discount)
        q, error = NextValues(bounds).q(operator)
        yield Step(
            number, model.sign * bounds.values + 0.0, rule, ActionValues(model, model.sign * q)
        )
        with np.errstate(over="ignore"):  # a penalty may be the least float
            best, surely = operator.best(q - error)
        if isinstance(rule, Policy):
            better = surely > operator.chosen(q + error, rule.pairs)
            if not better.any():
                return
            best = np.where(better, best, rule.pairs)
        rule = Policy(model, best)


def backward_induction(model: MDP, objective: FiniteHorizon) -> Iterator[Step]:
    """V_k = T V_(k-1), from the final values up to k = horizon."""
    now = require_model(model).sign * final_values(
        model, require_objective(objective, FiniteHorizon)
    )
    for steps_left in range(1, objective.horizon + 1):
        step = _back_up(steps_left, model, objective.discount, now)
        now = step.values.copy()
        yield step


def relative_value_iteration(model: MDP, values: StateValues = 0.0) -> Iterator[Step]:
    """h <- (h + T h) / 2, less its first entry. The mean with h keeps a periodic model from
    oscillating. With one optimal gain, h tends to a bias and `T h - h` to the gain; with several,
    h drifts for ever and the steps end when `T h - h` stops changing."""
    now = _given(model, values)
    anchored = not model.dynamics.terminal().any()
    gains = np.full_like(now, np.inf)
    for number in count(1):
        step = _back_up(number, model, 1.0, now)
        before, gains = gains, step.values - now
        now = now + gains / 2
        now -= now[0] * anchored
        yield step._replace(values=now.copy())
        if largest(gains - before) <= 8 * EPSILON * largest(step.values):
            return


def _given(model: MDP, values: StateValues) -> Floats:
    return require_model(model).sign * finite_values(model, values, "values")


def _q(model: MDP, discount: float, values: Floats) -> ActionValues:
    q = SparseOperator(model.dynamics, discount).q(model.sign * values)[0]
    return ActionValues(model, model.sign * q + 0.0)


def _expected(q: ActionValues, policy: Policy | StochasticPolicy) -> Floats:
    dynamics = q.model.dynamics
    if isinstance(policy, Policy):
        return Pairs(dynamics.first_pair).chosen(q.by_pair, policy.pairs)
    terms = policy.pair_probabilities() * q.by_pair
    return np.bincount(dynamics.pair_states(), terms, dynamics.n_states).astype(np.float64)


def _back_up(number: int, model: MDP, discount: float, values: Floats) -> Step:
    q = _q(model, discount, values)
    policy = greedy(q)
    return Step(number, _expected(q, policy), policy, q)


class _Settling:
    """Says when a change is only rounding. Exact changes shrink by the discount at each step;
    rounded ones can swing for ever in a periodic model."""

    def __init__(self, discount: float) -> None:
        self._discount, self._exact_at_most = discount, np.inf

    def __call__(self, before: Floats, now: Floats) -> bool:
        change = largest(now - before)
        self._exact_at_most = min(change, self._discount * self._exact_at_most)
        return not self._exact_at_most > EPSILON * largest(now) + TINY


def _solve_linear(policy: Policy | StochasticPolicy, discount: float) -> Bounds:
    """To the last digits in every state: near a discount of 1, actions differ only in those."""
    request = Request("evaluate", policy.model, Discounted(discount), _LAST_DIGITS, Budget())
    with np.errstate(all="ignore"):
        return solve_discounted(request, SparseOperator(induced(policy), discount)).bounds
