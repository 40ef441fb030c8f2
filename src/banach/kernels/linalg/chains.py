"""The classes that a chain can leave, and look-ups in sorted rows."""

from banach.kernels.arrays import Floats, Indices
from banach.kernels.casts import signed
from banach.kernels.runtime.jit import kernel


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
