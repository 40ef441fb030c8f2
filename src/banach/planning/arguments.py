"""Checks on what a user passes to a planner."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.kernels.bounds.rounding import LARGEST
from banach.models.arguments import stationary_policy
from banach.models.mdp import MDP
from banach.models.objectives import Objective, StateValues
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.coerce import MappedRules, as_values
from banach.planning.bellman.select import rule_for

Goal = TypeVar("Goal", bound=Objective)


def positive(number: object, name: str) -> float | None:
    if number is None:
        return None
    if isinstance(number, bool) or not isinstance(number, Real) or not 0 < float(number) < math.inf:
        raise ModelError(f"The {name} must be a positive number, not {number!r}.")
    return float(number)


def finite_values(
    model: MDP, values: StateValues | None, what: str, default: float | None = None
) -> Floats:
    """A user's numbers per state, turned into ones to maximise. Terminal states get 0."""
    if values is None and default is not None:
        values = default
    numbers = as_values(model, values, what, default)
    numbers[model.ended] = 0.0
    if not (usable := np.abs(numbers) < LARGEST).all():
        position = int(usable.argmin())
        raise ModelError(
            f"The {what} must lie within ±{LARGEST:.0e}, but state {model.states[position]!r} has "
            f"{numbers[position]}. To rule a state out, give it a penalty such as 1e30."
        )
    return model.sign * numbers


def final_values(model: MDP, objective: Objective) -> Floats:
    """To be maximised."""
    if objective.final_values is None:
        return np.full(len(model.states), model.sign * 0.0)
    return finite_values(model, objective.final_values, "final values", default=0.0)


def with_fixed_final_values(model: MDP, objective: Goal) -> Goal:
    """A result reads them later, so it keeps them as they are now, in an array of its own."""
    if objective.final_values is None:
        return objective
    given: Any = objective
    fixed: Goal = replace(given, final_values=model.sign * final_values(model, objective) + 0.0)
    return fixed


def read_policy(model: MDP, policy: Any, objective: Objective) -> Rule | StagedPolicy:
    """A policy with a rule for each stage of the objective, and no more."""
    horizon = objective.horizon
    rule = rule_for(model, policy, horizon)
    if rule.unspecified is not None and (rule.unspecified | model.ended).all():
        raise ModelError("There is nothing to price: every episode starts in a terminal state.")
    if not isinstance(rule, StagedPolicy):
        return rule
    if horizon is None:
        return stationary_policy(model, rule)
    require_stages(rule, horizon)
    shorter = StagedPolicy(model, MappedRules(range(1, horizon + 1), rule.at), rule.same_from)
    shorter.unspecified = rule.unspecified
    return shorter


def require_stages(policy: StagedPolicy, horizon: int) -> None:
    if policy.horizon < horizon:
        raise ModelError(
            f"The policy has rules for {policy.horizon:,} steps, but the horizon is {horizon:,}."
        )
