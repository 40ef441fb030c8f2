"""Row-by-row elimination without subtraction, which may drop small entries."""

from typing import TYPE_CHECKING, NamedTuple

from banach.kernels.arrays import Floats, Indices
from banach.kernels.casts import at
from banach.kernels.runtime.jit import helper, kernel

if TYPE_CHECKING:
    from banach.linalg.incomplete import RowFactor
    from banach.linalg.rows import Rows

SINK_SHARE = 0.1
"""The share of a dropped entry that goes to the sink; the rest counts as staying put."""


class Scratch(NamedTuple):
    exits: Floats
    """Each state's sink weight; once it is eliminated, as a share of its pivot."""
    row: Floats
    """The row at hand, by position. An entry counts if `seen` holds the row's own position."""
    rank: Indices
    seen: Indices
    earlier: Indices
    later: Indices


@helper
def _push(heap: Indices, size: int, item: int) -> None:
    slot = size
    while slot > 0 and heap[(slot - 1) >> 1] > item:
        heap[slot] = heap[(slot - 1) >> 1]
        slot = (slot - 1) >> 1
    heap[slot] = item


@helper
def _pop(heap: Indices, size: int) -> int:
    """Remove the least item. `size` is the size afterwards."""
    least, item = heap[0], heap[size]
    slot, child = 0, 1
    while child < size:
        if child + 1 < size and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= item:
            break
        heap[slot] = heap[child]
        slot, child = child, 2 * child + 1
    heap[slot] = item
    return least  # type: ignore[no-any-return]


@kernel
def eliminate_rows(
    begin: int,
    allowance: int,
    rows: "Rows",
    scale: float,
    drop: float,
    factor: "RowFactor",
    scratch: Scratch,
) -> tuple[int, int]:
    """Eliminate from position `begin` until the work allowance or the room is used up.

    Returns the position reached and the work done. Position i gets its forward entries from
    `bounds[2 i]`, and its backward entries, divided by the pivot, from `bounds[2 i + 1]`.
    Entries into earlier components are not eliminated: those unknowns are solved first.
    """
    starts, columns, weights = rows
    labels, order, bounds, new_columns, new_weights, pivots = factor
    exits, row, rank, seen, earlier, later = scratch
    work = 0
    for i in range(begin, len(order)):
        state, filled = order[i], bounds[2 * i] + 0
        if work > allowance or filled + starts[state + 1] - starts[state] > len(new_columns):
            return i, work
        sink = outflow = exits[state]
        n_earlier = n_later = 0
        for k in range(starts[state], starts[state + 1]):
            column, weight = columns[k], scale * weights[k]
            if column == state:
                continue
            outflow += weight
            if labels[column] != labels[state]:
                new_columns[filled], new_weights[filled] = column, weight
                filled += 1
                sink += weight
                continue
            j = rank[column]
            row[j], seen[j] = weight, i
            if j < i:
                _push(earlier, n_earlier, j)
                n_earlier += 1
            else:
                later[n_later] = j
                n_later += 1
        while n_earlier:
            n_earlier -= 1
            source = _pop(earlier, n_earlier)
            if filled == len(new_columns):
                return i, work
            through = row[source]
            new_columns[filled], new_weights[filled] = order[source], through
            filled += 1
            sink += through * exits[order[source]]
            work += 4 + bounds[2 * source + 2] - bounds[2 * source + 1]
            for k in range(bounds[2 * source + 1], bounds[2 * source + 2]):
                j, weight = rank[new_columns[k]], through * new_weights[k]
                if seen[j] == i:
                    row[j] += weight
                elif j == i:
                    continue
                elif weight < drop * outflow:
                    sink += SINK_SHARE * weight
                else:
                    row[j], seen[j] = weight, i
                    if j < i:
                        _push(earlier, n_earlier, j)
                        n_earlier += 1
                    else:
                        later[n_later] = j
                        n_later += 1
        if filled + n_later > len(new_columns):
            return i, work
        pivot = sink
        for k in range(n_later):
            pivot += row[later[k]]
        for k in range(n_later):
            new_columns[filled + k] = order[later[k]]
            new_weights[filled + k] = row[later[k]] / pivot
        bounds[2 * i + 1], bounds[2 * i + 2] = filled, filled + n_later
        pivots[i], exits[state] = pivot, sink / pivot
        work += 1
    return len(order), work


@kernel
def substitute(factor: "RowFactor", right: Floats, x: Floats) -> None:
    """Solve one component after another: forward through it, then backward."""
    labels, order, bounds, columns, weights, pivots = factor
    first = 0
    for i in range(len(order)):
        state = order[i]
        total = right[state]
        for k in range(bounds[2 * i], bounds[2 * i + 1]):
            total += weights[k] * x[columns[k]]
        x[state] = total / pivots[i]
        if i + 1 == len(order) or labels[order[i + 1]] != labels[state]:
            for j in range(i - 1, first - 1, -1):
                total = x[order[j]]
                for k in range(bounds[2 * j + 1], bounds[2 * j + 2]):
                    total += weights[k] * x[columns[k]]
                x[order[j]] = total
            first = i + 1


@kernel
def substitute_transposed(factor: "RowFactor", x: Floats) -> None:
    """Solve in place with the transpose of a factor that has one component."""
    _, order, bounds, columns, weights, pivots = factor
    for i in range(len(order)):
        value = x[order[i]]
        for k in range(bounds[2 * i + 1], bounds[2 * i + 2]):
            x[columns[at(k)]] += weights[at(k)] * value
    for i in range(len(order) - 1, -1, -1):
        value = x[order[i]] = x[order[i]] / pivots[i]
        for k in range(bounds[2 * i], bounds[2 * i + 1]):
            x[columns[at(k)]] += weights[at(k)] * value
