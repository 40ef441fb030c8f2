"""The lower bound: alpha vectors, each the value of a plan that goes on with other vectors."""

from typing import Any, NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs import layout
from banach.kernels.beliefs.layout import (
    Beliefs,
    Records,
    choice_of,
    expected,
    raised,
    record,
    step,
)
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, light_kernel, subroutine, vector_helper

WIDTH = 64
"""Vectors in a tile, where they lie side by side, state after state."""

PLAN = record("block action first link born witness")
"""Its values begin at `first`, and its links at `link`. It was the best at the node `witness`."""
SHELF = record("newest filled usual")
"""`usual` is the block's plan for an observation that a belief rules out."""
TILE = record("older cell")
FOUND = record("plan seen", "worth")
"""The best plan at a belief, among those born up to the time `seen`."""
COUNTS = record("plans values links tiles cells slots clock work")

# What `back_up` does at each node: find its best plan, add a better one, or only draft that.
LOOK, IMPROVE, DRAFT = range(3)


class Plans(NamedTuple):
    """A plan takes an action, and then follows the plan linked to the edge that is observed."""

    table: Records
    values: Floats
    links: Integers


class Shelves(NamedTuple):
    """The plans in use, for each block as a list of tiles, the newest first."""

    heads: Records
    tiles: Records
    plans: Integers
    born: Integers
    cells: Floats


class BestPlans(NamedTuple):
    """What has been found at each node and at each of its children."""

    slots: Integers
    """A node's own slot, before those of its edges; or 0."""
    found: Records


@vector_helper
def best_plan(
    shelves: Shelves, beliefs: Beliefs, which: int, seen: int, scores: Floats
) -> tuple[float, int, int]:
    """The best of the plans born after `seen`: its value at a belief, its number, and the work."""
    belief, places, weights = beliefs.table[which], beliefs.places, beliefs.weights
    first, length, head = belief.first, belief.length, shelves.heads[belief.block]
    tile, filled = head.newest, head.filled
    cells, best, winner, work = shelves.cells, -np.inf, -1, 10
    while tile >= 0 and shelves.born[tile, filled - 1] > seen:
        lanes, base = at((filled + 15) & ~15), at(shelves.tiles[tile].cell)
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
        tile, filled = shelves.tiles[tile].older, WIDTH
    return best, winner, work


@subroutine
def _value_plan(blocks: layout.Blocks, plans: Plans, plan: Any, onward: Floats) -> int:
    """Set a plan's vector from those of its links, rounding down. Returns the work done."""
    size, choice = blocks.table[plan.block].n_states, choice_of(blocks, plan.block, plan.action)
    link, first, rows, work = plan.link, plan.first, choice.row, 50 + 3 * size
    for k in range(choice.n_arrivals):
        total, row = 0.0, choice.arrival + k
        for sight in range(blocks.sight_starts[at(row)], blocks.sight_starts[at(row + 1)]):
            after = plans.table[at(plans.links[at(link + blocks.sight_edges[sight])])].first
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
    for k in range(choice.n_arrivals):
        onward[k] = 0.0
    return signed(work)


@light_kernel
def value_plans(
    blocks: layout.Blocks, plans: Plans, order: Integers, onward: Floats, allowed: int
) -> tuple[int, int]:
    """A Gauss-Seidel sweep, until the work allowed is spent. Returns plans done and work."""
    done, work = 0, 0
    while done < len(order) and work < allowed:
        work += _value_plan(blocks, plans, plans.table[order[done]], onward)
        done += 1
    return done, work


@subroutine
def _shelve(size: int, plans: Plans, number: int, shelves: Shelves, counts: Any) -> None:
    plan = plans.table[number]
    head = shelves.heads[plan.block]
    if head.newest < 0 or head.filled == WIDTH:
        tile = shelves.tiles[counts.tiles]
        tile.older, tile.cell = head.newest, counts.cells
        head.newest, head.filled = counts.tiles, 0
        counts.tiles += 1
        counts.cells += size * WIDTH
    first, cell, lead = plan.first, shelves.tiles[head.newest].cell + head.filled, 0.0
    rival = plans.table[head.usual].first if head.usual >= 0 else first
    for place in range(size):
        value = plans.values[at(first + place)]
        shelves.cells[at(cell + place * WIDTH)] = value
        lead += value - plans.values[at(rival + place)]
    if lead >= 0:
        head.usual = number
    shelves.plans[head.newest, head.filled] = number
    shelves.born[head.newest, head.filled] = plan.born
    head.filled += 1


