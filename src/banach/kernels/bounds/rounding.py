"""The limits of float64, from which every allowance for rounding is made."""

UNIT = 2.0**-53
"""The largest relative error of one float64 operation."""

TINY = 2.0**-1020
"""More than a row's products can lose to underflow."""

LARGEST = 2.0**1000
"""Values must stay below this, so that no difference or sum of them overflows."""
