"""Checks on the models and policies that users pass to planners, learners and analyses."""

from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.models.build.boundary import Start
from banach.models.mdp import MDP
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.coerce import as_policy
from banach.models.pomdp.model import POMDP


def require_model(model: object) -> MDP:
    if isinstance(model, POMDP):
        raise ModelError("This needs the state in view, and not a POMDP. Its `mdp` is that model.")
    if not isinstance(model, MDP):
        raise ModelError(
            f"The model must be an MDP, not a {type(model).__name__}. "
            "Build one with banach.load, from_table, from_arrays, from_function or from_gymnasium."
        )
    return model


def stationary_policy(model: MDP, policy: Any, start: Start = None) -> Rule:
    """`as_policy`, refusing one that is not the same at every step."""
    rule = as_policy(require_model(model), policy, start=start)
    if isinstance(rule, StagedPolicy):
        raise ModelError(
            "This policy depends on the steps left, so it needs a finite horizon, or "
            "`chains.marginals`. To follow one of its rules for ever, pass policy.at(steps_left)."
        )
    return rule


def complete_policy(model: MDP, policy: Any) -> Rule:
    """`stationary_policy`, refusing one that leaves any state without an action."""
    rule = stationary_policy(model, policy)
    if rule.gaps is None:
        return rule
    return stationary_policy(model, rule, np.full(len(model.states), 1 / len(model.states)))
