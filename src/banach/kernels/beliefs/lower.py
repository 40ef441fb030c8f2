"""The lower bound: alpha vectors, each the value of a plan that goes on with other vectors."""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Indices, Integers
from banach.kernels.beliefs.layout import (
    ARRIVAL,
    ARRIVALS,
    BLOCK,
    CHOICE,
    EDGE,
    EDGES,
    FIRST,
    LENGTH,
    ROOM,
    ROW,
    SHIFT,
    SIZE,
    TARGET,
    Blocks,
    Children,
    Nodes,
    expected,
    raised,
    step,
)
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, kernel, subroutine, vector_helper

WIDTH = 64
"""Vectors in a tile, where they lie side by side, state after state."""

# Columns of `Plans.table`: BLOCK and FIRST as for nodes, then these. BORN only ever grows.
ACTION, LINK, BORN, WITNESS = range(2, 6)
# Of `Shelves.heads`. USUAL is the plan for an observation that a belief rules out.
NEWEST, FILLED, USUAL = range(3)
# Of `Shelves.tiles`.
OLDER, CELL = range(2)
# Entries of `counts`.
PLANS, VALUES, LINKS, TILES, CELLS, CLOCK, SLOTS, WORK = range(8)
# Columns of `BestPlans.found`.
PLAN, SEEN = range(2)


class Plans(NamedTuple):
    """A plan takes an action, and then follows the plan linked to the edge that is observed."""

    table: Integers
    values: Floats
    links: Integers


class Shelves(NamedTuple):
    """The plans in use, for each block as a list of tiles, the newest first."""

    heads: Integers
    tiles: Integers
    plans: Integers
    born: Integers
    cells: Floats


class BestPlans(NamedTuple):
    """The best plan found at each node and at each of its children, so far as it has looked."""

    slots: Integers
    """A node's own slot, before those of its edges; or 0."""
    found: Integers
    worth: Floats


@vector_helper
def best_plan(
    shelves: Shelves,
    block: int,
    places: Indices,
    weights: Floats,
    first: int,
    length: int,
    seen: int,
    scores: Floats,
) -> tuple[float, int, int]:
    """The best of the plans born after `seen`: its value at a belief, its number, and the work."""
    tile, filled = shelves.heads[block, NEWEST], shelves.heads[block, FILLED]
    cells, best, winner, work = shelves.cells, -np.inf, -1, 10
    while tile >= 0 and shelves.born[tile, filled - 1] > seen:
        lanes, base = at((filled + 15) & ~15), at(shelves.tiles[tile, CELL])
        for lane in range(lanes):
            scores[lane] = 0.0
        last = first + length - 1
        for k in range(first, first + length, 4):
            k1, k2, k3 = at(min(k + 1, last)), at(min(k + 2, last)), at(min(k + 3, last))
            w0, w1 = weights[at(k)], weights[k1] * (k + 1 <= last)
            w2, w3 = weights[k2] * (k + 2 <= last), weights[k3] * (k + 3 <= last)
            r0, r1 = base + places[at(k)] * at(WIDTH), base + places[k1] * at(WIDTH)
            r2, r3 = base + places[k2] * at(WIDTH), base + places[k3] * at(WIDTH)
            for lane in range(lanes):
                scores[lane] += (w0 * cells[r0 + lane] + w1 * cells[r1 + lane]) + (
                    w2 * cells[r2 + lane] + w3 * cells[r3 + lane]
                )
        for lane in range(filled - 1, -1, -1):
            if scores[at(lane)] > best:
                best, winner = scores[at(lane)], shelves.plans[at(tile), at(lane)]
        work += 40 + length * (filled + 16) // 16
        tile, filled = shelves.tiles[tile, OLDER], WIDTH
    return best, winner, work


