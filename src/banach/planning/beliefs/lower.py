"""The search for the lower bound."""

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs import lower as kernels
from banach.kernels.beliefs.layout import Beliefs, records
from banach.kernels.beliefs.lower import FOUND, BestPlans
from banach.kernels.beliefs.trials import LowerView
from banach.planning.beliefs.plans import PlanSet, runs
from banach.planning.beliefs.problem import BlockPOMDP
from banach.planning.beliefs.work import PIECE, Job, in_pieces, with_room, with_spare

_MOST_SHARED = 20_000_000
"""About the most numbers that one pass over shared beliefs may add."""
_SHARED_AT_ONCE = 1000


class LowerBound(PlanSet):
    """It begins with the blind plans, which repeat one action, and always keeps them."""

    def __init__(self, problem: BlockPOMDP, nodes: Beliefs, q: Floats) -> None:
        super().__init__(problem)
        self.nodes, self.ceilings = nodes, q
        blocks, n_actions = problem.blocks, problem.blocks.n_actions
        self._most_edges = int(blocks.table["n_edges"].max())
        self.n_blind = count = len(blocks.table) * n_actions
        table = records(kernels.PLAN, count, born=np.arange(count) + 1, witness=-1)
        table["block"], table["action"] = np.divmod(np.arange(count), n_actions)
        sizes, degrees = self.shapes(table)
        homes, actions = table["block"].repeat(degrees), table["action"].repeat(degrees)
        targets = blocks.edges["target"][self.edges(table)] + blocks.table["shift"][homes]
        values = np.repeat(problem.least[table["block"]], sizes)
        self.hold(table, values, targets * n_actions + actions)
        self.counts["clock"], self.counts["slots"] = count, 1
        self.memory = BestPlans(np.zeros(0, np.int64), records(FOUND, 1))
        self.restock(np.arange(count))

    @property
    def bytes(self) -> int:
        return sum(x.nbytes for part in (self.plans, self.shelves, self.memory) for x in part)

    def best_at_start(self, root: int) -> tuple[int, float]:
        """The plan, and its value. The vectors' own margin covers the rounding of this sum."""
        sum(self.visit(np.array([root]), kernels.LOOK))
        plan = int(self.memory.found["plan"][self.memory.slots[root]])
        return plan, float(self.worth(np.array([plan]), np.array([root]))[0])

    def view(self) -> LowerView:
        """For the other thread. Plans are added beyond what its heads show."""
        shelves = self.shelves._replace(heads=self.shelves.heads.copy())
        return LowerView(shelves, self.plans.table, int(self.counts["clock"]))

    def compile(self) -> None:
        nothing = np.zeros(0, np.int64)
        kernels.value_plans(self.problem.blocks, self.plans, nothing, self.scratch.dense, 0)

    def worth(self, plans: Integers, nodes: Integers) -> Floats:
        """Of each plan at the node beside it."""
        lengths = self.nodes.table["length"][nodes]
        entries = runs(self.nodes.table["first"][nodes], lengths)
        cells = np.repeat(self.plans.table["first"][plans], lengths) + self.nodes.places[entries]
        terms = self.plans.values[cells] * self.nodes.weights[entries]
        return np.add.reduceat(terms, np.cumsum(lengths) - lengths)

    def visit(self, order: Integers, mode: int = kernels.IMPROVE, least_gain: float = 0.0) -> Job:
        def some(rest: Integers) -> tuple[int, int]:
            self._make_room()
            return self._back_up(self.nodes, rest, self.ceilings, self.memory, mode, least_gain)

        return in_pieces(some, np.ascontiguousarray(order))

    def share_beliefs(self, count: int, least_gain: float) -> Job:
        """Under a horizon: backward induction in which every stage has the same few beliefs.

        A walk gives each stage only one belief, yet what is met at one stage is met at others.
        """
        problem, visited = self.problem, self.visited()
        visited = visited[self.nodes.table["block"][visited] > 0]
        if not len(visited):
            return
        table, n_actions = problem.blocks.table, problem.blocks.n_actions
        shifts = np.unique(table["shift"])[-2::-1]
        numbers = len(shifts) * (len(self.scratch.dense) + 64)
        count = min(count, len(visited), _MOST_SHARED // numbers)
        drawn = np.random.default_rng(len(visited)).choice(visited, count, replace=False)
        shared = self.nodes.table.take(np.tile(drawn, len(shifts)))
        shared["block"] = problem.kinds[shared["block"]] + shifts.repeat(count)
        room = self._most_edges + 20_000

        def some(rest: Integers) -> tuple[int, int]:
            self._make_room()
            nodes = self.nodes._replace(table=shared.take(rest[:_SHARED_AT_ONCE]))
            order = np.arange(len(nodes.table))
            ceilings = np.full((len(order), n_actions), np.inf)
            memory = BestPlans(np.zeros_like(order), records(FOUND, room))
            slots, self.counts["slots"] = self.counts["slots"], 1
            result = self._back_up(nodes, order, ceilings, memory, kernels.IMPROVE, least_gain)
            self.counts["slots"] = slots
            return result

        yield from in_pieces(some, np.arange(len(shared)))

    def _back_up(
        self,
        nodes: Beliefs,
        order: Integers,
        ceilings: Floats,
        memory: BestPlans,
        mode: int,
        gain: float,
    ) -> tuple[int, int]:
        self.counts["work"] = 0
        done = kernels.back_up(
            *(self.problem.blocks, nodes, order, ceilings, mode, gain),
            *(self.plans, self.shelves, memory, self.counts, self.scratch, PIECE),
        )
        return done, int(self.counts["work"]) + 20_000

    def visited(self) -> Integers:
        return np.flatnonzero(self.memory.slots)

    def value_blind(self, error: float, most: int) -> Job:
        yield from self.evaluate(np.arange(self.n_blind)[::-1], error, most, guess=0.0)
        self.plans.table["born"][: self.n_blind] += self.counts["clock"]
        self.counts["clock"] *= 2
        self.restock(np.arange(self.n_blind))

    def prune(self) -> Job:
        """Keep in use only the plans that are best at some node, and drop what none leads to."""
        visited = self.visited()
        yield from self.visit(visited, kernels.LOOK)
        best = self.memory.found["plan"][self.memory.slots[visited]]
        self.plans.table["witness"][best[::-1]] = visited[::-1]
        used = np.union1d(best, np.arange(self.n_blind))
        numbers, found = self.keep(self.closure(used)), self.memory.found[: self.counts["slots"]]
        shelved = np.zeros(len(numbers), bool)
        shelved[used] = True
        found["seen"] *= shelved[found["plan"]]
        found["plan"] = numbers[found["plan"]]
        self.restock(numbers[used])
        yield 300_000 + 4 * len(self.plans.values) + 20 * len(self.plans.links) + 10 * len(found)

    def favourites(self) -> Integers:
        """The best plan at each node, when it was last visited, and one for each block."""
        best = self.memory.found.take(self.memory.slots[self.visited()])
        return np.append(best["plan"][best["seen"] > 0], self.shelves.heads["usual"])

    def close_loops(self, error: float, most: int) -> Job:
        """After `prune`: let each plan in use give way to its backup everywhere, and price that.

        Backups alone lengthen plans a step at a time. This finds the ones that go round for ever.
        The new plans come last, and lead only to each other and to the blind ones.
        """
        old, first = self.in_use()[self.n_blind :], int(self.counts["plans"])
        first_link, witnesses = self.counts["links"], self.plans.table["witness"][old]
        if not len(old):
            return
        yield from self.visit(witnesses, kernels.DRAFT)
        new, heirs = np.arange(first, first + len(old)), np.arange(first)
        heirs[old] = new
        links = self.plans.links[first_link : self.counts["links"]]
        links[:] = heirs[links]
        yield from self.evaluate(new[::-1], error, most)
        better = new[self.worth(new, witnesses) > self.worth(old, witnesses)]
        self.plans.table["born"][better] = self.counts["clock"] + 1 + np.arange(len(better))
        self.counts["clock"] += len(better)
        self.shelve(better)

    def _make_room(self) -> None:
        size, degree = len(self.scratch.dense), self._most_edges
        plans, values, links, _, _, slots, *_ = self.counts.item()
        needs = map(with_spare, (plans, values + size, links + degree), (1000, 100_000, 20_000))
        self.plans = kernels.Plans(*map(with_room, self.plans, needs))
        slots = with_spare(slots + degree, 50_000)
        self.memory = BestPlans(*map(with_room, self.memory, (len(self.ceilings), slots)))
        self.grow_shelves(16, (size + min(16 * size, 1500)) * kernels.WIDTH)
