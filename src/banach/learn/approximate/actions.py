"""From a function's outputs to actions: the categorical and the Gaussian distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from banach.errors import ModelError
from banach.extras import require
from banach.formats.gymnasium.masks import joint_masks
from banach.formats.gymnasium.spaces import ranges
from banach.learn.approximate.observations import Array

MOST_JOINT_ACTIONS = 4096
_WIDEST = math.log(2)  # a deviation as wide as the bounds are apart


class Likelihood(NamedTuple):
    logs: Array
    """The log-probability of each action taken, up to a constant."""
    slopes: Callable[[Array, float], tuple[Array, Array]]
    """Given weights and a bonus, the gradient of `sum(weights * logs + bonus * entropies)` in the
    outputs, and in the distribution's own parameters."""


@dataclass(frozen=True)
class Categorical:
    """A softmax over the allowed actions."""

    members: Array
    """Each action as the environment takes it."""

    @property
    def outputs(self) -> int:
        return len(self.members)

    def initial(self) -> Array:
        return np.zeros(0)

    def constrain(self, own: Array) -> None:
        """It has no parameters of its own."""

    def best(self, outputs: Array, masks: Array | None) -> Array:
        chosen: Array = allowed(outputs, masks).argmax(axis=1)
        return chosen

    def sample(
        self, outputs: Array, own: Array, masks: Array | None, rng: np.random.Generator
    ) -> Array:
        return self.best(outputs + rng.gumbel(size=outputs.shape), masks)

    def chances(self, outputs: Array, masks: Array | None) -> Array:
        return np.exp(_log_softmax(outputs, masks)).T

    def likelihood(
        self, outputs: Array, own: Array, masks: Array | None, actions: Array
    ) -> Likelihood:
        logs, rows = _log_softmax(outputs, masks), np.arange(len(actions))

        def slopes(weights: Array, bonus: float) -> tuple[Array, Array]:
            chances = np.exp(logs)
            slope = chances * -weights
            slope[actions, rows] += weights
            if bonus:
                terms = chances * np.where(chances > 0, logs, 0)
                slope -= bonus * (terms - chances * terms.sum(axis=0))
            return slope.T, own

        return Likelihood(logs[actions, rows], slopes)

    def for_environment(self, actions: Array) -> Array:
        return self.members.take(actions, axis=0)

    def masks_of(self, mask: Any) -> Array:
        """One row, from a mask in any of the forms that environments give."""
        sizes = (np.ravel(self.members[-1]).astype(int) - np.ravel(self.members[0]) + 1).tolist()
        return joint_masks([mask], sizes, self.members.dtype == np.int8 and set(sizes) == {2})


def allowed(outputs: Array, masks: Array | None) -> Array:
    return outputs if masks is None else np.where(masks, outputs, -np.inf)


def _log_softmax(outputs: Array, masks: Array | None) -> Array:
    """Actions x rows, since NumPy is slow to reduce along a short last axis."""
    logs: Array = allowed(outputs, masks).T.copy()
    logs -= logs.max(axis=0)
    logs -= np.log(np.exp(logs).sum(axis=0))
    return logs


@dataclass(frozen=True)
class Gaussian:
    """Independent normals, in units where the bounds are -1 and 1.

    Its own parameters are the logs of the deviations. Only the environment sees the action
    clipped, so the gradient stays unbiased.
    """

    low: Array
    high: Array

    @property
    def outputs(self) -> int:
        return int(self.low.size)

    def initial(self) -> Array:
        return np.full(self.outputs, math.log(0.6))

    def constrain(self, own: Array) -> None:
        """Once most draws are clipped, nothing else stops an entropy bonus from widening them."""
        np.minimum(own, _WIDEST, out=own, where=self._bounded.ravel())

    def best(self, outputs: Array, masks: Array | None) -> Array:
        return outputs

    def sample(
        self, outputs: Array, own: Array, masks: Array | None, rng: np.random.Generator
    ) -> Array:
        drawn: Array = outputs + np.exp(own) * rng.standard_normal(outputs.shape, np.float32)
        return drawn

    def likelihood(
        self, outputs: Array, own: Array, masks: Array | None, actions: Array
    ) -> Likelihood:
        precision = np.exp(-own)
        errors = (actions - outputs) * precision
        squares = errors * errors

        def slopes(weights: Array, bonus: float) -> tuple[Array, Array]:
            widening = weights @ (squares - 1) + bonus * len(weights)
            return weights[:, None] * errors * precision, widening

        return Likelihood(-0.5 * squares.sum(axis=1) - own.sum(), slopes)

    def for_environment(self, actions: Array) -> Array:
        centre, reach = self._units
        scaled = (centre + reach * actions.reshape(-1, *self.low.shape)).astype(self.low.dtype)
        clipped: Array = np.minimum(np.maximum(scaled, self.low), self.high)
        return clipped

    @cached_property
    def _bounded(self) -> Array:
        return np.maximum(np.abs(self.low), np.abs(self.high), dtype=np.float64) < 1e30

    @cached_property
    def _units(self) -> tuple[Array, Array]:
        low, high = np.where(self._bounded, self.low, -1), np.where(self._bounded, self.high, 1)
        return np.clip((low + high) / 2, self.low, self.high), (high - low) / 2


Distribution: TypeAlias = Categorical | Gaussian


def distribution_over(space: Any) -> Distribution:
    spaces = require("gymnasium", "gym").spaces
    if isinstance(space, spaces.Discrete):
        return Categorical(np.arange(space.n) + space.start)
    if isinstance(space, spaces.Box) and space.dtype.kind == "f":
        return Gaussian(space.low, space.high)
    if not (entries := ranges(space)):
        raise ModelError(
            f"Actions in a {type(space).__name__} space are not supported. Use a wrapper to make "
            "them Discrete, MultiDiscrete, MultiBinary or a Box."
        )
    if math.prod(map(len, entries)) > MOST_JOINT_ACTIONS:
        raise ModelError(
            f"This {type(space).__name__} space has over {MOST_JOINT_ACTIONS:,} joint actions, "
            "which is too many to choose among."
        )
    return Categorical(np.array(list(product(*entries)), space.dtype).reshape(-1, *space.shape))