@subroutine
def _value_plan(blocks: Blocks, plans: Plans, plan: int, onward: Floats) -> int:
    """Set a plan's vector from those of its links, rounding down. Returns the work done."""
    block, action = plans.table[plan, BLOCK], plans.table[plan, ACTION]
    size, choice = blocks.table[block, SIZE], blocks.table[block, CHOICE] + action
    rows, arrival = blocks.table[block, ROW] + action * size, blocks.choices[choice, ARRIVAL]
    link, first, work = plans.table[plan, LINK], plans.table[plan, FIRST], 50 + 3 * size
    for k in range(blocks.choices[choice, ARRIVALS]):
        total, row = 0.0, arrival + k
        for sight in range(blocks.sight_starts[at(row)], blocks.sight_starts[at(row + 1)]):
            after = plans.table[at(plans.links[at(link + blocks.sight_edges[sight])]), FIRST]
            value = plans.values[at(after + blocks.sight_places[sight])]
            total += blocks.sight_chances[sight] * value
            work += 1
        onward[k] = raised(total, -blocks.margin)
    for place in range(size):
        total, row = 0.0, rows + place
        for move in range(blocks.move_starts[at(row)], blocks.move_starts[at(row + 1)]):
            total += blocks.move_chances[move] * onward[blocks.move_arrivals[move]]
            work += 1
        total = blocks.rewards[0, at(row)] + blocks.discount * total
        plans.values[at(first + place)] = raised(total, -blocks.margin)
    return signed(work)


@kernel
def value_plans(
    blocks: Blocks, plans: Plans, order: Integers, onward: Floats, allowed: int
) -> tuple[int, int]:
    """A Gauss-Seidel sweep, until the work allowed is spent. Returns plans done and work."""
    done, work = 0, 0
    while done < len(order) and work < allowed:
        work += _value_plan(blocks, plans, order[done], onward)
        done += 1
    return done, work


@subroutine
def _shelve(size: int, plans: Plans, plan: int, shelves: Shelves, counts: Integers) -> None:
    block, heads = plans.table[plan, BLOCK], shelves.heads
    if heads[block, NEWEST] < 0 or heads[block, FILLED] == WIDTH:
        tile = counts[TILES]
        shelves.tiles[tile, OLDER], shelves.tiles[tile, CELL] = heads[block, NEWEST], counts[CELLS]
        heads[block, NEWEST], heads[block, FILLED] = tile, 0
        counts[TILES] += 1
        counts[CELLS] += size * WIDTH
    tile, lane, usual = heads[block, NEWEST], heads[block, FILLED], heads[block, USUAL]
    first, rival, lead = plans.table[plan, FIRST], plans.table[max(usual, 0), FIRST], 0.0
    for place in range(size):
        value = plans.values[at(first + place)]
        shelves.cells[at(shelves.tiles[tile, CELL] + place * WIDTH + lane)] = value
        if usual >= 0:
            lead += value - plans.values[at(rival + place)]
    if lead >= 0:
        heads[block, USUAL] = plan
    shelves.plans[tile, lane], shelves.born[tile, lane] = plan, plans.table[plan, BORN]
    heads[block, FILLED] += 1


@kernel
def shelve(
    table: Integers, plans: Plans, chosen: Integers, shelves: Shelves, counts: Integers
) -> None:
    """Put plans in use, in order of birth. There must be room."""
    for plan in chosen:
        _shelve(table[plans.table[plan, BLOCK], SIZE], plans, plan, shelves, counts)


@helper
def _recall(
    memory: BestPlans, slot: int, worth: float, plan: int, counts: Integers, work: int
) -> None:
    """Take in what `best_plan` found among the plans that a slot had not seen."""
    if memory.found[slot, SEEN] == 0 or (plan >= 0 and worth >= memory.worth[slot]):
        memory.found[slot, PLAN], memory.worth[slot] = plan, worth
    memory.found[slot, SEEN] = counts[CLOCK]
    counts[WORK] += work


# What `back_up` does at each node: find its best plan, add a better one, or only draft that.
LOOK, IMPROVE, DRAFT = range(3)


