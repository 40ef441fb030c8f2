"""The upper bound: Q at the nodes, carried to any other belief by convexity.

A child is split into shares of a few nodes and a remainder over the corners. Its value is at most
the best, over actions, of the same mixture of their Q. With corners alone this is the fast informed
bound. Any split gives a valid bound, so the search for a good one may cut any corner it likes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats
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
    Whole,
    expected,
    raised,
    step,
)
from banach.kernels.casts import at
from banach.kernels.jit import helper, kernel, subroutine

PAGE = 32
"""Nodes on a page of the index."""

# Columns of `Index.heads`.
NEWEST, FILLED, LISTED = range(3)
# Of `Index.entries`: the node, its two heaviest places, and a bit for each place, modulo 64.
NODE, HEAVIEST, SECOND, SUPPORT = range(4)


class Splits(NamedTuple):
    """How each child is split. Zeros mean corners alone, and the slots from 0 stay so.

    There is one more row than slots, where a new split is tried out.
    """

    slots: Whole
    """Where those of a node's edges begin."""
    nodes: NDArray[np.int32]
    shares: Floats
    spills: Floats
    """If positive: the first node is the child itself, but for a remainder of at most this mass."""
    tops: Floats
    """For each block: at least 0, and at least any value there."""


class Index(NamedTuple):
    """The nodes of each block that are not corners, as a list of pages, the newest first."""

    heads: Whole
    older: Whole
    entries: Whole
    inverses: Floats
    """Of the two heaviest weights."""
    gains: Floats
    """Page x action x entry: how far Q lies below that of the corners. It may be out of date."""


class Scratch(NamedTuple):
    rest: Floats
    """A dense belief. Zeros between calls."""
    totals: Floats
    """One for each action."""
    values: Floats
    """The bound on each child."""


@subroutine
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


@subroutine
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
    caps: Floats,
    pairs: Whole,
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
        q[node, action] = min(value, caps[node, action])
        done, work = done + 1, work + cost
    return done, work


@helper
def share_of(nodes: Nodes, node: int, rest: Floats, most: float, least: float) -> float:
    """How much of a node fits under a belief. It gives up once that is no more than `least`."""
    first = nodes.table[node, FIRST]
    for k in range(at(first), at(first + nodes.table[node, LENGTH])):
        if rest[nodes.places[k]] < most * nodes.weights[k]:
            most = rest[nodes.places[k]] / nodes.weights[k]
            if most <= least:
                break
    return most


@subroutine
def find_split(
    q: Floats,
    corner: int,
    margin: float,
    nodes: Nodes,
    children: Children,
    first: int,
    length: int,
    index: Index,
    block: int,
    splits: Splits,
    scratch: Scratch,
) -> int:
    """Split a child greedily, into the last slot. Returns the work done."""
    rest, totals, n_actions = scratch.rest, scratch.totals, q.shape[1]
    trial, work = len(splits.spills) - 1, 50 + length * n_actions
    for action in range(n_actions):
        totals[action] = 0.0
    for k in range(at(first), at(first + length)):
        place, weight = children.places[k], children.weights[k]
        # Held back, so that the exact remainder is surely not negative.
        rest[place] = weight * (1 - margin)
        for action in range(at(n_actions)):
            totals[action] += weight * q[at(corner + place), action]
    for term in range(splits.shares.shape[1]):
        splits.shares[trial, term] = 0.0
    gained = 0.0
    for term in range(splits.shares.shape[1]):
        support, mass, lead = 0, 0.0, 0
        for k in range(at(first), at(first + length)):
            place = children.places[k]
            if rest[place] > 1e-9 * children.weights[k]:
                support |= 1 << (place & 63)
                mass += rest[place]
        for action in range(n_actions):
            if totals[action] > totals[lead]:
                lead = action
        drop, share, chosen_page, chosen = 0.02 * gained, 0.0, -1, 0
        page, filled = index.heads[block, NEWEST] if support else -1, index.heads[block, FILLED]
        while page >= 0:
            p, a = at(page), at(lead)
            for k in range(at(filled)):
                most = min(
                    rest[at(index.entries[p, HEAVIEST, k])] * index.inverses[p, 0, k],
                    rest[at(index.entries[p, SECOND, k])] * index.inverses[p, 1, k],
                    mass,
                )
                gain = index.gains[p, a, k]
                if (most * gain > drop) & (index.entries[p, SUPPORT, k] & ~support == 0):
                    most = share_of(nodes, index.entries[p, NODE, k], rest, most, drop / gain)
                    work += 25
                    if most * gain > drop:
                        after = -np.inf
                        for action in range(n_actions):
                            after = max(after, totals[action] - most * index.gains[p, action, k])
                        if totals[lead] - after > drop:
                            drop, share, chosen_page, chosen = totals[lead] - after, most, page, k
            work += filled + 5
            page, filled = index.older[page], PAGE
        if chosen_page < 0:
            break
        node = index.entries[chosen_page, NODE, at(chosen)]
        splits.nodes[trial, term], splits.shares[trial, term] = node, share
        gained += drop
        for action in range(n_actions):
            totals[action] -= share * index.gains[chosen_page, action, at(chosen)]
        begin = nodes.table[node, FIRST]
        for k in range(at(begin), at(begin + nodes.table[node, LENGTH])):
            rest[nodes.places[k]] = max(rest[nodes.places[k]] - share * nodes.weights[k], 0.0)
        work += 3 * length
    for k in range(at(first), at(first + length)):
        rest[children.places[k]] = 0.0
    return work
