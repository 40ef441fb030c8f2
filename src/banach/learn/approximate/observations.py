"""Observations as rows of numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.extras import require
from banach.formats.gymnasium.spaces import ranges, subspaces
from banach.models.mdp import MDP

Array: TypeAlias = NDArray[Any]
Features: TypeAlias = Callable[[Any], Any]

SMALLEST_IMAGE = 16


@dataclass(frozen=True)
class Observations:
    """A row holds the last `stack` observations, oldest first, and then any steps left."""

    low: Array
    high: Array
    whole: Array
    """Which numbers of one observation are whole, and so can index a table."""
    named: Array
    """Which are mere names, whose order means nothing."""
    image: Array | None = None
    """The shape, if an observation is a picture."""
    table: Array | None = None
    """The numbers for each state of a model."""
    features: Features | None = None
    stack: int = 1
    horizon: int | None = None

    def numbers(self, observations: Any) -> Array:
        """A new row for each of a sequence of observations."""
        if self.table is not None:
            return np.asarray(self.table.take(observations, axis=0))
        if self.features is not None:
            observations = [self.features(observation) for observation in observations]
        if isinstance(observations[0], tuple | Mapping):
            observations = [flattened(observation) for observation in observations]
        try:
            rows = np.array(observations, np.float64 if self.image is None else np.uint8)
            rows = rows.reshape(len(observations), len(self.low))
        except (TypeError, ValueError):
            what = "An observation" if self.features is None else "The features"
            odd = (x for x in observations if np.array(x, object).size != len(self.low))
            raise ModelError(
                f"{what} must be {len(self.low):,} numbers, not {next(odd, observations[0])!r}."
            ) from None
        if self._bounded:
            outside = ((rows < self.low) | (rows > self.high))[:, self.whole]
            if outside.any():
                first = observations[int(outside.any(axis=1).argmax())]
                raise ModelError(f"The observation {first} is outside the environment's space.")
        return rows

    def checked(self, observation: Any) -> Array:
        """`numbers` for one observation from the user, which may be anything."""
        if self.image is not None:
            picture, shape = np.asarray(observation), tuple(self.image.tolist())
            if picture.shape != shape or picture.dtype != np.uint8:
                raise ModelError(
                    f"An observation must be a uint8 picture of shape {shape}, "
                    f"not {picture.dtype} of shape {picture.shape}."
                )
        numbers = self.numbers([observation])
        if not np.isfinite(numbers).all():
            raise ModelError(f"The observation {observation!r} is not finite.")
        if (numbers[:, self.whole] % 1).any():
            raise ModelError(f"The observation {observation!r} must be in whole numbers.")
        return numbers

    def rows(self, numbers: Array, ages: Array, before: Array | None = None) -> Array:
        """Rows after `ages` steps. With no rows `before`, the observation fills the stack."""
        if self.stack == 1 and self.horizon is None:
            return numbers
        width = len(self.low)
        parts = [numbers] * self.stack
        if before is not None:
            parts = [before[:, width : width * self.stack], numbers]
        if self.horizon is not None:
            left = np.maximum(self.horizon - ages, 1)[:, None]
            parts.append(left if self.image is None else left * 255 // self.horizon)
        return np.concatenate(parts, axis=1, dtype=numbers.dtype, casting="unsafe")

    def steps_left(self, rows: Array) -> Array | float:
        """In each row, or more: a picture holds them only to the nearest byte."""
        return rows[:, -1] if self.horizon and self.image is None else self.horizon or np.inf

    def across(self, name: str) -> Array:
        """`low`, `high`, `whole` or `named`, for each number of a row."""
        clock = {"low": 1, "high": self.horizon, "whole": True, "named": False}[name]
        stacked: Array = np.tile(getattr(self, name), self.stack)
        return stacked if self.horizon is None else np.append(stacked, np.array(clock))

    @cached_property
    def _bounded(self) -> bool:
        return self.image is None and bool(self.whole.any())


def flattened(observation: Any) -> Array:
    if isinstance(observation, Mapping):
        observation = tuple(observation[name] for name in sorted(observation))
    if isinstance(observation, tuple):
        return np.concatenate([flattened(part) for part in observation] or [np.zeros(0)])
    return np.ravel(observation)


def of_space(space: Any) -> Observations:
    spaces = require("gymnasium", "gym").spaces
    if parts := [of_space(part) for part in subspaces(space).values()]:
        fields = [(part.low, part.high, part.whole, part.named) for part in parts]
        low, high, whole, named = map(np.concatenate, zip(*fields, strict=True))
        return Observations(low, high, whole, named)
    if not isinstance(space, spaces.Box) and (entries := ranges(space)):
        low, high = np.transpose([(values[0], values[-1]) for values in entries])
        return between(low, high, whole=True, named=not isinstance(space, spaces.MultiBinary))
    if not isinstance(space, spaces.Box):
        raise ModelError(
            f"Observations in a {type(space).__name__} space are not supported. Give "
            "Linear(features=...) a function that turns one into numbers, or use a wrapper."
        )
    shape = space.shape
    pictured = space.dtype == np.uint8 and len(shape) in (2, 3, 4)
    image = np.array(shape) if pictured and sorted(shape)[-2] >= SMALLEST_IMAGE else None
    return between(space.low, space.high, whole=space.dtype.kind in "iub", image=image)


def between(
    low: Any, high: Any, *, whole: bool = False, named: bool = False, **rest: Any
) -> Observations:
    low, high = (np.array(bound, np.float64).ravel() for bound in (low, high))
    return Observations(low, high, np.full(len(low), whole), np.full(len(low), named), **rest)


def unbounded(width: int, features: Features | None = None) -> Observations:
    return between(np.full(width, -np.inf), np.full(width, np.inf), features=features)


def by_position(model: MDP) -> Observations:
    table = np.arange(len(model.states), dtype=np.float64)[:, None]
    return between(0, len(table) - 1, whole=True, named=True, table=table)


def by_numbers(model: MDP, features: Features | None) -> Observations:
    """Each state's features, or else the numbers in its label. Terminal states need none."""
    live = np.flatnonzero(~model.ended)
    rows: list[Array] = []
    for state in model.states.take(live).tolist():
        given = state if features is None else features(state)
        try:
            rows.append(flattened(given).astype(np.float64))
            if len(rows[-1]) != len(rows[0]) or not np.isfinite(rows[-1]).all():
                raise ValueError
        except (TypeError, ValueError):
            raise ModelError(
                f"Every state needs the same count of finite numbers, and {state!r} has {given!r}. "
                "Give Linear(features=...) a function from a state to them, or use Tabular()."
            ) from None
    table = np.tile(rows[0], (len(model.states), 1))
    table[live] = rows
    return between(table.min(axis=0), table.max(axis=0), table=table)
