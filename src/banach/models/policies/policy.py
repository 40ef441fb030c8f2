"""The policy classes, under the name of the module that they are leaving."""

from banach.models.policies import Policy, StagedPolicy, StochasticPolicy
from banach.models.policies.base import as_label
from banach.models.policies.staged import check_stage_rows

__all__ = ["Policy", "StagedPolicy", "StochasticPolicy", "as_label", "check_stage_rows"]
