"""The search for the lower bound.

Every plan's vector is at most its own backup from the plans that it links to, and a plan is kept
for as long as another links to it. That is why acting on the best vector earns at least its value.
"""

from collections.abc import Generator

import numpy as np

from banach.kernels.arrays import Floats, Integers, Mask
from banach.kernels.beliefs import lower as kernels
from banach.kernels.beliefs.layout import (
    BLOCK,
    CHOICE,
    EDGE,
    EDGES,
    FIRST,
    LENGTH,
    SHIFT,
    SIZE,
    TARGET,
    Nodes,
)
from banach.kernels.beliefs.lower import (
    ACTION,
    BORN,
    CELLS,
    CLOCK,
    DRAFT,
    IMPROVE,
    LINK,
    LINKS,
    LOOK,
    PLAN,
    PLANS,
    SEEN,
    SLOTS,
    TILES,
    USUAL,
    VALUES,
    WIDTH,
    WITNESS,
    WORK,
    Memory,
    Plans,
    Shelves,
)
from banach.linalg.reach import reachable
from banach.planning.beliefs.problem import Problem
from banach.planning.beliefs.work import PIECE, Job, in_pieces, settle, with_room

_MOST_SHARED = 20_000_000
"""About the most numbers that one pass over shared beliefs may add."""


def runs(firsts: Integers, lengths: Integers) -> Integers:
    """The numbers from each first on, one run after another."""
    ends = np.cumsum(lengths)
    found: Integers = np.repeat(firsts - ends + lengths, lengths) + np.arange(lengths.sum())
    return found


