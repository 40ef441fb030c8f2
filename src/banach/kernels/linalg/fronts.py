"""Subtraction-free elimination of dense fronts, and solving with the result.

A front is a matrix of weights between its members, pivots first, with the sink as one more
column. Its diagonal is never read. Pivots go in blocks of `BLOCK`, the first block short. For each
block the factor keeps, one after another:

- the visits, the inverse of the block's own part of the matrix;
- the exits: from each pivot, the chance of leaving the block for each later member;
- the inflows: for each pivot, the weight into it from each later member.

In the workspace, member i has row and column `skip + i`, where `skip` makes blocks end at
multiples of `BLOCK`. Below the front lie the exits of the current panel, then a block's visits.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

from banach.kernels.arrays import NONE, Floats, Indices, Integers, Mask
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, kernel, vector_helper, vector_kernel
from banach.kernels.runtime.tiles import BLOCK, TILE_ROWS, multiply_tile

if TYPE_CHECKING:
    from banach.linalg.rows import Rows

PANEL = 64
"""Pivots whose effect on the rest of a front is applied in one pass."""
_BAND = 768
"""Columns updated at a time, so that the panel's part of them stays in cache."""

SMALLEST_PIVOT = 1e-300
"""A pivot below this counts as zero, so that sums of reciprocals cannot overflow."""


class Tree(NamedTuple):
    """The fronts. Each comes before its parent."""

    pivots: Integers
    offsets: Integers
    """Front f lists its members and their slots from `offsets[f]` up to `offsets[f + 1]`."""
    members: Indices
    slots: Indices
    """Each border member's index in the parent."""
    children: Indices
    """The first child, or `NONE`. `siblings` leads on to the others."""
    siblings: Indices
    homes: Indices
    """The front that eliminates each state."""
    stored: Integers
    """Where each front's part of the factor begins."""
    stacked: Integers
    """Where each front's update waits for its parent."""


class Matrix(NamedTuple):
    """The numbers to eliminate, with the entries that lead to earlier fronts grouped by those."""

    rows: "Rows"
    sink: Floats
    scale: float
    inflow_offsets: Indices
    inflow_sources: Indices
    inflow_entries: Indices


class Lane(NamedTuple):
    """What one thread eliminates with. It shares the first three with the others."""

    factor: Floats
    singular: Mask
    stack: Floats
    indices: Indices
    work: Floats


@helper
def _layout(pivots: int, size: int) -> tuple[int, int, int]:
    """A front's `skip`, its row length, and where the panel's exits begin."""
    skip = -pivots & (BLOCK - 1)
    stride = (skip + size + BLOCK) & -BLOCK
    return skip, stride, (skip + size + TILE_ROWS) * stride


def workspace_size(size: Any) -> Any:
    """Room enough for a front of this many members."""
    return (size + 3 * BLOCK + TILE_ROWS + PANEL) * (size + 2 * BLOCK)


@kernel
def assemble(front: int, tree: Tree, matrix: Matrix, lane: Lane) -> bool:
    """Gather a front's own entries and its children's updates. False if an entry has no place."""
    (starts, columns, weights), (_, _, stack, indices, work) = matrix.rows, lane
    begin, pivots, members = tree.offsets[front], tree.pivots[front], tree.members
    size = tree.offsets[front + 1] - begin
    skip, stride, exits = _layout(pivots, size)
    corner = skip * stride + skip
    for k in range(skip * stride, exits):
        work[at(k)] = 0.0
    for i in range(size):
        indices[members[at(begin + i)]] = i

    planned = True
    for i in range(pivots):
        state, row = members[at(begin + i)], corner + i * stride
        work[at(row + size)] = matrix.sink[state]
        for k in range(starts[state], starts[at(state + 1)]):
            other = columns[at(k)]
            if tree.homes[other] >= front and other != state:
                j = indices[other]
                if j < size and members[at(begin + j)] == other:
                    work[at(row + j)] += matrix.scale * weights[at(k)]
                else:
                    planned = False
    for k in range(matrix.inflow_offsets[front], matrix.inflow_offsets[front + 1]):
        state, entry = matrix.inflow_sources[at(k)], matrix.inflow_entries[at(k)]
        j = indices[state]
        if j < size and members[at(begin + j)] == state:
            place = corner + j * stride + indices[columns[entry]]
            work[at(place)] += matrix.scale * weights[entry]
        else:
            planned = False

    child = tree.children[front]
    while child != NONE:
        first = tree.offsets[child] + tree.pivots[child]
        border, source = tree.offsets[child + 1] - first, tree.stacked[child]
        for i in range(border):
            row = corner + tree.slots[at(first + i)] * stride
            for j in range(border):
                work[at(row + tree.slots[at(first + j)])] += stack[at(source + j)]
            work[at(row + size)] += stack[at(source + border)]
            source += border + 1
        child = tree.siblings[child]
    return planned


