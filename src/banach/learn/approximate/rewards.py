"""The values that the rewards seen allow. A function that generalises can stray far beyond."""

from typing import NamedTuple

import numpy as np

from banach.learn.approximate.observations import Array


class RewardRange(NamedTuple):
    """Each field is the lowest and the highest reward, with 0 counted among them."""

    any_step: Array = np.zeros(2)
    repeatable: Array = np.zeros(2)
    """Of the steps that did not end their episode."""

    def including(self, rewards: Array, terminated: Array) -> "RewardRange":
        parts = zip(self, (rewards, rewards[~terminated]), strict=True)
        return RewardRange(
            *(np.array([x.min(initial=low), x.max(initial=high)]) for (low, high), x in parts)
        )

    def clip(self, values: Array, discount: float, steps: Array | float) -> Array:
        """Into the range of a sum of at most `steps` rewards, which may be infinitely many."""
        earlier = np.maximum(steps, 1.0) - 1
        last_weight = discount**earlier
        weight = earlier if discount == 1 else (1 - last_weight) / (1 - discount)
        with np.errstate(invalid="ignore"):  # 0 x inf gives NaN, which fmin and fmax pass over
            low, high = (weight * x + last_weight * y for y, x in zip(*self, strict=True))
        low, high = np.fmin(low, self.any_step[0]), np.fmax(high, self.any_step[1])
        clipped: Array = np.minimum(np.maximum(values, low), high)
        return clipped
