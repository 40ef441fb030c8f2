"""Tighten each state's bounds to its own scale, where one radius for all will not do."""

import math
from functools import partial

import numpy as np

from banach.kernels.arrays import EPSILON, Floats
from banach.linalg.krylov import largest
from banach.planning.bounds.accuracy import SIX_DIGITS, Accuracy
from banach.planning.bounds.per_state import first_share, per_state_bounds
from banach.planning.bounds.q_values import expected_at_most
from banach.planning.budget import OutOfTime
from banach.planning.result import Outcome, Result
from banach.planning.sparse.search.newton import PolicyIteration

_ROUNDS, _MISSES = 10, 3  # in all, and that do not halve the excess
_MOST_TIGHTENING = 1e6  # of the aim, in one round
_CANCELLED = 1e3 * SIX_DIGITS  # of the largest value, below which one may need the floor


def refine(
    search: PolicyIteration, result: Result, noise: Floats | float, accuracy: Accuracy
) -> Result:
    """Improve on a result whose values are right to about `noise`, as far as float64 allows."""
    values, rewards = result.bounds.values, search.operator.dynamics.rewards
    share, best, misses = first_share(search.operator.stop_probability), math.inf, 0
    collected: Floats | float = 0.0
    try:
        for attempt in range(_ROUNDS):
            again = attempt > 0
            if accuracy.tolerance is None:
                # A value lost in the noise restarts from 0, from where its own digits can build up.
                lost = np.abs(values) <= noise
                if values[lost].any():
                    values, again = np.where(lost, 0.0, values), True
                if _may_cancel(search, values, surely_needed=attempt > 0):
                    collected = _collected(search, values, noise + np.zeros_like(values))
            if again:
                values = values.copy()
                search.run(rewards, values, partial(_slack, accuracy, share, collected))
            bounds = per_state_bounds(search, values, share * accuracy.allowed(values, collected))
            excess = 0.0 if accuracy.met(bounds) else accuracy.excess(bounds, collected)
            if excess <= 1:
                return Result(bounds, search.policy, Outcome.CONVERGED, search.describe())
            if bounds.widest < result.bounds.widest:
                result = result._replace(bounds=bounds, policy=search.policy.copy())
            misses += not excess < best / 2
            if misses > _MISSES or accuracy.unreachable(bounds):
                break
            best, values = min(best, excess), bounds.values
            share /= min(8 * excess, _MOST_TIGHTENING)
            noise = bounds.radius() if bounds.widest < math.inf else noise
    except OutOfTime:
        return result._replace(outcome=Outcome.STOPPED)
    return result


def _slack(
    accuracy: Accuracy, share: float, collected: Floats | float, values: Floats, _: float
) -> Floats:
    rounding = 16 * EPSILON * np.maximum(np.abs(values), collected)
    return np.maximum(share * accuracy.allowed(values, collected), rounding)


def _may_cancel(search: PolicyIteration, values: Floats, surely_needed: bool) -> bool:
    """Whether a value may be far smaller than the rewards that make it up."""
    _, _, rewards, sizes = search.operator.dynamics
    if sizes is None and not rewards.min() < 0 < rewards.max():
        return False
    least = np.abs(values).min(where=~search.operator.terminal, initial=math.inf)
    return surely_needed or bool(least <= _CANCELLED * largest(values))


def _collected(search: PolicyIteration, values: Floats, noise: Floats) -> Floats:
    """Roughly, the most absolute reward collected from each state by actions that may be best."""
    operator, policy = search.operator, search.policy.copy()
    advantages, errors = operator.advantages(values)
    tied = (
        advantages + errors + 2 * (expected_at_most(operator, noise) + operator.per_pair(noise))
        >= 0
    )
    tied[policy[~operator.terminal]] = True
    sizes, collected = np.where(tied, operator.dynamics.sizes(), -np.inf), np.zeros_like(values)
    share = first_share(operator.stop_probability)
    search.run(sizes, collected, lambda now, _: np.abs(now) * max(share, 16 * EPSILON))
    search.policy[:] = policy
    return np.where(np.isfinite(collected), np.maximum(collected, 0.0), 0.0)
