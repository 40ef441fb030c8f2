"""Following a policy graph forwards: how much chance reaches each plan, and in which states.

`beliefs` has a node for each plan, whose weights are laid out as the plans' values are.
"""

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs import layout
from banach.kernels.beliefs.layout import BLOCK, CHOICE, EDGE, EDGES, FIRST, ROOM, SIZE, step
from banach.kernels.beliefs.lower import ACTION, LINK, Plans, Shelves, best_plan
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import kernel

_LEAST_INFLOW = 1e-3


@kernel
def follow(
    blocks: layout.Blocks,
    plans: Plans,
    beliefs: layout.Nodes,
    start: Floats,
    start_plan: int,
    visits: Floats,
    children: layout.Children,
    sweeps: int,
    allowed: int,
) -> int:
    """Move the weight that waits at each plan along its links, and count it in `visits`.

    Episodes that end begin again, and a few more always do. Returns the work done.
    """
    work, waiting = 0, beliefs.weights
    while sweeps and work < allowed:
        sweeps, inflow = sweeps - 1, max(1 - waiting.sum(), _LEAST_INFLOW)
        for place in range(len(start)):
            waiting[plans.table[start_plan, FIRST] + place] += inflow * start[place]
        work += 2 * len(waiting)
        for plan in range(len(beliefs.table) - 1, -1, -1):  # most links lead to older plans
            block, action = plans.table[plan, BLOCK], plans.table[plan, ACTION]
            first, size, mass = plans.table[plan, FIRST], blocks.table[block, SIZE], 0.0
            for cell in range(at(first), at(first + size)):
                mass += waiting[cell]
            if mass == 0:
                continue
            work += step(blocks, beliefs, plan, action, children)
            for cell in range(at(first), at(first + size)):
                visits[cell] += waiting[cell]
                waiting[cell] = 0.0
            choice = blocks.table[block, CHOICE] + action
            for k in range(blocks.choices[choice, EDGES]):
                begin = blocks.edges[blocks.choices[choice, EDGE] + k, ROOM]
                onward = plans.table[plans.links[plans.table[plan, LINK] + k], FIRST]
                for entry in range(at(begin), at(begin + children.lengths[k])):
                    waiting[at(onward + children.places[entry])] += children.weights[entry]
    return work


@kernel
def relink(
    blocks: layout.Blocks,
    plans: Plans,
    beliefs: layout.Nodes,
    order: Integers,
    least_gains: Floats,
    shelves: Shelves,
    children: layout.Children,
    scores: Floats,
    allowed: int,
) -> int:
    """Turn each link to the best plan for the belief that takes it, if that gains enough."""
    work, places, weights = 0, children.places, children.weights
    for plan in order:
        action = plans.table[plan, ACTION]
        choice = blocks.table[plans.table[plan, BLOCK], CHOICE] + action
        work += step(blocks, beliefs, plan, action, children)
        for k in range(blocks.choices[choice, EDGES]):
            link, length = plans.table[plan, LINK] + k, children.lengths[k]
            if not length:
                continue
            begin, held = blocks.edges[blocks.choices[choice, EDGE] + k, ROOM], plans.links[link]
            gain, winner, cost = best_plan(
                shelves, plans.table[held, BLOCK], places, weights, begin, length, signed(0), scores
            )
            for entry in range(at(begin), at(begin + length)):
                gain -= weights[entry] * plans.values[at(plans.table[held, FIRST] + places[entry])]
            if gain > least_gains[link] * children.masses[k]:
                plans.links[link] = winner
            work += cost
        if work > allowed:
            break
    return work
