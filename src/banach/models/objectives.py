"""What to optimise."""

from collections.abc import Callable, Mapping, Sized
from copy import copy
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral, Real
from types import FunctionType
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from banach.errors import ModelError
from banach.models.labels import Label
from banach.models.pickling import Portable

StateValues: TypeAlias = ArrayLike | Mapping[Label, float] | Callable[[Label], float]
"""A number per state: in the order of `model.states`, by label, or as a function."""

MAX_HORIZON = 10**9


def _checked_discount(discount: object, *, allow_one: bool) -> float:
    if isinstance(discount, bool) or not isinstance(discount, Real | Decimal):
        raise ModelError(f"The discount must be a number such as 0.95, not {discount!r}.")
    value = float(discount)
    if value == 1 and not allow_one:
        raise ModelError(
            "The discount must be below 1. For no discounting, use a finite horizon, "
            "the total reward or the average reward."
        )
    if not 0 <= value <= 1:
        hint = f" For {value:g}%, write {value / 100:g}." if 1 < value < 100 else ""
        raise ModelError(f"The discount must be between 0 and 1, not {discount}.{hint}")
    return value


def stated_discount(discount: object) -> float:
    """A discount that comes with a model. It may be 1, for use with a horizon."""
    return _checked_discount(discount, allow_one=True)


@dataclass(frozen=True)
class Discounted:
    """The expected sum of rewards, with the one after t steps weighted by `discount ** t`."""

    discount: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "discount", _checked_discount(self.discount, allow_one=False))


@dataclass(frozen=True)
class FiniteHorizon:
    """The expected sum over `horizon` decisions, plus the final value of the state reached.

    Final values are in the model's own sign. They are 0 where left out, and in terminal states.
    """

    horizon: int
    discount: float = 1.0
    final_values: StateValues | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        horizon: object = self.horizon
        if isinstance(horizon, bool) or not isinstance(horizon, Integral):
            raise ModelError(f"The horizon must be a whole number of decisions, not {horizon!r}.")
        if not 1 <= int(horizon) <= MAX_HORIZON:
            raise ModelError(f"The horizon must be from 1 to {MAX_HORIZON:,}, not {horizon}.")
        object.__setattr__(self, "horizon", int(horizon))
        object.__setattr__(self, "discount", _checked_discount(self.discount, allow_one=True))
        if not callable(self.final_values):  # a solution may read them later, for its loss
            given = self.final_values
            kept = dict(given) if isinstance(given, Mapping) else copy(given)
            object.__setattr__(self, "final_values", kept)

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self.final_values, FunctionType):  # a solution holds it, and must pickle
            return vars(self) | {"final_values": Portable(self.final_values)}
        return vars(self)


@dataclass(frozen=True)
class Total:
    """The limit of the expected undiscounted sums. `must_end` allows only policies that end."""

    must_end: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.must_end, Sized) or self.must_end not in (True, False):
            raise ModelError(f"must_end must be True or False, not {self.must_end!r}.")


@dataclass(frozen=True)
class Average:
    """The expected reward per step in the long run."""


Objective: TypeAlias = Discounted | FiniteHorizon | Total | Average