@light_kernel
def shelve(blocks: Records, plans: Plans, chosen: Integers, shelves: Shelves, counts: Any) -> None:
    """Put plans in use, in order of birth. There must be room."""
    for number in chosen:
        _shelve(blocks[plans.table[number].block].n_states, plans, number, shelves, counts)


@helper
def catch_up(
    found: Any, shelves: Shelves, beliefs: Beliefs, which: int, clock: int, scores: Floats
) -> int:
    """Bring what was found at a belief up to date. Returns the work done."""
    worth, plan, work = best_plan(shelves, beliefs, which, found.seen, scores)
    if found.seen == 0 or (plan >= 0 and worth >= found.worth):
        found.plan, found.worth = plan, worth
    found.seen = clock
    return work


@light_kernel
def back_up(
    blocks: layout.Blocks,
    nodes: Beliefs,
    order: Integers,
    ceilings: Floats,
    mode: int,
    least_gain: float,
    plans: Plans,
    shelves: Shelves,
    memory: BestPlans,
    counts: Any,
    scratch: layout.Scratch,
    allowed: int,
) -> int:
    """Visit nodes until the work or the room runs out. Returns how many were done.

    `ceilings` bounds each node's Q from above, so that hopeless actions are passed over.
    """
    children, scores = scratch.children, scratch.scores
    for done, node in enumerate(order):
        block = nodes.table[node].block
        size, n_edges = blocks.table[block].n_states, blocks.table[block].n_edges
        if (
            counts.work >= allowed
            or counts.plans == len(plans.table)
            or counts.tiles == len(shelves.tiles)
            or counts.values + size > len(plans.values)
            or counts.links + n_edges > len(plans.links)
            or counts.cells + size * WIDTH > len(shelves.cells)
            or counts.slots + n_edges >= len(memory.found)
        ):
            return done
        if memory.slots[node] == 0:
            memory.slots[node] = counts.slots
            counts.slots += n_edges + 1
        own = memory.found[memory.slots[node]]
        counts.work += 100 + catch_up(own, shelves, nodes, node, counts.clock, scores)
        if mode == LOOK:
            continue

        best, winner = -np.inf if mode == DRAFT else own.worth + least_gain, -1
        for turn in range(blocks.n_actions):
            action = (plans.table[own.plan].action + turn) % blocks.n_actions
            if ceilings[node, action] <= best:
                continue
            counts.work += step(blocks, nodes, node, action, scratch)
            choice = choice_of(blocks, block, action)
            slots = memory.slots[node] + 1 + choice.slot
            total = expected(nodes, node, blocks.rewards[0], choice.row)
            for k in range(choice.n_edges):
                if children.table[k].length:
                    found = memory.found[slots + k]
                    counts.work += catch_up(found, shelves, children, k, counts.clock, scores)
                    total += blocks.discount * found.worth
            if total > best:
                best, winner = total, action
                for k in range(choice.n_edges):
                    child, link = children.table[k], memory.found[slots + k].plan
                    usual = shelves.heads[child.block].usual
                    plans.links[counts.links + k] = link if child.length else usual
        if winner < 0:
            continue

        number, plan = counts.plans, plans.table[counts.plans]
        plan.block, plan.action, plan.witness = block, winner, node
        plan.first, plan.link = counts.values, counts.links
        counts.work += _value_plan(blocks, plans, plan, scratch.dense)
        counts.plans += 1
        counts.values += size
        counts.links += choice_of(blocks, block, winner).n_edges
        if mode == IMPROVE:
            counts.clock += 1
            plan.born = counts.clock
            _shelve(size, plans, number, shelves, counts)
            own.plan, own.worth, own.seen = number, best, counts.clock
            counts.work += 4 * size
    return len(order)
