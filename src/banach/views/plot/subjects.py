"""What users pass to be drawn."""

from typing import Any

from banach.errors import ModelError
from banach.models.pomdp.model import POMDP
from banach.views.limits import check_size
from banach.views.sheets import AnyPolicy


def policy_in(subject: Any) -> AnyPolicy:
    """A policy itself, or that of a solution, a run or a textbook step."""
    policy = getattr(subject, "policy", subject)
    if isinstance(getattr(policy, "model", policy), POMDP):
        raise ModelError(
            "A POMDP's state is hidden, so it is not drawn by state. Pass its solution to "
            "`alpha_vectors` or `bounds`, or draw its `mdp`."
        )
    if isinstance(policy, AnyPolicy):
        check_size(policy.model)
        return policy
    if policy is not subject:
        raise ModelError("This policy is not a table over states, so it cannot be drawn by state.")
    raise ModelError(
        f"This needs a solution, a run or a policy, not a {type(subject).__name__}. "
        "To draw a rule of your own, pass `banach.evaluate(model, rule, objective)`."
    )
