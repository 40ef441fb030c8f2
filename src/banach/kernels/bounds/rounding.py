"""The limits of float64, from which every allowance for rounding is made."""

UNIT = 2.0**-53
"""The largest relative error of one float64 operation."""

TINY = 2.0**-1020
"""More than a row's products can lose to underflow."""

LARGEST = 2.0**1000
"""Values must stay below this, so that no difference or sum of them overflows."""

STORED = 16 * UNIT
"""The most that a stored reward is off, as a share of its outcomes' expected absolute reward."""


def minus(a: float, b: float) -> float:
    """Compiled apart, a subtraction cannot be merged into a sum that may be reordered."""
    return a - b
