"""From proposed values to bounds. Every infinite-horizon answer passes through here.

docs/bounds.md says why each holds. The search is called on for proposals only: whatever it
returns is checked by `Operator.shape` or `Operator.residuals`, which allow for rounding.
"""

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.certificate import LARGEST, TINY, UNIT
from banach.linalg.krylov import largest
from banach.planning.accuracy import Bounds, bounds_around
from banach.planning.operator import Operator
from banach.planning.search.newton import Search

_ROUNDS = 6


def unbounded(operator: Operator, values: Floats) -> Bounds:
    """The bounds that are always true."""
    values = np.where(np.isfinite(values), values, 0.0)
    above = np.full_like(values, np.inf)
    return bounds_around(operator.dynamics.first_pair, values, -above, above)


def contraction_bounds(operator: Operator, values: Floats, policy: Indices) -> Bounds:
    """MacQueen's bounds, from the range of `T v - v`. Makes `policy` greedy. Needs a leak."""
    if not largest(values) < LARGEST:
        return unbounded(operator, values)
    below, above = operator.residuals(values, policy)
    future = operator.discount / operator.leak
    down, up = future * float(below.min()), future * float(above.max())
    return bounds_around(operator.dynamics.first_pair, values, below, above, down, up)


def statewise_bounds(search: Search, values: Floats, slack: Floats) -> Bounds:
    """A radius for each state, which grows only with the residuals that the state can meet.

    Residuals above `slack` are first solved away. Leaves `search.policy` as the policy bounded.
    """
    operator = search.operator
    if not largest(values) < LARGEST:
        return unbounded(operator, values)
    advantages, errors = operator.shape(values)
    values, slip = values.copy(), np.zeros_like(values)
    for _ in range(_ROUNDS):
        # Corrections are folded into the rewards, so they count beyond float64's own digits.
        gain = operator.best(advantages - 2 * errors)[1]
        loss = operator.chosen(-advantages - 2 * errors, search.policy)
        if (np.maximum(gain, loss) <= 2 * slack).all():
            break
        correction = _propose(search, advantages, slack)
        advantages, more = operator.shape(correction, advantages)
        errors += more
        values += correction
        slip += 2 * UNIT * np.abs(values)

    policy = search.policy.copy()
    held_pairs = policy[~operator.terminal]
    advantages[held_pairs] = np.abs(advantages[held_pairs])
    radius = _cover(search, advantages + errors, values, slack)
    search.policy[:] = policy
    if radius is None:
        return unbounded(operator, values)
    radius += slip
    return bounds_around(operator.dynamics.first_pair, values, -radius, radius)


def _cover(search: Search, needs: Floats, values: Floats, slack: Floats) -> Floats | None:
    """A w with `w >= needs + discount * P w` for every pair, or None if none is found."""
    operator = search.operator
    worst = operator.best(needs)[1]
    if not worst.any():
        return worst

    # Where each step pays, and all in one sign, a small multiple of the values will do.
    paid = np.abs(operator.chosen(operator.dynamics.rewards, search.policy))
    guess = 2 * np.divide(worst, paid, out=np.zeros_like(paid), where=worst > 0).max() * np.abs(values)
    if largest(guess) < LARGEST and (guess * (operator.leak or 1e-6) <= 16 * slack).all():
        advantages, errors = operator.shape(guess, needs)
        if (advantages + errors <= 0).all():
            return guess

    margin = slack * min(1.0, (worst / slack).max())
    margin[(values == 0) & (worst == 0)] = 0.0
    cover, slip = np.zeros_like(values), np.zeros_like(values)
    for _ in range(_ROUNDS):
        step = _propose(search, needs + operator.per_pair(margin), margin / 2)
        needs, errors = operator.shape(step, needs)
        needs += errors
        cover += step
        slip += 2 * UNIT * np.abs(cover)
        if (needs <= 0).all():
            return cover + slip
        top, worst = operator.best(needs)
        margin = np.maximum(margin, (worst > 0) * (4 * operator.chosen(errors, top) + TINY))
    return None


def _propose(search: Search, rewards: Floats, slack: Floats) -> Floats:
    values = np.zeros_like(slack)
    search.run(rewards, values, lambda *_: slack)
    return values if largest(values) < LARGEST else np.zeros_like(slack)
