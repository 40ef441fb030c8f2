"""Bounds on every state's value, and sums of them that are rounded outward."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Mask
from banach.kernels.bounds.elementwise import add_outward
from banach.kernels.bounds.rounding import TINY, UNIT

_PIECE = 1 << 16  # states at a time, so that the arrays made on the way stay small


class Bounds(NamedTuple):
    """Values to maximise, with bounds that hold both the optimum and the policy's own value."""

    values: Floats
    lower: Floats
    upper: Floats
    widest: float = math.inf
    """The largest distance from a value to one of its bounds."""
    loosest: float = math.inf
    """The same, relative to the value."""

    def radius(self) -> Floats:
        """0 where an infinite value is certain."""
        gaps = np.maximum(self.upper - self.values, self.values - self.lower)
        return np.where(self.lower == self.upper, 0.0, np.where(np.isnan(gaps), np.inf, gaps))

    def without(self, states: Mask | None, blank: float = math.nan) -> "Bounds":
        """With a `blank` for these states."""
        if states is None:
            return self
        values, lower, upper = (np.where(states, blank, part) for part in self[:3])
        return self._replace(values=values, lower=lower, upper=upper)

    def negated(self) -> "Bounds":
        return Bounds(0.0 - self.values, 0.0 - self.upper, 0.0 - self.lower)

    def part(self, states: slice) -> "Bounds":
        return Bounds(self.values[states], self.lower[states], self.upper[states])

    def pieces(self) -> Iterator[tuple[slice, "Bounds"]]:
        for piece in _pieces(len(self.values)):
            yield piece, self.part(piece)


def around(
    ended: Mask, values: Floats, below: Floats, above: Floats, down: float = 0.0, up: float = 0.0
) -> Bounds:
    """From `values + below + down` to `values + above + up`. Takes over `below` and `above`."""
    middle = values.copy()
    return Bounds(middle, below, above, *add_outward(ended, middle, below, above, down, up))


def between(ended: Mask, lower: Floats, upper: Floats) -> Bounds:
    """With the values halfway. Takes over the arrays."""
    return around(ended, np.zeros_like(lower), lower, upper)


def enclosing(values: Floats, lower: Floats, upper: Floats) -> Bounds:
    """Bounds that are already rounded outward. Takes over the arrays."""
    bounds, widest, loosest = Bounds(np.clip(values, lower, upper, out=values), lower, upper), 0, 0
    for _, part in bounds.pieces():
        radius = part.radius()
        widest = max(widest, radius.max())
        loosest = np.fmax.reduce(radius / np.abs(part.values), initial=loosest)
    return bounds._replace(widest=float(widest), loosest=float(loosest))


def unbounded(ended: Mask, values: Floats) -> Bounds:
    """The bounds that are always true."""
    above = np.full_like(values, np.inf)
    return around(ended, np.where(np.isfinite(values), values, 0.0), -above, above)


def mean_of(chances: Floats, values: Floats, side: int) -> float:
    """Rounded down (-1) or up (1). Where both infinities meet there is no mean: that side's."""
    if len(values) > _PIECE:
        parts = [mean_of(chances[piece], values[piece], side) for piece in _pieces(len(values))]
        return mean_of(np.ones(len(parts)), np.array(parts), side)
    if np.isinf(values).any():
        signs = np.unique(values[np.isinf(values)])
        return float(signs[0]) if len(signs) == 1 else side * math.inf
    terms = chances * values
    # NumPy adds in pairs, above blocks of 128; the chances themselves are off by up to 16 units.
    return float(terms.sum() + side * (192 * UNIT * np.abs(terms).sum() + TINY * values.any()))


def greatest_gap(lower: Floats, upper: Floats) -> float:
    """The most by which `upper` exceeds `lower`, rounded up. A state with a NaN does not count."""
    gaps = np.subtract(upper, lower, out=np.zeros_like(upper), where=upper > lower)
    return float(gaps.max()) * (1 + 4 * UNIT)


def proven_digits(bounds: Bounds) -> tuple[Floats, float]:
    """The values, each rounded to the last decimal place in which it is right to within 1; and
    the coarsest such place."""
    with np.errstate(all="ignore"):
        places = np.ceil(np.log10(2 * bounds.radius()))
        scale = 10.0 ** np.abs(places)  # dividing by 1000 gives a decimal; times 0.001 does not
        small, large = (
            np.rint(bounds.values * scale) / scale,
            np.rint(bounds.values / scale) * scale,
        )
        rounded = np.where(places < 0, small, large)
        return np.where(np.isfinite(rounded), rounded, bounds.values), float(10.0 ** places.max())


def _pieces(count: int) -> Iterator[slice]:
    return (slice(begin, begin + _PIECE) for begin in range(0, count, _PIECE))
