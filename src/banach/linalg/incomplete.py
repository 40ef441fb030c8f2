"""LU by rows: exact where there is little fill, and otherwise a preconditioner.

The matrix is `diag(sink + scale * row sums) - scale * rows`, whatever the rows' own diagonal.
"""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import MAX_ENTRIES, NONE, Floats, Indices
from banach.kernels.linalg.graph import invert
from banach.kernels.linalg.incomplete import eliminate_rows, substitute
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
        substitute(*self, right, x)
        return x


class Room:
    """Memory for one factor after another. Fresh pages can cost more than the elimination."""

    def __init__(self, n: int) -> None:
        self.bounds = np.zeros(2 * n + 1, np.uint32)
        self.exits, self.pivots, self.row = np.empty((3, n))
        self.rank, self.seen, self.earlier, self.later = np.empty((4, n), np.uint32)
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
    room.exits[:], room.seen[:] = sink, NONE
    invert(order, room.rank)
    parts = room.bounds, *room.entries(min(max_entries, MAX_ENTRIES)), room.pivots
    scratch = room.row, room.seen, room.earlier, room.later
    system = *rows, scale, room.exits, drop, labels, order, room.rank
    done = 0
    while done < n:
        allowance = int(min(max_work, _WORK_PER_CALL))
        done, work = eliminate_rows(done, allowance, *system, *parts, *scratch)
        max_work -= work
        if done < n and (work <= allowance or max_work < 0):
            return None
    bounds, columns, weights, pivots = parts
    return RowFactor(labels, order, bounds, columns[: bounds[-1]], weights[: bounds[-1]], pivots)
