"""From a driver's answer to the user's solution."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from banach.errors import NotConverged
from banach.kernels.arrays import Floats, Indices
from banach.kernels.bounds.rounding import UNIT
from banach.models.mdp import MDP
from banach.models.objectives import Discounted, FiniteHorizon, Objective
from banach.models.policies.coerce import MappedRules
from banach.models.policies.policy import Policy, StagedPolicy, StochasticPolicy
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.result import (
    OVERFLOW,
    ROUNDING,
    TOO_FINE,
    Lookahead,
    Outcome,
    Result,
    look_ahead,
)
from banach.planning.schedule import Schedule
from banach.planning.solution import Loop, Solution


def label(
    model: MDP,
    objective: Objective,
    answer: Result,
    given: Policy | StochasticPolicy | StagedPolicy | None = None,
    optimum_at_most: Callable[[], Floats] | None = None,
) -> Solution:
    """For a policy that was `given`, the answer bounds that policy's values, not the optimum."""
    values, lower, upper, *_ = answer.bounds
    if model.minimize:
        values, lower, upper = 0.0 - values, 0.0 - upper, 0.0 - lower
    policy = given
    if policy is None and isinstance(answer.policy, Schedule):
        rules = MappedRules(answer.policy, partial(Policy, model))
        policy = StagedPolicy(model, rules, answer.policy.recorded)
    elif policy is None:
        policy = Policy(model, np.asarray(answer.policy))
    elif isinstance(policy, StagedPolicy) and isinstance(objective, FiniteHorizon):
        rules = MappedRules(range(objective.horizon), policy.rules.__getitem__)
        policy = StagedPolicy(model, rules, policy.same_from)
    return Solution(
        model,
        objective,
        values,
        lower,
        upper,
        policy,
        answer.outcome == Outcome.CONVERGED,
        answer.method,
        tuple(
            Loop(model.sign * value, name_steps(model, given, pairs))
            for value, pairs in answer.loops
        ),
        evaluated=given is not None,
        _bias=partial(bias_of, model.sign, answer.bias),
        _loss=partial(loss_of, answer.bounds.lower, optimum_at_most or answer.bounds.upper.view),
        _lookahead=partial(_look_ahead, model, objective, answer),
    )


def name_steps(
    model: MDP, given: Policy | StochasticPolicy | StagedPolicy | None, pairs: Indices
) -> list[tuple[Any, Any]]:
    """Under a policy that was given, there is one pair for each state that is not terminal."""
    if given is not None:
        states = model.states.take(np.flatnonzero(~model.dynamics.terminal())[pairs]).tolist()
        return [(state, given[state]) for state in states]
    positions = model.dynamics.first_pair.searchsorted(pairs, side="right") - 1
    labels = model.states.take(positions), model.actions.take(model.pair_actions[pairs])
    return list(zip(labels[0].tolist(), labels[1].tolist(), strict=True))


def deliver(solution: Solution, answer: Result, accuracy: Accuracy) -> Solution:
    """Only a time limit excuses bounds that are too wide."""
    if answer.outcome != Outcome.OUT_OF_DIGITS:
        return solution
    bounds = answer.bounds
    with np.errstate(all="ignore"):
        radius = bounds.radius()
        worst = int(np.nan_to_num(radius / accuracy.allowed(bounds.values)).argmax())
    if accuracy.unreachable(bounds):
        cause = TOO_FINE
    elif np.abs(solution.model.rewards).max() > 1e290:
        cause = OVERFLOW
    else:
        cause = ROUNDING
    state, value = solution.model.states[worst], solution.values[worst]
    fix = "Rescale the rewards" if cause == OVERFLOW else "Ask for less"
    if np.isfinite(bounds.widest):
        fix = f"A tolerance of {2 * bounds.widest:.1e} can be met"
    raise NotConverged(
        f"The values cannot be certified to {accuracy.in_words()}: {cause}. "
        f"State {state!r} has {value:.9g} ± {radius[worst]:.1e}. {fix}.",
        solution,
    )


def bias_of(sign: float, bias: Callable[[], Floats] | None) -> Floats | None:
    with np.errstate(all="ignore"):
        return None if bias is None else sign * bias() + 0.0


def loss_of(earned: Floats, optimum_at_most: Callable[[], Floats]) -> float:
    upper = optimum_at_most()
    gaps = np.subtract(upper, earned, out=np.zeros_like(upper), where=upper > earned)
    return float(gaps.max()) * (1 + 4 * UNIT)


def _look_ahead(model: MDP, objective: Objective, answer: Result) -> Lookahead:
    discount = objective.discount if isinstance(objective, Discounted | FiniteHorizon) else 1.0
    operator = SparseOperator(model.dynamics, discount)
    return answer.look_ahead(operator) if answer.look_ahead else look_ahead(operator, answer.bounds)
