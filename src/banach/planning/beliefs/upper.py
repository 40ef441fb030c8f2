"""The search for the upper bound, which also chooses the beliefs."""

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.beliefs import trials
from banach.kernels.beliefs.layout import BLOCK, CORNER, SIZE, Nodes, Whole
from banach.kernels.beliefs.lower import WIDTH, Shelves
from banach.kernels.beliefs.trials import DETOUR, ENTRIES, NODES, PAGES, SLOTS, WALKED, WORK, Style
from banach.kernels.beliefs.upper import NEWEST, PAGE, Index, Scratch, Splits, sweep
from banach.planning.beliefs.problem import Problem
from banach.planning.beliefs.work import PIECE, Job, in_pieces, settle, with_room

_TERMS = 4
_DEEPEST = 400


class Upper:
    def __init__(self, problem: Problem, start: Floats) -> None:
        self.problem, table, n_actions = problem, problem.blocks.table, problem.blocks.n_actions
        self.children = children = problem.children()
        self._most_edges = len(children.masses) * n_actions
        homes = np.repeat(np.arange(len(table)), table[:, SIZE])
        self.root = root = len(homes)
        chances = start[problem.sets[0]]
        corners = np.column_stack([homes, np.arange(root), np.ones(root, np.int64)])
        self.nodes = Nodes(
            np.vstack([corners, [0, root, len(chances)]]),
            np.append(np.arange(root) - table[homes, CORNER], range(len(chances))).astype(
                np.uint32
            ),
            np.append(np.ones(root), chances),
        )
        counts = np.zeros(8, np.int64)
        counts[[NODES, ENTRIES, PAGES, DETOUR]] = root + 1, root + len(chances), 1, -1
        counts[SLOTS] = slots = self._most_edges
        self.graph = trials.Graph(
            np.repeat(problem.most[self.nodes.table[:, BLOCK], None], n_actions, axis=1),
            np.zeros((root + 1, n_actions), np.int64),
            np.zeros((root + 1, 3), np.int64),
            np.zeros(1 << 18, np.int64),
            np.zeros(slots + 1),
            np.zeros(slots + 1, np.int64),
            counts,
        )
        self.splits = Splits(
            np.zeros(root + 1, np.int64),
            np.zeros((slots + 1, _TERMS), np.int32),
            np.zeros((slots + 1, _TERMS)),
            np.zeros(slots + 1),
            problem.most.copy(),
        )
        self.index = Index(
            np.zeros((len(table), 3), np.int64),
            np.zeros(1, np.int64),
            np.zeros((1, 4, PAGE), np.int64),
            np.zeros((1, 2, PAGE)),
            np.zeros((1, n_actions, PAGE)),
        )
        self.index.heads[:, NEWEST] = -1
        self._scratch = Scratch(
            *map(np.zeros, (len(children.ahead), n_actions, len(children.masses)))
        )
        deepest = _DEEPEST if problem.steps_left is None else int(problem.steps_left[0]) + 1
        self._trail = np.zeros((deepest, 3), np.int64)
        self._walked, self._scores = np.zeros(50 * deepest, np.int64), np.zeros(WIDTH)

    @property
    def bound(self) -> float:
        return float(self.q[self.root].max())

    @property
    def q(self) -> Floats:
        return self.graph.q[: self.graph.counts[NODES]]

    @property
    def bytes(self) -> int:
        return sum(
            x.nbytes for part in (self.nodes, self.graph, self.splits, self.index) for x in part
        )

    def take_walked(self) -> Whole:
        walked = self._walked[: self.graph.counts[WALKED]].copy()
        self.graph.counts[WALKED] = 0
        return walked

    def explore(
        self, style: Style, shelves: Shelves, plans: Whole, clock: int, allowed: int
    ) -> int:
        self._make_room()
        counts = self.graph.counts
        counts[WORK] = 0
        if counts[WALKED] + len(self._trail) > len(self._walked):
            counts[WALKED] = 0
        trials.explore(
            *(self.problem.blocks, self.nodes, self.root, style, self.graph, self.index),
            *(self.splits, shelves, plans, clock, self.children, self._scratch, self._scores),
            *(self._trail, self._walked, allowed, 25 * PIECE),
        )
        return int(counts[WORK]) + 30_000

    def rehearse(self, shelves: Shelves, plans: Whole, clock: int) -> None:
        self.explore(Style(0.0, 0.0, 0.0, 0.0), shelves, plans, clock, 0)
        arguments = self.problem.blocks, self.nodes, self.children, self.splits, self._scratch
        sweep(self.q, self.q, np.zeros(0, np.int64), *arguments, 0)
        self._regain(0, 0)

    def _regain(self, first: int, last: int) -> int:
        table, sums = self.problem.blocks.table, self._scratch.totals
        self.graph.counts[WORK] = 0
        trials.regain(table, self.nodes, first, last, self.graph, self.index.gains, sums)
        return int(self.graph.counts[WORK])

    def propagate(self, error: float, most: int) -> Job:
        """Solve the graph as it is split now, to about this error."""
        problem, blocks, known = self.problem, self.problem.blocks, self.q
        live = self.graph.scanned[: len(known)] > 0
        live[: self.root + 1] = True
        order = np.arange(len(known))[::-1]
        if problem.steps_left is not None:
            order = np.argsort(-self.nodes.table[: len(known), BLOCK], kind="stable")
        else:
            order = np.append(order[order != self.root], self.root)
        pairs = np.add.outer(order * blocks.n_actions, np.arange(blocks.n_actions))[live[order]]
        q, caps = known.copy(), known.copy()
        arguments = blocks, self.nodes, self.children, self.splits, self._scratch, PIECE

        def once() -> Job:
            return in_pieces(lambda rest: sweep(q, caps, rest, *arguments), pairs)

        def accept(moved: Floats) -> None:
            # Whatever a sweep began from, the truth is no further above its result than this.
            rise = max(float(moved.max()), 0.0) / problem.leak
            np.minimum(known, np.nextafter(q + rise * (1 + blocks.margin), np.inf), out=known)

        if problem.steps_left is None:
            yield from settle(q.reshape(-1), once, error * problem.leak, most, accept)
        else:
            yield from once()
            known[:] = q
        best = np.maximum.reduceat(known[: self.root].max(axis=1), blocks.table[:, CORNER])
        self.splits.tops[:] = np.maximum(best, 0)
        for first in range(self.root + 1, len(known), 4096):
            yield self._regain(first, min(first + 4096, len(known)))

    def _make_room(self) -> None:
        nodes, graph, splits, index = self.nodes, self.graph, self.splits, self.index
        count, entries, slots, pages = graph.counts[[NODES, ENTRIES, SLOTS, PAGES]].tolist()
        count, pages = count + 1000, pages + 500
        entries += len(self.children.ahead) + 200_000
        slots += 3 * self._most_edges + 50_000
        self.nodes = Nodes(*map(with_room, nodes, (count, entries, entries)))
        self.graph = trials.Graph(*map(with_room, graph, (count, count, count, 0, slots, slots, 0)))
        splits.shares[-1] = 0.0  # the trial row may become an ordinary one
        self.splits = Splits(*map(with_room, splits, (count, slots, slots, slots, 0)))
        self.index = Index(*map(with_room, index, (0, pages, pages, pages, pages)))
