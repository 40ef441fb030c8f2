"""A radius for each state, from stored rows.

The search is called on for proposals only: whatever it returns is checked by the operator.
"""

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.bounds.rounding import LARGEST, TINY, UNIT
from banach.kernels.bounds.stored import gather_needs
from banach.kernels.runtime.threads import in_parallel
from banach.linalg.krylov import largest
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.intervals import Bounds, around, unbounded
from banach.planning.sparse.search.newton import PolicyIteration

_ROUNDS = 6
_ASSUMED_STOP = 1e-5  # the chance of ending in a step, where there is no discount
_GUESSED = 1e-3  # of the allowed error, for a first guess at the radius


def per_state_bounds(search: PolicyIteration, values: Floats, slack: Floats) -> Bounds:
    """A radius for each state, which grows only with the residuals that the state can meet.

    Residuals above `slack` are first solved away. Leaves `search.policy` as the policy bounded.
    """
    operator = search.operator
    if not _usable(operator, values):
        return unbounded(operator.terminal, values)
    advantages, errors = operator.advantages(values)
    needs, worst = np.empty_like(errors), np.empty_like(values)
    slip: Floats | float = 0.0
    for left in reversed(range(_ROUNDS)):
        shaped = operator.dynamics.first_pair, advantages, errors, search.policy, slack
        if all(in_parallel(gather_needs, operator.cuts, *shaped, needs, worst)) or not left:
            break
        # Corrections are folded into the rewards, so they count beyond float64's own digits.
        correction = _propose(search, advantages, slack)
        advantages, more = operator.advantages(correction, advantages)
        errors += more
        values = values + correction
        slip = slip + 2 * UNIT * np.abs(values)

    del advantages, errors, shaped
    policy = search.policy.copy()
    radius = _cover(search, needs, worst, values, slack) if worst.any() else worst
    search.policy[:] = policy
    if radius is None:
        return unbounded(operator.terminal, values)
    radius += slip
    return around(operator.terminal, values, -radius, radius)


def _cover(
    search: PolicyIteration, needs: Floats, worst: Floats, values: Floats, slack: Floats
) -> Floats | None:
    """A w with `w >= needs + discount * P w` for every pair, or None if none is found."""
    operator = search.operator

    def covers(w: Floats) -> bool:
        iterate = operator.iterate(w, search.policy.copy())
        operator.with_rewards(needs).residual_bounds(iterate)
        return bool((iterate.above <= 0).all())

    # Where each step pays, and all in one sign, a small multiple of the values will do.
    paid = np.abs(operator.chosen(operator.dynamics.rewards, search.policy))
    share, sizes = first_share(operator.stop_probability), np.abs(values)
    multiple = 2 * float(np.fmax.reduce(worst / paid))
    if multiple < 1 and (multiple * share * sizes <= slack).all() and covers(multiple * sizes):
        return multiple * sizes

    ample = slack * min(1.0, (worst / slack).max())
    margin = np.where((values == 0) & (worst == 0), 0.0, ample)  # an exact zero should stay exact
    # Where only some steps pay, they can make up for the runs of free steps between them.
    guess = sizes * min(_GUESSED / share * np.fmin.reduce(slack / sizes), 1.0)
    padded = needs + operator.per_pair(margin)
    if (
        search.repair_upper(padded, guess, margin / 2)
        and _usable(operator, guess)
        and covers(guess)
    ):
        return guess

    cover: Floats | None = None
    for _ in range(_ROUNDS):
        step = _propose(search, padded, margin / 2)
        cover = step if cover is None else cover + step + 4 * UNIT * np.abs(cover + step)
        if covers(step):
            return cover
        needs, errors = operator.advantages(step, needs)
        needs += errors
        top, worst = operator.best(needs)
        if (worst[margin == 0] > 0).any():  # those zeros were only too small to see
            margin = np.maximum(margin, ample + TINY)
        margin = np.maximum(margin, (worst > 0) * (4 * operator.chosen(errors, top) + TINY))
        padded = needs + operator.per_pair(margin)
    return None


def first_share(stop_probability: float) -> float:
    """The share of a value's allowed error that one step's residual may use, on a first try."""
    return (stop_probability or _ASSUMED_STOP) / 8


def _propose(search: PolicyIteration, rewards: Floats, slack: Floats) -> Floats:
    values = np.zeros_like(slack)
    search.run(rewards, values, lambda *_: slack)
    return values if _usable(search.operator, values) else np.zeros_like(slack)


def _usable(operator: SparseOperator, values: Floats) -> bool:
    """Make a proposal 0 in terminal states, as every proof assumes. Says whether it is in range."""
    if operator.has_terminal:
        np.putmask(values, operator.terminal, 0.0)
    return largest(values) < LARGEST
