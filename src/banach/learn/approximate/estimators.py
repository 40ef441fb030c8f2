"""The weight that each step's score, the gradient of log pi(a | s), gets in an estimate.

All arrays are ticks x lanes.
"""

import numpy as np

from banach.learn.approximate.observations import Array
from banach.learn.approximate.rollouts import Batch


def to_go(terms: Array, over: Array, factor: float) -> Array:
    """x[t] + factor * x[t + 1] + ..., to the end of each episode."""
    sums, carried = terms.copy(), factor * ~over
    for t in range(len(sums) - 2, -1, -1):
        sums[t] += carried[t] * sums[t + 1]
    return sums


def advantages(
    batch: Batch, values: Array, next_values: Array, discount: float, trace_decay: float
) -> Array:
    """Generalised advantage estimation. A trace decay of 1 gives the reward to go, less V."""
    errors = batch.rewards + discount * np.where(batch.terminated, 0, next_values) - values
    return to_go(np.where(batch.active, errors, 0), batch.over, discount * trace_decay)


def discounts(batch: Batch, discount: float) -> Array:
    """discount ** t, in a batch of whole episodes."""
    return discount ** np.arange(len(batch.rewards))[:, None]
