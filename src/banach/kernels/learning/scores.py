"""Read tables against the truth."""

import math

from banach.kernels.arrays import Floats, Indices, Mask
from banach.kernels.casts import at
from banach.kernels.learning.layout import VALUE, VISITS
from banach.kernels.runtime.jit import kernel


@kernel
def score(
    begin: int,
    end: int,
    tables: Floats,
    nodes: Indices,
    by_pair: bool,
    truth: Floats,
    counted: Mask,
    gaps: Floats,
    slots: Indices,
    squares: Floats,
    regrets: Floats,
) -> None:
    """For some runs: each node's first greedy slot, the sum of squared errors, and the regret.

    Node k has the cells from `nodes[k]` up to `nodes[k + 1]`. Unless values are kept `by_pair`,
    only the errors are found. Nodes that are not `counted` get slot 0.
    """
    for run in range(begin, end):
        square = regret = 0.0
        for node in range(len(truth)):
            first, last = at(nodes[node]), at(nodes[node + 1])
            top = first
            if counted[node]:
                best = tables[run, VALUE, first]
                for cell in range(first, last if by_pair else first):
                    value, visits = tables[run, VALUE, cell], tables[run, VISITS, cell]
                    top ^= (top ^ at(cell)) & (at(0) - at(value > best))
                    best = value if value > best else best
                    regret += visits * gaps[cell] if visits > 0 else 0.0
                square += (best - truth[node]) ** 2 if abs(truth[node]) < math.inf else 0.0
            slots[run, node] = top - first
        squares[run], regrets[run] = square, regret
