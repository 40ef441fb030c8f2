"""The search for the upper bound, which also chooses the beliefs."""

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs import trials
from banach.kernels.beliefs.layout import BLOCK, CORNER, SIZE, Nodes
from banach.kernels.beliefs.lower import WIDTH, Shelves
from banach.kernels.beliefs.splits import NEWEST, PAGE, LinearProgram, NodeIndex
from banach.kernels.beliefs.trials import (
    DETOUR,
    ENTRIES,
    NODES,
    PAGES,
    SLOTS,
    TURN,
    WALKED,
    WORK,
    WalkRules,
)
from banach.kernels.beliefs.upper import Scratch, Splits, sweep
from banach.planning.beliefs.problem import BlockPOMDP
from banach.planning.beliefs.work import FARTHEST, PIECE, Job, in_pieces, settle, with_room

_TERMS, _SHORTLIST = 8, 16
_DEEPEST, _PATIENCE = 400, 25 * PIECE
_FAR_PATIENCE = 3 * PIECE
_BUCKETS, _REGAINED_AT_ONCE = 1 << 18, 4096
_MDP_SWEEPS, _INFORMED_SWEEPS = 300, 200


class UpperBound:
    def __init__(self, problem: BlockPOMDP, start: Floats) -> None:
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
        counts = np.zeros(TURN + 1, np.int64)
        counts[[NODES, ENTRIES, PAGES, DETOUR]] = root + 1, root + len(chances), 1, -1
        counts[SLOTS] = slots = self._most_edges
        self.graph = trials.BeliefGraph(
            np.repeat(problem.most[self.nodes.table[:, BLOCK], None], n_actions, axis=1),
            np.zeros((root + 1, n_actions), np.int64),
            np.zeros((root + 1, 2), np.int64),
            np.zeros(root + 1, np.int64),
            np.zeros(_BUCKETS, np.int64),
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
        self.index = NodeIndex(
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
        height, width = len(children.ahead) + n_actions + 2, _SHORTLIST + _TERMS + 1
        self._program = LinearProgram(
            np.zeros((2, width), np.int64),
            np.zeros((2, width)),
            np.zeros((height, width + 1)),
            np.zeros(height, np.int64),
            np.zeros(height, np.int64),
        )
        deepest = _DEEPEST if problem.steps_left is None else int(problem.steps_left[0]) + 1
        self._trail, self._patience = np.zeros((deepest, 3), np.int64), _PATIENCE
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

    def rewind(self) -> None:
        """Let the next revisit begin with the corners, on which all else rests."""
        if self.graph.counts[TURN] > self.root:
            self.graph.counts[TURN] = 0

    def take_walked(self) -> Integers:
        walked = self._walked[: self.graph.counts[WALKED]].copy()
        self.graph.counts[WALKED] = 0
        return walked

    def explore(
        self,
        rules: WalkRules,
        shelves: Shelves,
        plans: Integers,
        clock: int,
        allowed: int,
        revisiting: bool = False,
    ) -> int:
        """Walk from the start, or else go on round all the nodes, splitting their children anew."""
        self._make_room()
        counts = self.graph.counts
        counts[WORK] = 0
        if counts[WALKED] + len(self._trail) > len(self._walked):
            counts[WALKED] = 0
        trials.explore(
            self.problem.blocks,
            self.nodes,
            self.root,
            revisiting,
            rules,
            self.graph,
            self.index,
            self.splits,
            shelves,
            plans,
            clock,
            self.children,
            self._scratch,
            self._program,
            self._scores,
            self._trail,
            self._walked,
            allowed,
            self._patience,
        )
        return int(counts[WORK]) + 30_000

    def walk_far(self, rules: WalkRules, shelves: Shelves, plans: Integers, clock: int) -> None:
        """One last walk, longer than any before."""
        self._trail, self._patience = np.zeros((FARTHEST, 3), np.int64), _FAR_PATIENCE
        self.explore(rules, shelves, plans, clock, 1)

    def worst_corners(self) -> Integers:
        """The state of least value in each block but the start's."""
        blocks, values = self.nodes.table[: self.root, BLOCK], self.q[: self.root].max(axis=1)
        worst: Integers = np.lexsort((values, blocks))[self.problem.blocks.table[1:, CORNER]]
        return worst

    def compile(self, shelves: Shelves, plans: Integers, clock: int) -> None:
        self.explore(WalkRules(0.0, 0.0, 0.0, 0.0, 0.0, 0.0), shelves, plans, clock, 0)
        arguments = self.problem.blocks, self.nodes, self.children, self.splits, self._scratch
        sweep(self.q, np.zeros(0, np.int64), *arguments, 0)
        self._regain(0, 0)

    def _regain(self, first: int, last: int) -> int:
        table, sums = self.problem.blocks.table, self._scratch.totals
        self.graph.counts[WORK] = 0
        trials.regain(table, self.nodes, first, last, self.graph, self.index.gains, sums)
        return int(self.graph.counts[WORK])

    def inform(self, error: float) -> Job:
        """The fast informed bound. It is sought from the values under full observation."""
        problem, guess = self.problem, None
        if problem.steps_left is None:
            values, guess = np.zeros(problem.rewards.shape[1]), problem.rewards.copy()

            def once() -> Job:
                onward = (problem.moves @ values).reshape(guess.shape)
                np.add(problem.rewards, problem.blocks.discount * onward, out=guess)
                guess.max(axis=0, out=values)
                yield 20_000 + 2 * (problem.moves.nnz + guess.size)

            yield from settle(
                values, once, error * problem.stop_probability, _MDP_SWEEPS, lambda _: None
            )
        yield from self.propagate(error, _INFORMED_SWEEPS, guess=guess)

    def propagate(
        self, error: float, most: int, reach: float = np.inf, guess: Floats | None = None
    ) -> Job:
        """Solve the graph as it is split now, to about this error."""
        problem, blocks, known = self.problem, self.problem.blocks, self.q
        # An action far behind the best cannot come to lead, unless the values fall as far.
        live = known >= known.max(axis=1, keepdims=True) - reach
        unused = len(problem.sets[0])  # no step leads to the start's block
        live[:unused], live[unused : self.root + 1] = False, True
        order = np.arange(len(known))[::-1]
        if problem.steps_left is not None:
            order = np.argsort(-self.nodes.table[: len(known), BLOCK], kind="stable")
        else:
            order = np.append(order[order != self.root], self.root)
        pairs = np.add.outer(order * blocks.n_actions, np.arange(blocks.n_actions))[live[order]]
        q = known.copy()
        if guess is not None:
            q[: self.root] = guess[:, np.concatenate(problem.sets)].T
            q[self.root] = self.nodes.weights[self.root :][:unused] @ q[:unused]
            q[:unused] = known[:unused]
        values = q.reshape(-1)[pairs]
        arguments = blocks, self.nodes, self.children, self.splits, self._scratch, PIECE

        def once() -> Job:
            q.reshape(-1)[pairs] = values
            yield from in_pieces(lambda rest: sweep(q, rest, *arguments), pairs)
            values[:] = q.reshape(-1)[pairs]

        def repair_upper(moved: Floats) -> None:
            # Whatever a sweep began from, the truth is no further above its result than this.
            rise = max(float(moved.max()), 0.0) / problem.stop_probability
            np.fmin(known, np.nextafter(q + rise * (1 + blocks.margin), np.inf), out=known)

        if problem.steps_left is None:
            yield from settle(values, once, error * problem.stop_probability, most, repair_upper)
        else:
            yield from once()
            np.minimum(known, q, out=known)
        best = np.maximum.reduceat(known[: self.root].max(axis=1), blocks.table[:, CORNER])
        self.splits.tops[:] = np.maximum(best, 0)
        self.splits.tops[0] = max(self.bound, 0)
        for first in range(self.root + 1, len(known), _REGAINED_AT_ONCE):
            yield self._regain(first, min(first + _REGAINED_AT_ONCE, len(known)))

    def _make_room(self) -> None:
        nodes, graph, splits, index = self.nodes, self.graph, self.splits, self.index
        count, entries, slots, pages = graph.counts[[NODES, ENTRIES, SLOTS, PAGES]].tolist()
        count, pages = count + 1000, pages + 500
        entries += len(self.children.ahead) + 200_000
        slots += 3 * self._most_edges + 50_000
        self.nodes = Nodes(*map(with_room, nodes, (count, entries, entries)))
        self.graph = trials.BeliefGraph(
            *map(with_room, graph, (count, count, count, count, 0, slots, slots, 0))
        )
        splits.shares[-1] = 0.0  # the trial row may become an ordinary one
        self.splits = Splits(*map(with_room, splits, (count, slots, slots, slots, 0)))
        self.index = NodeIndex(*map(with_room, index, (0, pages, pages, pages, pages)))
