"""Rearranging sparse rows."""

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.jit import kernel


@kernel
def measure_rows(starts: Indices, chosen: Indices, new_starts: Indices) -> int:
    """Fill the offsets that the chosen rows get when copied together. NONE is an empty row."""
    total = 0
    for i in range(len(chosen)):
        new_starts[i] = total
        row = chosen[i]
        if row != NONE:
            total += starts[row + 1] - starts[row]
    new_starts[len(chosen)] = total
    return total


@kernel
def copy_rows(
    begin: int,
    end: int,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    chosen: Indices,
    new_starts: Indices,
    new_columns: Indices,
    new_weights: Floats,
) -> None:
    for i in range(begin, end):
        row = chosen[i]
        if row != NONE:
            source, target = starts[row], new_starts[i]
            for k in range(new_starts[i + 1] - target):
                new_columns[target + k] = columns[source + k]
                new_weights[target + k] = weights[source + k]
