"""A sparse direct solver that never subtracts (after Grassmann, Taksar and Heyman).

It solves A x = b and its transpose, where W holds non-negative weights, its diagonal ignored,
`sink` holds each state's weight to an absorbing state, and

    A = diag(sink + scale * row sums of W) - scale * W.

Each pivot is the sum of what is left of its row, sink included. So for b >= 0 every entry of x has
a small relative error however ill-conditioned A is, as long as nothing underflows.
"""

from dataclasses import dataclass

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.linalg import fronts as kernels
from banach.kernels.linalg.assembly import collect_inflows
from banach.kernels.linalg.fronts import PANEL, Lane, Matrix, workspace_size
from banach.kernels.runtime.threads import even_cuts, in_parallel, side_by_side
from banach.kernels.runtime.tiles import BLOCK, TILE_ROWS
from banach.linalg.assembly import Fronts, find_fronts, schedule
from banach.linalg.dissection import Dissection, Ordering, undirected
from banach.linalg.graph import Graph
from banach.linalg.rows import Rows

_SHARED_SIZE = 300
"""A front this large is worth sharing among threads."""
_ALWAYS_DENSE = 48
_COARSE_PIECES = 6


def plan_elimination(pattern: Rows, max_flops: float, max_bytes: float) -> "EliminationPlan | None":
    """Plan for any matrix within a square pattern, or None if factoring would pass either cap.

    The pattern's columns may repeat and come in any order. Its weights are not read.
    """
    size = pattern.height
    graph = undirected(pattern) if size > _ALWAYS_DENSE else None
    if graph is None:
        graph = Graph(np.zeros(size + 1, np.uint32), np.empty(0, np.uint32))
        whole = np.arange(size, dtype=np.uint32), np.array([0, size], np.uint32)
        fronts = find_fronts(graph, Ordering(*whole, np.ones(1, np.bool_)), np.inf)
    else:
        fronts = _dissected(graph, max_flops, max_bytes)
    if fronts is None or fronts.flops.sum() > max_flops:
        return None
    plan = EliminationPlan(fronts)
    return plan if plan.bytes <= max_bytes else None


