"""Checks on the counts, rates and flags that users pass."""

from collections.abc import Sized
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeVar

from banach.errors import ModelError

if TYPE_CHECKING:
    from numpy.typing import NDArray

AnyArray = TypeVar("AnyArray", bound="NDArray[Any]")


def as_count(value: Any, name: str, least: int = 0) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise ModelError(f"`{name}` must be a whole number, at least {least}; not {value!r}.")
    return int(value)


def as_steps_left(value: Any, horizon: int | None) -> int:
    if horizon is None:
        raise ModelError("steps_left goes with FiniteHorizon.")
    if not isinstance(value, Real) or not 1 <= float(value) <= horizon or float(value) % 1:
        raise ModelError(f"steps_left must be from 1 to {horizon}, not {value!r}.")
    return int(float(value))


def as_between(value: Any, name: str, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise ModelError(f"`{name}` must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


def as_flag(value: Any, name: str) -> bool:
    if isinstance(value, Sized) or value not in (True, False):
        raise ModelError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def read_only(array: AnyArray) -> AnyArray:
    """For an array that a result keeps, and reads again later."""
    array.flags.writeable = False
    return array
