"""The period of each communicating class, and look-ups in sorted rows."""

from banach.kernels.arrays import Floats, Indices
from banach.kernels.casts import signed
from banach.kernels.jit import kernel


@kernel
def find_periods(
    starts: Indices,
    columns: Indices,
    classes: Indices,
    depths: Indices,
    queue: Indices,
    periods: Indices,
) -> None:
    """The greatest common divisor of each class's cycle lengths, or 0 if it has no cycle.

    It is that of how far each edge falls short of going one deeper in a breadth-first search.
    `depths` and `periods` come zeroed.
    """
    for root in range(len(classes)):
        label = classes[root]
        if depths[root] != 0 or periods[label] == 1:
            continue
        queue[0], depths[root] = root, 1
        head, tail, period = 0, 1, 0
        while head < tail and period != 1:
            state = queue[head]
            head += 1
            for k in range(starts[state], starts[state + 1]):
                other = columns[k]
                if classes[other] != label:
                    continue
                if depths[other] == 0:
                    queue[tail], depths[other] = other, depths[state] + 1
                    tail += 1
                lag = signed(depths[state]) + 1 - signed(depths[other])
                while lag:
                    period, lag = lag, period % lag
        periods[label] = period


@kernel
def mark_exits(starts: Indices, columns: Indices, classes: Indices, exits: Indices) -> None:
    """Set `exits` to 1 for each class that some edge leaves."""
    for state in range(len(classes)):
        for k in range(starts[state], starts[state + 1]):
            if classes[columns[k]] != classes[state]:
                exits[classes[state]] = 1


@kernel
def look_up(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rows: Indices,
    wanted: Indices,
    found: Floats,
) -> None:
    """The weight at each row and wanted column, or 0."""
    for i in range(len(rows)):
        low, high = signed(starts[rows[i]]), signed(starts[rows[i] + 1])
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if columns[middle] <= wanted[i] else (low, middle)
        found[i] = weights[low] if low < high and columns[low] == wanted[i] else 0.0
