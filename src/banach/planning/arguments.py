"""Checks on what a user passes to a planner."""

import math
from numbers import Real

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.kernels.bounds.rounding import LARGEST
from banach.models.mdp import MDP
from banach.models.objectives import StateValues
from banach.models.policies.coerce import as_values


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
