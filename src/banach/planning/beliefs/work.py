"""What both bounds' searches need: work in short pieces, growing arrays, and fixed points."""

from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeAlias

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.beliefs.layout import Whole

Job: TypeAlias = Iterator[int]
"""Yields the work of each piece, counted roughly in nanoseconds. No clock steers the search."""

PIECE = 4_000_000
_MEMORY = 8


def with_room(array: Any, needed: int) -> Any:
    """The array, or a longer one that goes on with zeros."""
    if needed <= len(array):
        return array
    longer = np.zeros((max(needed, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def in_pieces(kernel: Callable[[Whole], tuple[int, int]], order: Whole) -> Job:
    """Run a kernel that takes what is left of `order`, and returns how many it did and the work."""
    while len(order):
        done, work = kernel(order)
        order = order[done:]
        yield work + 10_000


def settle(
    values: Floats,
    sweep: Callable[[], Job],
    aim: float,
    most: int,
    accept: Callable[[Floats], None],
) -> Generator[int, None, None]:
    """Drive `values`, which `sweep` updates in place, to its fixed point by Anderson's method.

    After each sweep, `accept` is shown how far each value moved. It ends when none moves by more
    than `aim`, or after `most` sweeps.
    """
    steps: list[Floats] = []
    turns: list[Floats] = []
    last, record, idle = None, np.inf, 0
    for _ in range(most):
        before = values.copy()
        yield from sweep()
        moved = values - before
        accept(moved)
        size = float(np.abs(moved).max(initial=0))
        record, idle = (size, 0) if size < record else (record, idle + 1)
        if size <= aim or idle > 4 * _MEMORY:
            return
        if last is not None and size > 30 * record:
            values[:], last, steps, turns = last[0], None, [], []
            continue
        if last is not None:
            steps, turns = (
                [*steps[1 - _MEMORY :], values - last[0]],
                [*turns[1 - _MEMORY :], moved - last[1]],
            )
        last = values.copy(), moved
        if turns:
            basis = np.array(turns)
            gram = basis @ basis.T
            scale = np.sqrt(gram.diagonal()) + 1e-150
            gram = gram / np.outer(scale, scale) + 1e-13 * np.eye(len(gram))
            mix = np.linalg.solve(gram, basis @ moved / scale) / scale
            values -= mix @ np.array(steps)
        yield 40_000 + 25 * len(values)
