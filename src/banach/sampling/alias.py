"""Tables that give a draw from any row in constant time."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Indices
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.kernels.sampling.draws import Words, fill_cells
from banach.linalg.rows import Rows

_ENTRIES_PER_CALL = 1 << 24  # keeps Ctrl-C prompt


class AliasTable(NamedTuple):
    """Pass `*table` to `kernels.sampling.draw`. It takes 16 bytes an entry."""

    starts: Indices
    cells: Words


def alias_table(rows: Rows, outcomes: Indices | None = None) -> AliasTable:
    """A table for normalised rows. A draw gives the entry's column, or its one of `outcomes`.

    To look up more than the column, such as a reward, make the outcomes the entries' positions.
    """
    entries, longest = len(rows.columns), int(np.diff(rows.starts).max(initial=0))
    given = rows.starts, rows.columns if outcomes is None else outcomes, rows.weights
    cells = np.empty(2 * entries, np.uint64)

    def fill(begin: int, end: int) -> None:
        fill_cells(begin, end, *given, cells, np.empty(longest), np.empty(longest, np.uint32))

    parts = 1 + entries // _ENTRIES_PER_CALL
    for begin, end in pairwise(rows.height * part // parts for part in range(parts + 1)):
        in_parallel(fill, [begin + cut for cut in even_cuts(end - begin, entries // parts)])
    return AliasTable(rows.starts, cells)
