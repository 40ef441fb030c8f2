"""Both bounds' searches side by side, in rounds. Each sees the other as it was when a round began.

So the result after a number of rounds does not depend on the clock, or on the number of threads.
"""

from collections.abc import Callable, Generator, Iterator

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs.trials import WalkRules
from banach.kernels.runtime.threads import in_parallel, thread_count
from banach.planning.beliefs.lower import LowerBound
from banach.planning.beliefs.problem import BlockPOMDP
from banach.planning.beliefs.upper import UpperBound
from banach.planning.beliefs.work import PIECE, Job

_LOWER, _UPPER = range(2)

# Work. A round is a tenth of all so far. Upkeep is pruning and sweeping, between spells of search.
_SHORTEST_ROUND, _LONGEST_ROUND = 200_000, 40_000_000
_SEARCH_PER_UPKEEP = 3
_FIRST_SWEEPS, _UPKEEP_SWEEPS, _LAST_SWEEPS = 200, 30, 100
_WALKED_KEPT, _WALKED_AT_ONCE, _OLD_AT_ONCE = 5000, 1000, 200
_FIRST_SHARED = 8

# Errors that do not matter, as shares of the gap.
_BLIND_ERROR, _INFORMED_ERROR, _LAST_ERROR = 1e-6, 1e-4, 1e-3
_LOWER_ERROR, _UPPER_ERROR, _LEAST_GAIN = 0.003, 0.02, 0.01

_WALK_DEPTH, _ON_POLICY, _DETOURS = 20.0, 0.3, 0.3
_COARSE_SHARE, _MOST_COARSE, _FINE_SHARE, _MOST_FINE = 0.3, 1e-2, 0.05, 1e-3
"""The chances that a belief may leave out: as a share of what the gap could bear, and at most."""
_COARSE_PATIENCE = 1.3
_FARTHEST = 2000
"""The most steps that a plan is made to count."""
_FAR_WALK = WalkRules(cutoff=1e-9, on_policy=1.0, patience=3 * PIECE)
_ENTRY_SWEEPS, _MOST_COPIED, _FAR_WORK = 3, 1_000_000, 5 * PIECE
_SMALL, _FAR_SHARE, _FAR_REGRET = 200, 1e-3, 4
"""A trap: the most plans, and the least share of the time, and loss as a multiple of the gap."""


