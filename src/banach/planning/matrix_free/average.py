"""The average reward, by sweeps, where all states have one optimal gain."""

from dataclasses import replace

import numpy as np

from banach.kernels.arrays import EPSILON
from banach.planning.bellman.protocol import Pay, Span
from banach.planning.bounds.accuracy import UNDERFLOW
from banach.planning.bounds.gain import gain_bounds, gain_span
from banach.planning.bounds.horizon import UNKNOWN
from banach.planning.bounds.reachability import can_end
from banach.planning.budget import OutOfTime
from banach.planning.matrix_free.search import DAMPED, NOISES, SPARING, ModifiedPolicyIteration
from banach.planning.matrix_free.total import solve_total
from banach.planning.request import NO_CHECKPOINT, Request
from banach.planning.result import OVERFLOW, ROUNDING, SLOW, Outcome, Result, Stalled

_GAINS = (
    "the states may differ in their best gain, or mix very slowly, and sweeps can certify only "
    "one gain for all"
)
_NEAR_ZERO = "the gain is too near 0 for sweeps to find its digits"
_SMALL_SPAN = 1e-9  # as a share of the values; below it, a gain that is still unknown is near 0
_LOPSIDED = 1e3  # gains so many times the losses, or the reverse, hardly cancel
_NOISY_SWEEPS = 50
_CHOICE_DIGITS = 1e-5  # of the range of the rewards, to which actions are told apart


def solve_average(request: Request) -> Result:
    search = ModifiedPolicyIteration(request)
    operator, notes = search.operator, search.notes
    ends, tried_zero, met = can_end(operator, search.iterate), False, False
    try:
        while True:
            search.save()
            span = gain_span(operator, search.iterate, ends)
            notes.first_width = notes.first_width if notes.sweeps else span.width
            _, top, noise = search.measure()
            wanted = request.accuracy.tolerance or request.accuracy.relative * abs(span.middle)
            small = wanted < span.width <= max(_SMALL_SPAN * top, NOISES * noise)
            near_zero = small and not request.accuracy.tolerance
            wanted = max(wanted, _floor(search) if near_zero else UNDERFLOW)
            met = span.width / 2 + 64 * EPSILON * abs(span.middle) <= SPARING * wanted
            # As the search of stored rows does, it finds what digits it can below the floor.
            if met and not (span.width > NOISES * noise and (near_zero or _hides(search, span))):
                return _result(search, span)
            if near_zero and span.least <= 0 <= span.greatest and not (tried_zero or met):
                tried_zero = True
                if (result := _zero_gain(search)) is not None:
                    return result
            if span.width <= 2 * noise and notes.sweeps > notes.record_at + _NOISY_SWEEPS:
                raise Stalled(_NEAR_ZERO if near_zero else ROUNDING)
            search.watch(span.width, 2 * wanted)
            before = notes.sweeps
            search.move(DAMPED)
            search.follow(span.width, 2 * wanted, damped=True)
            search.shift(0.0 if ends else -DAMPED * span.middle * (notes.sweeps - before))
    except (OutOfTime, Stalled) as stop:
        if str(stop) == OVERFLOW:
            return _result(search, UNKNOWN, stop)
        if met and (isinstance(stop, OutOfTime) or request.patience == np.inf):
            return _result(search, span)  # no solver is waiting to do better
        result = _result(search, span, stop)
        return result._replace(obstacle=_GAINS) if str(stop) == SLOW else result


def certify_average(request: Request) -> Result:
    search = ModifiedPolicyIteration(request)
    ends = can_end(search.operator, search.iterate)
    result = _result(search, gain_span(search.operator, search.iterate, ends))
    outcome = Outcome.CONVERGED if request.accuracy.met(result.bounds) else Outcome.STOPPED
    return result._replace(outcome=outcome, method="one Bellman backup of the bias given")


def _hides(search: ModifiedPolicyIteration, span: Span) -> bool:
    """Whether the gain may have its digits only because it dwarfs what the choices change."""
    if search.request.policy is not None or search.accuracy.tolerance or search.choices == 1:
        return False
    return span.width > _CHOICE_DIGITS * search.notes.first_width


def _floor(search: ModifiedPolicyIteration) -> float:
    """The error allowed where the policy's gains and losses cancel. A solver that is waiting can
    find more digits."""
    if search.request.patience < np.inf or search.stats.one_sign:
        return UNDERFLOW
    once, out = search.iterate.at(search.zeros()), search.zeros()
    sides = [search.operator.apply_policy(once, out, 1.0, Pay(side, 0.5)) for side in (0.5, -0.5)]
    smaller, larger = sorted(side.greatest for side in sides)
    return search.accuracy.floor * min(larger, _LOPSIDED * smaller) + UNDERFLOW


def _zero_gain(search: ModifiedPolicyIteration) -> Result | None:
    """A finite total reward proves a gain of exactly 0, which no residual can."""
    total = solve_total(replace(search.request, checkpoint=NO_CHECKPOINT), search.operator)
    if total.outcome != Outcome.CONVERGED or not np.isfinite(total.bounds.values).all():
        return None
    result = _result(search, Span(0.0, 0.0))
    return result._replace(policy=total.policy, relative=total.bounds.values)


def _result(
    search: ModifiedPolicyIteration, span: Span, stop: OutOfTime | Stalled | None = None
) -> Result:
    search.save(now=True)
    search.iterate = search.iterate._replace(below=None, above=None)  # room for the bounds
    bounds = gain_bounds(search.operator, search.iterate, span)
    return search.result(bounds, stop)._replace(relative=search.values())