class Lower:
    """It begins with the blind plans, which repeat one action, and always keeps them."""

    def __init__(self, problem: Problem, nodes: Nodes, q: Floats) -> None:
        self.problem, self.nodes, self.ceilings = problem, nodes, q
        blocks, n_actions = problem.blocks, problem.blocks.n_actions
        self.n_blind = count = len(blocks.table) * n_actions
        table = np.zeros((count, 6), np.int64)
        table[:, BLOCK], table[:, ACTION] = np.divmod(np.arange(count), n_actions)
        table[:, BORN], table[:, WITNESS] = np.arange(count) + 1, -1
        sizes, degrees = self.shapes(table)
        table[:, FIRST], table[:, LINK] = np.cumsum(sizes) - sizes, np.cumsum(degrees) - degrees
        homes, actions = (np.repeat(table[:, column], degrees) for column in (BLOCK, ACTION))
        targets = blocks.edges[self.edges(table), TARGET] + blocks.table[homes, SHIFT]
        values = np.repeat(problem.least[table[:, BLOCK]], sizes)
        self.plans = Plans(table, values, targets * n_actions + actions)
        self.counts = np.zeros(8, np.int64)
        self.counts[[PLANS, VALUES, LINKS, CLOCK, SLOTS]] = (
            count,
            len(values),
            len(targets),
            count,
            1,
        )
        self.memory = Memory(np.zeros(0, np.int64), np.zeros((1, 2), np.int64), np.zeros(1))
        self._children = problem.children()
        self._onward, self._scores = np.zeros(len(self._children.ahead)), np.zeros(WIDTH)
        self._restock(np.arange(count))

    def shapes(self, table: Integers) -> tuple[Integers, Integers]:
        """How many values and links each of these plans has."""
        blocks = self.problem.blocks
        choices = blocks.table[table[:, BLOCK], CHOICE] + table[:, ACTION]
        return blocks.table[table[:, BLOCK], SIZE], blocks.choices[choices, EDGES]

    def edges(self, table: Integers) -> Integers:
        """The edge of each link of these plans."""
        blocks = self.problem.blocks
        choices = blocks.choices[blocks.table[table[:, BLOCK], CHOICE] + table[:, ACTION]]
        return runs(choices[:, EDGE], choices[:, EDGES])

    @property
    def bytes(self) -> int:
        return sum(x.nbytes for part in (self.plans, self.shelves, self.memory) for x in part)

    def in_use(self) -> Integers:
        tiles = self.counts[TILES]
        return np.sort(self.shelves.plans[:tiles][self.shelves.born[:tiles] > 0])

    def best_at_start(self, root: int) -> tuple[int, float]:
        """The plan, and its value. The vectors' own margin covers the rounding of this sum."""
        for _ in self.visit(np.array([root]), LOOK):
            pass
        plan = int(self.memory.found[self.memory.slots[root], PLAN])
        return plan, float(self.worth(np.array([plan]), np.array([root]))[0])

    def size_at(self, plan: int, root: int) -> float:
        """The mean absolute value of a plan's vector at the start."""
        _, first, length = self.nodes.table[root].tolist()
        values = self.plans.values[self.plans.table[plan, FIRST] :][:length]
        return float((np.abs(values) * self.nodes.weights[first : first + length]).sum())

    def rehearse(self) -> None:
        kernels.value_plans(self.problem.blocks, self.plans, np.zeros(0, np.int64), self._onward, 0)

    def worth(self, plans: Integers, nodes: Integers) -> Floats:
        """Of each plan at the node beside it."""
        lengths = self.nodes.table[nodes, LENGTH]
        entries = runs(self.nodes.table[nodes, FIRST], lengths)
        cells = np.repeat(self.plans.table[plans, FIRST], lengths) + self.nodes.places[entries]
        terms = self.plans.values[cells] * self.nodes.weights[entries]
        return np.add.reduceat(terms, np.cumsum(lengths) - lengths)

    def visit(self, order: Integers, mode: int = IMPROVE, least_gain: float = 0.0) -> Job:
        def some(rest: Integers) -> tuple[int, int]:
            self._make_room()
            return self._back_up(self.nodes, rest, self.ceilings, self.memory, mode, least_gain)

        return in_pieces(some, np.ascontiguousarray(order))

    def share_beliefs(self, count: int, least_gain: float) -> Job:
        """Under a horizon: backward induction in which every stage has the same few beliefs.

        A walk gives each stage only one belief, yet what is met at one stage is met at others.
        """
        problem, visited = self.problem, self.visited()
        visited = visited[self.nodes.table[visited, BLOCK] > 0]
        if not len(visited):
            return
        table, n_actions = problem.blocks.table, problem.blocks.n_actions
        shifts = np.unique(table[:, SHIFT])[-2::-1]
        count = min(count, len(visited), _MOST_SHARED // (len(shifts) * (len(self._onward) + 64)))
        drawn = np.random.default_rng(len(visited)).choice(visited, count, replace=False)
        guests = np.tile(self.nodes.table[drawn], (len(shifts), 1))
        guests[:, BLOCK] = problem.kinds[guests[:, BLOCK]] + shifts.repeat(count)
        room = len(self._children.masses) * n_actions + 20_000

        def some(rest: Integers) -> tuple[int, int]:
            self._make_room()
            nodes = self.nodes._replace(table=guests[rest[:1000]])
            order, ceilings = np.arange(len(nodes.table)), np.full((1000, n_actions), np.inf)
            memory = Memory(np.zeros_like(order), np.zeros((room, 2), np.int64), np.zeros(room))
            slots, self.counts[SLOTS] = self.counts[SLOTS], 1
            result = self._back_up(nodes, order, ceilings, memory, IMPROVE, least_gain)
            self.counts[SLOTS] = slots
            return result

        yield from in_pieces(some, np.arange(len(guests)))

    def _back_up(
        self,
        nodes: Nodes,
        order: Integers,
        ceilings: Floats,
        memory: Memory,
        mode: int,
        gain: float,
    ) -> tuple[int, int]:
        self.counts[WORK] = 0
        done = kernels.back_up(
            *(self.problem.blocks, nodes, order, ceilings, mode, gain),
            *(self.plans, self.shelves, memory, self.counts, self._children),
            *(self._onward, self._scores, PIECE),
        )
        return done, int(self.counts[WORK]) + 20_000

    def visited(self) -> Integers:
        return np.flatnonzero(self.memory.slots)

    def value_blind(self, error: float, most: int) -> Job:
        yield from self._evaluate(0, error, most)
        self.plans.table[: self.n_blind, BORN] += self.counts[CLOCK]
        self.counts[CLOCK] *= 2
        self._restock(np.arange(self.n_blind))

    def prune(self) -> Job:
        """Keep in use only the plans that are best at some node, and drop what none leads to."""
        visited = self.visited()
        yield from self.visit(visited, LOOK)
        best = self.memory.found[self.memory.slots[visited], PLAN]
        self.plans.table[best[::-1], WITNESS] = visited[::-1]
        used = np.union1d(best, np.arange(self.n_blind))
        kept = self.closure(used)
        numbers, found = np.cumsum(kept) - 1, self.memory.found[: self.counts[SLOTS]]
        table = self.plans.table[np.flatnonzero(kept)]
        sizes, degrees = self.shapes(table)
        values = self.plans.values[: self.counts[VALUES]]
        values = values[np.repeat(kept, self.shapes(self.plans.table[: len(kept)])[0])]
        links = numbers[self.plans.links[runs(table[:, LINK], degrees)]]
        table[:, FIRST], table[:, LINK] = np.cumsum(sizes) - sizes, np.cumsum(degrees) - degrees
        shelved = np.zeros(len(kept), bool)
        shelved[used] = True
        found[:, SEEN] *= shelved[found[:, PLAN]]
        found[:, PLAN] = numbers[found[:, PLAN]]
        self.plans = Plans(table, values, links)
        self.counts[[PLANS, VALUES, LINKS]] = len(table), len(values), len(links)
        self._restock(numbers[used])
        yield 300_000 + 4 * len(values) + 20 * len(links) + 10 * len(found)

    def closure(self, seeds: Integers) -> Mask:
        """The plans that these lead to, and themselves."""
        starts = np.append(self.plans.table[: self.counts[PLANS], LINK], self.counts[LINKS])
        return reachable(starts, self.plans.links[: self.counts[LINKS]], seeds)

    def favourites(self) -> Integers:
        """The best plan at each node, when it was last visited, and one for each block."""
        best = self.memory.found[self.memory.slots[self.visited()]]
        return np.append(best[best[:, SEEN] > 0, PLAN], self.shelves.heads[:, USUAL])

    def close_loops(self, error: float, most: int) -> Generator[int, None, Integers]:
        """After `prune`: let each plan in use give way to its backup everywhere, and price that.

        Backups alone lengthen plans a step at a time. This finds the ones that go round for ever.
        Returns the new plans, which lead only to each other and to the blind ones.
        """
        old, first = self.in_use()[self.n_blind :], int(self.counts[PLANS])
        before = self.counts[[PLANS, VALUES, LINKS]]
        witnesses = self.plans.table[old, WITNESS]
        if not len(old):
            return old
        yield from self.visit(witnesses, DRAFT)
        new, heirs = np.arange(first, first + len(old)), np.arange(first)
        heirs[old] = new
        links = self.plans.links[before[2] : self.counts[LINKS]]
        links[:] = heirs[links]
        yield from self._evaluate(first, error, most)
        better = new[self.worth(new, witnesses) > self.worth(old, witnesses)]
        self.plans.table[better, BORN] = self.counts[CLOCK] + 1 + np.arange(len(better))
        self.counts[CLOCK] += len(better)
        self._shelve(better)
        return new

    def _evaluate(self, first: int, error: float, most: int) -> Job:
        """Price the plans from `first` on, which may link to each other and are not yet in use."""
        problem, begin, end = self.problem, self.plans.table[first, FIRST], self.counts[VALUES]
        plans = self.plans._replace(values=self.plans.values[:end].copy())
        order, values = np.arange(self.counts[PLANS] - 1, first - 1, -1), plans.values[begin:]
        best, shortfall = self.plans.values[begin:end].copy(), np.inf

        if first == 0:
            values[:] = 0.0

        def once() -> Job:
            return in_pieces(
                lambda rest: kernels.value_plans(problem.blocks, plans, rest, self._onward, PIECE),
                order,
            )

        def accept(moved: Floats) -> None:
            # Lowered by this much, no vector exceeds its own backup.
            nonlocal shortfall
            fall = max(-float(moved.min()), 0.0) / problem.leak * (1 + problem.blocks.margin)
            if (size := float(np.abs(moved).max())) < shortfall:
                shortfall, best[:] = size, np.nextafter(values - fall, -np.inf) if fall else values

        if problem.steps_left is None:
            yield from settle(values, once, error * problem.leak, most, accept)
            np.maximum(best, problem.least[0], out=best)  # a policy's vectors rest on this floor
        else:
            yield from once()
            best = values
        self.plans.values[begin:end] = best

    def _restock(self, used: Integers) -> None:
        heads = np.full((len(self.problem.blocks.table), 3), -1)
        tiles, lanes = np.zeros((0, 2), np.int64), np.zeros((0, WIDTH), np.int64)
        self.shelves = Shelves(heads, tiles, lanes, lanes.copy(), np.zeros(0))
        self.counts[[TILES, CELLS]] = 0
        self._shelve(used)

    def _shelve(self, chosen: Integers) -> None:
        table = self.problem.blocks.table
        tiles = -(-np.bincount(self.plans.table[chosen, BLOCK], minlength=len(table)) // WIDTH)
        self._grow_shelves(int(tiles.sum()), int(tiles @ table[:, SIZE]) * WIDTH)
        kernels.shelve(table, self.plans, chosen, self.shelves, self.counts)

    def _grow_shelves(self, tiles: int, cells: int) -> None:
        tiles, cells = tiles + int(self.counts[TILES]), cells + int(self.counts[CELLS])
        self.shelves = Shelves(*map(with_room, self.shelves, (0, tiles, tiles, tiles, cells)))

    def _make_room(self) -> None:
        size, degree = len(self._onward), len(self._children.masses) * self.problem.blocks.n_actions
        plans, values, links, slots = self.counts[[PLANS, VALUES, LINKS, SLOTS]].tolist()
        needs = plans + 1000, values + size + 100_000, links + degree + 20_000
        self.plans = Plans(*map(with_room, self.plans, needs))
        slots += degree + 50_000
        self.memory = Memory(*map(with_room, self.memory, (len(self.ceilings), slots, slots)))
        self._grow_shelves(100, size * WIDTH + 100_000)
