"""Sparse rows in the form that kernels read."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices
from banach.kernels.linalg.rows import copy_rows, look_up, measure_rows
from banach.kernels.runtime.threads import even_cuts, in_parallel

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Rows(NamedTuple):
    """Compressed sparse rows with positive weights."""

    starts: Indices
    columns: Indices
    weights: Floats

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    def take(self, chosen: Indices, spare: int = 0) -> "Rows":
        """The chosen rows, copied together, then `spare` unused entries. `NONE` is an empty row."""
        starts = np.empty(len(chosen) + 1, np.uint32)
        entries = measure_rows(self.starts, chosen, starts)
        taken = Rows(starts, np.empty(entries + spare, np.uint32), np.empty(entries + spare))
        in_parallel(copy_rows, even_cuts(len(chosen), entries), self, chosen, taken)
        return taken

    def weights_at(self, sources: Indices, targets: Indices) -> Floats:
        """The weight in each of these rows and columns, or 0. The rows must be sorted."""
        found = np.empty(len(sources))
        look_up(self, sources, targets, found)
        return found

    def to_scipy(self, width: int) -> "csr_array[np.float64, tuple[int, int]]":
        """A SciPy matrix over the same memory."""
        from scipy.sparse import csr_array  # not needed by a plain solve, and slow to import

        parts = (self.weights, self.columns.view(np.int32), self.starts.view(np.int32))
        return csr_array(parts, shape=(self.height, width))


def owners_of(starts: Indices, dtype: type = np.intp) -> NDArray[Any]:
    """The row of each entry."""
    return np.repeat(np.arange(len(starts) - 1, dtype=dtype), np.diff(starts))
