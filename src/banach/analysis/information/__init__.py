"""Entropy, information and empowerment. Results are in bits; `base=math.e` gives nats."""

from banach.analysis.information.empowerment import empowerment
from banach.analysis.information.measures import (
    conditional_entropy,
    entropy,
    kl_divergence,
    mutual_information,
)
from banach.analysis.information.processes import action_information, entropy_rate, policy_entropy

__all__ = [
    "action_information",
    "conditional_entropy",
    "empowerment",
    "entropy",
    "entropy_rate",
    "kl_divergence",
    "mutual_information",
    "policy_entropy",
]
