"""Tighten each state's bounds to its own scale, where one radius for all will not do."""

import math
from collections.abc import Iterator

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.certificate import UNIT
from banach.linalg.krylov import largest
from banach.planning.accuracy import SIX_DIGITS, Accuracy, Bounds
from banach.planning.certificates import statewise_bounds
from banach.planning.search.newton import Search

_ROUNDS = 10


def first_share(leak: float) -> float:
    """The share of a value's allowed error that one step's residual may use, on a first try."""
    return (leak or 1e-5) / 8


def sharpen(
    search: Search, values: Floats, noise: Floats, accuracy: Accuracy
) -> Iterator[tuple[Bounds, Indices, bool]]:
    """Ever better bounds and their policies, from values that are right to about `noise`.

    The last says True if it meets the accuracy. Otherwise float64 has no more to give.
    """
    rewards = search.operator.dynamics.rewards
    share, best, misses = first_share(search.operator.leak), math.inf, 0
    collected: Floats | float = 0.0
    for attempt in range(_ROUNDS):
        if accuracy.tolerance is None:
            # A value lost in the noise restarts from 0, from where its own digits can build up.
            values = np.where(np.abs(values) <= noise, 0.0, values)
            if _may_cancel(search, values, surely_needed=attempt > 0):
                collected = _collected(search, values, noise)

        def aim(
            now: Floats, _: float, share: float = share, collected: Floats | float = collected
        ) -> Floats:
            rounding = 16 * UNIT * np.maximum(np.abs(now), collected)
            return np.maximum(share * accuracy.allowed(now, collected), rounding)

        search.run(rewards, values, aim)
        bounds = statewise_bounds(search, values, share * accuracy.allowed(values, collected))
        excess = accuracy.excess(bounds, collected)
        if excess <= best:
            yield bounds, search.policy.copy(), excess <= 1
        misses += not excess < best / 2
        if excess <= 1 or misses > 3 or accuracy.unreachable(bounds):
            return
        best, share = min(best, excess), share / min(8 * excess, 1e6)
        values = bounds.values.copy()
        noise = bounds.radius() if bounds.widest < math.inf else noise


def _may_cancel(search: Search, values: Floats, surely_needed: bool) -> bool:
    """Whether a value may be far smaller than the rewards that make it up."""
    _, _, rewards, sizes = search.operator.dynamics
    if sizes is None and not rewards.min() < 0 < rewards.max():
        return False
    least = np.abs(values).min(where=~search.operator.terminal, initial=math.inf)
    return surely_needed or bool(least <= 1e3 * SIX_DIGITS * largest(values))


def _collected(search: Search, values: Floats, noise: Floats) -> Floats:
    """Roughly, the most absolute reward collected from each state by actions that may be best."""
    operator, policy = search.operator, search.policy.copy()
    advantages, errors = operator.shape(values)
    tied = advantages + errors + 2 * (operator.onward(noise) + operator.per_pair(noise)) >= 0
    tied[policy[~operator.terminal]] = True
    sizes, collected = np.where(tied, operator.dynamics.sizes(), -np.inf), np.zeros_like(values)
    share = first_share(operator.leak)
    search.run(sizes, collected, lambda now, _: np.abs(now) * max(share, 16 * UNIT))
    search.policy[:] = policy
    return np.where(np.isfinite(collected), np.maximum(collected, 0.0), 0.0)
