"""Nested dissection of an undirected graph by level sets."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Indices
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, kernel, light_kernel

if TYPE_CHECKING:
    from banach.linalg.graph import Graph

OPEN = 0
CONNECTED = 1
"""Connected, and listed in the order of a breadth-first search."""
CLOSED = 2
"""Final: its states are eliminated together."""

LEAF = 8
"""A piece this small is not worth cutting."""

_SHORT_RUN = 4
_VISITS_PER_CALL = 20_000_000


class Pieces(NamedTuple):
    """The states, cut into pieces. Those not yet closed have no edge between them."""

    order: Indices
    ends: Indices
    """The piece that begins at position p of `order` ends at `ends[p]`."""
    kinds: NDArray[np.uint8]
    """What is known of that piece."""


@light_kernel
def merge_graphs(graphs: tuple["Graph", "Graph"], seen: Indices, united: "Graph") -> int:
    """Unite them, without repeats or loops. Returns how many edges. It needs a spare slot."""
    total, (new_starts, new_targets) = 0, united
    for state in range(len(seen)):
        new_starts[state], seen[state] = total, state
        for starts, targets in graphs:
            for k in range(starts[state], starts[state + 1]):
                other = new_targets[at(total)] = targets[at(k)]
                total += seen[other] != state
                seen[other] = state
    new_starts[len(seen)] = total
    return total


@kernel
def peel_trees(graph: "Graph", degrees: Indices, pieces: Pieces) -> int:
    """Order the hanging trees, which fill nothing in but have wide level sets. Returns how many.

    `degrees` is `NONE` for states that are out of the graph, and becomes so for those ordered.
    """
    (starts, neighbours), (order, ends, kinds) = graph, pieces
    count = 0
    for leaf in range(len(degrees)):
        state, run = leaf, count
        while degrees[state] <= 1:
            degrees[state] = NONE
            order[count] = state
            if count - run == _SHORT_RUN:
                run = count
            count += 1
            ends[run], kinds[run] = count, CLOSED
            for k in range(starts[state], starts[state + 1]):
                if degrees[neighbours[k]] != NONE:
                    state = signed(neighbours[k])
                    degrees[state] -= 1
                    break
    return count


@helper
def _search(
    starts: Indices, neighbours: Indices, root: int, levels: Indices, queue: Indices, head: int
) -> int:
    """List from `queue[head]` on the unseen states that the root reaches. Returns the end."""
    queue[head], levels[root] = root, 1
    tail = head + 1
    while head < tail:
        state = queue[at(head)]
        head += 1
        level = levels[state] + 1
        for k in range(starts[state], starts[at(state + 1)]):
            other = neighbours[at(k)]
            if levels[other] == NONE:
                levels[other] = level
                queue[at(tail)] = other
                tail += 1
    return tail


@helper
def _narrowest_level(begin: int, end: int, levels: Indices, queue: Indices) -> tuple[int, int, int]:
    """Where the best separating level begins and ends, and the width of the widest level."""
    size = end - begin
    best, low, high, widest = np.inf, begin, end, 0
    first = begin
    for k in range(begin + 1, end):
        if levels[queue[at(k)]] != levels[queue[at(first)]]:
            before, width, after = first - begin, k - first, end - k
            score = width / ((before + 0.5 * width) * (after + 0.5 * width))
            if 5 * (min(before, after) + width) < size:  # lopsided cuts would take quadratic time
                score += 1e3 * (size - min(before, after))
            if score < best:
                best, low, high = score, first, k
            first, widest = k, max(widest, width)
    return low, high, max(widest, end - first)


@kernel
def dissect(
    begin: int,
    stop: int,
    smallest: int,
    widest_cut: int,
    graph: "Graph",
    pieces: Pieces,
    room: Indices,
) -> int:
    """Cut the pieces between two positions until none is open and larger than `smallest`.

    Returns the position to go on from, or -1 if a separator is wider than `widest_cut`.
    `room` holds each state's level, which is 0 in a closed piece, and then a queue.
    """
    (starts, neighbours), (order, ends, kinds) = graph, pieces
    levels, queue = room[: len(order)], room[len(order) :]
    visits = 0
    while begin < stop and visits < _VISITS_PER_CALL:
        end = signed(ends[begin])
        if end - begin <= LEAF:
            kinds[begin] = CLOSED
        if kinds[begin] == CLOSED or end - begin <= smallest:
            begin = end
            continue
        edges = 0
        for k in range(begin, end):
            state = order[at(k)]
            levels[state] = NONE
            edges += signed(starts[at(state + 1)] - starts[state])
        visits += edges + 8 * (end - begin)

        # One search per component. A connected piece is searched from its far end.
        connected = kinds[begin] == CONNECTED
        tail = begin
        for k in range(begin, end):
            root = order[end - 1 if connected else k]
            if levels[root] == NONE:
                head = tail
                tail = _search(starts, neighbours, root, levels, queue, head)
                ends[head], kinds[head] = tail, CONNECTED
                if tail == end:
                    break
        for k in range(begin, end):
            order[at(k)] = queue[at(k)]
        if not connected:
            continue

        low, high, widest = _narrowest_level(begin, end, levels, queue)
        if widest * (end - begin) <= 1.5 * edges and end - begin > 8 * widest:
            # A band: eliminate from both ends, so that two threads can meet in the middle.
            middle = (begin + end) // 2
            for k in range(middle, end):
                order[k] = queue[end - 1 - (k - middle)]
            run = min(max(widest // 16 * 8, _SHORT_RUN), 64)
            for k in range(begin, middle, run):
                ends[k], kinds[k] = min(k + run, middle), CLOSED
            for k in range(middle, end, run):
                ends[k], kinds[k] = min(k + run, end), CLOSED
            continue
        if 2 * edges > (end - begin) ** 2 or high - low == end - begin:
            kinds[begin] = CLOSED
            continue

        # The separator is the part of the level that touches the next. It goes last.
        near, cut = low, end
        for k in range(low, high):
            state, touches = queue[k], False
            for edge in range(starts[state], starts[state + 1]):
                touches |= levels[neighbours[at(edge)]] == levels[state] + 1
            if touches:
                cut -= 1
                order[cut], levels[state] = state, 0
            else:
                order[near] = state
                near += 1
        if end - cut > widest_cut:
            return -1
        for k in range(end - high):
            order[at(near + k)] = queue[at(high + k)]
        ends[begin], kinds[begin] = near, CONNECTED
        ends[near], kinds[near] = cut, OPEN
        ends[cut], kinds[cut] = end, CLOSED
    return begin


@kernel
def list_pieces(ends: Indices, firsts: Indices) -> int:
    """Fill in where each piece begins, and then where the last ends. Returns how many."""
    count = 0
    firsts[0] = 0
    while firsts[count] < len(ends):
        firsts[count + 1] = ends[firsts[count]]
        count += 1
    return count
