"""Phrases that plots and pages share."""

from typing import Any

import numpy as np

from banach.analysis.chains.shares import Visits
from banach.kernels.arrays import Floats
from banach.models.mdp import MDP
from banach.models.objectives import Average, Discounted, FiniteHorizon, Objective
from banach.models.policies.policy import StagedPolicy
from banach.planning.solution import Solution
from banach.views.text import counted


def payoff_noun(subject: Solution | MDP) -> str:
    """What its values are, in a word or two."""
    model = subject if isinstance(subject, MDP) else subject.model
    if isinstance(getattr(subject, "objective", None), Average):
        return "cost per step" if model.minimize else "reward per step"
    return "expected cost" if model.minimize else "value"


def caveats(subject: Any, *, first: bool = True) -> str:
    """What a reader must know before trusting a picture of it. `first` adds that only the first
    decision is shown."""
    policy, notes = getattr(subject, "policy", subject), []
    if not getattr(subject, "converged", True):
        notes.append("NOT CONVERGED.")
    if first and isinstance(policy, StagedPolicy) and policy.horizon > 1:
        notes.append(f"With all {policy.horizon:,} steps left.")
    return " ".join(notes)


def infinite_in_words(numbers: Floats) -> str:
    """For a picture whose scale has no place for them."""
    count = int(np.isinf(numbers).sum())
    return f"Infinite in {counted(count, 'state')}, off the scale." * bool(count)


def visits_in_words(found: Visits, objective: Objective) -> str:
    """How the time was counted."""
    discount = objective.discount if isinstance(objective, Discounted | FiniteHorizon) else 1
    weighted = f", discounted by {discount} a step" * (discount < 1)
    if isinstance(objective, FiniteHorizon) and found.steps:
        some = "the first " * (found.steps < objective.horizon)
        return f"Over {some}{counted(found.steps, 'decision')}{weighted}."
    return {
        "discounted": f"From the start{weighted}.",
        "episode": "From the start until the episode ends.",
        "long run": "In the long run, from the start.",
    }[found.basis]
