"""What both bounds' searches need: work in short pieces, growing arrays, and fixed points."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from banach.kernels.arrays import Floats, Integers

Job: TypeAlias = Iterator[int]
"""Yields the work of each piece, counted roughly in nanoseconds. No clock steers the search."""

PIECE = 4_000_000
_MEMORY, _PROBE_EVERY = 8, 16
_MOST_REMEMBERED = 4_000_000
_MOST_SETBACK = 30
"""An accelerated step that moves the values this many times more than the best one is undone."""


def with_room(array: Any, needed: int) -> Any:
    """The array, or a longer one that goes on with zeros."""
    if needed <= len(array):
        return array
    longer = np.zeros((max(needed, len(array) * 4 // 3), *array.shape[1:]), array.dtype)
    longer[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # quicker, for records
    return longer


def with_spare(used: int, most: int) -> int:
    """A length with at most `most` to spare, and less while the search is small."""
    return used + min(used + most // 16, most)


def in_pieces(kernel: Callable[[Integers], tuple[int, int]], order: Integers) -> Job:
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
) -> Job:
    """Drive `values`, which `sweep` updates in place, to its fixed point by Anderson's method.

    After each sweep, `accept` is shown how far each value moved. It ends when none moves by more
    than `aim`, or after `most` sweeps.
    """
    memory = min(_MEMORY, _MOST_REMEMBERED // len(values))
    steps, turns = np.zeros((2, memory * (memory > 2), len(values)))
    last, filled, record, idle = None, 0, np.inf, 0
    for count in range(most):
        before = values.copy()
        yield from sweep()
        moved = values - before
        accept(moved)
        size = float(np.abs(moved).max(initial=0))
        record, idle = (size, 0) if size < record else (record, idle + 1)
        if size <= aim or idle > 4 * _MEMORY:
            return
        if not len(steps):  # too large to remember, so the sweeps go on plainly
            continue
        if last is not None and not size < _MOST_SETBACK * record:
            values[:], last, filled = last[0], None, min(filled, 1)
            continue
        result = values.copy()
        if count % _PROBE_EVERY == 0:
            # With a discount near 1, a shift of all values dies away too slowly to be seen among
            # the other changes. So it is tried outright, and always kept in mind.
            values[:] = before - size
            yield from sweep()
            steps[0], turns[0], filled = values - result, values - result + size, max(filled, 1)
        if last is not None:
            row = 1 + (filled - 1) % (memory - 1)
            steps[row], turns[row], filled = result - last[0], moved - last[1], filled + 1
        last, basis = (result, moved), turns[:filled]
        gram = basis @ basis.T
        scale = np.sqrt(gram.diagonal()) + 1e-150
        gram = gram / np.outer(scale, scale) + 1e-13 * np.eye(len(gram))
        values[:] = result - np.linalg.solve(gram, basis @ moved / scale) / scale @ steps[:filled]
        yield 40_000 + 15 * len(values)
