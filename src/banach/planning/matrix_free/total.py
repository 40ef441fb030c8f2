"""The total reward, by sweeps."""

import math

import numpy as np

from banach.kernels.arrays import NONE, Indices
from banach.kernels.bounds.rounding import LARGEST, UNIT
from banach.planning.bellman.protocol import Span
from banach.planning.bounds.accuracy import Bounds
from banach.planning.budget import OutOfTime
from banach.planning.matrix_free.search import Search
from banach.planning.matrix_free.statewise import statewise_bounds
from banach.planning.result import OVERFLOW, Outcome
from banach.planning.sweeps import rules
from banach.planning.sweeps.job import SLOW, Finding, Job, Stalled, between

_HOPEFUL, _SORTED, _STATEWISE = range(3)
"""Before and after the states that cannot end are known, and with a bound for each state."""

_HOPEFUL_PASSES = 16
_LOOPS = (
    "the model may have a loop that costs nothing or that pays, or a state that hardly ever ends, "
    "and sweeps cannot settle those"
)


def sweep_total(job: Job, must_end: bool, held: Indices | None = None) -> Finding:
    """With `held`, the values of that policy."""
    search, survey = Search(job, 1.0, None, held), job.home.survey
    losing = survey.best < 0
    try:
        bounds = _proportionally(search) if losing and search.notes.phase < _STATEWISE else None
        if bounds is None:
            if must_end and search.notes.phase == _HOPEFUL:
                _rule_out_the_endless(search)
            # A policy that circles for free could drag the values down to a false fixed point.
            bounds = statewise_bounds(search, losing or survey.least >= 0, must_end)
        return Finding(search.answer(bounds, Outcome.CONVERGED))
    except OutOfTime:
        outcome, obstacle = Outcome.OUT_OF_TIME, ""
    except Stalled as stall:
        outcome, obstacle = Outcome.OUT_OF_DIGITS, str(stall)
    search.save(now=True)
    span = search.bound()
    if losing and search.measure()[1] < LARGEST:
        bounds = _scaled(search, *_factors(span, -survey.best))
    else:
        values, live = job.home.fetch(search.values), job.home.fetch(search.policy) != NONE
        lower = np.where(live & (must_end or survey.least < 0), -np.inf, 0.0)
        bounds = between(values, lower, np.where(live & (survey.greatest > 0), np.inf, 0.0))
    obstacle = _LOOPS if obstacle == SLOW and not losing else obstacle
    return Finding(search.answer(bounds, outcome), obstacle)


def _proportionally(search: Search) -> Bounds | None:
    """Where every step costs, multiples of the values bound them. None if rounding is too large."""
    accuracy, notes, cost = search.job.accuracy, search.notes, -search.home.survey.best
    while True:
        if notes.phase == _HOPEFUL and notes.passes >= _HOPEFUL_PASSES:
            _rule_out_the_endless(search)
        span = search.bound()
        _, top, noise = search.measure()
        if not top < LARGEST:
            raise Stalled(OVERFLOW)
        more, less = _factors(span, cost)
        wanted = accuracy.tolerance / (top or 1) if accuracy.tolerance else accuracy.relative
        if max(more - 1, 1 - less) + 4 * UNIT <= 0.99 * wanted:
            search.save(now=True)
            return _scaled(search, more, less)
        residual = max(-span.least, span.greatest)
        if residual <= 4 * noise and notes.phase == _SORTED:
            notes.phase = _STATEWISE
            search.expect_afresh()
            return None
        search.job.check()
        search.watch(residual, wanted * cost, sure=notes.record_at < 10 * search.home.n_states)
        stuck = notes.sweeps - notes.record_at > _HOPEFUL_PASSES + search.home.breadth
        if stuck and notes.phase == _SORTED and -span.least > span.greatest:
            # A loop that costs little lowers values only so fast. From below, none is tempting.
            search.move(shift=-16 * max(top, -search.home.survey.least))
            search.expect_afresh()
            continue
        search.move()
        if notes.phase == _SORTED:
            search.follow(residual, wanted * cost)


def _factors(span: Span, cost: float) -> tuple[float, float]:
    """The multiples of the values that bound them below and above, if each step costs so much."""
    short, over = max(-span.least, 0.0), max(span.greatest, 0.0)
    more = cost / (cost - short) * (1 + 8 * UNIT) if short < cost / 2 else math.inf
    return more, cost / (cost + over) * (1 - 8 * UNIT)


def _scaled(search: Search, more: float, less: float) -> Bounds:
    values, policy = search.home.fetch(search.values), search.home.fetch(search.policy)
    search.below = search.above = None
    lower = values * more if more < math.inf else np.where(policy == NONE, 0.0, -np.inf)
    upper = np.multiply(values, less, out=np.zeros_like(values), where=(values < 0) & (less > 0))
    return between(values, lower, upper)


def _rule_out_the_endless(search: Search) -> None:
    """Give -inf to the states from which no policy surely ends."""
    home = search.home
    flags, doomed = search.flag_the_ends(), True
    while doomed:
        search.job.check()
        while search.spread(flags):
            search.job.check()
        doomed = home.each(rules.doom, search.policy, flags, flags, flags, 0.0, 0.0)[0] > 0
    values = home.fetch(search.values)
    values[home.fetch(flags) == -np.inf] = -np.inf
    search.values, search.notes.phase = home.put(values), _SORTED
    search.expect_afresh()
