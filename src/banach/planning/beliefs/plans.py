"""A set of plans, each with an alpha vector.

Every plan's vector is at most its own backup from the plans that it links to, and a plan is kept
for as long as another links to it. That is why a plan earns at least its vector's value, and why
acting on the best vector does too.
"""

from copy import copy
from typing import Self

import numpy as np

from banach.kernels.arrays import Floats, Integers, Mask
from banach.kernels.beliefs import lower as kernels
from banach.kernels.beliefs.graph import follow, relink
from banach.kernels.beliefs.layout import BELIEF, Beliefs, Records, records
from banach.kernels.beliefs.lower import WIDTH
from banach.linalg.reach import reachable
from banach.planning.beliefs.problem import BlockPOMDP
from banach.planning.beliefs.work import PIECE, Job, in_pieces, settle, with_room

_LONG_RUN_SWEEPS, _LONG_RUN_ERROR = (8, 32, 256, 2048, 16384), 0.02


def runs(firsts: Integers, lengths: Integers) -> Integers:
    """The numbers from each first on, one run after another."""
    ends = np.cumsum(lengths)
    found: Integers = np.repeat(firsts - ends + lengths, lengths) + np.arange(lengths.sum())
    return found


class PlanSet:
    """The plans that are *in use* are also on shelves, where the best at a belief is found."""

    def __init__(self, problem: BlockPOMDP) -> None:
        self.problem, self.counts = problem, records(kernels.COUNTS, 1)[0]
        self.scratch = problem.scratch()

    def hold(self, table: Records, values: Floats, links: Integers) -> None:
        """Take these plans, whose values and links lie one after another, in place of any."""
        sizes, degrees = self.shapes(table)
        table["first"], table["link"] = np.cumsum(sizes) - sizes, np.cumsum(degrees) - degrees
        self.plans = kernels.Plans(table, values, links)
        counts = self.counts
        counts["plans"], counts["values"], counts["links"] = len(table), len(values), len(links)

    def trial(self) -> Self:
        """A copy, whose links may be turned."""
        other = copy(self)
        other.plans = self.plans._replace(links=self.plans.links.copy())
        other.counts = self.counts.copy()
        return other

    def keep(self, kept: Mask) -> Integers:
        """Drop the other plans, and return the new numbers. The shelves then need restocking."""
        table, values, links = self.plans
        numbers, (sizes, degrees) = np.cumsum(kept) - 1, self.shapes(table[: len(kept)])
        values = values[: self.counts["values"]][np.repeat(kept, sizes)]
        links = links[: self.counts["links"]][np.repeat(kept, degrees)]
        self.hold(table.take(np.flatnonzero(kept)), values, numbers[links])
        return numbers

    def shapes(self, table: Records) -> tuple[Integers, Integers]:
        """How many values and links each of these plans has."""
        return self.problem.blocks.table["n_states"][table["block"]], self._of_choices(
            table, "n_edges"
        )

    def cells(self, plans: Integers) -> Integers:
        """Where the values of these plans lie."""
        table = self.plans.table.take(plans)
        return runs(table["first"], self.shapes(table)[0])

    def edges(self, table: Records) -> Integers:
        """The edge of each link of these plans."""
        return runs(self._of_choices(table, "edge"), self._of_choices(table, "n_edges"))

    def _of_choices(self, table: Records, field: str) -> Integers:
        blocks = self.problem.blocks
        choices: Integers = blocks.table["choice"][table["block"]] + table["action"]
        return blocks.choices[field][choices]

    def vector(self, plan: int) -> Floats:
        size = self.problem.blocks.table["n_states"][self.plans.table["block"][plan]]
        return self.plans.values[self.plans.table["first"][plan] :][:size]

    def no_beliefs(self) -> Beliefs:
        """A belief for each plan, with weights of 0 that lie as its values do."""
        table = self.plans.table[: self.counts["plans"]]
        sizes = self.shapes(table)[0]
        places = runs(np.zeros_like(sizes), sizes).astype(np.uint32)
        beliefs = records(
            BELIEF, len(table), block=table["block"], first=table["first"], length=sizes
        )
        return Beliefs(beliefs, places, np.zeros(len(places)))

    def follow(
        self, waiting: Beliefs, first: int, start: Floats, sweeps: int, allowed: int
    ) -> tuple[Beliefs, int]:
        """Move `waiting` along the links. Returns all that came to each plan, and the work done."""
        blocks, visits = self.problem.blocks, np.zeros_like(waiting.weights)
        work = follow(
            blocks, self.plans, waiting, start, first, visits, self.scratch, sweeps, allowed
        )
        return waiting._replace(weights=visits), work

    def long_run(self, first: int, start: Floats, allowed: int) -> Beliefs:
        """The share of its time that a plan spends at each plan and state, in the end."""
        waiting, shares = self.no_beliefs(), np.zeros(1)
        for sweeps in _LONG_RUN_SWEEPS:
            met, _ = self.follow(waiting, first, start, sweeps, allowed)
            before, shares = shares, met.weights / met.weights.sum()
            if np.abs(shares - before).sum() < _LONG_RUN_ERROR:
                break
        return met._replace(weights=shares)

    def masses(self, met: Beliefs) -> Floats:
        return np.add.reduceat(met.weights, met.table["first"])

    def relink(
        self, met: Beliefs, order: Integers, least_gain: Floats | float, allowed: int
    ) -> tuple[Mask, int]:
        """Turn these plans' links to the best in use for `met`. Returns which did, and the work."""
        blocks, plans, before = self.problem.blocks, self.plans, self.plans.links.copy()
        gains = np.full(len(before), least_gain)
        work = relink(blocks, plans, met, order, gains, self.shelves, self.scratch, allowed)
        return before != plans.links, work

    def unroll(self, loop: Integers, count: int) -> Integers:
        """Lead a closed set of plans through `count` rounds of copies. Returns the copies."""
        (table, values, links), first = self.plans, int(self.counts["plans"])
        own_links = runs(table["link"][loop], self.shapes(table[loop])[1])
        # Each round leads to the one before it, and the first to itself.
        rounds = first + len(loop) * np.maximum(np.arange(-1, count), 0)
        onward = np.add.outer(rounds, loop.searchsorted(links[own_links]))
        links[own_links] = onward[-1]
        copies = np.tile(values[self.cells(loop)], count)
        self.hold(
            table.take(np.append(np.arange(first), np.tile(loop, count))),
            np.append(values[: self.counts["values"]], copies),
            np.append(links[: self.counts["links"]], onward[:-1]),
        )
        return np.arange(first, self.counts["plans"])

    def closure(self, seeds: Integers) -> Mask:
        """The plans that these lead to, and themselves."""
        starts = np.append(self.plans.table["link"][: self.counts["plans"]], self.counts["links"])
        return reachable(starts, self.plans.links[: self.counts["links"]], seeds)

    def evaluate(self, order: Integers, error: float, most: int, guess: float | None = None) -> Job:
        """Price the last plans, in this order. They may link to each other, and are not in use.

        The guess is their own values, unless given. Meanwhile `proven` holds valid ones.
        """
        problem, order, end = self.problem, np.ascontiguousarray(order), self.counts["values"]
        begin = self.plans.table["first"][order.min()]
        plans = self.plans._replace(values=self.plans.values[:end].copy())
        values = plans.values[begin:]
        self.proven, shortfall = np.full(len(values), problem.least[0]), np.inf
        if guess is not None:
            values[:] = guess

        def once() -> Job:
            blocks, dense = problem.blocks, self.scratch.dense
            return in_pieces(lambda x: kernels.value_plans(blocks, plans, x, dense, PIECE), order)

        def repair_lower(moved: Floats) -> None:
            # Lowered by this much, no vector exceeds its own backup.
            nonlocal shortfall
            fall = max(-float(moved.min()), 0.0) / problem.stop_probability
            if (size := float(np.abs(moved).max())) < shortfall:
                lowered = values - fall * (1 + problem.blocks.margin)
                valid = np.nextafter(lowered, -np.inf, out=lowered) if fall else values
                np.maximum(valid, problem.least[0], out=self.proven)
                shortfall = size

        if problem.steps_left is None:
            yield from settle(values, once, error * problem.stop_probability, most, repair_lower)
        else:
            yield from once()
            self.proven = values
        self.plans.values[begin:end] = self.proven

    def in_use(self) -> Integers:
        tiles = self.counts["tiles"]
        return np.sort(self.shelves.plans[:tiles][self.shelves.born[:tiles] > 0])

    def restock(self, used: Integers) -> None:
        """Put just these plans in use."""
        heads = records(kernels.SHELF, len(self.problem.blocks.table), newest=-1, usual=-1)
        tiles, lanes = records(kernels.TILE, 0), np.zeros((0, WIDTH), np.int64)
        self.shelves = kernels.Shelves(heads, tiles, lanes, lanes.copy(), np.zeros(0))
        self.counts["tiles"] = self.counts["cells"] = 0
        self.shelve(used)

    def shelve(self, chosen: Integers) -> None:
        table = self.problem.blocks.table
        tiles = -(-np.bincount(self.plans.table["block"][chosen], minlength=len(table)) // WIDTH)
        self.grow_shelves(int(tiles.sum()), int(tiles @ table["n_states"]) * WIDTH)
        kernels.shelve(table, self.plans, chosen, self.shelves, self.counts)

    def grow_shelves(self, tiles: int, cells: int) -> None:
        tiles, cells = tiles + int(self.counts["tiles"]), cells + int(self.counts["cells"])
        needs = 0, tiles, tiles, tiles, cells
        self.shelves = kernels.Shelves(*map(with_room, self.shelves, needs))
