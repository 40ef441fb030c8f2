"""Arithmetic on one state's numbers, for `Home.each`. Each returns a new x, and three marks."""

import math

from banach.kernels.bounds.rounding import TINY, UNIT

Marked = tuple[float, float, float, float]

_NOISES = 4  # A value of 0 has no relative margin, so its bounds go by its rounding noise.


def move(value: float, below: float, above: float, stride: float, shift: float) -> Marked:
    """Towards `T v`."""
    return value + stride * (below / 2 + above / 2) + shift, 0.0, 0.0, 0.0


def measure(value: float, below: float, above: float, shift: float, _: float) -> Marked:
    """Marks the least size of `T v + shift`, negated; the greatest; and the rounding noise."""
    size = abs(value + (below / 2 + above / 2) + shift)
    return value, -size, max(size, abs(value)), above - below + 2 * UNIT * abs(value)


def extremes(value: float, below: float, above: float, _: float, __: float) -> Marked:
    """Marks the least residual, negated, and the greatest."""
    return value, -below, above, 0.0


def forget(value: float, _: float, __: float, noise: float, ___: float) -> Marked:
    """A value lost in the noise restarts from 0, from where its own digits can build up."""
    return 0.0 if abs(value) <= noise else value, 0.0, 0.0, 0.0


def unsettled(value: float, below: float, above: float, relative: float, absolute: float) -> Marked:
    """Marks a residual that exceeds both the slack and rounding, and the size of the value."""
    miss = abs(below / 2 + above / 2)
    slack = (relative + 4 * UNIT) * abs(value) + absolute + 2 * (above - below)
    return value, miss if miss > slack else 0.0, abs(value), 0.0


def widen(value: float, _: float, __: float, relative: float, ___: float) -> Marked:
    return value + relative * abs(value), 0.0, 0.0, 0.0


def lift(upper: float, below: float, above: float, relative: float, absolute: float) -> Marked:
    """Raise a guess at an upper bound, and mark that, unless this state passes the test."""
    if above < 0 or (above == 0 and upper >= 0):
        return upper, 0.0, 0.0, 0.0
    margin = relative * abs(upper) + _NOISES * (above - below) if relative else absolute
    rise = max(above + margin, 1.01 * UNIT * abs(upper), TINY)
    return upper + rise, 1.0, 0.0, 0.0


def press(lower: float, below: float, above: float, relative: float, absolute: float) -> Marked:
    """The same for a lower bound. The second mark says that some state passed only narrowly."""
    if below > 0 or (below == 0 and lower <= 0):
        return lower, 0.0, 1.0 if below == 0 else 0.0, 0.0
    margin = relative * abs(lower) + _NOISES * (above - below) if relative else absolute
    fall = max(margin - below, 1.01 * UNIT * abs(lower), TINY)
    return lower - fall, 1.0, 0.0, 0.0


def reach(flag: float, _: float, above: float, __: float, ___: float) -> Marked:
    """A flag is 0 where the end can be reached, and -1 until that is known. Marks a change."""
    return (0.0, 1.0, 0.0, 0.0) if flag < 0 < above else (flag, 0.0, 0.0, 0.0)


def doom(flag: float, _: float, __: float, ___: float, ____: float) -> Marked:
    """Rule out, and mark, a state that cannot reach the end. The others must show it afresh."""
    return (-math.inf, 1.0, 0.0, 0.0) if flag < 0 else (-1.0, 0.0, 0.0, 0.0)


def next_stage(value: float, below: float, above: float, _: float, __: float) -> Marked:
    """Marks the new value's error, absolute and relative, and its size."""
    moved = value + (below / 2 + above / 2)
    slip = (above - below) / 2 * (1 + 4 * UNIT) + UNIT * (abs(below) + abs(above) + 2 * abs(moved))
    relative = 0.0 if slip == 0 else math.inf if moved == 0 else slip / abs(moved)
    return moved, slip, relative, abs(moved)


def step_outward(bound: float, residual: float, _: float, side: float, kept: float) -> Marked:
    """`kept * bound + residual`, rounded down (-1) or up (1). Marks the move outward."""
    moved = kept * bound + residual
    if residual != 0:
        moved += side * kept * 2 * UNIT * abs(moved)
    return moved, side * (moved - bound), 0.0, 0.0