def _dissected(graph: Graph, max_flops: float, max_bytes: float) -> Fronts | None:
    size = len(graph.starts) - 1
    widest = int(min((1.5 * max_flops) ** (1 / 3), (max_bytes / 16) ** 0.5, size))
    dissection = Dissection(graph)
    coarse = dissection.refine(size // _COARSE_PIECES, widest)
    if coarse is None:
        return None
    # The first few separators take much of the work. Unless they are slim, price them first.
    if 8 * int(np.diff(coarse.firsts)[coarse.final].max(initial=0)) > widest:
        top = find_fronts(graph, coarse, max_bytes / 16)
        if top is None or top.flops[coarse.final].sum() > max_flops:
            return None
    ordering = dissection.refine(0, widest)
    return None if ordering is None else find_fronts(graph, ordering, max_bytes / 16)


class EliminationPlan:
    """The work that depends only on the pattern. One plan serves any number of factorisations."""

    def __init__(self, fronts: Fronts) -> None:
        self.tree = tree = fronts.tree
        self._schedule = plan = schedule(fronts, _SHARED_SIZE)
        self.flops = float(fronts.flops.sum())
        """The arithmetic in one factorisation."""
        floats = tree.stored[-1] + plan.stack_size + sum(map(workspace_size, plan.lane_sizes))
        self.bytes = 8 * int(floats + len(tree.members)) + sum(part.nbytes for part in tree)
        """The memory that the plan and one factorisation take at their peak."""

    def matrix(self, rows: Rows, sink: Floats, scale: float) -> Matrix:
        """The numbers in the form that the fronts gather them from."""
        tree = self.tree
        if rows.height != len(tree.homes) or sink.shape != tree.homes.shape:
            raise ValueError(f"The plan is for {len(tree.homes)} states.")
        offsets = np.zeros(len(tree.offsets), np.uint32)
        sources, entries = np.empty((2, len(rows.columns)), np.uint32)
        sink = np.require(sink, np.float64, ["C", "W"])
        matrix = Matrix(rows, sink, float(scale), offsets, sources, entries)
        if len(tree.pivots) > 1:
            collect_inflows(matrix, tree.homes)
        return matrix

    def factor(self, rows: Rows, sink: Floats, scale: float = 1.0) -> "Factor":
        """Factor the matrix with these weights, which must lie within the planned pattern."""
        tree, (rounds, lane_sizes, stack_size) = self.tree, self._schedule
        size, matrix = len(tree.homes), self.matrix(rows, sink, scale)
        values, stack = np.empty(tree.stored[-1]), np.empty(stack_size)
        singular = np.zeros(len(tree.members), np.bool_)
        lanes = [
            Lane(values, singular, stack, np.empty(size, np.uint32), np.empty(workspace_size(n)))
            for n in lane_sizes
        ]

        def eliminate(job: tuple[Indices, Lane]) -> bool:
            return kernels.eliminate_fronts(job[0], tree, matrix, job[1])

        for sequences in rounds:
            if len(sequences) == 1 and self._size(sequences[0][0]) >= _SHARED_SIZE:
                planned = self._eliminate_large(int(sequences[0][0]), matrix, lanes[0])
            else:
                planned = all(side_by_side(eliminate, list(zip(sequences, lanes, strict=False))))
            if not planned:
                raise ValueError("The rows have an entry outside the planned pattern.")
        return Factor(tree, rounds, values, np.sort(tree.members[singular]))

    def _size(self, front: int) -> int:
        return int(self.tree.offsets[front + 1] - self.tree.offsets[front])

    def _eliminate_large(self, front: int, matrix: Matrix, lane: Lane) -> bool:
        """One front, a panel at a time, so that threads share it and Ctrl-C gets through."""
        tree, (values, singular, stack, _, work) = self.tree, lane
        planned = kernels.assemble(front, tree, matrix, lane)
        pivots, size, to = int(tree.pivots[front]), self._size(front), int(tree.stored[front])
        skip = -pivots % BLOCK
        for aligned in range(0, skip + pivots, PANEL):
            low, high = max(aligned, skip), min(aligned + PANEL, skip + pivots)
            kernels.eliminate_panel(low, high, tree.offsets[front], pivots, size, singular, work)
            later = skip + size - high
            cuts = even_cuts(-(-later // TILE_ROWS), later * later * (high - low) // 16)
            in_parallel(kernels.update_rows, cuts, low, high, pivots, size, work)
            to = kernels.store_panel(low, high, to, pivots, size, values, work)
        kernels.store_update(tree.stacked[front], pivots, size, stack, work)
        return planned


@dataclass(frozen=True, eq=False, repr=False)
class Factor:
    """A factored matrix."""

    _tree: kernels.Tree
    _rounds: list[list[Indices]]
    _values: Floats
    singular: Indices
    """The states whose pivot was zero. If there are any, A is singular, and what was factored is
    A with a sink weight of 1 added at each of them.

    There is one in each closed class that has no sink weight. A state is listed too if its weight
    towards all those eliminated after it is below 1e-300.
    """

    def solve(self, b: Floats) -> Floats:
        """The x with A x = b."""
        return self._solve(b, transposed=False)

    def solve_transposed(self, b: Floats) -> Floats:
        """The x with x A = b."""
        return self._solve(b, transposed=True)

    def _solve(self, b: Floats, transposed: bool) -> Floats:
        x = np.array(b, np.float64)
        if x.shape != self._tree.homes.shape:
            raise ValueError(f"The factor is for {len(self._tree.homes)} states.")
        arrays = (self._tree, self._values, transposed, x, np.empty(len(self._tree.members)))
        for sequences in self._rounds:
            side_by_side(lambda sequence: kernels.solve_forward(sequence, *arrays), sequences)
        for sequences in reversed(self._rounds):
            side_by_side(lambda sequence: kernels.solve_backward(sequence, *arrays), sequences)
        return x
