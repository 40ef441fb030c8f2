"""The discounted objective, by sweeps."""

from banach.kernels.arrays import EPSILON
from banach.kernels.bellman.elementwise import zero_below
from banach.planning.bellman.protocol import Iterate
from banach.planning.bounds.contraction import contraction_bounds
from banach.planning.bounds.intervals import Bounds
from banach.planning.budget import OutOfTime
from banach.planning.matrix_free.per_state import per_state_bounds
from banach.planning.matrix_free.search import NOISES, SPARING, ModifiedPolicyIteration
from banach.planning.request import Request
from banach.planning.result import ROUNDING, Outcome, Result, Stalled

_ONE_RADIUS, _PER_STATE = range(2)
_AMPLE = 1e-4  # of the largest value's allowed error; beyond it, one radius is not worth refining


def solve_discounted(request: Request) -> Result:
    search = ModifiedPolicyIteration(request)
    try:
        bounds = _one_radius(search) if search.notes.phase == _ONE_RADIUS else None
        return search.result(bounds or per_state_bounds(search, follow=False))
    except (OutOfTime, Stalled) as stop:
        search.save(now=True)
        span = search.bound()
        return search.result(contraction_bounds(search.operator, search.iterate, span), stop)


def certify_discounted(request: Request) -> Result:
    assert request.values is not None
    operator = request.operator(None)
    iterate = Iterate.of(operator.vectors, request.values)
    bounds = contraction_bounds(operator, iterate, operator.residual_bounds(iterate))
    outcome = Outcome.CONVERGED if request.accuracy.met(bounds) else Outcome.STOPPED
    policy, method = (
        operator.vectors.fetch(iterate.policy),
        "one Bellman backup of the values given",
    )
    return Result(bounds, policy, outcome, method, decode=operator.decode)


def _one_radius(search: ModifiedPolicyIteration) -> Bounds | None:
    """None, with values near enough, if each state needs a radius of its own."""
    accuracy, future = search.accuracy, search.operator.discount / (1 - search.operator.discount)
    while True:
        span = search.bound()
        smallest, top, noise = search.measure(shift := future * span.middle)
        extent = future * max(abs(span.least), abs(span.greatest))
        radius = (future * span.width + noise) / 2 + 32 * EPSILON * (top + extent)
        wanted = accuracy.tolerance or accuracy.relative * smallest
        if radius <= SPARING * wanted:
            search.save(now=True)
            bounds = contraction_bounds(search.operator, search.iterate, span)
            if not accuracy.met(bounds):
                raise Stalled(ROUNDING)
            return bounds
        # If the smallest value asks too much, each state will get a bound of its own instead.
        lost = smallest <= radius <= _AMPLE * accuracy.relative * top and not accuracy.tolerance
        if lost or span.width <= NOISES * noise or not future:
            search.move(shift=shift)
            search.map(zero_below, 2 * radius)
            search.notes.phase = _PER_STATE
            search.expect_afresh()
            return None
        goal = max(2 * wanted / future, 2 * noise)
        search.watch(span.width, goal)
        search.move()
        search.follow(span.width, goal)
