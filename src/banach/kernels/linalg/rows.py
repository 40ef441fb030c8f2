"""Rearranging sparse rows, and looking up their entries."""

from typing import TYPE_CHECKING, NamedTuple

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.casts import at, signed
from banach.kernels.runtime.intrinsics import prefetch_row
from banach.kernels.runtime.jit import helper, kernel
from banach.kernels.tuning import ROWS_AHEAD

if TYPE_CHECKING:
    from banach.linalg.rows import Rows

_RUN = 32  # rows compared at a time


class Spans(NamedTuple):
    """Sparse rows that need not lie in order, nor side by side."""

    begins: Indices
    ends: Indices
    columns: Indices
    weights: Floats


@kernel
def measure_rows(starts: Indices, chosen: Indices, new_starts: Indices) -> int:
    """Fill the offsets that the chosen rows get when copied together. NONE is an empty row."""
    total = 0
    for i in range(len(chosen)):
        new_starts[i] = total
        row = chosen[i]
        if row != NONE:
            total += starts[row + 1] - starts[row]
    new_starts[len(chosen)] = total
    return total


@kernel
def copy_rows(begin: int, end: int, rows: "Rows", chosen: Indices, copy: "Rows") -> None:
    (starts, columns, weights), (new_starts, new_columns, new_weights) = rows, copy
    for i in range(begin, end):
        row, soon = chosen[i], chosen[min(i + ROWS_AHEAD, end - 1)]
        if soon != NONE:
            prefetch_row(starts[soon], columns, weights)
        if row != NONE:
            source, target = starts[row], new_starts[i]
            for k in range(new_starts[i + 1] - target):
                new_columns[target + k] = columns[source + k]
                new_weights[target + k] = weights[source + k]


@kernel
def swap_rows(rows: "Rows", places: Indices, chosen: Indices, copy: Spans, filled: int) -> int:
    """Put the chosen rows in these places of a copy: over the old row, or after the last one.

    Returns how much of the copy is then filled, or -1 if it has run out of room.
    """
    (starts, columns, weights), (begins, ends, new_columns, new_weights) = rows, copy
    for i in range(len(places)):
        prefetch_row(starts[chosen[min(i + ROWS_AHEAD, len(places) - 1)]], columns, weights)
        place, source = places[i], starts[chosen[i]]
        length = int(starts[chosen[i] + 1] - source)
        if length > ends[place] - begins[place]:
            if filled + length > len(new_columns):
                return -1
            begins[place] = filled
            filled += length
        target = begins[place]
        ends[place] = target + length
        for k in range(length):
            new_columns[target + k] = columns[source + k]
            new_weights[target + k] = weights[source + k]
    return filled


@helper
def _same(starts: Indices, columns: Indices, weights: Floats, one: int, other: int) -> bool:
    k, twin, end = at(starts[one]), at(starts[other]), at(starts[one + at(1)])
    if end - k != at(starts[other + at(1)]) - twin:
        return False
    while k < end and columns[k] == columns[twin] and weights[k] == weights[twin]:
        k, twin = k + at(1), twin + at(1)
    return k == end


@helper
def _same_run(starts: Indices, columns: Indices, weights: Floats, one: int, other: int) -> bool:
    """`_same` for `_RUN` rows in a row, in loops that vectorise."""
    k, twin, end = at(starts[one]), at(starts[other]), at(starts[one + at(_RUN)])
    last = at(starts[other + at(_RUN)]) - at(1)
    if end - k != last - twin + at(1) or columns[end - at(1)] != columns[last]:
        return False
    differences = 0
    for j in range(at(_RUN)):
        differences += starts[one + j] + twin != starts[other + j] + k
    for j in range(end - k):
        differences += (columns[k + j] != columns[twin + j]) | (weights[k + j] != weights[twin + j])
    return differences == 0


@kernel
def find_twins(
    row: int, stride: int, rows: "Rows", table: Indices, originals: Indices, kinds: Indices
) -> int:
    """Number the distinct rows among `row`, `row + stride`, ..., going round.

    `table` comes in as NONE, and its length is a power of two. Returns how many rows are
    distinct, or -1 if they outnumber `originals`. No row may be empty.
    """
    starts, columns, weights = rows
    count, kind, height, mask = 0, 0, len(starts) - 1, len(table) - 1
    i = 0
    while i < len(kinds):
        kind += 1  # rows tend to repeat in runs, and this guess needs no look-up
        if kind >= count or not _same(starts, columns, weights, at(row), at(originals[kind])):
            begin, last = starts[row], starts[row + 1] - 1
            key = int((weights[begin] + 3 * weights[last]) * 2.0**40) + columns[begin] * 1_000_003
            slot = ((key + columns[last] * 8191) * 0x5851F42D4C957F2D >> 32) & mask
            kind = count
            for _ in range(4):  # a row that is missed is merely numbered twice
                if table[slot] == NONE:
                    break
                if _same(starts, columns, weights, at(row), at(originals[table[slot]])):
                    kind = signed(table[slot])
                    break
                slot = (slot + 1) & mask
            if kind == count:
                if count == len(originals):
                    return -1
                table[slot], originals[count] = count, row
                count += 1
        back, originals[kind], kinds[i] = row - signed(originals[kind]), row, kind
        i, row = i + 1, row + stride - (height if row + stride >= height else 0)
        # What followed this row when it was last seen is likely to follow again.
        while stride == 1 and back > 0 and i + _RUN <= len(kinds):
            if not _same_run(starts, columns, weights, at(row), at(row - back)):
                break
            for j in range(i, i + _RUN):
                kinds[at(j)] = kinds[at(j - back)]
            i, row, kind = i + _RUN, row + _RUN, signed(kinds[i + _RUN - 1])
    return count


@kernel
def restrict_rows(
    rows: "Rows", members: Indices, numbers: Indices, copy: "Rows", sink: Floats
) -> int:
    """Copy the members' rows with new column numbers. Those numbered `NONE` go to the sink."""
    (starts, columns, weights), (new_starts, new_columns, new_weights) = rows, copy
    total = 0
    for i in range(len(members)):
        new_starts[i], lost = total, 0.0
        for k in range(starts[members[i]], starts[members[i] + 1]):
            number = numbers[columns[at(k)]]
            if number == NONE:
                lost += weights[at(k)]
            else:
                new_columns[at(total)], new_weights[at(total)] = number, weights[at(k)]
                total += 1
        sink[i] = lost
    new_starts[len(members)] = total
    return total


@helper
def find_entry(starts: Indices, columns: Indices, row: int, column: int) -> int:
    """Its position in sorted rows, or -1."""
    low, high = signed(starts[row]), signed(starts[row + 1])
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if columns[middle] <= column else (low, middle)
    return low if low < high and columns[low] == column else -1


@kernel
def look_up(rows: "Rows", sources: Indices, targets: Indices, found: Floats) -> None:
    """The weight in each of these rows and columns, or 0."""
    starts, columns, weights = rows
    for i in range(len(sources)):
        entry = find_entry(starts, columns, sources[i], targets[i])
        found[i] = weights[entry] if entry >= 0 else 0.0
