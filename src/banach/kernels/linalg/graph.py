"""Walks over a directed graph whose edges may repeat."""

from typing import TYPE_CHECKING

from banach.kernels.arrays import NONE, Indices
from banach.kernels.casts import signed
from banach.kernels.runtime.jit import kernel

if TYPE_CHECKING:
    from banach.linalg.graph import Graph


@kernel
def reverse_edges(graph: "Graph", offsets: Indices, sources: Indices) -> None:
    """List each node's sources. `offsets` comes in as zeros, two longer than there are nodes."""
    starts, targets = graph
    for k in range(len(targets)):
        offsets[targets[k] + 2] += 1
    for node in range(2, len(offsets)):
        offsets[node] += offsets[node - 1]
    for node in range(len(starts) - 1):
        for k in range(starts[node], starts[node + 1]):
            slot = targets[k] + 1
            sources[offsets[slot]] = node
            offsets[slot] += 1


@kernel
def search_breadth_first(
    graph: "Graph", seeds: Indices, together: int, origins: Indices, order: Indices
) -> int:
    """Visit all that the seeds reach: from the first few `together`, then from each in turn.

    `origins` comes in as NONE, and gets each node's seed. Returns how many nodes were visited.
    """
    starts, targets = graph
    head = tail = 0
    for i in range(len(seeds)):
        if origins[seeds[i]] == NONE:
            origins[seeds[i]], order[tail] = i, seeds[i]
            tail += 1
        while head < tail and i + 1 >= together:
            node = order[head]
            head += 1
            for k in range(starts[node], starts[node + 1]):
                target = targets[k]
                if origins[target] == NONE:
                    origins[target], order[tail] = origins[node], target
                    tail += 1
    return tail


@kernel
def label_components(
    graph: "Graph", longest: int, labels: Indices, order: Indices, room: Indices
) -> int:
    """Strong components by one depth-first search, sinks first. Returns their number, or -1
    on meeting a cycle that spans more than `longest` visits.

    `labels` comes in as zeros. While a node is open it holds the earliest visit number known to
    be reachable; closed components count down from NONE, so they never lower that minimum.
    """
    starts, targets = graph
    size = len(labels)
    path, cursors, finished = room[:size], room[size : 2 * size], room[2 * size :]
    count = placed = waiting = visits = 0
    for root in range(size):
        if labels[root] != 0:
            continue
        depth = 0
        node, k = root + 0, starts[root] + 0
        visits += 1
        labels[node] = visits
        # The far end of `order` is free until its nodes are placed, so visit numbers wait there.
        order[size - 1] = visits
        while True:
            low, end = labels[node], starts[node + 1]
            while k < end and labels[targets[k]] != 0:
                low = min(low, labels[targets[k]])
                k += 1
            labels[node] = low
            if order[size - 1 - depth] > low + longest:
                return -1
            if k < end:
                path[depth], cursors[depth] = node, k
                depth += 1
                node = targets[k] + 0
                k = starts[node] + 0
                visits += 1
                labels[node] = order[size - 1 - depth] = visits
                continue
            finished[waiting] = node
            waiting += 1
            if low == order[size - 1 - depth]:
                first = waiting - 1
                while first > 0 and labels[finished[first - 1]] >= low:
                    first -= 1
                for i in range(first, waiting):
                    order[placed] = finished[i]
                    labels[finished[i]] = NONE - count
                    placed += 1
                waiting = first
                count += 1
            if depth == 0:
                break
            depth -= 1
            node, k = path[depth] + 0, cursors[depth] + 0
    for node in range(size):
        labels[node] = NONE - labels[node]
    return count


@kernel
def group_stably(items: Indices, labels: Indices, offsets: Indices, grouped: Indices) -> None:
    """Counting sort of the items by label. `offsets` is as for `reverse_edges`."""
    for item in items:
        offsets[labels[item] + 2] += 1
    for label in range(2, len(offsets)):
        offsets[label] += offsets[label - 1]
    for item in items:
        slot = labels[item] + 1
        grouped[offsets[slot]] = item
        offsets[slot] += 1


@kernel
def find_periods(
    graph: "Graph", classes: Indices, depths: Indices, queue: Indices, periods: Indices
) -> None:
    """The greatest common divisor of each class's cycle lengths, or 0 if it has no cycle.

    It is that of how far each edge falls short of going one deeper in a breadth-first search.
    `depths` and `periods` come zeroed.
    """
    starts, targets = graph
    for root in range(len(classes)):
        label = classes[root]
        if depths[root] != 0:
            continue
        queue[0], depths[root] = root, 1
        head, tail, period = 0, 1, 0
        while head < tail:
            state = queue[head]
            head += 1
            for k in range(starts[state], starts[state + 1]):
                other = targets[k]
                if classes[other] != label:
                    continue
                if depths[other] == 0:
                    queue[tail], depths[other] = other, depths[state] + 1
                    tail += 1
                lag = signed(depths[state]) + 1 - signed(depths[other])
                while lag and period != 1:
                    period, lag = lag, period % lag
        periods[label] = period


@kernel
def invert(order: Indices, rank: Indices) -> None:
    """Give each node in `order` its place there."""
    for i in range(len(order)):
        rank[order[i]] = i


@kernel
def mark_exits(graph: "Graph", classes: Indices, exits: Indices) -> None:
    """Set `exits` to 1 for each class that some edge leaves."""
    starts, targets = graph
    for state in range(len(classes)):
        for k in range(starts[state], starts[state + 1]):
            if classes[targets[k]] != classes[state]:
                exits[classes[state]] = 1
