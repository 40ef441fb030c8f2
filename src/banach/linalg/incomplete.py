"""LU by rows: exact where there is little fill, and otherwise a preconditioner.

The matrix is `diag(leak + scale * row sums) - scale * rows`, whatever the rows' own diagonal.
"""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import MAX_ENTRIES, NONE, Floats, Indices
from banach.kernels.incomplete import eliminate_rows, substitute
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
    """A zero means that the matrix is singular: some component has no leak and no way out."""

    def solve(self, right: Floats) -> Floats:
        x = np.empty_like(right)
        substitute(*self, right, x)
        return x


def factor_by_rows(
    rows: Rows,
    leak: Floats,
    scale: float,
    components: Components,
    *,
    drop: float,
    max_entries: int,
    max_work: float,
) -> RowFactor | None:
    """Eliminate in the components' order, or give None once a cap is passed.

    Fill below `drop` times its row's outflow is left out. No row may repeat a column.
    """
    n, (_, labels, order) = rows.height, components
    rank = np.empty_like(order)
    rank[order] = np.arange(n, dtype=np.uint32)
    room = min(max_entries, MAX_ENTRIES)
    parts = np.zeros(2 * n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room), np.empty(n)
    scratch = np.empty(n), np.full(n, NONE, np.uint32), np.empty_like(rank), np.empty_like(rank)
    system = *rows, scale, leak.copy(), drop, labels, order, rank
    done = 0
    while done < n:
        allowance = int(min(max_work, _WORK_PER_CALL))
        done, work = eliminate_rows(done, allowance, *system, *parts, *scratch)
        max_work -= work
        if done < n and (work <= allowance or max_work < 0):
            return None
    bounds, columns, weights, pivots = parts
    return RowFactor(labels, order, bounds, columns[: bounds[-1]], weights[: bounds[-1]], pivots)
