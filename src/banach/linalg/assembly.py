"""The tree of fronts that an ordering leads to, its cost, and who works on which part."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.linalg import assembly as kernels
from banach.kernels.linalg.fronts import Tree
from banach.kernels.runtime.threads import thread_count
from banach.linalg.dissection import Ordering
from banach.linalg.graph import Graph

# Work is counted in floating-point operations, and other effort in as many as take as long.
_PER_ENTRY = 40.0
_PER_PIVOT = 2500.0
_WORTH_A_THREAD = 2e7
_ROUND = 2e9
"""Work between two chances for Ctrl-C."""


class Fronts(NamedTuple):
    """The tree, whose updates have no places yet, and each front's parent."""

    tree: Tree
    parents: Indices

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.diff(self.tree.offsets)

    @property
    def flops(self) -> Floats:
        sizes = self.sizes.astype(np.float64)
        borders = sizes - self.tree.pivots
        return 2 / 3 * (sizes * sizes * sizes - borders * borders * borders)


def find_fronts(graph: Graph, ordering: Ordering, max_members: float) -> Fronts | None:
    """The fronts of an ordering, or None if they hold more than `max_members` states in all."""
    order, firsts, _ = ordering
    size, count = len(order), len(firsts) - 1
    pivots = np.diff(firsts).astype(np.int64)
    homes = np.empty(size, np.uint32)
    homes[order] = np.repeat(np.arange(count, dtype=np.uint32), pivots)
    places, offsets = np.full(size, -1, np.int64), np.zeros(count + 1, np.int64)
    parents, children, siblings = np.full((3, count), NONE, np.uint32)
    members, slots = np.empty((2, 6 * size), np.uint32)
    stored, stacked = np.zeros(count + 1, np.int64), np.empty(count, np.int64)
    tree = Tree(pivots, offsets, members, slots, children, siblings, homes, stored, stacked)
    front = used = 0
    while front < count:
        if used + size > len(members):
            members, slots = np.empty((2, 2 * len(members)), np.uint32)
            members[:used], slots[:used] = tree.members[:used], tree.slots[:used]
            tree = tree._replace(members=members, slots=slots)
        front = kernels.find_members(front, graph, ordering, tree, parents, places)
        if (used := int(offsets[front])) > max_members:
            return None
    np.cumsum(pivots * (2 * np.diff(offsets) - pivots), out=stored[1:])
    return Fronts(tree._replace(members=members[:used], slots=slots[:used]), parents)


class EliminationSchedule(NamedTuple):
    """Fronts in rounds. The sequences of one round are independent, and each has its own lane."""

    rounds: list[list[Indices]]
    lane_sizes: list[int]
    """The largest front that each lane's workspace must hold."""
    stack_size: int


def schedule(fronts: Fronts, shared_size: int) -> EliminationSchedule:
    """Deal subtrees out to the threads, and fill in where each update waits.

    The fronts above those subtrees come last. There, one of `shared_size` members or more gets a
    round to itself, so that the threads can share its rows.
    """
    tree, parents = fronts
    sizes, count = fronts.sizes, len(parents)
    work = fronts.flops + _PER_ENTRY * sizes * sizes + _PER_PIVOT * tree.pivots
    counts, sequence = np.ones(count), np.empty(count, np.uint32)
    kernels.sum_subtrees(parents, counts)
    kernels.postorder(parents, counts, np.empty_like(sequence), sequence)
    *lanes, top = _deal(parents, sequence, work)

    borders = sizes - tree.pivots
    update_sizes, floors, end = borders * (borders + 1), np.full(count, -1, np.int64), 0
    for lane in (*lanes, top):
        end = kernels.stack_updates(end, lane, parents, update_sizes, floors, tree)

    parts = 1 + int(max(work[lane].sum() for lane in lanes) // _ROUND)
    shares = [np.split(lane, _even_cuts(work[lane], parts)) for lane in lanes]
    rounds = [list(sequences) for sequences in zip(*shares, strict=True)]
    shared = np.flatnonzero(sizes[top] >= shared_size)
    cuts = _even_cuts(work[top], 1 + int(work[top].sum() // _ROUND))
    rounds += [[part] for part in np.split(top, np.unique(np.r_[cuts, shared, shared + 1]))]
    lane_sizes = [int(sizes[lane].max(initial=0)) for lane in lanes]
    lane_sizes[0] = int(sizes.max())
    return EliminationSchedule([each for each in rounds if any(map(len, each))], lane_sizes, end)


def _even_cuts(work: Floats, parts: int) -> NDArray[np.intp]:
    """Where to cut a sequence into parts of about equal work."""
    middles = np.cumsum(work) - work / 2
    cuts: NDArray[np.intp] = np.searchsorted(middles, work.sum() * np.arange(1, parts) / parts)
    return cuts


def _deal(parents: Indices, sequence: Indices, work: Floats) -> list[Indices]:
    """A sequence of whole subtrees for each thread, and then the fronts above them."""
    total = work.sum()
    threads = int(min(thread_count(), total // _WORTH_A_THREAD))
    if threads < 2:
        return [sequence[:0], sequence]
    below = np.where(work > _ROUND, np.inf, work)
    kernels.sum_subtrees(parents, below)
    above = np.append(below, np.inf)[np.minimum(parents, len(parents))][sequence]
    below = below[sequence]

    def attempt(limit: float) -> tuple[float, float, NDArray[np.intp]]:
        roots = np.flatnonzero((below <= limit) & (above > limit))
        cuts = _even_cuts(below[roots], threads)
        loads = [part.sum() for part in np.split(below[roots], cuts)]
        return max(loads) + total - sum(loads), limit, np.append(0, roots + 1)[cuts]

    limits = total / threads * np.array([1.4, 1.1, 0.8, 0.5, 0.3, 0.15, 0.05])
    _, limit, cuts = min(map(attempt, limits), key=lambda outcome: outcome[0])
    dealt = below <= limit
    parts = zip(np.split(sequence, cuts), np.split(dealt, cuts), strict=True)
    return [*(part[kept] for part, kept in parts), sequence[~dealt]]
