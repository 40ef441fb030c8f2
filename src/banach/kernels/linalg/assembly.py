"""The shape of a multifrontal elimination: which states each front holds, and where."""

from typing import TYPE_CHECKING

from banach.kernels.arrays import NONE, Floats, Indices, Integers
from banach.kernels.casts import at, signed
from banach.kernels.linalg.fronts import Matrix, Tree
from banach.kernels.runtime.jit import kernel

if TYPE_CHECKING:
    from banach.linalg.dissection import Ordering
    from banach.linalg.graph import Graph

_VISITS_PER_CALL = 50_000_000


@kernel
def find_members(
    front: int, graph: "Graph", ordering: "Ordering", tree: Tree, parents: Indices, places: Integers
) -> int:
    """List each front's pivots and then its border: the later states that they come to touch.

    `places` is where each state was last listed. The parent of a front is the first to
    eliminate a member of its border.
    Returns the front to go on from, when `members` may run out of room or after a while.
    """
    (starts, neighbours), (order, firsts, _) = graph, ordering
    pivots, offsets, members, slots, children, siblings, homes, _, _ = tree
    visits = 0
    while front < len(parents) and visits < _VISITS_PER_CALL:
        begin = end = offsets[front]
        if begin + len(order) > len(members):
            break
        for k in range(firsts[front], firsts[front + 1]):
            members[end], places[order[k]] = order[k], end
            end += 1
        border = end
        child = children[front]
        while child != NONE:
            for k in range(offsets[child] + pivots[child], offsets[child + 1]):
                other = members[at(k)]
                if places[other] < begin:
                    members[at(end)], places[other] = other, end
                    end += 1
                slots[at(k)] = places[other] - begin
            child = siblings[child]
        for k in range(begin, border):
            state = members[k]
            visits += signed(starts[state + 1] - starts[state])
            for edge in range(starts[state], starts[state + 1]):
                other = neighbours[at(edge)]
                if homes[other] > front and places[other] < begin:
                    members[at(end)], places[other] = other, end
                    end += 1
        parent = NONE
        for k in range(border, end):
            parent = min(parent, homes[members[at(k)]])
        if parent != NONE:
            siblings[front], children[parent] = children[parent], front
        parents[front], offsets[front + 1] = parent, end
        visits += 4 * (end - begin)
        front += 1
    return front


@kernel
def sum_subtrees(parents: Indices, values: Floats) -> None:
    """Add to each front's value those of all its descendants."""
    for front in range(len(parents)):
        if parents[front] != NONE:
            values[parents[front]] += values[front]


@kernel
def postorder(parents: Indices, counts: Floats, free: Indices, sequence: Indices) -> None:
    """List each subtree together, its root last. `counts` are the sizes of the subtrees."""
    roots_end = len(parents)
    for front in range(len(parents) - 1, -1, -1):
        parent, count = parents[front], int(counts[front])
        if parent == NONE:
            end = roots_end
            roots_end -= count
        else:
            end = signed(free[parent])
            free[parent] = end - count
        sequence[end - 1], free[front] = front, end - 1


@kernel
def stack_updates(
    base: int, sequence: Indices, parents: Indices, sizes: Integers, floors: Integers, tree: Tree
) -> int:
    """Place the updates of a sequence of fronts on a stack that grows from `base`.

    An update replaces those of its children. `floors` is, for each front, the lowest place of a
    child's update, or below `base` while there is none on this stack. Returns the stack's end.
    """
    top = end = base
    for k in range(len(sequence)):
        front = sequence[k]
        if floors[front] >= base:
            top = floors[front]
        tree.stacked[front] = top
        if parents[front] != NONE and floors[parents[front]] < base:
            floors[parents[front]] = top
        top += sizes[front]
        end = max(end, top)
    return end + 1


@kernel
def collect_inflows(matrix: Matrix, homes: Indices) -> None:
    """Group by front the entries that lead to its pivots from later ones. Offsets come zeroed."""
    (starts, columns, _), _, _, offsets, sources, entries = matrix
    for state in range(len(homes)):
        for k in range(starts[state], starts[state + 1]):
            home = homes[columns[at(k)]]
            if home < homes[state]:
                offsets[home] += 1
    for front in range(1, len(offsets)):
        offsets[front] += offsets[front - 1]
    for state in range(len(homes)):
        for k in range(starts[state], starts[state + 1]):
            home = homes[columns[at(k)]]
            if home < homes[state]:
                offsets[home] -= 1
                sources[offsets[home]], entries[offsets[home]] = state, k
