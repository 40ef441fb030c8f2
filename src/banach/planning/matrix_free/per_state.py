"""Bounds for each state, by sweeps: guess them around the values, then test and mend the guess."""

import math

import numpy as np

from banach.kernels.arrays import EPSILON, Floats
from banach.kernels.bellman.elementwise import unsettled, widen, zero_below
from banach.kernels.bounds.rounding import LARGEST
from banach.planning.bellman.protocol import SIZES, Vector
from banach.planning.bounds.by_sweeps import repaired
from banach.planning.bounds.intervals import Bounds, enclosing
from banach.planning.matrix_free.search import ModifiedPolicyIteration
from banach.planning.result import OVERFLOW, ROUNDING, SLOW, TOO_FINE, Stalled

Slack = tuple[float, float]
"""A share of a state's value, and an amount."""

_ATTEMPTS = 5
_FIRST_WIDTH, _NARROWING = 0.25, 16  # of a guess, as a share of the allowed error
_WIDEST = 0.1  # of a guess, as a share of the value
_LEAST_STOP = 0.01  # the chance of ending in a step that a first attempt assumes
_NEGLIGIBLE = 0.01  # of the rewards collected so far
_LEAST_REPAIRS, _MOST_COLLECTED = 100, 200  # sweeps


def per_state_bounds(search: ModifiedPolicyIteration, follow: bool) -> Bounds:
    """Bounds that meet the accuracy, with the search's policy earning the lower one.

    Each attempt settles the values more finely, and guesses more narrowly, than the one before.
    """
    accuracy, notes, obstacle = search.accuracy, search.notes, ROUNDING
    while notes.attempt < _ATTEMPTS:
        width = _FIRST_WIDTH / _NARROWING**notes.attempt
        share = width * max(1 - search.operator.discount, _LEAST_STOP / 4**notes.attempt) / 8
        tolerance = accuracy.tolerance or 0.0
        slack = (0.0, share * tolerance) if tolerance else (share * accuracy.relative, 0.0)
        top = _settle(search, slack, follow)
        if tolerance and 8 * EPSILON * top > tolerance:
            raise Stalled(TOO_FINE)
        relative = width * (
            min(tolerance / top, _WIDEST) if tolerance and top else accuracy.relative
        )
        search.save(now=True)
        bounds = _enclose(search, relative, slack)
        if bounds is not None and (accuracy.met(bounds) or _within_floor(search, bounds)):
            return bounds
        obstacle, bounds = SLOW if bounds is None else ROUNDING, None
        notes.attempt += 1
        search.expect_afresh()
    raise Stalled(obstacle)


def _settle(search: ModifiedPolicyIteration, slack: Slack, follow: bool) -> float:
    """Sweep until each residual is within its slack. Returns the size of the largest value."""
    while True:
        search.bound()
        _, top, residual, _ = search.map(unsettled, *slack)
        if not top < LARGEST:
            raise Stalled(OVERFLOW)
        if not residual:
            return max(top, 0.0)
        search.watch(residual, goal := slack[0] * top + slack[1])
        search.move()
        if follow:
            search.follow(residual, goal)


def _enclose(search: ModifiedPolicyIteration, relative: float, slack: Slack) -> Bounds | None:
    # In a loop that costs nothing, a margin would have the states outbid each other for ever.
    free_loops = search.operator.discount == 1 and search.stats.least >= 0
    upper = _bound(search, 1, relative, (0.0, 0.0) if free_loops else slack)
    lower = None if upper is None else _bound(search, -1, relative, slack)
    if lower is None:
        return None
    return enclosing(search.values().copy(), *map(search.vectors.fetch, (lower, upper)))


def _bound(search: ModifiedPolicyIteration, side: int, relative: float, margin: Slack) -> Vector:
    """An upper (1) or a lower (-1) bound; None if none is soon found."""
    operator, (values, _, policy, *_), guess = search.operator, search.iterate, search.zeros()
    search.vectors.map(widen, policy, (guess, values, values), side * relative, 0)
    steps = 1 / (1 - operator.discount) if operator.discount < 1 else 0  # for noise to build up
    count = _LEAST_REPAIRS + 2 * int(min(search.notes.sweeps + steps, search.patience))
    strict = side < 0 and search.request.objective.must_end
    found = repaired(operator, search.iterate.at(guess), side, margin, count, search.budget, strict)
    return guess if found else None


def _within_floor(search: ModifiedPolicyIteration, bounds: Bounds) -> bool:
    """The floor follows the rewards collected by the actions behind either bound.

    The policy that earns the lower one stays in place.
    """
    collected = np.zeros(search.operator.n_states)
    for bound in () if search.stats.one_sign else (bounds.upper, bounds.lower):
        iterate = search.iterate.at(search.vectors.put(bound))
        search.operator.residual_bounds(iterate, optimistic=bound is bounds.upper)
        np.maximum(collected, _collected(search), out=collected)
    return search.accuracy.excess(bounds, collected) <= 1


def _collected(search: ModifiedPolicyIteration) -> Floats:
    """No more than the absolute rewards that the policy collects from each state."""
    sizes, spare, total = search.iterate.below, search.iterate.above, 0.0
    search.map(zero_below, math.inf, on=sizes)
    for _ in range(min(search.notes.sweeps + 10, _MOST_COLLECTED)):
        change = search.operator.apply_policy(search.iterate.at(sizes), spare, 1.0, SIZES).greatest
        sizes, spare, total = spare, sizes, total + change
        if change <= _NEGLIGIBLE * total:
            break
    return search.vectors.fetch(sizes)
