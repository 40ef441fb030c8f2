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
    BLOCK,
    CHOICE,
    CORNER,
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
from banach.kernels.casts import at
from banach.kernels.runtime.jit import helper, kernel


class Splits(NamedTuple):
    """How each child is split. Zeros mean corners alone, and the slots from 0 stay so.

    There is one more row than slots, where a new split is tried out.
    """

    slots: Integers
    """Where those of a node's edges begin."""
    nodes: NDArray[np.int32]
    shares: Floats
    spills: Floats
    """If positive: the first node is the child itself, but for a remainder of at most this mass."""
    tops: Floats
    """For each block: at least 0, and at least any value there."""


class Scratch(NamedTuple):
    rest: Floats
    """A dense belief. Zeros between calls."""
    totals: Floats
    """One for each action."""
    values: Floats
    """The bound on each child."""


@helper
def split_value(
    q: Floats,
    corner: int,
    margin: float,
    nodes: Nodes,
    children: Children,
    first: int,
    length: int,
    splits: Splits,
    slot: int,
    scratch: Scratch,
) -> float:
    """The bound that a slot's split gives for a child."""
    rest, totals, n_actions = scratch.rest, scratch.totals, at(q.shape[1])
    for action in range(n_actions):
        totals[action] = 0.0
    for term in range(splits.shares.shape[1]):
        node, share = at(splits.nodes[slot, term]), splits.shares[slot, term]
        if share == 0:
            break
        begin = nodes.table[node, FIRST]
        for k in range(at(begin), at(begin + nodes.table[node, LENGTH])):
            rest[nodes.places[k]] -= share * nodes.weights[k]
        for action in range(n_actions):
            totals[action] += share * q[node, action]
    for k in range(at(first), at(first + length)):
        place, weight = children.places[k], children.weights[k]
        left, doubt, row = weight + rest[place], margin * weight, at(corner + place)
        rest[place] = 0.0  # the nodes' places are all among the child's
        for action in range(n_actions):
            totals[action] += left * q[row, action] + doubt * abs(q[row, action])
    best = -np.inf
    for action in range(n_actions):
        best = max(best, totals[action])
    return best


@helper
def look_ahead(
    q: Floats,
    blocks: Blocks,
    nodes: Nodes,
    node: int,
    action: int,
    children: Children,
    stepped: bool,
    splits: Splits,
    scratch: Scratch,
) -> tuple[float, int]:
    """A bound on Q from the bounds in `q`, rounded up, and the work done."""
    block, margin = nodes.table[node, BLOCK], blocks.margin
    choices, n_actions = blocks.table[block, CHOICE], blocks.n_actions
    edge = blocks.choices[choices + action, EDGE]
    slots = splits.slots[node] + edge - blocks.choices[choices, EDGE]
    onward, work = 0.0, 60 + nodes.table[node, LENGTH]
    for k in range(blocks.choices[choices + action, EDGES]):
        slot, value = slots + k, 0.0
        target = blocks.edges[edge + k, TARGET] + blocks.table[block, SHIFT]
        if splits.spills[slot] > 0:
            value = -np.inf
            for then in range(n_actions):
                value = max(value, q[splits.nodes[slot, 0], then])
            value = splits.shares[slot, 0] * value + splits.spills[slot] * splits.tops[target]
        else:
            if not stepped:
                work += step(blocks, nodes, node, action, children)
                stepped = True
            length = children.lengths[k]
            if length:
                corner, first = blocks.table[target, CORNER], blocks.edges[edge + k, ROOM]
                value = split_value(
                    q, corner, margin, nodes, children, first, length, splits, slot, scratch
                )
                work += 30 + length * (3 + n_actions // 2)
        scratch.values[k] = value
        onward += raised(value, margin)
    rows = blocks.table[block, ROW] + action * blocks.table[block, SIZE]
    now = expected(nodes, node, blocks.rewards[1], rows)
    return raised(now + blocks.discount * onward, margin), work


@kernel
def sweep(
    q: Floats,
    pairs: Integers,
    blocks: Blocks,
    nodes: Nodes,
    children: Children,
    splits: Splits,
    scratch: Scratch,
    allowed: int,
) -> tuple[int, int]:
    """A Gauss-Seidel sweep, until the work allowed is spent. Returns pairs done and work."""
    done, work = 0, 0
    while done < len(pairs) and work < allowed:
        node, action = divmod(pairs[done], blocks.n_actions)
        value, cost = look_ahead(
            q, blocks, nodes, node, action, children, work < 0, splits, scratch
        )
        q[node, action] = value
        done, work = done + 1, work + cost
    return done, work
