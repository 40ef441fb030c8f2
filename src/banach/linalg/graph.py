"""Reachability and strong components."""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import NONE, Indices, Mask
from banach.kernels.graph import group_stably, label_components, reverse_edges, search_breadth_first


class Components(NamedTuple):
    """Strong components, numbered so that no edge leads to a higher number."""

    number: int
    labels: Indices
    order: Indices
    """The nodes by component; within one, as a depth-first search finishes them."""

    def regroup(self, order: Indices) -> "Components":
        """The same components, with the nodes of each as they come in `order`."""
        grouped = np.empty_like(order)
        group_stably(order, self.labels, np.zeros(self.number + 2, np.uint32), grouped)
        return self._replace(order=grouped)


class Graph(NamedTuple):
    """Node i has edges to `targets[starts[i]:starts[i + 1]]`, which may repeat."""

    starts: Indices
    targets: Indices

    def reverse(self, width: int | None = None) -> "Graph":
        """Every edge turned round. `width` counts the targets where they are not the nodes."""
        offsets = np.zeros(len(self.starts) + 1 if width is None else width + 2, np.uint32)
        sources = np.empty_like(self.targets)
        reverse_edges(*self, offsets, sources)
        return Graph(offsets[:-1], sources)

    def breadth_first(self, seeds: Indices, together: int | None = None) -> Indices:
        """The nodes that the seeds reach, nearest first.

        Seeds after the first `together` start a search only if they have not been reached.
        """
        rank = np.full(len(self.starts) - 1, NONE, np.uint32)
        order = np.empty_like(rank)
        together = len(seeds) if together is None else together
        return order[: search_breadth_first(*self, seeds, together, rank, order)]

    def reached(self, seeds: Mask) -> Mask:
        found = np.zeros_like(seeds)
        found[self.breadth_first(np.flatnonzero(seeds).astype(np.uint32))] = True
        return found

    def components(self) -> Components:
        labels = np.zeros(len(self.starts) - 1, np.uint32)
        order = np.empty_like(labels)
        path, cursors, finished = np.empty((3, len(labels)), np.uint32)
        number = label_components(*self, labels, order, path, cursors, finished)
        return Components(number, labels, order)
