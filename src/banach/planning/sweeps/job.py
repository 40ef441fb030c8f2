"""What every sweeping driver is given, and what it hands back."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banach.formats.archive.container import Record
from banach.kernels.arrays import NONE, Floats, Indices
from banach.planning.bellman.protocol import Home, Vector
from banach.planning.bounds.accuracy import Accuracy, Bounds, bounds_around
from banach.planning.budget import Budget, OutOfTime
from banach.planning.checkpoint import Checkpoint
from banach.planning.result import Result

SLOW = "sweeps have stopped making progress"

_PIECE = 1 << 16


class Finding(NamedTuple):
    answer: Result
    """Its policy is in the home's own codes."""
    obstacle: str = ""
    """Why the accuracy was not reached, unless time ran out."""
    onward: Callable[[], Bounds] | None = None
    """What follows the first decision, for Q. None means the answer's own bounds."""


class Stalled(Exception):
    """Unwinds a driver that can do no better. Its argument is the obstacle."""


@dataclass(frozen=True)
class Job:
    home: Home
    accuracy: Accuracy
    budget: Budget
    checkpoint: Checkpoint | None = None
    most_sweeps: float = math.inf
    """After these, a better method is waiting."""

    def zeros(self) -> Vector:
        return self.home.put(np.zeros(self.home.n_states))

    def copy(self, vector: Vector) -> Vector:
        return self.home.put(self.home.fetch(vector).copy())

    def saved(self) -> Record | None:
        return None if self.checkpoint is None else self.checkpoint.load(self.home)

    def save(self, progress: Callable[[], Record], now: bool = False) -> None:
        if self.checkpoint is not None:
            self.checkpoint.save(self.home, progress, now)

    def late(self) -> bool:
        try:
            self.budget.check()
        except OutOfTime:
            return self.home.agree(True)
        return self.home.agree(False)

    def check(self) -> None:
        if self.late():
            raise OutOfTime


def around(
    policy: Indices, values: Floats, below: Floats, above: Floats, down: float = 0, up: float = 0
) -> Bounds:
    """`bounds_around`, where only a policy says which states are terminal."""
    first_pair = np.zeros(len(policy) + 1, np.uint32)
    np.cumsum(policy != NONE, dtype=np.uint32, out=first_pair[1:])
    return bounds_around(first_pair, values, below, above, float(down), float(up))


def _pieces(bounds: Bounds) -> Iterator[tuple[slice, Bounds]]:
    """So that the arrays made on the way stay small."""
    values, lower, upper, *_ = bounds
    for begin in range(0, len(values), _PIECE):
        piece = slice(begin, begin + _PIECE)
        yield piece, Bounds(values[piece], lower[piece], upper[piece], 0.0, 0.0)


def suffice(bounds: Bounds, accuracy: Accuracy, collected: Floats | None = None) -> bool:
    """Whether they meet the accuracy, given the absolute rewards `collected` from each state."""
    return all(
        accuracy.excess(part, 0.0 if collected is None else collected[piece]) <= 1
        for piece, part in _pieces(bounds)
    )


def between(values: Floats, lower: Floats, upper: Floats) -> Bounds:
    """Bounds that are already rounded outward. Takes over the arrays."""
    np.clip(values, lower, upper, out=values)
    widest = loosest = 0.0
    for _, part in _pieces(Bounds(values, lower, upper, 0.0, 0.0)):
        radius = part.radius()
        widest = max(widest, float(radius.max()))
        loosest = float(np.fmax.reduce(radius / np.abs(part.values), initial=loosest))
    return Bounds(values, lower, upper, widest, loosest)


def unbounded(policy: Indices, values: Floats) -> Bounds:
    """The bounds that are always true."""
    above = np.full_like(values, np.inf)
    return around(policy, np.where(np.isfinite(values), values, 0.0), -above, above)
