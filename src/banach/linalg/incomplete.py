"""LU by rows: exact where there is little fill, and otherwise a preconditioner.

The matrix is `diag(sink + scale * row sums) - scale * rows`, whatever the rows' own diagonal.
"""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import MAX_ENTRIES, NONE, Floats, Indices
from banach.kernels.linalg import incomplete as kernels
from banach.kernels.linalg.graph import invert
from banach.linalg.graph import Components
from banach.linalg.rows import Rows

_WORK_PER_CALL = 50_000_000  # keeps Ctrl-C prompt


class RowFactor(NamedTuple):
    labels: Indices
    order: Indices
    bounds: Indices
    columns: Indices
    weights: Floats
    pivots: Floats
    """A zero means that the matrix is singular: some component has no way out, even to the sink."""

    def solve(self, right: Floats) -> Floats:
        x = np.empty_like(right)
        kernels.substitute(self, right, x)
        return x

    def solve_transposed(self, right: Floats) -> Floats:
        kernels.substitute_transposed(self, x := right.copy())
        return x


class Room:
    """Memory for one factor after another. Fresh pages can cost more than the elimination."""

    def __init__(self, n: int) -> None:
        self.bounds, self.pivots = np.zeros(2 * n + 1, np.uint32), np.empty(n)
        self.scratch = kernels.Scratch(*np.empty((2, n)), *np.empty((4, n), np.uint32))
        self._entries = np.empty(0, np.uint32), np.empty(0)

    def entries(self, count: int) -> tuple[Indices, Floats]:
        if count > len(self._entries[0]):
            self._entries = np.empty(count + count // 8, np.uint32), np.empty(count + count // 8)
        return self._entries[0][:count], self._entries[1][:count]


def factor_by_rows(
    rows: Rows,
    sink: Floats,
    scale: float,
    components: Components,
    *,
    drop: float,
    max_entries: int,
    max_work: float,
    room: Room | None = None,
) -> RowFactor | None:
    """Eliminate in the components' order, or give None once a cap is passed.

    Fill below `drop` times its row's outflow is left out. No row may repeat a column.
    A factor made in a `room` holds until the next one is.
    """
    n, (_, labels, order) = rows.height, components
    room = room or Room(n)
    scratch, (columns, weights) = room.scratch, room.entries(min(max_entries, MAX_ENTRIES))
    scratch.exits[:], scratch.seen[:] = sink, NONE
    invert(order, scratch.rank)
    factor = RowFactor(labels, order, room.bounds, columns, weights, room.pivots)
    done = 0
    while done < n:
        allowance = int(min(max_work, _WORK_PER_CALL))
        done, work = kernels.eliminate_rows(done, allowance, rows, scale, drop, factor, scratch)
        max_work -= work
        if done < n and (work <= allowance or max_work < 0):
            return None
    return factor._replace(columns=columns[: room.bounds[-1]], weights=weights[: room.bounds[-1]])
