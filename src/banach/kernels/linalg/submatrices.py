"""Parts of sparse rows."""

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.casts import at
from banach.kernels.runtime.jit import kernel


@kernel
def restrict_rows(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    members: Indices,
    numbers: Indices,
    new_starts: Indices,
    new_columns: Indices,
    new_weights: Floats,
    leak: Floats,
) -> int:
    """Copy the members' rows with their columns renumbered. Those numbered `NONE` become leak."""
    total = 0
    for i in range(len(members)):
        new_starts[i], lost = total, 0.0
        for k in range(starts[members[i]], starts[members[i] + 1]):
            number = numbers[columns[at(k)]]
            if number == NONE:
                lost += weights[at(k)]
            else:
                new_columns[at(total)], new_weights[at(total)] = number, weights[at(k)]
                total += 1
        leak[i] = lost
    new_starts[len(members)] = total
    return total