@kernel
def back_up(
    blocks: Blocks,
    nodes: Nodes,
    order: Integers,
    ceilings: Floats,
    mode: int,
    least_gain: float,
    plans: Plans,
    shelves: Shelves,
    memory: BestPlans,
    counts: Integers,
    children: Children,
    onward: Floats,
    scores: Floats,
    allowed: int,
) -> int:
    """Visit nodes until the work or the room runs out. Returns how many were done.

    `ceilings` bounds each node's Q from above, so that hopeless actions are passed over.
    """
    for done in range(len(order)):
        node = order[done]
        block, first = nodes.table[node, BLOCK], nodes.table[node, FIRST]
        size, choices = blocks.table[block, SIZE], blocks.table[block, CHOICE]
        base = blocks.choices[choices, EDGE]
        n_edges = blocks.choices[choices + blocks.n_actions, EDGE] - base
        if (
            counts[WORK] >= allowed
            or counts[PLANS] == len(plans.table)
            or counts[TILES] == len(shelves.tiles)
            or counts[VALUES] + size > len(plans.values)
            or counts[LINKS] + n_edges > len(plans.links)
            or counts[CELLS] + size * WIDTH > len(shelves.cells)
            or counts[SLOTS] + n_edges >= len(memory.worth)
        ):
            return done
        if memory.slots[node] == 0:
            memory.slots[node] = counts[SLOTS]
            counts[SLOTS] += n_edges + 1
        own, length = memory.slots[node], nodes.table[node, LENGTH]
        worth, plan, work = best_plan(
            shelves,
            block,
            nodes.places,
            nodes.weights,
            first,
            length,
            memory.found[own, SEEN],
            scores,
        )
        _recall(memory, own, worth, plan, counts, work + 100)
        if mode == LOOK:
            continue

        best, winner = memory.worth[own] + least_gain, -1
        held, plan = plans.table[memory.found[own, PLAN], ACTION], counts[PLANS]
        if mode == DRAFT:
            best = -np.inf
        for turn in range(blocks.n_actions):
            action = (held + turn) % blocks.n_actions
            if ceilings[node, action] <= best:
                continue
            counts[WORK] += step(blocks, nodes, node, action, children)
            edge, count = (
                blocks.choices[choices + action, EDGE],
                blocks.choices[choices + action, EDGES],
            )
            total = expected(
                nodes, node, blocks.rewards[0], blocks.table[block, ROW] + action * size
            )
            for k in range(count):
                if children.lengths[k]:
                    slot = own + 1 + edge + k - base
                    worth, found, work = best_plan(
                        shelves,
                        blocks.edges[edge + k, TARGET] + blocks.table[block, SHIFT],
                        children.places,
                        children.weights,
                        blocks.edges[edge + k, ROOM],
                        children.lengths[k],
                        memory.found[slot, SEEN],
                        scores,
                    )
                    _recall(memory, slot, worth, found, counts, work)
                    total += blocks.discount * memory.worth[slot]
            if total > best:
                best, winner = total, action
                for k in range(count):
                    target = blocks.edges[edge + k, TARGET] + blocks.table[block, SHIFT]
                    link = shelves.heads[target, USUAL]
                    if children.lengths[k]:
                        link = memory.found[own + 1 + edge + k - base, PLAN]
                    plans.links[counts[LINKS] + k] = link
        if winner < 0:
            continue

        plans.table[plan, BLOCK], plans.table[plan, FIRST] = block, counts[VALUES]
        plans.table[plan, ACTION], plans.table[plan, LINK] = winner, counts[LINKS]
        plans.table[plan, WITNESS] = node
        counts[WORK] += _value_plan(blocks, plans, signed(plan), onward)
        counts[PLANS] += 1
        counts[VALUES] += size
        counts[LINKS] += blocks.choices[choices + winner, EDGES]
        if mode == IMPROVE:
            counts[CLOCK] += 1
            plans.table[plan, BORN] = counts[CLOCK]
            _shelve(size, plans, plan, shelves, counts)
            _recall(memory, own, best, plan, counts, 4 * size)
    return len(order)
