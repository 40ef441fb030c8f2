"""Where a chain is after some steps, and how often it visits each state."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from banach.analysis.arguments import as_chain, as_discount
from banach.analysis.chains.classes import period
from banach.analysis.chains.limits import long_run, transient_visits
from banach.analysis.chains.structure import structure_of
from banach.analysis.labelled import Labelled
from banach.errors import ModelError, NotConverged
from banach.kernels.arrays import Floats
from banach.linalg.refinement import TOLERANCE
from banach.linalg.rows import Rows
from banach.linalg.systems import solve_system
from banach.models.build.boundary import Start
from banach.models.numbers import as_count
from banach.models.objectives import Discounted

MAX_SQUARED = 3000
"""The most states for which dense powers of the matrix are formed."""
_MANY_STEPS = 2000


def stepping(rows: Rows, x: Floats) -> Iterator[Floats]:
    """The distribution now and after each step. `x` may hold several, as columns."""
    backward = rows.to_scipy(rows.height).T
    while True:
        yield x
        x = np.asarray(backward @ x)


def squarings(rows: Rows) -> Iterator[Floats]:
    """The dense matrix for 1, 2, 4, ... steps."""
    power = rows.to_scipy(rows.height).toarray()
    while True:
        yield power
        power = power @ power
        power /= power.sum(axis=1, keepdims=True)  # or rounding would double each time


def steps_per_squaring(rows: Rows) -> float:
    """How many sparse steps take as long as one dense product."""
    size = rows.height
    return np.inf if size > MAX_SQUARED else 1 + size**3 / 30 / (len(rows.columns) + 5000)


def distribution(chain: Any, steps: int, start: Start = None) -> Labelled:
    """The chance of being in each state after this many steps."""
    chain, steps = as_chain(chain), as_count(steps, "steps")
    x = chain.starting(start)
    if steps > steps_per_squaring(chain.rows) * steps.bit_length():
        for bit, power in zip(range(steps.bit_length()), squarings(chain.rows), strict=False):
            x = x @ power if steps >> bit & 1 else x
        return Labelled(x / x.sum(), chain.states)

    limit = None
    if steps > _MANY_STEPS and period(chain) == 1:
        with suppress(NotConverged):
            limit = long_run(chain, start)
    for done, x in enumerate(stepping(chain.rows, x)):  # noqa: B020
        if done == steps:
            break
        # The distance from the limit never grows, so the remaining steps cannot matter.
        if limit is not None and done % 50 == 0 and np.abs(x - limit).sum() < 4 * TOLERANCE:
            return limit
    return Labelled(x / x.sum(), chain.states)


def occupancy(
    chain: Any, discount: float | Discounted, start: Start = None, *, normalize: bool = False
) -> Labelled:
    """The expected visits to each state, with the one at step t counting `discount ** t`.

    They add up to 1 / (1 - discount), or to 1 if normalised. With a discount of 1, a recurrent
    state within reach has infinitely many.
    """
    chain = as_chain(chain)
    factor, x = as_discount(discount), chain.starting(start)
    if factor == 1:
        if normalize:
            raise ModelError("Undiscounted visits cannot be normalised. Use `long_run`.")
        structure = structure_of(chain)
        reached = structure.graph.reached(x > 0)
        x = np.where(reached & structure.recurrent, np.inf, transient_visits(structure, x, reached))
    elif factor > 0:
        rows = chain.rows._replace(weights=factor * chain.rows.weights)
        [x] = solve_system(rows, np.full(len(x), 1 - factor), [x], transposed=True)
    return Labelled(np.maximum(x, 0) * (1 - factor if normalize else 1), chain.states)
