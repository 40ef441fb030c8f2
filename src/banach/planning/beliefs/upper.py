"""The search for the upper bound, which also chooses the beliefs."""

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs import splits, trials
from banach.kernels.beliefs.layout import BELIEF, Beliefs, records
from banach.kernels.beliefs.lower import FOUND
from banach.kernels.beliefs.splits import PAGE, SHORTLIST
from banach.kernels.beliefs.trials import LowerView, WalkRules
from banach.kernels.beliefs.upper import TERMS, TRIAL, BeliefGraph, sweep
from banach.planning.beliefs.problem import BlockPOMDP
from banach.planning.beliefs.work import PIECE, Job, in_pieces, settle, with_room, with_spare

_DEEPEST = 400
_BUCKETS, _LISTED_AT_ONCE = 1 << 18, 4096
_MDP_SWEEPS, _INFORMED_SWEEPS = 300, 200


class UpperBound:
    def __init__(self, problem: BlockPOMDP, start: Floats) -> None:
        self.problem, table, n_actions = problem, problem.blocks.table, problem.blocks.n_actions
        self.scratch, self.counts = problem.scratch(), records(trials.COUNTS, 1, detour=-1)[0]
        self._most_edges = slots = len(self.scratch.bounds) * n_actions
        homes, chances = np.repeat(np.arange(len(table)), table["n_states"]), start[problem.sets[0]]
        self.root = root = len(homes)
        places = np.append(np.arange(root) - table["corner"][homes], range(len(chances)))
        nodes = records(BELIEF, root + 1, block=np.append(homes, 0), first=np.arange(root + 1))
        nodes["length"] = np.diff(nodes["first"], append=len(places))
        self.counts["nodes"], self.counts["entries"] = root + 1, len(places)
        self.counts["slots"], self.counts["pages"] = slots, 1

        # `_make_room` lengthens the arrays that begin empty.
        none = np.zeros(0, np.int64)
        self.graph = BeliefGraph(
            Beliefs(nodes, places.astype(np.uint32), np.append(np.ones(root), chances)),
            q=np.repeat(problem.most[nodes["block"], None], n_actions, axis=1),
            slots=none,
            parts=np.zeros((0, TERMS), np.int32),
            shares=np.zeros((0, TERMS)),
            spills=np.zeros(0),
            tops=problem.most.copy(),
        )
        heads, pages = (
            records(splits.HEAD, len(table), newest=-1),
            np.zeros((0, PAGE), splits.LISTING),
        )
        self.index = splits.NodeIndex(heads, none, pages, np.zeros((0, n_actions, PAGE)), none)
        deepest = _DEEPEST if problem.steps_left is None else int(problem.steps_left[0]) + 1
        self.walker = trials.Walker(
            scanned=np.zeros((0, n_actions), np.int64),
            hashes=records(trials.HASH, 0),
            buckets=np.zeros(_BUCKETS, np.int64),
            floors=records(FOUND, 0),
            trail=records(trials.STEP, deepest),
            walked=np.zeros(50 * deepest, np.int64),
            counts=self.counts,
        )
        height, width = len(self.scratch.dense) + n_actions + 2, SHORTLIST + TERMS + 1
        variables = (np.zeros(length, np.int64) for length in (height, width, height))
        candidates, tableau = records(splits.CANDIDATE, width), np.zeros((height, width + 1))
        self._program = splits.LinearProgram(candidates, tableau, *variables)
        self._make_room()

    @property
    def nodes(self) -> Beliefs:
        return self.graph.nodes

    @property
    def bound(self) -> float:
        return float(self.q[self.root].max())

    @property
    def q(self) -> Floats:
        return self.graph.q[: self.counts["nodes"]]

    @property
    def bytes(self) -> int:
        return sum(x.nbytes for x in (*self.nodes, *self.graph[1:], *self.index, *self.walker))

    def rewind(self) -> None:
        """Let the next revisit begin with the corners, on which all else rests."""
        if self.counts["turn"] > self.root:
            self.counts["turn"] = 0

    def take_walked(self) -> Integers:
        walked = self.walker.walked[: self.counts["walked"]].copy()
        self.counts["walked"] = 0
        return walked

    def explore(self, rules: WalkRules, lower: LowerView, allowed: int) -> int:
        """Walk from the start, or else go on round all the nodes, splitting their children anew."""
        self._make_room()
        counts, walker = self.counts, self.walker
        counts["work"] = 0
        if counts["walked"] + len(walker.trail) > len(walker.walked):
            counts["walked"] = 0
        state = self.problem.blocks, self.graph, self.index, walker, self.root
        trials.explore(*state, rules, lower, self._program, self.scratch, allowed)
        return int(counts["work"]) + 30_000

    def walk_far(self, rules: WalkRules, lower: LowerView, steps: int) -> None:
        """One last walk, longer than any before."""
        self.walker = self.walker._replace(trail=records(trials.STEP, steps))
        self._make_room(steps)
        self.explore(rules, lower, 1)

    def worst_corners(self) -> Integers:
        """In each block but the start's: the state of least value, and that of least reward."""
        problem, blocks = self.problem, self.nodes.table["block"][: self.root]
        rewards = problem.rewards.max(axis=0)[np.concatenate(problem.sets)]
        orders = [np.lexsort((x, blocks)) for x in (self.q[: self.root].max(axis=1), rewards)]
        return np.union1d(*(order[problem.blocks.table["corner"][1:]] for order in orders))

    def compile(self, lower: LowerView) -> None:
        self.explore(WalkRules(), lower, 0)
        sweep(self.problem.blocks, self.graph, np.zeros(0, np.int64), self.scratch, 0)
        self._list_gains(0, 0)

    def _list_gains(self, first: int, last: int) -> int:
        table, totals = self.problem.blocks.table, self.scratch.totals
        return trials.list_gains(table, self.graph, self.index, first, last, totals)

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
            order = np.argsort(-self.nodes.table["block"][: len(known)], kind="stable")
        else:
            order = np.append(order[order != self.root], self.root)
        pairs = np.add.outer(order * blocks.n_actions, np.arange(blocks.n_actions))[live[order]]
        q = known.copy()
        if guess is not None:
            q[: self.root] = guess[:, np.concatenate(problem.sets)].T
            q[self.root] = self.nodes.weights[self.root :][:unused] @ q[:unused]
            q[:unused] = known[:unused]
        values, graph = q.reshape(-1)[pairs], self.graph._replace(q=q)

        def once() -> Job:
            q.reshape(-1)[pairs] = values
            yield from in_pieces(
                lambda rest: sweep(blocks, graph, rest, self.scratch, PIECE), pairs
            )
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
        best = np.maximum.reduceat(known[: self.root].max(axis=1), blocks.table["corner"])
        self.graph.tops[:] = np.maximum(best, 0)
        self.graph.tops[0] = max(self.bound, 0)
        for first in range(self.root + 1, len(known), _LISTED_AT_ONCE):
            yield self._list_gains(first, min(first + _LISTED_AT_ONCE, len(known)))

    def _make_room(self, coming: int = 0) -> None:
        count, entries, slots, pages, *_ = self.counts.item()
        count, pages = with_spare(count + coming, 1000), with_spare(pages + coming // PAGE, 500)
        entries = with_spare(entries + len(self.scratch.dense) + 100 * coming, 200_000)
        slots = with_spare(slots + 3 * self._most_edges + 25 * coming, 50_000)
        self.graph.shares[TRIAL:] = 0.0  # it may become an ordinary slot
        nodes = Beliefs(*map(with_room, self.nodes, (count, entries, entries)))
        needs = count, count, slots, slots, slots, 0
        self.graph = BeliefGraph(nodes, *map(with_room, self.graph[1:], needs))
        self.index = splits.NodeIndex(*map(with_room, self.index, (0, pages, pages, pages, count)))
        self.walker = trials.Walker(*map(with_room, self.walker, (count, count, 0, slots, 0, 0, 0)))
