"""An order of elimination that keeps the factors sparse: nested dissection."""

from itertools import pairwise
from math import isqrt
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import MAX_ENTRIES, NONE, Indices, Mask
from banach.kernels.linalg import dissection as kernels
from banach.kernels.runtime.threads import even_cuts, side_by_side
from banach.linalg.graph import Graph
from banach.linalg.rows import Rows


class Ordering(NamedTuple):
    """The states in order of elimination, in groups that are eliminated together."""

    order: Indices
    firsts: Indices
    """Group g is `order[firsts[g] : firsts[g + 1]]`."""
    final: Mask
    """Whether each group will be cut no further."""


def undirected(pattern: Rows) -> Graph | None:
    """The pattern's graph, or None if it is so full that no ordering would help."""
    size = pattern.height
    nothing = Graph(np.zeros(size + 1, np.uint32), np.empty(0, np.uint32))
    forward = _merged(Graph(pattern.starts, pattern.columns), nothing)
    if len(forward.targets) >= min(0.3 * size * size, MAX_ENTRIES):
        return None
    return _merged(forward, forward.reverse())


def _merged(one: Graph, other: Graph) -> Graph:
    size = len(one.starts) - 1
    room = min(len(one.targets) + len(other.targets), size * size) + 1
    starts, neighbours = np.empty(size + 1, np.uint32), np.empty(room, np.uint32)
    seen = np.full(size, NONE, np.uint32)
    total = kernels.merge_graphs((one, other), seen, Graph(starts, neighbours))
    return Graph(starts, neighbours[:total])


class Dissection:
    """An ordering in the making: hanging trees first, hubs last, and the rest cut in between."""

    def __init__(self, graph: Graph) -> None:
        size = len(graph.starts) - 1
        self._graph, self._room = graph, np.zeros(2 * size, np.uint32)
        order, ends = np.empty((2, size), np.uint32)
        self._pieces = kernels.Pieces(order, ends, np.empty(size, np.uint8))

        degrees = np.diff(graph.starts)
        hubs = _hubs(degrees)
        for hub in hubs.tolist():
            degrees[graph.targets[graph.starts[hub] : graph.starts[hub + 1]]] -= 1
        degrees[hubs] = NONE
        peeled = kernels.peel_trees(graph, degrees, self._pieces)
        self._put(peeled, np.flatnonzero(degrees != NONE), kernels.OPEN)
        self._put(size - len(hubs), hubs, kernels.CLOSED)

    def _put(self, begin: int, states: np.ndarray, kind: int) -> None:
        if len(states):
            end, (order, ends, kinds) = begin + len(states), self._pieces
            order[begin:end], ends[begin], kinds[begin] = states, end, kind

    def refine(self, smallest: int, widest_cut: int) -> Ordering | None:
        """Cut until no open piece exceeds `smallest`; None if a cut would exceed `widest_cut`."""
        firsts, (order, _, kinds) = self._firsts(), self._pieces
        shares = even_cuts(len(order), 4 * len(self._graph.targets))
        bounds = np.unique(firsts[np.searchsorted(firsts, np.array(shares, np.uint32))]).tolist()
        ranges = list(pairwise(bounds))
        given = smallest, widest_cut, self._graph, self._pieces, self._room
        while ranges:
            reached = side_by_side(lambda span: kernels.dissect(span[0], span[1], *given), ranges)
            if min(reached) < 0:
                return None
            ranges = [(x, stop) for x, (_, stop) in zip(reached, ranges, strict=True) if x < stop]
        firsts = self._firsts()
        return Ordering(order, firsts, kinds[firsts[:-1]] == kernels.CLOSED)

    def _firsts(self) -> Indices:
        firsts = np.empty(len(self._pieces.order) + 1, np.uint32)
        return firsts[: kernels.list_pieces(self._pieces.ends, firsts) + 1].copy()


def _hubs(degrees: Indices) -> np.ndarray:
    """States with so many neighbours that they would put all others within a few levels."""
    hubs = np.flatnonzero(degrees > 16 + 8 * degrees.mean())
    return hubs[np.argsort(degrees[hubs], kind="stable")[-2 * isqrt(len(degrees)) :]]
