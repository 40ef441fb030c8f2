"""Checks that name the parameter at fault, which the constructors cannot."""

import math
from collections.abc import Iterable
from numbers import Integral, Real

from banach.errors import ModelError


def check_numbers(least: float = -math.inf, most: float = math.inf, /, **given: object) -> None:
    for name, value in given.items():
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise ModelError(f"{name} must be a finite number, not {value!r}.")
        if not least <= float(value) <= most:
            span = f"at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"
            raise ModelError(f"{name} must be {span}, not {value}.")


def check_chances(**given: object) -> None:
    check_numbers(0, 1, **given)


def check_counts(least: int, most: float, /, **given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, Integral):
            raise ModelError(f"{name} must be a whole number, not {value!r}.")
    check_numbers(least, most, **given)


def check_list(name: str, given: object) -> None:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ModelError(f"{name} must be a list, not {given!r}.")
