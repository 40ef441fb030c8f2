"""Stationary distributions: the weights under which each state's inflow equals its outflow."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np

from banach.errors import NotConverged
from banach.kernels.arrays import Floats, Indices, Mask
from banach.kernels.linalg import wide
from banach.linalg.elimination import EliminationPlan, Factor, plan_elimination
from banach.linalg.refinement import LinearSystem, Refinement, power_iterate
from banach.linalg.rows import Rows
from banach.linalg.submatrices import renumbered, restrict
from banach.linalg.systems import LONGEST_TIME, MAX_BYTES, by_any_method, within_range

_BATCHED = 200
"""Classes up to this size are solved together."""
_MAX_WIDE_FLOPS, _WIDE_FLOPS_PER_CALL = 3e10, 2e8


def recurrent_shares(rows: Rows, recurrent: Mask, classes: Indices) -> Floats:
    """Like `balance`, with 0 for transient states. `classes` covers only the recurrent ones."""
    if recurrent.all():
        return balance(rows, classes)
    shares = np.zeros(rows.height)
    shares[recurrent] = balance(restrict(rows, recurrent)[0], classes)
    return shares


def balance(rows: Rows, classes: Indices) -> Floats:
    """The stationary distribution of each class, side by side in one array.

    The rows are sorted, and each class is closed and strongly connected. `classes` numbers them.
    """
    sizes = np.bincount(classes)
    if sizes.max() == 1:
        return np.ones(rows.height)
    if (weights := reversible_weights(rows)) is not None:
        return _narrowed(weights, classes)
    large = np.flatnonzero(sizes > _BATCHED)
    if len(large) == 0 or sizes.max() == rows.height:
        return _balance_together(rows, classes)
    result, small = np.empty(rows.height), sizes[classes] <= _BATCHED
    if small.any():
        result[small] = balance(restrict(rows, small)[0], classes[small])
    order, ends = np.argsort(classes, kind="stable").astype(np.uint32), np.cumsum(sizes)
    numbers = np.empty_like(order)
    numbers[order] = np.arange(len(order)) - np.repeat(ends - sizes, sizes)
    for label in large:
        members = order[ends[label] - sizes[label] : ends[label]]
        result[members] = balance(renumbered(rows, members, numbers)[0], np.zeros_like(members))
    return result


def reversible_weights(rows: Rows) -> wide.Wides | None:
    """Weights in detailed balance, if there are any. They cost one pass, whatever the graph."""
    x, depths = np.empty(rows.height, np.complex128), np.zeros(rows.height, np.uint32)
    imbalance = wide.balance_in_detail(rows, 1e-12, x, depths, np.empty_like(depths))
    # A true imbalance, however slight, can add up along a path.
    return x if imbalance <= min(1e-12, 1e-10 / int(depths.max())) else None


def _balance_together(rows: Rows, classes: Indices) -> Floats:
    def eliminate(plan: EliminationPlan) -> Floats:
        pinned = _pinned(plan, rows, classes)
        if pinned is None:
            return _narrowed(_eliminate_wide(plan, rows), classes)
        factor, pins = pinned
        return factor.solve_transposed(pins)

    if classes.min() != classes.max():
        plan = plan_elimination(rows, np.inf, np.inf)  # small classes are always affordable
        assert plan is not None
        return _normalised(eliminate(plan), classes)
    return _normalised(by_any_method(rows, eliminate, _iteration(rows)), classes)


def _iteration(rows: Rows) -> Callable[[bool], Floats]:
    """The method for `by_any_method`, given one recurrent class. Its attempts share a guess."""

    @cache
    def settled() -> tuple[LinearSystem, Floats]:
        system = LinearSystem(rows, np.zeros(rows.height))
        guess, pin = power_iterate(system), np.zeros(rows.height)
        heaviest = guess.argmax()
        pin[heaviest] = system.diagonal[heaviest]
        guess /= guess[heaviest]
        return system.with_sink(pin), guess

    def iterate(preconditioned: bool) -> Floats:
        system, guess = settled()
        x = Refinement(system, preconditioned).solve_transposed(system.sink, guess)
        return np.maximum(x, 0, out=x)

    return iterate


def _pinned(plan: EliminationPlan, rows: Rows, classes: Indices) -> tuple[Factor, Floats] | None:
    """Like `pin_heaviest`, but first tries the last state of each class to be eliminated."""
    size = rows.height
    factor, pins = plan.factor(rows, np.zeros(size)), np.zeros(size)
    pins[factor.singular] = 1
    if np.bincount(classes[factor.singular]).max() == 1 and within_range(factor, size):
        return factor, pins
    del factor  # so that the next one can have its memory
    visits = plan.factor(rows, np.full(size, 1 / LONGEST_TIME)).solve_transposed(np.ones(size))
    return pin_heaviest(plan, rows, classes, visits)


def pin_heaviest(
    plan: EliminationPlan, rows: Rows, classes: Indices, weights: Floats
) -> tuple[Factor, Floats] | None:
    """A factor with a sink at the heaviest state of each class, and those sink weights.

    None if some state takes longer to get there than float64 can express.
    """
    pins = _mark_heaviest(weights, classes)
    factor = plan.factor(rows, pins)
    return (factor, pins) if not len(factor.singular) and within_range(factor, len(pins)) else None


def _mark_heaviest(x: Floats, classes: Indices) -> Floats:
    """1 at the heaviest state of each class, and 0 elsewhere."""
    tops = np.zeros(int(classes.max()) + 1)
    np.maximum.at(tops, classes, x)
    candidates, marks = np.flatnonzero(x == tops[classes]), np.zeros(len(x))
    marks[candidates[np.unique(classes[candidates], return_index=True)[1]]] = 1
    return marks


def _eliminate_wide(plan: EliminationPlan, rows: Rows) -> wide.Wides:
    """Elimination with an exponent of its own for every number: slow, but nothing underflows."""
    tree = plan.tree
    areas = np.diff(tree.offsets) ** 2
    places, work = np.r_[0, np.cumsum(areas)], np.cumsum(areas * tree.pivots)
    if plan.flops > _MAX_WIDE_FLOPS or 16 * places[-1] > MAX_BYTES:
        raise NotConverged(
            f"Parts of this chain take over {LONGEST_TIME:.0e} steps to reach each other, and it "
            "is too large to weigh them against each other in extended range. Analyse each part."
        )
    fronts, indices = np.zeros(places[-1], np.complex128), np.empty(rows.height, np.uint32)
    matrix = plan.matrix(rows, np.zeros(rows.height), 1.0)
    cuts = np.searchsorted(work, np.arange(0, work[-1], _WIDE_FLOPS_PER_CALL))
    for begin, end in pairwise([*cuts.tolist(), len(areas)]):
        wide.eliminate_wide(begin, end, tree, matrix, places, indices, fronts)
    x = np.empty(rows.height, np.complex128)
    wide.substitute_wide(tree, places, fronts, x)
    return x


def _narrowed(x: wide.Wides, classes: Indices) -> Floats:
    """Wide weights as probabilities within each class."""
    fractions, powers = np.frexp(x.real)
    exponents = powers + wide.STEP_BITS * x.imag
    tops = np.full(int(classes.max()) + 1, -np.inf)
    np.maximum.at(tops, classes, exponents)
    shifts = np.maximum(exponents - tops[classes], -2000).astype(np.int32)
    return _normalised(np.ldexp(fractions, shifts), classes)


def _normalised(x: Floats, classes: Indices) -> Floats:
    single = classes.min() == classes.max()
    shares: Floats = x / (x.sum() if single else np.bincount(classes, x)[classes])
    return shares
