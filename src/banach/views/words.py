"""Phrases that plots and pages share."""

from typing import Any

import numpy as np

from banach.analysis.chains.shares import Visits
from banach.kernels.arrays import Floats
from banach.models.mdp import MDP
from banach.models.objectives import Objective
from banach.planning.solution import Solution
from banach.views.sheets import is_staged
from banach.views.text import counted


def payoff_noun(subject: Solution | MDP) -> str:
    """What its values are, in a word or two."""
    model = subject if isinstance(subject, MDP) else subject.model
    if isinstance(subject, Solution) and subject.objective.per_step:
        return "cost per step" if model.minimize else "reward per step"
    return "expected cost" if model.minimize else "value"


def caveats(subject: Any, *, first: bool = True) -> str:
    """What a reader must know before trusting a picture of it. `first` adds that only the first
    decision is shown."""
    policy, notes = getattr(subject, "policy", subject), []
    if not getattr(subject, "converged", True):
        notes.append("NOT CONVERGED.")
    if first and is_staged(policy):
        notes.append(f"With all {policy.horizon:,} steps left.")
    return " ".join(notes)


def infinite_in_words(numbers: Floats) -> str:
    """For a picture whose scale has no place for them."""
    count = int(np.isinf(numbers).sum())
    return f"Infinite in {counted(count, 'state')}, off the scale." if count else ""


def visits_in_words(found: Visits, objective: Objective) -> str:
    """How the time was counted."""
    weighted = f", discounted by {objective.discount} a step" if objective.discount < 1 else ""
    if objective.horizon and found.steps:
        some = "the first " if found.steps < objective.horizon else ""
        return f"Over {some}{counted(found.steps, 'decision')}{weighted}."
    return {
        "discounted": f"From the start{weighted}.",
        "episode": "From the start until the episode ends.",
        "long run": "In the long run, from the start.",
    }[found.basis]
