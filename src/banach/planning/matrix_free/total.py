"""The total reward, by sweeps."""

import math

from banach.kernels.arrays import EPSILON
from banach.planning.bellman.protocol import BellmanOperator, Span
from banach.planning.bounds.by_sweeps import by_sign, multiples, multiplied
from banach.planning.bounds.intervals import Bounds
from banach.planning.bounds.reachability import improper_states
from banach.planning.budget import OutOfTime
from banach.planning.matrix_free.per_state import per_state_bounds
from banach.planning.matrix_free.search import NOISES, SPARING, ModifiedPolicyIteration
from banach.planning.request import Request
from banach.planning.result import OVERFLOW, SLOW, Result, Stalled

_UNSORTED, _SORTED, _PER_STATE = range(3)
"""Before and after the states that cannot end are known, and with a bound for each state."""

_UNSORTED_PASSES = 16
_SWEEPS_PER_STATE = 10  # within which a level residual may only mean a long way to the end
_PLUNGE = 16  # times the largest value
_LOOPS = (
    "the model may have a loop that costs nothing or that pays, or a state that hardly ever ends, "
    "and sweeps cannot settle those"
)


def solve_total(request: Request, operator: BellmanOperator | None = None) -> Result:
    search, must_end = ModifiedPolicyIteration(request, operator), request.objective.must_end
    stats, notes = search.stats, search.notes
    losing = stats.best < 0
    try:
        bounds = _proportionally(search) if losing and notes.phase < _PER_STATE else None
        if bounds is None:
            if must_end and notes.phase == _UNSORTED:
                _rule_out_improper_states(search)
            # A policy that circles for free could drag the values down to a false fixed point.
            bounds = per_state_bounds(search, follow=losing or stats.least >= 0)
        return search.result(bounds)
    except (OutOfTime, Stalled) as stop:
        search.save(now=True)
        span = search.bound()
        if losing and str(stop) != OVERFLOW:
            return search.result(_multiplied(search, multiples(span, -stats.best)), stop)
        ended = search.iterate.ended(search.vectors)
        result = search.result(by_sign(ended, search.values(), stats, must_end), stop)
        return result._replace(obstacle=_LOOPS) if str(stop) == SLOW else result


def _proportionally(search: ModifiedPolicyIteration) -> Bounds | None:
    """Where every step costs, multiples of the values bound them. None if rounding is too large."""
    accuracy, notes, cost = search.accuracy, search.notes, -search.stats.best
    while True:
        if notes.phase == _UNSORTED and notes.passes >= _UNSORTED_PASSES:
            _rule_out_improper_states(search)
        span = search.bound()
        _, top, noise = search.measure()
        less, more = factors = multiples(span, cost)
        wanted = accuracy.tolerance / (top or 1) if accuracy.tolerance else accuracy.relative
        if max(more - 1, 1 - less) + 4 * EPSILON <= SPARING * wanted:
            search.save(now=True)
            return _multiplied(search, factors)
        residual = max(-span.least, span.greatest)
        if residual <= NOISES * noise and notes.phase == _SORTED:
            notes.phase = _PER_STATE
            search.expect_afresh()
            return None
        sure = notes.record_at < _SWEEPS_PER_STATE * search.operator.n_states
        search.watch(residual, wanted * cost, sure)
        stuck = notes.sweeps - notes.record_at > _UNSORTED_PASSES + search.operator.diameter
        if stuck and notes.phase == _SORTED and -span.least > span.greatest:
            # A loop that costs little lowers values only so fast. From below, none is tempting.
            search.move(shift=-_PLUNGE * max(top, -search.stats.least))
            search.expect_afresh()
            continue
        search.move()
        if notes.phase == _SORTED:
            search.follow(residual, wanted * cost)


def _multiplied(search: ModifiedPolicyIteration, factors: Span) -> Bounds:
    search.iterate = search.iterate._replace(below=None, above=None)  # room for the bounds
    return multiplied(search.iterate.ended(search.vectors), search.values(), factors)


def _rule_out_improper_states(search: ModifiedPolicyIteration) -> None:
    improper = improper_states(search.operator, search.iterate, search.budget)
    values = search.values()
    values[improper] = -math.inf
    search.iterate, search.notes.phase = search.iterate.at(search.vectors.put(values)), _SORTED
    search.expect_afresh()
