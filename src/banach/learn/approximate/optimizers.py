"""Steps up a gradient."""

import math
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.learn.approximate.observations import Array

ADAMS_STATE = "optimizer.mean", "optimizer.square", "optimizer.count"
"""What a learner with an `optimizer` must keep in a saved run."""

_MEAN_RATE, _SQUARE_RATE, _EPSILON = 0.1, 0.001, 1e-5  # 1 - beta1, 1 - beta2 and epsilon
_MANY = 128  # samples, from which on the mean gradient is capped at a length of 1


class Adam:
    """Kingma and Ba's rule, on gradients whose length is capped."""

    def __init__(self, parameters: Array, samples: int = _MANY) -> None:
        # Among few samples a rare prize makes a long gradient, and cutting it would be a bias.
        self._longest = max(1.0, _MANY / samples)
        self.mean, self.square = np.zeros_like(parameters), np.zeros_like(parameters)
        self.count = 0

    def step(self, parameters: Array, gradient: Array, step_size: float) -> Array:
        gradient = gradient.astype(parameters.dtype, copy=False)
        gradient *= self._longest / max(math.sqrt(gradient.dot(gradient)), self._longest)
        gradient += 1e-15  # keeps idle entries from fading into subnormal numbers, which are slow
        self.count += 1
        self.mean += _MEAN_RATE * (gradient - self.mean)
        self.square += _SQUARE_RATE * (gradient * gradient - self.square)
        unbiased = math.sqrt(1 - (1 - _SQUARE_RATE) ** self.count)
        rate = step_size * unbiased / (1 - (1 - _MEAN_RATE) ** self.count)
        moved: Array = parameters + rate * self.mean / (np.sqrt(self.square) + _EPSILON * unbiased)
        return moved


class Optax:
    """An Optax optimiser, which brings its own step size."""

    def __init__(self, parameters: Array, optimizer: Any) -> None:
        if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
            raise ModelError(
                f"`optimizer` must be one of Optax's, such as optax.sgd(0.1); not {optimizer!r}."
            )
        self._optimizer, self._state = optimizer, optimizer.init(parameters.astype(np.float32))

    def step(self, parameters: Array, gradient: Array, step_size: float) -> Array:
        downhill, at = -gradient.astype(np.float32), parameters.astype(np.float32)
        change, self._state = self._optimizer.update(downhill, self._state, at)
        moved: Array = parameters + np.asarray(change)
        return moved
