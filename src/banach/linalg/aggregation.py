"""A coarse correction, which moves weight between whole groups of states.

Loosely linked parts, and the long distances of a grid, leave eigenvalues near zero on which a
Krylov method would stall.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Floats
from banach.linalg.elimination import Factor, plan_elimination
from banach.linalg.graph import Graph
from banach.linalg.rows import Rows, owners_of
from banach.linalg.submatrices import keep_entries

_WEAK = 1e-2
"""An entry below this share of its row's largest does not bind two states into one group."""
_MAX_FLOPS, _MAX_BYTES = 2e10, 2e8
_SMALLEST_CELL, _MOST_CELLS = 30, 10_000


class Aggregation(NamedTuple):
    groups: NDArray[np.intp]
    shares: Floats
    """A guess at each state's weight within its group."""
    factor: Factor

    def solve(self, b: Floats) -> Floats:
        """The solution among vectors that are constant on each group."""
        return self.factor.solve(self._totals(self.shares * b))[self.groups]

    def solve_transposed(self, b: Floats) -> Floats:
        return self.shares * self.factor.solve_transposed(self._totals(b))[self.groups]

    def _totals(self, b: Floats) -> Floats:
        return np.bincount(self.groups, b).astype(np.float64, copy=False)


def aggregate(rows: Rows, sink: Floats, shares: Floats) -> Aggregation | None:
    """The system among the finest groups that can be factored cheaply, if there are any."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    sources = owners_of(rows.starts, np.uint32)
    moves, largest = np.where(sources == rows.columns, 0, rows.weights), np.zeros(rows.height)
    np.maximum.at(largest, sources, moves)
    strong = keep_entries(rows, moves >= _WEAK * largest[sources])
    parts = connected_components(strong.to_scipy(rows.height), connection="weak")[1]
    moves *= shares[sources]
    for groups in (_cells(strong, parts), parts):
        if (count := int(groups.max()) + 1) == 1:
            continue
        flows = csr_array((moves, (groups[sources], groups[rows.columns])), (count, count))
        coarse = Rows(flows.indptr.astype(np.uint32), flows.indices.astype(np.uint32), flows.data)
        if (plan := plan_elimination(coarse, _MAX_FLOPS, _MAX_BYTES)) is not None:
            sinks = np.bincount(groups, shares * sink).astype(np.float64)
            return Aggregation(groups.astype(np.intp), shares, plan.factor(coarse, sinks))
    return None


def _cells(strong: Rows, parts: NDArray[np.int32]) -> NDArray[np.int32]:
    """Each part, cut into the surroundings of scattered seeds and what those do not reach."""
    size = strong.height
    count = min(size // _SMALLEST_CELL, _MOST_CELLS)
    seeds = np.random.default_rng(0).choice(size, count, replace=False).astype(np.uint32)
    cells = Graph(strong.starts, strong.columns).nearest(seeds)
    rest = cells == NONE
    cells[rest] = count + np.unique(parts[rest], return_inverse=True)[1]
    return cells.view(np.int32)
