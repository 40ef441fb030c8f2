"""Choosing how to solve a chain's linear systems: by elimination where it is affordable."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np

from banach.errors import NotConverged
from banach.kernels.arrays import Floats
from banach.linalg.elimination import EliminationPlan, Factor, plan_elimination
from banach.linalg.refinement import LinearSystem, Refinement, Stalled
from banach.linalg.rows import Rows

Result = TypeVar("Result")

ALWAYS_ELIMINATED = 3000
"""The states up to which elimination is used, however dense."""
MAX_FLOPS, MAX_BYTES = 3e12, 8e9
LONGEST_TIME = 1e270
"""While no expected time is longer, probabilities lost to underflow cannot matter."""

_CHEAP_FLOPS_PER_ENTRY = 20_000
_WORTH_PROBING = 1_000_000


def cheap_plan(rows: Rows) -> EliminationPlan | None:
    """A plan that costs no more than a slow iteration would."""
    small = rows.height <= ALWAYS_ELIMINATED
    flops = np.inf if small else min(1e9 + _CHEAP_FLOPS_PER_ENTRY * len(rows.columns), MAX_FLOPS)
    return plan_elimination(rows, flops, MAX_BYTES)


def by_any_method(
    rows: Rows, eliminate: Callable[[EliminationPlan], Result], iterate: Callable[[bool], Result]
) -> Result:
    """The result of the first method that works. `iterate` is told whether to precondition."""

    def methods() -> Iterator[EliminationPlan | bool | None]:
        if large_and_random(rows):  # even finding that there is no cheap plan takes long
            yield False
            yield cheap_plan(rows)
        else:
            yield cheap_plan(rows)
            yield False
        yield True
        yield plan_elimination(rows, MAX_FLOPS, MAX_BYTES)

    for method in methods():
        if isinstance(method, EliminationPlan):
            return eliminate(method)
        if method is not None:
            with suppress(Stalled):
                return iterate(method)
    raise NotConverged(
        f"These {rows.height:,} states are too interlinked to eliminate within {MAX_FLOPS:.0e} "
        f"operations and {MAX_BYTES / 1e9:.0f} GB, and mix too slowly for iteration to prove its "
        "answer. Look for groups of states with almost no flow between them, and analyse each."
    )


def large_and_random(rows: Rows) -> bool:
    """Whether the states within reach of some state grow in number as in a random graph."""
    if rows.height <= ALWAYS_ELIMINATED or len(rows.columns) <= _WORTH_PROBING:
        return False
    seen, frontier = np.zeros(rows.height, bool), np.array([rows.height // 2], np.uint32)
    for _ in range(40):
        seen[frontier] = True
        reached = np.unique(rows.take(frontier).columns)
        frontier = reached[~seen[reached]]
        if len(frontier) > min(rows.height // 4, 20_000):
            return True
    return False


def solve_system(
    rows: Rows, sink: Floats, rights: Sequence[Floats], transposed: bool = False
) -> list[Floats]:
    """Solve with A = diag(sink + row sums) - rows, where every state can reach the sink."""
    if not rows.height:
        return [np.zeros(0) for _ in rights]

    def solve_all(solver: Factor | Refinement) -> list[Floats]:
        return list(map(solver.solve_transposed if transposed else solver.solve, rights))

    def eliminate(plan: EliminationPlan) -> list[Floats]:
        factor = plan.factor(rows, sink)
        if len(factor.singular) or not within_range(factor, rows.height):
            raise NotConverged(
                f"Some states take over {LONGEST_TIME:.0e} steps to leave, on average, "
                "which is beyond the range of float64."
            )
        return solve_all(factor)

    return by_any_method(
        rows, eliminate, lambda strong: solve_all(Refinement(LinearSystem(rows, sink), strong))
    )


def within_range(factor: Factor, size: int) -> bool:
    return bool(factor.solve(np.ones(size)).max() < LONGEST_TIME)
