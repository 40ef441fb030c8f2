"""Bases for linear policies, over a box."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from banach.errors import ModelError
from banach.learn.approximate.functions import checked_size
from banach.learn.approximate.observations import Array, Observations
from banach.models.numbers import as_count

Expansion: TypeAlias = Callable[[Array], Array]
Bound: TypeAlias = float | Sequence[float] | None

MOST_WAVES = 20_000


@dataclass(frozen=True)
class TileCoding:
    """Several grids, each shifted by part of a tile. `low` and `high` default to the space's."""

    tiles: int = 8
    """Along each dimension."""
    tilings: int = 8
    low: Bound = None
    high: Bound = None

    def __post_init__(self) -> None:
        for name in ("tiles", "tilings"):
            object.__setattr__(self, name, as_count(getattr(self, name), name, 1))
        _copy_bounds(self)

    def over(self, observations: Observations) -> tuple[Expansion, int]:
        """A function that gives each row's tile in each tiling, and the number of tiles."""
        unit, dimensions = _unit_box(self, observations)
        count = checked_size(self.tilings * (self.tiles + 1) ** min(dimensions, 64))
        tilings = np.arange(self.tilings)
        # Shifts by odd multiples keep the grids from lining up along the diagonal.
        shifts = np.outer(tilings, 2 * np.arange(dimensions) + 1) % self.tilings / self.tilings
        strides, firsts = (self.tiles + 1) ** np.arange(dimensions), tilings * count // self.tilings

        def expand(rows: Array) -> Array:
            cells = (unit(rows)[:, None] * self.tiles + shifts).astype(np.intp)
            tiles: Array = cells @ strides + firsts
            return tiles

        return expand, count


@dataclass(frozen=True)
class Fourier:
    """cos(pi c . x) for each c with entries up to `order`, where x runs from 0 to 1."""

    order: int = 3
    low: Bound = None
    high: Bound = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", as_count(self.order, "order", 1))
        _copy_bounds(self)

    def over(self, observations: Observations) -> tuple[Expansion, int]:
        """A function that gives each row's waves, and their number."""
        unit, dimensions = _unit_box(self, observations)
        if dimensions * math.log(self.order + 1) > math.log(MOST_WAVES):
            raise ModelError(
                f"Order {self.order} in {dimensions:,} dimensions makes over {MOST_WAVES:,} "
                "features. Lower the order, or use Network()."
            )
        waves = np.array(list(np.ndindex(*[self.order + 1] * dimensions)))[1:].T
        damping = 1 / np.linalg.norm(waves, axis=0)  # so that fine detail is learned more slowly
        return lambda rows: damping * np.cos(np.pi * unit(rows) @ waves), waves.shape[1]


def _copy_bounds(basis: TileCoding | Fourier) -> None:
    """A saved run reads them again, when the caller's may have changed."""
    vars(basis).update(low=copy(basis.low), high=copy(basis.high))


def _unit_box(basis: TileCoding | Fourier, observations: Observations) -> tuple[Expansion, int]:
    low, high = observations.across("low"), observations.across("high")
    name, width = type(basis).__name__, len(observations.low)
    for bounds, given in ((low, basis.low), (high, basis.high)):
        if given is not None:
            try:
                each = np.broadcast_to(np.array(given, np.float64), width)
            except (TypeError, ValueError):
                raise ModelError(f"{name}'s bounds need {width} numbers, not {given!r}.") from None
            bounds[: width * observations.stack] = np.tile(each, observations.stack)
    if not (usable := (low > -1e30) & (low <= high) & (high < 1e30)).all():
        k = int(usable.argmin())
        raise ModelError(
            f"{name} needs a finite range, and entry {k} of the observation runs from {low[k]:g} "
            f"to {high[k]:g}. Give {name}(low=..., high=...)."
        )
    span = np.where(high > low, high - low, 1.0)
    return lambda rows: np.minimum(np.maximum((rows - low) / span, 0), 1), len(low)
