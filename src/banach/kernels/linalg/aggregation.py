"""Grouping the states of sparse rows."""

from banach.kernels.arrays import NONE, Indices
from banach.kernels.casts import at
from banach.kernels.runtime.jit import kernel


@kernel
def spread_groups(
    starts: Indices, columns: Indices, seeds: int, queue: Indices, groups: Indices
) -> None:
    """Give each state whose group is `NONE` that of the nearest seed. They begin the queue."""
    head, tail = 0, seeds
    while head < tail:
        state = queue[head]
        head += 1
        for k in range(starts[state], starts[state + 1]):
            if groups[columns[at(k)]] == NONE:
                groups[columns[at(k)]], queue[tail] = groups[state], columns[at(k)]
                tail += 1
