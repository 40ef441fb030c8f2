"""Policies: what to do in each state."""

from banach.models.policies.deterministic import Policy
from banach.models.policies.staged import Rule, StagedPolicy
from banach.models.policies.stochastic import StochasticPolicy

__all__ = ["Policy", "Rule", "StagedPolicy", "StochasticPolicy"]
