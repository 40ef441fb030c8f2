"""How tight bounds have to be."""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import EPSILON, Floats
from banach.planning.bounds.intervals import Bounds

SIX_DIGITS = 5e-7
FLOOR = 1e-11
"""No value is asked for more finely than this share of the absolute rewards behind it."""
UNDERFLOW = 1e-280
"""Nor more finely than this."""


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
        return np.maximum(self.relative * np.abs(values), self.floor * collected) + UNDERFLOW

    def met(self, bounds: Bounds) -> bool:
        """A quick test that claims no floor."""
        if self.tolerance is None:
            return bounds.loosest <= self.relative
        return bounds.widest <= self.tolerance

    def excess(self, bounds: Bounds, collected: Floats | float = 0.0) -> float:
        """How many times too wide the worst interval is."""
        return self.worst(bounds, collected)[0]

    def worst(self, bounds: Bounds, collected: Floats | float = 0.0) -> tuple[float, int]:
        """The excess, and a state that has it."""
        found = -1.0, 0
        for piece, part in bounds.pieces():
            floor = collected[piece] if isinstance(collected, np.ndarray) else collected
            ratios = part.radius() / self.allowed(part.values, floor)
            ratios[np.isnan(ratios)] = np.inf
            state = int(ratios.argmax())
            found = max(found, (float(ratios[state]), piece.start + state))
        return found

    def unreachable(self, bounds: Bounds) -> bool:
        """Whether float64 spaces some value more widely than the tolerance."""
        surely = max(bounds.lower.max(), -bounds.upper.min())
        return self.tolerance is not None and bool(8 * EPSILON * surely > self.tolerance)
