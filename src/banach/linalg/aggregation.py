"""A coarse correction for systems whose states form groups with little flow between them.

Each group leaves an eigenvalue near zero, on which a Krylov method would stall.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats
from banach.linalg.elimination import Factor, plan_elimination
from banach.linalg.rows import Rows
from banach.linalg.submatrices import keep_entries

_WEAK = 1e-2
"""An entry below this share of its row's largest does not bind two states into one group."""
_MAX_FLOPS, _MAX_BYTES = 1e10, 1e8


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


def aggregate(rows: Rows, leak: Floats, shares: Floats) -> Aggregation | None:
    """The system among the groups, factored; None if there is one group or they are too many."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    sources = np.repeat(np.arange(rows.height), np.diff(rows.starts))
    moves, largest = np.where(sources == rows.columns, 0, rows.weights), np.zeros(rows.height)
    np.maximum.at(largest, sources, moves)
    strong = keep_entries(rows, moves >= _WEAK * largest[sources]).to_scipy(rows.height)
    count, groups = connected_components(strong, connection="weak")
    if count == 1:
        return None
    flows = csr_array(
        (shares[sources] * moves, (groups[sources], groups[rows.columns])), (count,) * 2
    )
    coarse = Rows(flows.indptr.astype(np.uint32), flows.indices.astype(np.uint32), flows.data)
    if (plan := plan_elimination(coarse, _MAX_FLOPS, _MAX_BYTES)) is None:
        return None
    leaks = np.bincount(groups, shares * leak).astype(np.float64)
    return Aggregation(groups.astype(np.intp), shares, plan.factor(coarse, leaks))
