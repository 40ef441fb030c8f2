"""The certificates' arithmetic on one state's numbers. All but the first are for `Vectors.map`."""

import math

from banach.kernels.arrays import Floats, Mask
from banach.kernels.bellman.elementwise import Mapped
from banach.kernels.bounds.rounding import LARGEST, TINY, UNIT
from banach.kernels.runtime.jit import kernel

_NOISES = 4  # A value of 0 has no relative margin, so its bounds go by its rounding noise.
_NEXT_FLOAT = 1.01 * UNIT  # Adding this share of a number always moves it.


@kernel
def add_outward(
    ended: Mask, values: Floats, lower: Floats, upper: Floats, down: float, up: float
) -> tuple[float, float]:
    """Turn offsets into bounds: add `values`, and `down` or `up`, rounding outward.

    `values` becomes the midpoint, and terminal states get exactly 0. Returns the largest distance
    from a midpoint to its bound, absolute and relative to the midpoint.
    """
    widest = loosest = 0.0
    for state in range(len(values)):
        low = high = middle = 0.0
        if not ended[state]:
            here = values[state]
            low = here + lower[state] + down
            low -= 8 * UNIT * (abs(here) + abs(lower[state]) + abs(down))
            high = here + upper[state] + up
            high += 8 * UNIT * (abs(here) + abs(upper[state]) + abs(up))
            middle = here + ((lower[state] + down) / 2 + (upper[state] + up) / 2)
            if not math.isfinite(middle + low / 2 + high / 2):
                low, middle, high = -math.inf, here, math.inf
            radius = max(high - middle, middle - low)
            widest = max(widest, radius)
            if radius > loosest * abs(middle):
                loosest = radius / abs(middle)
        lower[state], values[state], upper[state] = low, middle, high
    return widest, loosest


def extremes(value: float, below: float, above: float, _: float, __: float) -> Mapped:
    """Reports the range of the residuals."""
    return value, below, above, 0.0, 0.0


def repair_upper(upper: float, below: float, above: float, share: float, amount: float) -> Mapped:
    """Test a guess at an upper bound. One that fails is raised, by a margin that is a `share` of it
    or else an `amount`, and reports an error."""
    if above < 0 or (above == 0 and upper >= 0):
        return upper, 1.0, 1.0, 0.0, 0.0
    margin = share * abs(upper) + _NOISES * (above - below) if share else amount
    rise = max(above + margin, _NEXT_FLOAT * abs(upper), TINY)
    return upper + rise, 1.0, 1.0, 1.0, 0.0


def repair_lower(lower: float, below: float, above: float, share: float, amount: float) -> Mapped:
    """The same for a lower bound. It also reports the range of the residuals."""
    if below > 0 or (below == 0 and lower <= 0):
        return lower, below, above, 0.0, 0.0
    margin = share * abs(lower) + _NOISES * (above - below) if share else amount
    fall = max(margin - below, _NEXT_FLOAT * abs(lower), TINY)
    return lower - fall, below, above, 1.0, 0.0


def next_stage(value: float, below: float, above: float, anchored: float, _: float) -> Mapped:
    """`T v`, from bounds on `T v - anchored * v`. Reports bounds on the change from v, and on the
    error: absolute, and relative but for 4 TINY."""
    middle = below / 2 + above / 2
    if abs(middle) < 4 * TINY:  # so that underflow never passes for an exact zero
        middle = above if above + below >= 0 else below
    new = anchored * value + middle
    error = max(above - middle, middle - below) * (1 + 4 * UNIT) + 2 * UNIT * abs(new)
    if not abs(new) < LARGEST:
        return new, -math.inf, math.inf, math.inf, math.inf
    relative = 0.0
    if error > 4 * TINY:
        relative = (error - 4 * TINY) / abs(new) if new else math.inf
    change = new - value
    doubt = error + 4 * UNIT * abs(change)
    return new, change - doubt, change + doubt, error, relative


def step_outward(bound: float, anchor: float, residual: float, side: float, widen: float) -> Mapped:
    """`anchor + residual`, rounded down (-1) or up (1). With `widen`, a bound never moves inward.
    Reports its change."""
    anchor, residual = side * anchor, side * residual
    new = anchor + residual
    # With a residual no larger than the anchor, their difference is exact.
    if anchor and not (abs(residual) <= abs(anchor) and new - anchor >= residual):
        new += max(_NEXT_FLOAT * abs(new), TINY)
    new = side * (max(new, side * bound) if widen else new)
    return new, new - bound, new - bound, 0.0, 0.0


def mark_reaching(flag: float, _: float, above: float, __: float, ___: float) -> Mapped:
    """A flag is 0 where the end can be reached, and -1 until that is known. Reports the change."""
    change = 1.0 if flag < 0 < above else 0.0
    return flag + change, change, change, 0.0, 0.0


def mark_improper(flag: float, _: float, __: float, ___: float, ____: float) -> Mapped:
    """A state that cannot reach the end gets -inf, and the others must show afresh that they can.
    Reports the range of the new flags."""
    flag = -math.inf if flag < 0 else -1.0
    return flag, flag, flag, 0.0, 0.0
