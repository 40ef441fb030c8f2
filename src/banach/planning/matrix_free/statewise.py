"""Bounds for each state, by sweeps: guess them around the values, then test and mend the guess.

docs/bounds.md says why the test is enough, also with no discount.
"""

import math

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.bounds.rounding import LARGEST, UNIT
from banach.planning.bellman.protocol import Pay, Vector
from banach.planning.bounds.accuracy import Bounds
from banach.planning.matrix_free.search import Search
from banach.planning.result import OVERFLOW, ROUNDING, TOO_FINE
from banach.planning.sweeps import rules
from banach.planning.sweeps.job import SLOW, Stalled, between, suffice

_ATTEMPTS = 5


def statewise_bounds(search: Search, follow: bool, must_end: bool = False) -> Bounds:
    """Bounds that meet the accuracy, with `search.policy` earning the lower one.

    Each attempt settles the values more finely, and guesses more narrowly, than the one before.
    """
    accuracy, notes, obstacle = search.job.accuracy, search.notes, ROUNDING
    while notes.attempt < _ATTEMPTS:
        width = 0.25 / 16**notes.attempt
        share = width * max(1 - search.discount, 0.01 / 4**notes.attempt) / 8
        tolerance = accuracy.tolerance or 0.0
        slack = (0.0, share * tolerance) if tolerance else (share * accuracy.relative, 0.0)
        top = _settle(search, slack, follow)
        if tolerance and 8 * UNIT * top > tolerance:
            raise Stalled(TOO_FINE)
        relative = width * (min(tolerance / top, 0.1) if tolerance and top else accuracy.relative)
        search.save(now=True)
        bounds = _enclose(search, relative, slack, must_end)
        if bounds is not None and (accuracy.met(bounds) or _within_floor(search, bounds)):
            return bounds
        obstacle, bounds = SLOW if bounds is None else ROUNDING, None
        notes.attempt += 1
        search.expect_afresh()
    raise Stalled(obstacle)


def _settle(search: Search, slack: tuple[float, float], follow: bool) -> float:
    """Sweep until each residual is within its slack. Returns the size of the largest value."""
    while True:
        search.bound()
        arguments = search.policy, search.values, search.below, search.above, *slack
        residual, top, _ = search.home.each(rules.unsettled, *arguments)
        if not top < LARGEST:
            raise Stalled(OVERFLOW)
        if residual <= 0:
            return max(top, 0.0)
        search.job.check()
        search.watch(residual, goal := slack[0] * top + slack[1])
        search.move()
        if follow:
            search.follow(residual, goal)


def _enclose(
    search: Search, relative: float, slack: tuple[float, float], must_end: bool
) -> Bounds | None:
    home = search.home
    # In a loop that costs nothing, a margin would have the states outbid each other for ever.
    free_loops = search.discount == 1 and home.survey.least >= 0
    upper = _mended(search, relative, (0.0, 0.0) if free_loops else slack, False)
    lower = None if upper is None else _mended(search, -relative, slack, must_end)
    if lower is None:
        return None
    return between(home.fetch(search.values).copy(), home.fetch(lower), home.fetch(upper))


def _mended(
    search: Search, relative: float, margin: tuple[float, float], strict: bool
) -> Vector | None:
    """An upper bound, or with a negative `relative` a lower one; None if none is soon found."""
    home, policy, upward = search.home, search.policy, relative > 0
    guess = search.job.copy(search.values)
    home.each(rules.widen, policy, guess, guess, guess, relative, 0.0)
    rule, residuals = rules.lift if upward else rules.press, (search.below, search.above)
    steps = 1 / (1 - search.discount) if search.discount < 1 else 0  # for noise to build up
    for _ in range(100 + 2 * int(min(search.notes.sweeps + steps, search.patience))):
        home.bound(guess, policy, *residuals, search.discount, fixed=search.fixed)
        moved, narrowly, _ = home.each(rule, policy, guess, *residuals, *margin)
        if moved <= 0:
            return None if strict and narrowly > 0 else guess
        search.job.check()
    return None


def _within_floor(search: Search, bounds: Bounds) -> bool:
    """The floor follows the rewards collected by any action that may be best.

    So it is tried for the policy that is greedy for each bound. The lower one's stays in place.
    """
    home, collected = search.home, np.zeros(search.home.n_states)
    for bound in () if home.survey.one_sign else (bounds.upper, bounds.lower):
        arguments = home.put(bound), search.policy, search.below, search.above, search.discount
        home.bound(*arguments, fixed=search.fixed)
        np.maximum(collected, _collected(search), out=collected)
    return suffice(bounds, search.job.accuracy, collected)


def _collected(search: Search) -> Floats:
    """No more than the absolute rewards that the policy collects from each state."""
    home, sizes, spare, total = search.home, search.below, search.above, 0.0
    home.each(rules.forget, search.policy, sizes, sizes, sizes, math.inf, 0.0)
    for _ in range(min(search.notes.sweeps + 10, 200)):
        change = home.follow(sizes, search.policy, spare, search.discount, pay=Pay.SIZES).greatest
        sizes, spare, total = spare, sizes, total + change
        if change <= 0.01 * total:
            break
    collected: Floats = home.fetch(sizes)
    return collected
