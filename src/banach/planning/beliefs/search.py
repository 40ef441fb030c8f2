"""Both bounds' searches side by side, in rounds. Each sees the other as it was when a round began.

So the result after a number of rounds does not depend on the clock, or on the number of threads.
"""

from collections.abc import Iterator

import numpy as np

from banach.kernels.arrays import Floats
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
_FIRST_SWEEPS, _UPKEEP_SWEEPS = 200, 30
_WALKED_KEPT, _WALKED_AT_ONCE, _OLD_AT_ONCE = 5000, 1000, 200
_FIRST_SHARED = 8

# Errors that do not matter, as shares of the gap.
_BLIND_ERROR, _INFORMED_ERROR = 1e-6, 1e-4
_LOWER_ERROR, _UPPER_ERROR, LEAST_GAIN = 0.003, 0.02, 0.01

_WALK_DEPTH, _ON_POLICY, _DETOURS = 20.0, 0.3, 0.3
_COARSE_SHARE, _MOST_COARSE, _FINE_SHARE, _MOST_FINE = 0.3, 1e-2, 0.05, 1e-3
"""The chances that a belief may leave out: as a share of what the gap could bear, and at most."""
_COARSE_PATIENCE = 1.3


class BeliefSearch:
    def __init__(self, problem: BlockPOMDP, start: Floats) -> None:
        self.problem, self.start = problem, start[problem.sets[0]]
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
        self.exchange()

    def rounds(self) -> Iterator[None]:
        """`least` and `upper.bound` hold after each, and `plan` earns the first."""
        while True:
            self.work += min(max(self.work // 10, _SHORTEST_ROUND), _LONGEST_ROUND)
            in_parallel(self._run, [0, 1, 2] if thread_count() > 1 else [0, 2])
            self.exchange()
            if (gap := self.upper.bound - self.least) < (1 - LEAST_GAIN) * self._progress[0]:
                self._progress = gap, self.work
            yield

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
        size = np.abs(self.lower.vector(self.plan)) @ self.start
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

    def exchange(self) -> None:
        """Show each side what the other has found."""
        lower, upper = self.lower, self.upper
        lower.nodes, lower.ceilings = upper.nodes, upper.q.copy()
        self.plan, self.least = lower.best_at_start(upper.root)
        self.gap = float(max(upper.bound - self.least, self.aim))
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
        yield from upper.inform(_INFORMED_ERROR * self.gap)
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
            yield from upper.propagate(_UPPER_ERROR * self.gap, _UPKEEP_SWEEPS, self.gap)
            upkeep = self._done[_UPPER] - began

    def _walk_rules(self, revisiting: bool) -> WalkRules:
        spread = max(float(self.upper.graph.tops.max()) - self.least, self.gap, 1e-300)
        # Coarse beliefs are cheap and much reused, but only fine ones are sure to close the gap.
        stopping = self._stop_probability
        cutoff = min(_COARSE_SHARE * self.gap * stopping**0.5 / spread, _MOST_COARSE)
        if self.work > _COARSE_PATIENCE * self._progress[1]:
            cutoff = min(_FINE_SHARE * self.gap * stopping / spread, _MOST_FINE)
        depth, horizon = _WALK_DEPTH, np.inf
        if self.problem.steps_left is not None:
            depth = horizon = float(self.problem.steps_left[0])
        return WalkRules(self.gap, cutoff, _ON_POLICY, _DETOURS, depth, horizon, revisiting)

    @property
    def _least_gain(self) -> float:
        """What a new plan must add."""
        return LEAST_GAIN * self.gap * self._stop_probability

    def _improve_lower(self) -> Job:
        lower, upkeep, place, shared = self.lower, 0, 0, _FIRST_SHARED
        yield from lower.value_blind(_BLIND_ERROR * self.gap, _FIRST_SWEEPS)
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
                yield from lower.close_loops(_LOWER_ERROR * self.gap, _UPKEEP_SWEEPS)
                upkeep = self._done[_LOWER] - began
                continue
            least_gain, visited = self._least_gain, lower.visited()
            yield from lower.share_beliefs(shared, least_gain)
            shared = min(shared * 3 // 2, len(visited) + _FIRST_SHARED)
            began = self._done[_LOWER]
            order = visited[np.argsort(-lower.nodes.table["block"][visited], kind="stable")]
            yield from lower.visit(order, least_gain=least_gain)
            upkeep = self._done[_LOWER] - began
