"""The discounted objective, by sweeps."""

import math

from banach.kernels.arrays import Floats, Indices
from banach.kernels.bounds.rounding import LARGEST, UNIT
from banach.planning.bellman.protocol import Span
from banach.planning.bounds.accuracy import Bounds, carried_on
from banach.planning.budget import OutOfTime
from banach.planning.matrix_free.search import Search
from banach.planning.matrix_free.statewise import statewise_bounds
from banach.planning.result import OVERFLOW, ROUNDING, Outcome
from banach.planning.sweeps import rules
from banach.planning.sweeps.job import Finding, Job, Stalled, around, unbounded

_UNIFORM, _STATEWISE = range(2)


def sweep_discounted(
    job: Job, discount: float, guess: Floats | None = None, held: Indices | None = None
) -> Finding:
    """With `held`, the values of that policy."""
    search = Search(job, discount, guess, held)
    try:
        bounds = _uniformly(search) if search.notes.phase == _UNIFORM else None
        if bounds is None:
            bounds = statewise_bounds(search, follow=False)
        return Finding(search.answer(bounds, Outcome.CONVERGED))
    except OutOfTime:
        outcome, obstacle = Outcome.OUT_OF_TIME, ""
    except Stalled as stall:
        outcome, obstacle = Outcome.OUT_OF_DIGITS, str(stall)
    search.save(now=True)
    return Finding(search.answer(_contraction_bounds(search, search.bound()), outcome), obstacle)


def certify_discounted(job: Job, discount: float, values: Floats) -> Finding:
    search = Search(job, discount, values, None)
    bounds = _contraction_bounds(search, search.bound())
    outcome = Outcome.CONVERGED if job.accuracy.met(bounds) else Outcome.OUT_OF_DIGITS
    answer = search.answer(bounds, outcome)
    return Finding(answer._replace(method="one Bellman backup of the values given"))


def _uniformly(search: Search) -> Bounds | None:
    """One radius for all states; or None, with values near enough to give each its own."""
    accuracy, future = search.job.accuracy, search.discount / (1 - search.discount)
    while True:
        span = search.bound()
        shift = future * (span.least / 2 + span.greatest / 2)
        smallest, top, noise = search.measure(shift)
        if not top < LARGEST:
            raise Stalled(OVERFLOW)
        extent = future * max(abs(span.least), abs(span.greatest))
        radius = (future * span.width + noise) / 2 + 32 * UNIT * (top + extent)
        wanted = accuracy.tolerance or accuracy.relative * smallest
        if radius <= 0.99 * wanted:
            search.save(now=True)
            bounds = _contraction_bounds(search, span)
            if not accuracy.met(bounds):
                raise Stalled(ROUNDING)
            return bounds
        # If the smallest value asks too much, each state will get a bound of its own instead.
        lost = smallest <= radius <= 1e-4 * accuracy.relative * top and not accuracy.tolerance
        if lost or span.width <= 4 * noise or not future:
            search.move(shift=shift)
            values = search.values
            search.home.each(rules.forget, search.policy, values, values, values, 2 * radius, 0.0)
            search.notes.phase = _STATEWISE
            search.expect_afresh()
            return None
        search.job.check()
        goal = max(2 * wanted / future, 2 * noise)
        search.watch(span.width, goal)
        search.move()
        search.follow(span.width, goal)


def _contraction_bounds(search: Search, span: Span) -> Bounds:
    """MacQueen's bounds. They take over the search's residuals."""
    home, discount = search.home, search.discount
    usable = search.measure()[1] < LARGEST and math.isfinite(span.width)
    policy, values = home.fetch(search.policy), home.fetch(search.values)
    if not usable:
        return unbounded(policy, values)
    residuals = home.fetch(search.below), home.fetch(search.above)
    return around(policy, values, *residuals, *carried_on(discount / (1 - discount), *span))
