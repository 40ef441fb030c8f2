"""What to optimise. An objective describes itself, so that nothing else need ask for its type."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral, Real
from types import FunctionType
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from banach.errors import ModelError
from banach.models.labels import Label
from banach.models.numbers import as_flag, read_only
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


class Objective:
    """How a stream of rewards becomes one number."""

    name: ClassVar[str]
    """As saved files and JSON have it."""
    weighting: ClassVar[Literal["discounted", "horizon", "episode", "long run"]]
    """Which steps count: all, less and less; the first few; those until the end; or the limit."""

    discount: float = 1.0
    horizon: int | None = None
    final_values: StateValues | None = None
    must_end: bool = False

    @property
    def per_step(self) -> bool:
        """Whether a value is a reward per step, and not a sum of rewards."""
        return self.weighting == "long run"

    @property
    def until_end(self) -> bool:
        """Whether a value is the plain sum over an episode, and so may be infinite."""
        return self.weighting == "episode"

    @property
    def undiscounted(self) -> bool:
        """Whether neither a discount nor a horizon keeps the far future from counting."""
        return self.per_step or self.until_end

    def sentence(self, noun: str) -> str:
        """Such as "the expected cost, discounted by 0.95 a step", for the noun "cost"."""
        raise NotImplementedError


@dataclass(frozen=True)
class Discounted(Objective):
    """The expected sum of rewards, with the one after t steps weighted by `discount ** t`."""

    name = "discounted"
    weighting = "discounted"

    discount: float = field()

    def __post_init__(self) -> None:
        object.__setattr__(self, "discount", _checked_discount(self.discount, allow_one=False))

    def sentence(self, noun: str) -> str:
        return f"the expected {noun}, discounted by {self.discount} a step"


@dataclass(frozen=True)
class FiniteHorizon(Objective):
    """The expected sum over `horizon` decisions, plus the final value of the state reached.

    Final values are in the model's own sign. They are 0 where left out, and in terminal states.
    """

    name = "finite_horizon"
    weighting = "horizon"

    horizon: int = field()
    discount: float = 1.0
    final_values: StateValues | None = field(default=None, repr=False, hash=False)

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
            kept = read_only(kept) if isinstance(kept, np.ndarray) else kept
            object.__setattr__(self, "final_values", kept)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self) or repr(other) != repr(self):
            return False
        ours: Any = self.final_values
        return np.array_equal(ours, vars(other)["final_values"])

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self.final_values, FunctionType):  # a solution holds it, and must pickle
            return vars(self) | {"final_values": Portable(self.final_values)}
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def sentence(self, noun: str) -> str:
        decisions = "1 decision" if self.horizon == 1 else f"{self.horizon:,} decisions"
        discounted = f", discounted by {self.discount} a step" if self.discount < 1 else ""
        return f"the expected {noun} over {decisions}{discounted}"


@dataclass(frozen=True)
class Total(Objective):
    """The limit of the expected undiscounted sums. `must_end` allows only policies that end."""

    name = "total"
    weighting = "episode"

    must_end: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "must_end", as_flag(self.must_end, "must_end"))

    def sentence(self, noun: str) -> str:
        among = ", among policies that surely end" if self.must_end else ""
        return f"the expected total {noun}{among}"


@dataclass(frozen=True)
class Average(Objective):
    """The expected reward per step in the long run."""

    name = "average"
    weighting = "long run"

    def sentence(self, noun: str) -> str:
        return f"the long-run average {noun} per step"


OBJECTIVES: tuple[type[Objective], ...] = (Discounted, FiniteHorizon, Total, Average)

Kind = TypeVar("Kind", bound=Objective)


def require_objective(objective: Any, *kinds: type[Kind]) -> Kind:
    """The objective, if it is exactly one of these kinds, or of `OBJECTIVES` if none is named.

    A subclass may mean something else, so it is not taken for its parent.
    """
    allowed = kinds or OBJECTIVES
    if type(objective) in allowed:
        known: Kind = objective
        return known
    names = " or ".join(f"banach.{kind.__name__}(...)" for kind in allowed)
    hint = ""
    if isinstance(objective, float):
        hint = f" For a discount, pass banach.Discounted({objective})."
    elif any(objective is kind for kind in allowed):
        hint = " Add the brackets."
    elif isinstance(objective, allowed):
        hint = f" Banach has no method for the subclass {type(objective).__name__}."
    raise ModelError(f"The objective must be {names}, not {objective!r}.{hint}")


def stated_objective(model: object, objective: Any) -> Any:
    """The objective given, or else the one that the model's file states."""
    if objective is not None or (discount := getattr(model, "discount", None)) is None:
        return objective
    if discount == 1:
        raise ModelError(
            "The model's discount is 1, so its rewards may add up without end. Give a horizon, "
            "with banach.FiniteHorizon(20) or --horizon 20, or a discount below 1."
        )
    return Discounted(discount)
