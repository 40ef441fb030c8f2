"""Parts and transposes of square sparse rows."""

import numpy as np

from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.kernels.linalg.rows import restrict_rows
from banach.linalg.rows import Rows


def restrict(rows: Rows, kept: Mask) -> tuple[Rows, Floats]:
    """The rows and columns of some states, renumbered, and each one's weight to the others."""
    if kept.all():
        return rows, np.zeros(rows.height)
    members, numbers = np.flatnonzero(kept).astype(np.uint32), np.full(len(kept), NONE, np.uint32)
    numbers[members] = np.arange(len(members))
    return renumbered(rows, members, numbers)


def renumbered(rows: Rows, members: Indices, numbers: Indices) -> tuple[Rows, Floats]:
    """Like `restrict`, given the states kept and each state's new number, or `NONE`."""
    room = int((rows.starts[members + 1] - rows.starts[members]).sum())
    starts, sink = np.empty(len(members) + 1, np.uint32), np.empty(len(members))
    columns, weights = np.empty(room, np.uint32), np.empty(room)
    total = restrict_rows(rows, members, numbers, Rows(starts, columns, weights), sink)
    return Rows(starts, columns[:total], weights[:total]), sink


def keep_entries(rows: Rows, kept: Mask) -> Rows:
    if kept.all():
        return rows
    counts = np.zeros(len(kept) + 1, np.uint32)
    np.cumsum(kept, dtype=np.uint32, out=counts[1:])
    return Rows(counts[rows.starts], rows.columns[kept], rows.weights[kept])


def transpose(rows: Rows) -> Rows:
    flipped = rows.to_scipy(rows.height).tocsc()
    return Rows(flipped.indptr.astype(np.uint32), flipped.indices.astype(np.uint32), flipped.data)
