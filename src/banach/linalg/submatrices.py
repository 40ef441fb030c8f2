"""Parts and transposes of square sparse rows."""

import numpy as np

from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.kernels.linalg.submatrices import count_columns, restrict_rows, scatter_columns
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.linalg.rows import Rows

_MOST_SCATTERING = 4  # each thread needs a counter for every column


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
    starts, leak = np.empty(len(members) + 1, np.uint32), np.empty(len(members))
    columns, weights = np.empty(room, np.uint32), np.empty(room)
    total = restrict_rows(*rows, members, numbers, starts, columns, weights, leak)
    return Rows(starts, columns[:total], weights[:total]), leak


def keep_entries(rows: Rows, kept: Mask) -> Rows:
    if kept.all():
        return rows
    counts = np.zeros(len(kept) + 1, np.uint32)
    np.cumsum(kept, dtype=np.uint32, out=counts[1:])
    return Rows(counts[rows.starts], rows.columns[kept], rows.weights[kept])


def transpose(rows: Rows) -> Rows:
    size, entries = rows.height, len(rows.columns)
    cuts = even_cuts(min(size, _MOST_SCATTERING), entries)
    bounds, parts = [size * cut // cuts[-1] for cut in cuts], list(range(len(cuts)))
    counts = np.zeros((len(cuts) - 1, size), np.uint32)

    def count(part: int, after: int) -> None:
        count_columns(bounds[part], bounds[after], rows.starts, rows.columns, counts[part])

    in_parallel(count, parts)
    flipped = Rows(np.zeros(size + 1, np.uint32), np.empty(entries, np.uint32), np.empty(entries))
    np.cumsum(counts.sum(axis=0, dtype=np.uint32), out=flipped.starts[1:])
    places = flipped.starts[:-1] + np.cumsum(counts, axis=0, dtype=np.uint32) - counts

    def scatter(part: int, after: int) -> None:
        scatter_columns(bounds[part], bounds[after], *rows, places[part], *flipped[1:])

    in_parallel(scatter, parts)
    return flipped
