"""Bounds, and how tight they have to be."""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.bounds.rounding import TINY, UNIT
from banach.kernels.bounds.stored import add_outward

SIX_DIGITS = 5e-7
FLOOR = 1e-11
"""No value is asked for more finely than this share of the absolute rewards behind it."""
UNDERFLOW = 1e-280
"""Nor more finely than this."""


class Bounds(NamedTuple):
    """Values to maximise, with bounds that hold both the optimum and the policy's own value."""

    values: Floats
    lower: Floats
    upper: Floats
    widest: float
    """The largest distance from a value to one of its bounds."""
    loosest: float
    """The same, relative to the value."""

    def radius(self) -> Floats:
        """0 where an infinite value is certain."""
        gaps = np.maximum(self.upper - self.values, self.values - self.lower)
        return np.where(self.lower == self.upper, 0.0, np.where(np.isnan(gaps), np.inf, gaps))


def bounds_around(
    first_pair: Indices,
    values: Floats,
    below: Floats,
    above: Floats,
    down: float = 0.0,
    up: float = 0.0,
) -> Bounds:
    """From `values + below + down` to `values + above + up`. Takes over `below` and `above`."""
    middle = values.copy()
    return Bounds(middle, below, above, *add_outward(first_pair, middle, below, above, down, up))


def carried_on(future: float, least: float, greatest: float) -> tuple[float, float]:
    """`future * least` and `future * greatest`, widened for underflow and a rounded `future`."""
    if future == 0:
        return 0.0, 0.0
    down, up = future * least, future * greatest
    return (
        down - 16 * UNIT * abs(down) - TINY * (least != 0),
        up + 16 * UNIT * abs(up) + TINY * (greatest != 0),
    )


class Accuracy(NamedTuple):
    tolerance: float | None
    """An absolute error. None asks for six significant digits."""
    relative: float = SIX_DIGITS
    floor: float = FLOOR

    def in_words(self) -> str:
        return "six significant digits" if self.tolerance is None else f"{self.tolerance:g}"

    def tighter(self, factor: float) -> "Accuracy":
        """For one part of a result whose errors add up."""
        tolerance = None if self.tolerance is None else self.tolerance / factor
        return Accuracy(tolerance, self.relative / factor, self.floor / min(factor, 4))

    def allowed(self, values: Floats, collected: Floats | float = 0.0) -> Floats:
        """The error allowed in each value, given the absolute rewards `collected` from there."""
        if self.tolerance is not None:
            return np.full_like(values, self.tolerance)
        return np.maximum(self.relative * np.abs(values), self.floor * collected + UNDERFLOW)

    def met(self, bounds: Bounds) -> bool:
        """A quick test that claims no floor."""
        if self.tolerance is None:
            return bounds.loosest <= self.relative
        return bounds.widest <= self.tolerance

    def excess(self, bounds: Bounds, collected: Floats | float = 0.0) -> float:
        """How many times too wide the worst interval is."""
        ratios = bounds.radius() / self.allowed(bounds.values, collected)
        return float(np.where(np.isnan(ratios), np.inf, ratios).max())

    def unreachable(self, bounds: Bounds) -> bool:
        """Whether float64 spaces some value more widely than the tolerance."""
        surely = max(bounds.lower.max(), -bounds.upper.min())
        return self.tolerance is not None and bool(8 * UNIT * surely > self.tolerance)
