"""Following a policy graph forwards: how much chance reaches each plan, and in which states.

`beliefs` has one for each plan, whose weights are laid out as the plans' values are.
"""

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs import layout
from banach.kernels.beliefs.layout import choice_of, entries, expected, step
from banach.kernels.beliefs.lower import Plans, Shelves, best_plan
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import light_kernel

_LEAST_INFLOW = 1e-3


@light_kernel
def follow(
    blocks: layout.Blocks,
    plans: Plans,
    beliefs: layout.Beliefs,
    start: Floats,
    start_plan: int,
    visits: Floats,
    scratch: layout.Scratch,
    sweeps: int,
    allowed: int,
) -> int:
    """Move the weight that waits at each plan along its links, and count it in `visits`.

    Episodes that end begin again, and a few more always do. Returns the work done.
    """
    work, waiting, children = 0, beliefs.weights, scratch.children
    while sweeps and work < allowed:
        sweeps, inflow = sweeps - 1, max(1 - waiting.sum(), _LEAST_INFLOW)
        for place in range(len(start)):
            waiting[plans.table[start_plan].first + place] += inflow * start[place]
        work += 2 * len(waiting)
        for number in range(len(beliefs.table) - 1, -1, -1):  # most links lead to older plans
            plan, mass = plans.table[number], 0.0
            for cell in entries(beliefs.table[number]):
                mass += waiting[cell]
            if mass == 0:
                continue
            work += step(blocks, beliefs, number, plan.action, scratch)
            for cell in entries(beliefs.table[number]):
                visits[cell] += waiting[cell]
                waiting[cell] = 0.0
            for k in range(choice_of(blocks, plan.block, plan.action).n_edges):
                onward = plans.table[plans.links[plan.link + k]].first
                for entry in entries(children.table[k]):
                    waiting[at(onward + children.places[entry])] += children.weights[entry]
    return work


@light_kernel
def relink(
    blocks: layout.Blocks,
    plans: Plans,
    beliefs: layout.Beliefs,
    order: Integers,
    least_gains: Floats,
    shelves: Shelves,
    scratch: layout.Scratch,
    allowed: int,
) -> int:
    """Turn each link to the best plan for the belief that takes it, if that gains enough."""
    work, children = 0, scratch.children
    for number in order:
        plan = plans.table[number]
        work += step(blocks, beliefs, number, plan.action, scratch)
        for k in range(choice_of(blocks, plan.block, plan.action).n_edges):
            link, child = plan.link + k, children.table[k]
            if child.length:
                best, winner, cost = best_plan(shelves, children, k, signed(0), scratch.scores)
                held = expected(children, k, plans.values, plans.table[plans.links[link]].first)
                if best - held > least_gains[link] * child.mass:
                    plans.links[link] = winner
                work += cost
        if work > allowed:
            break
    return work