class BeliefSearch:
    def __init__(self, problem: BlockPOMDP, start: Floats) -> None:
        self.problem, self._start = problem, start[problem.sets[0]]
        self.upper = UpperBound(problem, start)
        self.lower = LowerBound(problem, self.upper.nodes, self.upper.q.copy())
        self.plan, self.least = self.lower.best_at_start(self.upper.root)
        self.aim = 0.0
        """The gap that is wanted."""
        self.work = 0
        self.is_closed = problem.steps_left is not None
        """Whether the links are final."""
        self._walked, self._progress = np.zeros(0, np.int64), (np.inf, 0)
        self._jobs, self._done = (self._improve_lower(), self._improve_upper()), [0, 0]
        self._exchange()

    def rounds(self) -> Iterator[None]:
        """`least` and `upper.bound` hold after each, and `plan` earns the first."""
        while True:
            self.work += min(max(self.work // 10, _SHORTEST_ROUND), _LONGEST_ROUND)
            in_parallel(self._run, [0, 1, 2] if thread_count() > 1 else [0, 2])
            self._exchange()
            if (gap := self.upper.bound - self.least) < (1 - _LEAST_GAIN) * self._progress[0]:
                self._progress = gap, self.work
            yield

    def finish(self, going_on: Callable[[], bool]) -> Integers:
        """After the last round: the plans that make the policy, with all that they lead to.

        The search passes over whatever is too unlikely, or too distant, to move the bounds. So this
        also plans for what matters only in the long run, such as a breakdown.
        """
        lower = self.lower
        if self.problem.steps_left is not None:
            return lower.favourites()
        sum(lower.visit(self.upper.worst_corners(), least_gain=_LEAST_GAIN * self._gap))
        self._exchange()
        closed = self._shrink(going_on) if self.upper.bound - self.least <= self.aim else None
        return self._free_from_trap(lower.favourites() if closed is None else closed)

    def _free_from_trap(self, seeds: Integers) -> Integers:
        """See to a graph that ends in blind plans, and never takes the action that is then due.

        Closing could not mend that: it has no chain of plans by which to tell the time.
        """
        lower, reached = self.lower, self.lower.closure(np.array([self.plan]))
        table, blind = lower.plans.table[: len(reached)], np.flatnonzero(reached[: lower.n_blind])
        taken = np.unique(table["action"][reached & (table["block"] > 0)])
        if not len(blind) or len(taken) == self.problem.blocks.n_actions or reached.sum() > _SMALL:
            return seeds
        far, trial = lower.long_run(self.plan, self._start, _FAR_WORK), lower.trial()
        lasting = blind[lower.masses(far)[blind] > _FAR_SHARE]
        turned, _ = trial.relink(far, lasting, _FAR_REGRET * self._gap, _FAR_WORK)
        if np.isin(table["action"][trial.plans.links[turned]], taken).all():
            return seeds
        return self._break_off(seeds, blind, far.weights)

    def _break_off(self, seeds: Integers, blind: Integers, far: Floats) -> Integers:
        """Let these blind plans count their steps, and give way once a better plan is due.

        `far` is what they believe in the end, which decides for all the steps past the count.
        """
        lower, upper, least_gain = self.lower, self.upper, _LEAST_GAIN * self._gap
        upper.take_walked()
        upper.walk_far(_FAR_WALK, lower.view(), _FARTHEST)
        lower.nodes, lower.ceilings = upper.nodes, upper.q.copy()
        sum(lower.visit(upper.take_walked(), least_gain=least_gain))

        trial, cells = lower.trial(), lower.cells(blind)
        copies = trial.unroll(blind, max(min(_FARTHEST, _MOST_COPIED // len(cells)), 1))
        met, _ = trial.follow(trial.no_beliefs(), self.plan, self._start, _ENTRY_SWEEPS, _FAR_WORK)
        met.weights[trial.cells(copies[: len(blind)])] = far[cells]
        trial.relink(met, copies[::-1].copy(), least_gain, _FAR_WORK)
        wanted: Integers = np.concatenate([seeds, lower.favourites(), [self.plan]])
        kept = trial.keep(trial.closure(wanted))[wanted]
        oldest_first = np.arange(trial.counts["plans"])
        sum(trial.evaluate(oldest_first, _BLIND_ERROR * self._gap, _LAST_SWEEPS))
        if not self._is_enough(worth := float(trial.vector(kept[-1]) @ self._start)):
            return seeds
        self.lower, self.plan, self.least, self.is_closed = trial, int(kept[-1]), worth, True
        return kept

    def _is_enough(self, worth: float) -> bool:
        """Whether a tidier graph's value is nearly the best, and meets the aim if that does."""
        aimed = self.upper.bound - self.aim
        return worth >= self.least - _LEAST_GAIN * self._gap and not worth < aimed <= self.least

    def _shrink(self, going_on: Callable[[], bool]) -> Integers | None:
        """A closed set of plans that still meets the aim, if one is found.

        Its graph is usually far smaller than the chain of backups that led to it.
        """
        lower, root = self.lower, self.upper.root

        def job() -> Generator[int, None, Integers]:
            yield from lower.prune()
            return (yield from lower.close_loops(_LAST_ERROR * self.aim, _LAST_SWEEPS))

        pieces = job()
        try:
            while going_on():
                next(pieces)
            closed = np.zeros(0, np.int64)
        except StopIteration as done:
            closed = done.value
        self.plan, self.least = lower.best_at_start(root)
        if not len(starters := closed[lower.plans.table["block"][closed] == 0]):
            return None
        worths = lower.worth(starters, np.full(len(starters), root))
        if not self._is_enough(worths.max()):
            return None
        self.plan, self.least = int(starters[worths.argmax()]), float(worths.max())
        return closed

    @property
    def stalled(self) -> bool:
        return self.work > 2 * self._progress[1] + _LONGEST_ROUND

    @property
    def rounding(self) -> float:
        """The share of `scale` that the allowances for rounding may add up to."""
        return 64 * self.problem.blocks.margin / self._stop_probability

    @property
    def scale(self) -> float:
        """The size of the values that matter. A penalty that is avoided has no part in it."""
        size = np.abs(self.lower.vector(self.plan)) @ self._start
        return float(max(size, self.upper.graph.tops.max()))

    def compile(self) -> None:
        """Call each kernel with nothing to do, so that it compiles where Ctrl-C can stop it."""
        self.upper.compile(self._floors)
        self.lower.compile()

    def _run(self, begin: int, end: int) -> None:
        with np.errstate(all="ignore"):
            for side in range(begin, end):
                while self._done[side] < self.work:
                    self._done[side] += next(self._jobs[side])

    def _exchange(self) -> None:
        lower, upper = self.lower, self.upper
        lower.nodes, lower.ceilings = upper.nodes, upper.q.copy()
        self.plan, self.least = lower.best_at_start(upper.root)
        self._gap = float(max(upper.bound - self.least, self.aim))
        self._walked = np.append(self._walked[-_WALKED_KEPT:], upper.take_walked())
        self._floors = lower.view()

    @property
    def _stop_probability(self) -> float:
        steps_left = self.problem.steps_left
        by_horizon = 0 if steps_left is None else 1 / int(steps_left[0])
        return max(self.problem.stop_probability, by_horizon)

    def _until(self, side: int, upkeep: int) -> int:
        """When a side's next upkeep is due, if its last one took this much work."""
        return self._done[side] + max(_SEARCH_PER_UPKEEP * upkeep, self._done[side] // 4)

    def _improve_upper(self) -> Job:
        upper = self.upper
        yield from upper.inform(_INFORMED_ERROR * self._gap)
        upkeep = self._done[_UPPER] // 8
        yield max(self.work - self._done[_UPPER], 1)  # the next round has a truer gap to go by
        while True:
            until = self._until(_UPPER, upkeep)
            halfway = (self._done[_UPPER] + until) // 2
            for stop, revisiting in ((halfway, False), (until, True)):
                upper.rewind()
                while self._done[_UPPER] < stop:
                    allowed = min(min(self.work, stop) - self._done[_UPPER], 4 * PIECE)
                    yield upper.explore(self._walk_rules(revisiting), self._floors, allowed)
            began = self._done[_UPPER]
            yield from upper.propagate(_UPPER_ERROR * self._gap, _UPKEEP_SWEEPS, self._gap)
            upkeep = self._done[_UPPER] - began

    def _walk_rules(self, revisiting: bool) -> WalkRules:
        spread = max(float(self.upper.graph.tops.max()) - self.least, self._gap, 1e-300)
        # Coarse beliefs are cheap and much reused, but only fine ones are sure to close the gap.
        stopping = self._stop_probability
        cutoff = min(_COARSE_SHARE * self._gap * stopping**0.5 / spread, _MOST_COARSE)
        if self.work > _COARSE_PATIENCE * self._progress[1]:
            cutoff = min(_FINE_SHARE * self._gap * stopping / spread, _MOST_FINE)
        depth, horizon = _WALK_DEPTH, np.inf
        if self.problem.steps_left is not None:
            depth = horizon = float(self.problem.steps_left[0])
        return WalkRules(self._gap, cutoff, _ON_POLICY, _DETOURS, depth, horizon, revisiting)

    @property
    def _least_gain(self) -> float:
        """What a new plan must add."""
        return _LEAST_GAIN * self._gap * self._stop_probability

    def _improve_lower(self) -> Job:
        lower, upkeep, place, shared = self.lower, 0, 0, _FIRST_SHARED
        yield from lower.value_blind(_BLIND_ERROR * self._gap, _FIRST_SWEEPS)
        while True:
            until = self._until(_LOWER, upkeep)
            while self._done[_LOWER] < until:
                order = self._walked[-_WALKED_AT_ONCE:]
                self._walked = self._walked[:-_WALKED_AT_ONCE]
                if not len(order):  # no new walks, so go round the old nodes
                    visited = lower.visited()
                    end = place if place > 0 else len(visited)
                    place = max(end - _OLD_AT_ONCE, 0)
                    order = visited[place:end][::-1]
                yield from lower.visit(order, least_gain=self._least_gain)
            began = self._done[_LOWER]
            yield from lower.prune()
            if self.problem.steps_left is None:
                yield from lower.close_loops(_LOWER_ERROR * self._gap, _UPKEEP_SWEEPS)
                upkeep = self._done[_LOWER] - began
                continue
            least_gain, visited = self._least_gain, lower.visited()
            yield from lower.share_beliefs(shared, least_gain)
            shared = min(shared * 3 // 2, len(visited) + _FIRST_SHARED)
            began = self._done[_LOWER]
            order = visited[np.argsort(-lower.nodes.table["block"][visited], kind="stable")]
            yield from lower.visit(order, least_gain=least_gain)
            upkeep = self._done[_LOWER] - began
