"""Checks on what a user passes to a planner."""

import math
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.kernels.bellman.certificate import LARGEST
from banach.models.mdp import MDP
from banach.models.objectives import Discounted, StateValues
from banach.models.policies.coerce import as_values

Kind = TypeVar("Kind")


def require(objective: object, *kinds: type[Kind]) -> Kind:
    if isinstance(objective, kinds):
        return objective
    names = " or ".join(f"banach.{kind.__name__}(...)" for kind in kinds)
    hint = f" For a discount, pass banach.Discounted({objective})." * isinstance(objective, float)
    if any(objective is kind for kind in kinds):
        hint = " Add the brackets."
    raise ModelError(f"The objective must be {names}, not {objective!r}.{hint}")


def stated(model: object, objective: Any) -> Any:
    """The objective given, or else the one that the model's file states."""
    if objective is not None or (discount := getattr(model, "discount", None)) is None:
        return objective
    if discount == 1:
        raise ModelError(
            "The model's discount is 1, so its rewards may add up without end. Give a horizon, "
            "with banach.FiniteHorizon(20) or --horizon 20, or a discount below 1."
        )
    return Discounted(discount)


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
