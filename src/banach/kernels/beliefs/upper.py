"""The upper bound: Q at the nodes, carried to any other belief by convexity.

A child is split into shares of a few nodes and a remainder over the corners. Its value is at most
the best, over actions, of the same mixture of their Q. With corners alone this is the fast informed
bound. Any split gives a valid bound, so the search for a good one may cut any corner it likes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs.layout import (
    Beliefs,
    Blocks,
    Scratch,
    choice_of,
    entries,
    expected,
    raised,
    step,
)
from banach.kernels.casts import at
from banach.kernels.runtime.jit import helper, light_kernel

TERMS = 8
"""The most nodes in a split."""
TRIAL = -1
"""The slot where a new split is tried out."""


class BeliefGraph(NamedTuple):
    """The nodes, and a *slot* for each of their edges, which says how its child is split.

    Zeros mean corners alone, and the slots from 0 stay so.
    """

    nodes: Beliefs
    q: Floats
    slots: Integers
    """Where each node's begin."""
    parts: NDArray[np.int32]
    """For each slot: the nodes of its split."""
    shares: Floats
    spills: Floats
    """If positive: the first part is the child itself, but for a remainder of at most this mass."""
    tops: Floats
    """For each block: at least 0, and at least any value there."""


@helper
def best_action(q: Floats, node: int) -> int:
    best = 0
    for action in range(q.shape[1]):
        if q[node, action] > q[node, best]:
            best = action
    return best


@helper
def corner_values(q: Floats, corner: int, beliefs: Beliefs, which: int, totals: Floats) -> None:
    """For each action: the bound at a belief from its block's corners alone."""
    for action in range(len(totals)):
        totals[action] = 0.0
    for k in entries(beliefs.table[which]):
        weight, row = beliefs.weights[k], at(corner + beliefs.places[k])
        for action in range(at(len(totals))):
            totals[action] += weight * q[row, action]


@helper
def split_value(
    blocks: Blocks, graph: BeliefGraph, slot: int, branch: int, scratch: Scratch
) -> float:
    """The bound that a slot's split gives for the child on an edge."""
    q, nodes, children = graph.q, graph.nodes, scratch.children
    rest, totals, n_actions = scratch.dense, scratch.totals, at(q.shape[1])
    for action in range(n_actions):
        totals[action] = 0.0
    for term in range(graph.shares.shape[1]):
        node, share = at(graph.parts[slot, term]), graph.shares[slot, term]
        if share == 0:
            break
        for k in entries(nodes.table[node]):
            rest[nodes.places[k]] -= share * nodes.weights[k]
        for action in range(n_actions):
            totals[action] += share * q[node, action]
    corner = blocks.table[children.table[branch].block].corner
    for k in entries(children.table[branch]):
        place, weight = children.places[k], children.weights[k]
        left, doubt, row = weight + rest[place], blocks.margin * weight, at(corner + place)
        rest[place] = 0.0  # the nodes' places are all among the child's
        for action in range(n_actions):
            totals[action] += left * q[row, action] + doubt * abs(q[row, action])
    best = -np.inf
    for action in range(n_actions):
        best = max(best, totals[action])
    return best


@helper
def look_ahead(
    blocks: Blocks, graph: BeliefGraph, node: int, action: int, stepped: bool, scratch: Scratch
) -> tuple[float, int]:
    """A bound on Q from the graph's bounds, rounded up, and the work done."""
    nodes, block = graph.nodes, graph.nodes.table[node].block
    choice, onward, work = choice_of(blocks, block, action), 0.0, 60 + nodes.table[node].length
    slots = graph.slots[node] + choice.slot
    for k in range(choice.n_edges):
        slot, value = slots + k, 0.0
        if graph.spills[slot] > 0:
            top = graph.tops[blocks.edges[choice.edge + k].target + blocks.table[block].shift]
            value = -np.inf
            for then in range(blocks.n_actions):
                value = max(value, graph.q[graph.parts[slot, 0], then])
            value = graph.shares[slot, 0] * value + graph.spills[slot] * top
        else:
            if not stepped:
                work += step(blocks, nodes, node, action, scratch)
                stepped = True
            length = scratch.children.table[k].length
            if length:
                value = split_value(blocks, graph, slot, k, scratch)
                work += 30 + length * (3 + blocks.n_actions // 2)
        scratch.bounds[k] = value
        onward += raised(value, blocks.margin)
    now = expected(nodes, node, blocks.rewards[1], choice.row)
    return raised(now + blocks.discount * onward, blocks.margin), work


@light_kernel
def sweep(
    blocks: Blocks, graph: BeliefGraph, pairs: Integers, scratch: Scratch, allowed: int
) -> tuple[int, int]:
    """A Gauss-Seidel sweep, until the work allowed is spent. Returns pairs done and work."""
    done, work = 0, 0
    while done < len(pairs) and work < allowed:
        node, action = divmod(pairs[done], blocks.n_actions)
        graph.q[node, action], cost = look_ahead(blocks, graph, node, action, work < 0, scratch)
        done, work = done + 1, work + cost
    return done, work