@kernel
def update_rows(
    begin: int, end: int, low: int, high: int, pivots: int, size: int, work: Floats
) -> None:
    """Apply the panel's pivots in rows `low` to `high` to groups of the rows that follow them."""
    _, stride, exits = _layout(pivots, size)
    aligned = low & -BLOCK
    for band in range(aligned + BLOCK, stride, _BAND):
        for group in range(begin, end):
            row = (high + group * TILE_ROWS) * stride
            for column in range(band, min(band + _BAND, stride), BLOCK):
                right = exits + (low - aligned) * stride + column
                multiply_tile(
                    work, row + column, True, row + low, right, stride, min(column, high) - low
                )


@vector_kernel
def eliminate_panel(
    low: int, high: int, begin: int, pivots: int, size: int, singular: Mask, work: Floats
) -> None:
    """Find the visits and exits of the pivots in rows `low` to `high`.

    The visits replace the block's own weights; the exits go below the front.
    """
    skip, stride, exits = _layout(pivots, size)
    for aligned in range(low & -BLOCK, high, BLOCK):
        first, end = max(aligned, low), aligned + BLOCK
        if first > low:
            update_rows(signed(0), signed(BLOCK // TILE_ROWS), low, first, pivots, size, work)

        # Gauss-Jordan on the block. `away` holds the weight from each row to all outside it.
        away = exits + PANEL * stride
        for i in range(first, end):
            total = 0.0
            for j in range(end, stride):
                total += work[at(i * stride + j)]
            work[at(away + i)] = total
        for k in range(first, end):
            row = k * stride + aligned
            pivot = work[at(away + k)]
            for j in range(BLOCK):
                pivot += work[at(row + j)] if aligned + j > k else 0.0
            if not pivot >= SMALLEST_PIVOT:
                singular[begin + k - skip] = True
                work[at(k * stride + skip + size)] += 1.0
                work[at(away + k)] += 1.0
                pivot += 1.0
            inverse = 1.0 / pivot
            work[at(k * stride + k)] = 1.0
            for j in range(BLOCK):
                work[at(row + j)] *= inverse
            leaving = work[at(away + k)] * inverse
            for i in range(first, end):
                if i != k:
                    weight = work[at(i * stride + k)]
                    work[at(i * stride + k)] = 0.0
                    work[at(away + i)] += weight * leaving
                    for j in range(BLOCK):
                        work[at(i * stride + aligned + j)] += weight * work[at(row + j)]

        for i in range(first & -TILE_ROWS, end, TILE_ROWS):
            to = exits + (i - (low & -BLOCK)) * stride
            for column in range(end, stride, BLOCK):
                left, right = i * stride + first, first * stride + column
                multiply_tile(work, to + column, False, left, right, stride, end - first)


@kernel
def store_panel(
    low: int, high: int, to: int, pivots: int, size: int, factor: Floats, work: Floats
) -> int:
    """Copy a panel's blocks into the factor from position `to` on. Returns where they end."""
    skip, stride, exits = _layout(pivots, size)
    for aligned in range(low & -BLOCK, high, BLOCK):
        first, end = max(aligned, low), aligned + BLOCK
        count, later = end - first, skip + size - end
        for i in range(count):
            for j in range(count):
                factor[at(to + i * count + j)] = work[at((first + i) * stride + first + j)]
            target = to + count * count + i * later
            source = exits + (first + i - (low & -BLOCK)) * stride + end
            for j in range(later):
                factor[at(target + j)] = work[at(source + j)]
                factor[at(target + count * later + j)] = work[at((end + j) * stride + first + i)]
        to += count * (count + 2 * later)
    return to


@kernel
def store_update(to: int, pivots: int, size: int, stack: Floats, work: Floats) -> None:
    """Copy out what is left of a front: the weights among its border, and to the sink."""
    skip, stride, _ = _layout(pivots, size)
    border = size - pivots
    for i in range(border):
        source = (skip + pivots + i) * stride + skip + pivots
        for j in range(border + 1):
            stack[at(to + j)] = work[at(source + j)]
        to += border + 1


@kernel
def eliminate_fronts(sequence: Indices, tree: Tree, matrix: Matrix, lane: Lane) -> bool:
    """Eliminate whole fronts, in turn. False if an entry has no place in its front."""
    factor, singular, stack, _, work = lane
    planned = True
    for k in range(len(sequence)):
        front = signed(sequence[k])
        planned &= assemble(front, tree, matrix, lane)
        begin, pivots, to = tree.offsets[front], tree.pivots[front], tree.stored[front]
        size = tree.offsets[front + 1] - begin
        skip = -pivots & (BLOCK - 1)
        for aligned in range(0, skip + pivots, PANEL):
            low, high = max(aligned, skip), min(aligned + PANEL, skip + pivots)
            eliminate_panel(low, high, begin, pivots, size, singular, work)
            groups = (skip + size - high + TILE_ROWS - 1) // TILE_ROWS
            update_rows(signed(0), groups, low, high, pivots, size, work)
            to = store_panel(low, high, to, pivots, size, factor, work)
        store_update(tree.stacked[front], pivots, size, stack, work)
    return planned


@vector_helper
def _apply_visits(
    visits: Floats, count: int, transposed: bool, part: Floats, x: Floats, states: Indices
) -> None:
    """Multiply a block's `part` of the right-hand side by its visits, and copy it to `x`."""
    across, down = (count, 1) if transposed else (1, count)
    for i in range(count):
        total = 0.0
        for j in range(count):
            total += visits[at(i * down + j * across)] * part[at(j)]
        x[states[at(i)]] = total
    for i in range(count):
        part[at(i)] = x[states[at(i)]]


@vector_kernel
def solve_forward(
    sequence: Indices, tree: Tree, factor: Floats, transposed: bool, x: Floats, local: Floats
) -> None:
    """Pass the right-hand side `x` up the tree. `local` has an entry per member of each front."""
    members = tree.members
    for k in range(len(sequence)):
        front = sequence[k]
        begin, end = tree.offsets[front], tree.offsets[front + 1]
        border = begin + tree.pivots[front]
        for i in range(begin, end):
            local[at(i)] = x[members[at(i)]] if i < border else 0.0
        child = tree.children[front]
        while child != NONE:
            for i in range(tree.offsets[child] + tree.pivots[child], tree.offsets[child + 1]):
                local[at(begin + tree.slots[at(i)])] += local[at(i)]
            child = tree.siblings[child]
        own, source = begin, tree.stored[front]
        while own < border:
            count = ((border - own - 1) & (BLOCK - 1)) + 1
            later = end - own - count
            rows = source + count * count
            if not transposed:
                _apply_visits(factor[source:], count, transposed, local[own:], x, members[own:])
                rows += count * later
            for i in range(count):
                value = local[at(own + i)]
                for j in range(later):
                    local[at(own + count + j)] += value * factor[at(rows + i * later + j)]
            own += count
            source += count * (count + 2 * later)


@vector_kernel
def solve_backward(
    sequence: Indices, tree: Tree, factor: Floats, transposed: bool, x: Floats, local: Floats
) -> None:
    """Pass the solution down the tree, into `x`. The sequence is taken last to first."""
    members = tree.members
    for k in range(len(sequence) - 1, -1, -1):
        front = sequence[k]
        begin, end = tree.offsets[front], tree.offsets[front + 1]
        known, source = begin + tree.pivots[front], tree.stored[front + 1]
        for i in range(known, end):
            local[at(i)] = x[members[at(i)]]
        while known > begin:
            count, later = min(BLOCK, known - begin), end - known
            own = known - count
            source -= count * (count + 2 * later)
            rows = source + count * count + (count * later if transposed else 0)
            for i in range(count):
                total = local[at(own + i)]
                for j in range(later):
                    total += factor[at(rows + i * later + j)] * local[at(known + j)]
                local[at(own + i)] = x[members[at(own + i)]] = total
            if transposed:
                _apply_visits(factor[source:], count, transposed, local[own:], x, members[own:])
            known = own
