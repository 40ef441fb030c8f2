"""How many steps a chain needs to forget its start."""

import math
from typing import Any

import numpy as np

from banach.analysis.arguments import as_chain
from banach.analysis.chains.limits import long_run
from banach.analysis.chains.steps import squarings, stepping, steps_per_squaring
from banach.analysis.chains.structure import structure_of
from banach.errors import ModelError, NotConverged
from banach.kernels.arrays import Floats
from banach.linalg.rows import Rows
from banach.models.build.boundary import Start
from banach.models.numbers import as_between

MAX_WORK = 5e10
"""The most products of a probability with a transition, when stepping."""

_MAX_POWER_BYTES = 2e9
_MOST_SQUARINGS = 1000
_STARTS_AT_ONCE = 32


def mixing_time(chain: Any, distance: float = 0.25, start: Start = None) -> float:
    """The fewest steps after which the chain is within this total-variation distance of its limit.

    By default from the worst start; that is inf if the chain is periodic or has several recurrent
    classes. Otherwise it is a whole number.
    """
    chain, distance = as_chain(chain), as_between(distance, "distance", 1e-9, 0.499)
    structure, rows, size = structure_of(chain), chain.rows, len(chain.states)
    if start is None:
        if not structure.mixes:
            return math.inf
        if not math.isfinite(steps_per_squaring(rows)):
            return _worst_by_stepping(rows, structure.shares, distance)
        return _by_squaring(rows, np.eye(size), structure.shares, distance)

    x, limit = chain.starting(start), np.asarray(long_run(chain, start))
    if _mixed(x[None], limit, distance):
        return 0
    if (structure.periods[structure.classes[limit > 0]] > 1).any():
        raise ModelError(
            "From this start the chain can reach a periodic class, where it cycles and may never "
            "mix. `long_run` gives its average over time."
        )
    most = min(10 * steps_per_squaring(rows), MAX_WORK / len(rows.columns))
    if (steps := _by_stepping(rows, x[:, None], limit, distance, most)) is not None:
        return steps
    if not math.isfinite(steps_per_squaring(rows)):
        raise NotConverged(f"The mixing time is over {most:,.0f} steps: too many to take them all.")
    return _by_squaring(rows, x[None], limit, distance)


def _mixed(distributions: Floats, limit: Floats, distance: float) -> bool:
    """Whether every row is close enough, where a tie within rounding counts."""
    return bool(np.abs(distributions - limit).sum(axis=1).max() <= 2 * distance + 1e-15)


def _by_stepping(rows: Rows, x: Floats, limit: Floats, distance: float, most: float) -> int | None:
    for steps, current in enumerate(stepping(rows, x)):
        if _mixed(current.T, limit, distance):
            return steps
        if steps >= most:
            break
    return None


def _worst_by_stepping(rows: Rows, limit: Floats, distance: float) -> int:
    size, worst = rows.height, 0
    most = MAX_WORK / (size * (len(rows.columns) + 3 * size))
    for first in range(0, size, _STARTS_AT_ONCE):
        starts = np.eye(size, min(_STARTS_AT_ONCE, size - first), -first)
        if most < 1 or (steps := _by_stepping(rows, starts, limit, distance, most)) is None:
            raise ModelError(
                f"Following all {size:,} starts until they mix would take over {MAX_WORK:.0e} "
                "operations. Give a `start`, or use `spectral_gap`."
            )
        worst = max(worst, steps)
    return worst


def _by_squaring(rows: Rows, starts: Floats, limit: Floats, distance: float) -> int:
    """Double the steps until they suffice, then find the binary digits of the last that do not."""
    if _mixed(starts, limit, distance):
        return 0
    kept: list[tuple[int, Floats]] = []
    steps = 0
    for doublings, power in enumerate(squarings(rows)):
        if _mixed(power if len(starts) > 1 else starts @ power, limit, distance):
            break
        if doublings == _MOST_SQUARINGS:
            raise NotConverged("The mixing time is over 1e300 steps, beyond the range of float64.")
        # Digits past float64's precision mean nothing, so their powers can go.
        most_kept = min(53, int(_MAX_POWER_BYTES // power.nbytes))
        kept = [*kept, (1 << doublings, power)][-most_kept:]
    for length, power in reversed(kept):
        if not _mixed(later := starts @ power, limit, distance):
            starts, steps = later, steps + length
    return steps + (kept[0][0] if kept else 1)
