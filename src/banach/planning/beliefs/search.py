"""Both bounds' searches side by side, in rounds. Each sees the other as it was when a round began.

So the result after a number of rounds does not depend on the clock, or on the number of threads.
"""

from collections.abc import Callable, Generator, Iterator

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs.layout import BLOCK
from banach.kernels.beliefs.lower import CLOCK
from banach.kernels.beliefs.trials import Style
from banach.kernels.runtime.threads import in_parallel, thread_count
from banach.planning.beliefs.lower import LowerBound
from banach.planning.beliefs.problem import Problem
from banach.planning.beliefs.upper import UpperBound
from banach.planning.beliefs.work import PIECE, Job

_SHORTEST_ROUND, _LONGEST_ROUND = 200_000, 40_000_000
_MOST_SWEEPS = 30
_FIRST_GUESTS = 8


class BeliefSearch:
    def __init__(self, problem: Problem, start: Floats) -> None:
        self.problem, self._start = problem, start[problem.sets[0]]
        self.upper = UpperBound(problem, start)
        self.lower = LowerBound(problem, self.upper.nodes, self.upper.q.copy())
        self.plan, self.least = self.lower.best_at_start(self.upper.root)
        self.aim = 0.0
        """The gap that is wanted."""
        self.work = 0
        self._walked, self._progress = np.zeros(0, np.int64), (np.inf, 0)
        self._jobs, self._done = (self._raise_floor(), self._lower_ceiling()), [0, 0]
        self._exchange()

    def rounds(self) -> Iterator[None]:
        """`least` and `upper.bound` hold after each, and `plan` earns the first."""
        while True:
            self.work += min(max(self.work // 10, _SHORTEST_ROUND), _LONGEST_ROUND)
            in_parallel(self._run, [0, 1, 2] if thread_count() > 1 else [0, 2])
            self._exchange()
            if (gap := self.upper.bound - self.least) < 0.99 * self._progress[0]:
                self._progress = gap, self.work
            yield

    def tidy(self, going_on: Callable[[], bool]) -> Integers | None:
        """After the last round: a closed set of plans that still meets the aim, if one is found.

        Its graph is usually far smaller than the chain of backups that led to it.
        """
        lower, root = self.lower, self.upper.root
        if self.problem.steps_left is not None:
            return None

        def job() -> Generator[int, None, Integers]:
            yield from lower.prune()
            return (yield from lower.close_loops(1e-3 * self.aim, 100))

        pieces = job()
        try:
            while going_on():
                next(pieces)
            closed = np.zeros(0, np.int64)
        except StopIteration as done:
            closed = done.value
        self.plan, self.least = lower.best_at_start(root)
        if not len(starters := closed[lower.plans.table[closed, BLOCK] == 0]):
            return None
        worths = lower.worth(starters, np.full(len(starters), root))
        if worths.max() < max(self.least - 0.01 * self.aim, self.upper.bound - self.aim):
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
        return float(max(size, self.upper.splits.tops.max()))

    def rehearse(self) -> None:
        """Call each kernel with nothing to do, so that it compiles where Ctrl-C can stop it."""
        self.upper.rehearse(*self._floors)
        self.lower.rehearse()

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
        self._walked = np.append(self._walked[-5000:], upper.take_walked())
        shelves = lower.shelves._replace(heads=lower.shelves.heads.copy())
        self._floors = shelves, lower.plans.table, int(lower.counts[CLOCK])

    @property
    def _stop_probability(self) -> float:
        steps_left = self.problem.steps_left
        return max(
            self.problem.stop_probability, 0 if steps_left is None else 1 / int(steps_left[0])
        )

    def _until(self, side: int, upkeep: int) -> int:
        """When a side's next upkeep is due, if its last one took this much work."""
        return self._done[side] + max(3 * upkeep, self._done[side] // 4)

    def _lower_ceiling(self) -> Job:
        upper, gap = self.upper, self._gap
        yield from upper.inform(1e-4 * gap)
        upkeep = self._done[1] // 8
        while True:  # each pass has a truer gap to go by
            yield max(self.work - self._done[1], 1)
            if self._gap >= gap / 100:
                break
            gap = self._gap
            yield from upper.propagate(1e-2 * gap, 200)
        while True:
            until = self._until(1, upkeep)
            halfway = (self._done[1] + until) // 2
            for stop, revisiting in ((halfway, False), (until, True)):
                upper.rewind()
                while self._done[1] < stop:
                    allowed = min(min(self.work, stop) - self._done[1], 4 * PIECE)
                    yield upper.explore(self._style(), *self._floors, allowed, revisiting)
            began = self._done[1]
            yield from upper.propagate(0.02 * self._gap, _MOST_SWEEPS, self._gap)
            upkeep = self._done[1] - began

    def _style(self) -> Style:
        spread = max(float(self.upper.splits.tops.max()) - self.least, self._gap, 1e-300)
        # Coarse beliefs are cheap and much reused, but only fine ones are sure to close the gap.
        dust = min(0.3 * self._gap * self._stop_probability**0.5 / spread, 1e-2)
        if self.work > 1.3 * self._progress[1]:
            dust = min(0.05 * self._gap * self._stop_probability / spread, 1e-3)
        depth, horizon = 20.0, np.inf
        if self.problem.steps_left is not None:
            depth = horizon = float(self.problem.steps_left[0])
        return Style(self._gap, dust, faithful=0.3, depth=depth, horizon=horizon, detours=0.3)

    def _raise_floor(self) -> Job:
        lower, upkeep, place, guests = self.lower, 0, 0, _FIRST_GUESTS
        yield from lower.value_blind(1e-6 * self._gap, 200)
        while True:
            until = self._until(0, upkeep)
            while self._done[0] < until:
                order, self._walked = self._walked[-1000:], self._walked[:-1000]
                if not len(order):  # no new walks, so go round the old nodes
                    visited = lower.visited()
                    place = place if place > 0 else len(visited)
                    order, place = visited[max(place - 200, 0) : place][::-1], place - 200
                yield from lower.visit(order, least_gain=0.01 * self._gap * self._stop_probability)
            began = self._done[0]
            yield from lower.prune()
            if self.problem.steps_left is None:
                yield from lower.close_loops(0.003 * self._gap, _MOST_SWEEPS)
                upkeep = self._done[0] - began
                continue
            least_gain, visited = 0.01 * self._gap * self._stop_probability, lower.visited()
            yield from lower.share_beliefs(guests, least_gain)
            guests = min(guests * 3 // 2, len(visited) + _FIRST_GUESTS)
            began = self._done[0]
            order = visited[np.argsort(-lower.nodes.table[visited, BLOCK], kind="stable")]
            yield from lower.visit(order, least_gain=least_gain)
            upkeep = self._done[0] - began
