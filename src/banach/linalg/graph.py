"""Reachability and strong components."""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import NONE, Indices, Mask
from banach.kernels.linalg import graph as kernels

_SHORT_CYCLE = 64


class Components(NamedTuple):
    """Strong components, numbered so that no edge leads to a higher number."""

    number: int
    labels: Indices
    order: Indices
    """The nodes by component; within one, as a depth-first search finishes them."""

    def regroup(self, order: Indices) -> "Components":
        """The same components, with the nodes of each as they come in `order`."""
        grouped = np.empty_like(order)
        kernels.group_stably(order, self.labels, np.zeros(self.number + 2, np.uint32), grouped)
        return self._replace(order=grouped)


class Graph(NamedTuple):
    """Node i has edges to `targets[starts[i]:starts[i + 1]]`, which may repeat."""

    starts: Indices
    targets: Indices

    def reverse(self, width: int | None = None) -> "Graph":
        """Every edge turned round. `width` counts the targets where they are not the nodes."""
        offsets = np.zeros(len(self.starts) + 1 if width is None else width + 2, np.uint32)
        sources = np.empty_like(self.targets)
        kernels.reverse_edges(self, offsets, sources)
        return Graph(offsets[:-1], sources)

    def breadth_first(self, seeds: Indices, together: int | None = None) -> Indices:
        """The nodes that the seeds reach, nearest first.

        Seeds after the first `together` start a search only if they have not been reached.
        """
        return self._search(seeds, len(seeds) if together is None else together)[0]

    def nearest(self, seeds: Indices) -> Indices:
        """For each node, the position of the seed that reaches it soonest, or `NONE`."""
        return self._search(seeds, len(seeds))[1]

    def _search(self, seeds: Indices, together: int) -> tuple[Indices, Indices]:
        origins = np.full(len(self.starts) - 1, NONE, np.uint32)
        order = np.empty_like(origins)
        return order[: kernels.search_breadth_first(self, seeds, together, origins, order)], origins

    def reached(self, seeds: Mask) -> Mask:
        found = np.zeros_like(seeds)
        found[self.breadth_first(np.flatnonzero(seeds).astype(np.uint32))] = True
        return found

    def components(self) -> Components:
        return self._components(NONE)

    def small_components(self) -> Components | None:
        """None, and at once, for a graph with long cycles."""
        found = self._components(_SHORT_CYCLE)
        return found if found.number >= 0 else None

    def _components(self, longest: int) -> Components:
        labels = np.zeros(len(self.starts) - 1, np.uint32)
        order, room = np.empty_like(labels), np.empty(3 * len(labels), np.uint32)
        number = kernels.label_components(self, longest, labels, order, room)
        return Components(number, labels, order)

    def periods(self, labels: Indices, number: int) -> tuple[Indices, Indices]:
        """Each component's period, or 0 without a cycle; and each node's depth within its own."""
        depths, queue = np.zeros((2, len(labels)), np.uint32)
        periods = np.zeros(number, np.uint32)
        kernels.find_periods(self, labels, depths, queue, periods)
        return periods, depths

    def in_waves(self, components: Components) -> Components:
        """Each component from its far side inward; or, if it is periodic, phase by phase. Either
        way most edges lead to earlier nodes or to near ones, however the nodes are numbered."""
        periods, depths = self.periods(components.labels, components.number)
        if periods.max() > 2:
            depths %= np.where(periods > 2, periods, np.uint32(NONE))[components.labels]
        deepest = int(depths.max())
        waves = Components(deepest + 1, deepest - depths, components.order)
        return components.regroup(waves.regroup(np.arange(len(depths), dtype=np.uint32)).order)
