"""Walks from the start that add beliefs where the bounds are furthest apart."""

from typing import NamedTuple

import numpy as np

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
    SHIFT,
    SIZE,
    TARGET,
    Blocks,
    Children,
    Nodes,
    step,
)
from banach.kernels.beliefs.lower import ACTION, Shelves, best_plan
from banach.kernels.beliefs.splits import (
    FILLED,
    HEAVIEST,
    LISTED,
    NEWEST,
    NODE,
    PAGE,
    SECOND,
    SUPPORT,
    LinearProgram,
    NodeIndex,
    find_split,
    share_of,
)
from banach.kernels.beliefs.upper import Scratch, Splits, look_ahead, split_value
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, kernel, subroutine
from banach.kernels.sampling.draws import random_word

# Entries of `BeliefGraph.counts`.
NODES, ENTRIES, SLOTS, PAGES, DRAWS, WALKED, WORK, DETOUR, TURN = range(9)
# Columns of `BeliefGraph.notes`: the node's key, and the next node in its bucket.
KEY, NEXT = range(2)
# Of the trail.
AT, TAKEN, BRANCH = range(3)


class BeliefGraph(NamedTuple):
    q: Floats
    scanned: Integers
    """For each node and action: 0, or 1 more than the nodes listed when its splits were made."""
    notes: Integers
    listings: Integers
    """Each node's position in the index, or 0."""
    buckets: Integers
    floors: Floats
    """For each slot: a lower bound on its child."""
    seen: Integers
    """The birth of the latest plan that went into that."""
    counts: Integers


class WalkRules(NamedTuple):
    """How to walk."""

    gap: float
    """Go on while a belief's gap, discounted, exceeds a share of this."""
    cutoff: float
    """A chance too small to matter."""
    on_policy: float
    """The share of walks that follow the lower bound's policy."""
    depth: float
    """Walks turn back after at least this many steps, and now and then after far more."""
    horizon: float
    """The steps in all, or infinity. The share of the gap that is allowed falls with those left."""
    detours: float
    """The share of walks that begin at a node which some child was split into."""


@helper
def _draw(counts: Integers) -> float:
    counts[DRAWS] += 1
    return (random_word(at(1), counts[DRAWS]) >> at(11)) * 2.0**-53


@helper
def _best_action(q: Floats, node: int) -> int:
    best = 0
    for action in range(q.shape[1]):
        if q[node, action] > q[node, best]:
            best = action
    return best


@subroutine
def _regain(
    table: Integers, nodes: Nodes, node: int, graph: BeliefGraph, gains: Floats, sums: Floats
) -> None:
    """Note in the index how far a node's Q lies below that of its corners."""
    q, first = graph.q, nodes.table[node, FIRST]
    corner, n_actions = table[nodes.table[node, BLOCK], CORNER], at(q.shape[1])
    for action in range(n_actions):
        sums[action] = 0.0
    for k in range(at(first), at(first + nodes.table[node, LENGTH])):
        for action in range(n_actions):
            sums[action] += nodes.weights[k] * q[at(corner + nodes.places[k]), action]
    listing = graph.listings[node]
    if listing:
        for action in range(n_actions):
            gains[listing // PAGE, action, listing % PAGE] = sums[action] - q[node, action]
    graph.counts[WORK] += 20 + nodes.table[node, LENGTH] * q.shape[1] // 2


@kernel
def regain(
    table: Integers,
    nodes: Nodes,
    first: int,
    last: int,
    graph: BeliefGraph,
    gains: Floats,
    sums: Floats,
) -> None:
    for node in range(first, last):
        _regain(table, nodes, node, graph, gains, sums)


@subroutine
def _node_for(
    children: Children,
    first: int,
    length: int,
    mass: float,
    block: int,
    corner: int,
    cutoff: float,
    nodes: Nodes,
    graph: BeliefGraph,
    index: NodeIndex,
) -> int:
    """The node that stands for a child, without its least chances. A new one has no bound yet."""
    counts, begin = graph.counts, graph.counts[ENTRIES]
    places, weights, end, kept = nodes.places, nodes.weights, begin, 0.0
    for k in range(first, first + length):
        if children.weights[k] > cutoff * mass / length:
            places[end], weights[end] = children.places[k], children.weights[k]
            kept += children.weights[k]
            end += 1
    if end == begin + 1:
        return signed(corner + places[begin])
    key, support = at(block), 0
    for k in range(begin, end):
        weights[k] /= kept
        key += random_word(at(places[k]), signed(np.log(weights[k]) * 2.0**34 - 0.5))
        support |= 1 << (places[k] & 63)
    bucket = signed(key >> at(1)) % len(graph.buckets)
    counts[WORK] += 20 * length
    node = graph.buckets[bucket]
    while node:
        if graph.notes[node, KEY] == signed(key >> at(1)) and nodes.table[node, BLOCK] == block:
            return signed(node)
        node = graph.notes[node, NEXT]

    stride = 1
    while stride < (end - begin) // 3:
        stride = 3 * stride + 1
    while stride:  # Shell's sort: it compiles far sooner than NumPy's
        for k in range(begin + stride, end):
            place, weight, into = places[k], weights[k], k
            while into >= begin + stride and weights[at(into - stride)] < weight:
                places[at(into)] = places[at(into - stride)]
                weights[at(into)] = weights[at(into - stride)]
                into -= stride
            places[at(into)], weights[at(into)] = place, weight
        stride //= 3

    node, heads = counts[NODES], index.heads
    nodes.table[node, BLOCK], nodes.table[node, FIRST] = block, begin
    nodes.table[node, LENGTH], counts[ENTRIES], counts[NODES] = end - begin, end, node + 1
    graph.notes[node, KEY], graph.notes[node, NEXT] = signed(key >> at(1)), graph.buckets[bucket]
    graph.buckets[bucket] = node
    if heads[block, NEWEST] < 0 or heads[block, FILLED] == PAGE:
        index.older[counts[PAGES]] = heads[block, NEWEST]
        heads[block, NEWEST], heads[block, FILLED] = counts[PAGES], 0
        counts[PAGES] += 1
    page, k = heads[block, NEWEST], heads[block, FILLED]
    index.entries[page, NODE, k], index.entries[page, SUPPORT, k] = node, support
    index.entries[page, HEAVIEST, k], index.inverses[page, 0, k] = places[begin], 1 / weights[begin]
    index.entries[page, SECOND, k] = places[begin + 1]
    index.inverses[page, 1, k] = 1 / weights[begin + 1]
    graph.listings[node] = page * PAGE + k
    heads[block, FILLED] += 1
    heads[block, LISTED] += 1
    for action in range(graph.q.shape[1]):
        graph.q[node, action] = np.inf
    counts[WORK] += 30 * length
    return signed(node)


@subroutine
def _improve(
    blocks: Blocks,
    nodes: Nodes,
    node: int,
    action: int,
    branch: int,
    child: int,
    graph: BeliefGraph,
    index: NodeIndex,
    splits: Splits,
    children: Children,
    scratch: Scratch,
    program: LinearProgram,
) -> None:
    """Lower one Q. If `branch` is an edge, try the node `child` for it; split stale edges anew."""
    q, block, margin = graph.q, nodes.table[node, BLOCK], blocks.margin
    choices, rest, trial = blocks.table[block, CHOICE], scratch.rest, len(splits.spills) - 1
    edge, count = blocks.choices[choices + action, EDGE], blocks.choices[choices + action, EDGES]
    slots, listed = splits.slots[node] + edge - blocks.choices[choices, EDGE], 1
    work = step(blocks, nodes, node, action, children)
    for k in range(count):
        listed += index.heads[blocks.edges[edge + k, TARGET] + blocks.table[block, SHIFT], LISTED]
    stale = listed > graph.scanned[node, action] * 1.1
    if stale:
        graph.scanned[node, action] = listed
    for k in range(count):
        slot, first, length = slots + k, blocks.edges[edge + k, ROOM], children.lengths[k]
        target = blocks.edges[edge + k, TARGET] + blocks.table[block, SHIFT]
        corner, mass = blocks.table[target, CORNER], children.masses[k]
        for linking in range(0 if stale else 1, 2 if k == branch else 1):
            if length < 2 or splits.spills[slot] > 0:
                break
            if linking:
                for entry in range(first, first + length):
                    rest[children.places[entry]] = children.weights[entry] * (1 - margin)
                for term in range(splits.shares.shape[1]):
                    splits.shares[trial, term] = 0.0
                splits.nodes[trial, 0] = child
                splits.shares[trial, 0] = share_of(nodes, child, rest, mass, 0.0)
                for entry in range(first, first + length):
                    rest[children.places[entry]] = 0.0
            else:
                work += find_split(
                    q,
                    corner,
                    margin,
                    nodes,
                    children,
                    first,
                    length,
                    index,
                    target,
                    graph.listings,
                    splits,
                    slot,
                    rest,
                    scratch.totals,
                    program,
                )
            if splits.shares[trial, 0] == 0:
                continue
            new = split_value(
                q, corner, margin, nodes, children, first, length, splits, trial, scratch
            )
            old = split_value(
                q, corner, margin, nodes, children, first, length, splits, slot, scratch
            )
            work += 60 + length * (6 + q.shape[1])
            if new < old:
                for term in range(splits.shares.shape[1]):
                    splits.nodes[slot, term] = splits.nodes[trial, term]
                    splits.shares[slot, term] = splits.shares[trial, term]
                spill = mass * (1 + margin) - splits.shares[slot, 0]
                if spill < 4 * margin * mass:
                    splits.spills[slot] = spill
    value, cost = look_ahead(q, blocks, nodes, node, action, children, work > 0, splits, scratch)
    q[node, action] = min(q[node, action], value)
    graph.counts[WORK] += work + cost


@helper
def _has_room(
    n_edges: int, nodes: Nodes, graph: BeliefGraph, index: NodeIndex, children: Children
) -> bool:
    counts = graph.counts
    return bool(
        counts[NODES] < len(graph.q)
        and counts[PAGES] < len(index.older)
        and counts[SLOTS] + n_edges < len(graph.floors)
        and counts[ENTRIES] + len(children.ahead) <= len(nodes.places)
    )


@kernel
def explore(
    blocks: Blocks,
    nodes: Nodes,
    root: int,
    revisiting: bool,
    rules: WalkRules,
    graph: BeliefGraph,
    index: NodeIndex,
    splits: Splits,
    shelves: Shelves,
    plans: Integers,
    clock: int,
    children: Children,
    scratch: Scratch,
    program: LinearProgram,
    scores: Floats,
    trail: Integers,
    walked: Integers,
    allowed: int,
    patience: int,
) -> None:
    """Walk until the work allowed is spent; a walk turns back after `patience`.

    The nodes of each walk are added to `walked`, deepest first. If `revisiting`, each node in turn
    is improved, and there is no walk.
    """
    q, counts, roomy = graph.q, graph.counts, True
    while counts[WORK] < allowed and roomy and counts[WALKED] + len(trail) <= len(walked):
        node, on_policy, began = root, _draw(counts) < rules.on_policy, counts[WORK]
        enough = rules.gap * (0.1 + 0.8 * _draw(counts))
        if counts[DETOUR] >= 0 and not on_policy and _draw(counts) < rules.detours:
            node = counts[DETOUR]
        detour, depth, descending, stake, weight = node != root, 0, True, 0.0, 1.0
        counts[DETOUR], deepest = -1, min(rules.depth / _draw(counts), len(trail))
        if revisiting:
            # No step leads to the start's block, so its corners are never needed.
            node, on_policy, deepest = max(counts[TURN], blocks.table[0, SIZE]), False, 0.0
            counts[TURN] = (node + 1) % counts[NODES]
        while depth >= 0:
            action, branch, child = -1, -1, signed(0)
            if not descending:
                child, node = node, trail[depth, AT]
                action, branch = trail[depth, TAKEN], trail[depth, BRANCH]
            block = nodes.table[node, BLOCK]
            choices = blocks.table[block, CHOICE]
            base = blocks.choices[choices, EDGE]
            if descending:
                n_edges = blocks.choices[choices + blocks.n_actions, EDGE] - base
                if splits.slots[node] == 0:
                    splits.slots[node] = counts[SLOTS]
                    counts[SLOTS] += n_edges
                    counts[WORK] += 150 * n_edges  # fresh memory is not free
                if q[node, 0] == np.inf:
                    for each in range(blocks.n_actions):
                        q[node, each], work = look_ahead(
                            q, blocks, nodes, node, each, children, depth < 0, splits, scratch
                        )
                        counts[WORK] += work
                action = _best_action(q, node)
            for _ in range(blocks.n_actions + 1):
                _improve(
                    blocks,
                    nodes,
                    node,
                    action,
                    branch,
                    child,
                    graph,
                    index,
                    splits,
                    children,
                    scratch,
                    program,
                )
                last, action, branch = action, _best_action(q, node), -1
                if action == last:
                    break
            if descending and on_policy:
                first, length = nodes.table[node, FIRST], nodes.table[node, LENGTH]
                _, plan, work = best_plan(
                    shelves, block, nodes.places, nodes.weights, first, length, signed(0), scores
                )
                counts[WORK] += work
                if _draw(counts) > 0.1:
                    action = plans[plan, ACTION]
            if descending and action != last:
                _improve(
                    blocks,
                    nodes,
                    node,
                    action,
                    branch,
                    child,
                    graph,
                    index,
                    splits,
                    children,
                    scratch,
                    program,
                )
            _regain(blocks.table, nodes, node, graph, index.gains, scratch.totals)
            if revisiting:
                roomy = _has_room(
                    len(children.masses) * blocks.n_actions, nodes, graph, index, children
                )
                break
            if not descending:
                if not detour:
                    walked[counts[WALKED]] = node
                    counts[WALKED] += 1
                depth -= 1
                continue

            enough *= (1 - 1 / (rules.horizon - depth)) / blocks.discount
            edge, total = blocks.choices[choices + action, EDGE], 0.0
            for k in range(blocks.choices[choices + action, EDGES]):
                slot, first = splits.slots[node] + edge + k - base, blocks.edges[edge + k, ROOM]
                length = children.lengths[k]
                if length:
                    target = blocks.edges[edge + k, TARGET] + blocks.table[block, SHIFT]
                    seen = graph.seen[slot]
                    floor, _, work = best_plan(
                        shelves,
                        target,
                        children.places,
                        children.weights,
                        first,
                        length,
                        seen,
                        scores,
                    )
                    graph.floors[slot] = max(floor, graph.floors[slot]) if seen else floor
                    graph.seen[slot] = clock
                    counts[WORK] += work
                    excess = scratch.values[k] - graph.floors[slot] - enough * children.masses[k]
                    if excess > 0:
                        total += excess
                        if _draw(counts) * total <= excess:
                            branch = k
            trail[depth, AT], trail[depth, TAKEN], trail[depth, BRANCH] = node, action, branch
            roomy = _has_room(
                len(children.masses) * blocks.n_actions, nodes, graph, index, children
            )
            if branch < 0 or not roomy or depth + 1 >= deepest or counts[WORK] > began + patience:
                trail[depth, BRANCH], descending = -1, False
                continue

            slot, first = (
                splits.slots[node] + edge + branch - base,
                blocks.edges[edge + branch, ROOM],
            )
            target = blocks.edges[edge + branch, TARGET] + blocks.table[block, SHIFT]
            length, mass = children.lengths[branch], children.masses[branch]
            corner, share = blocks.table[target, CORNER], splits.shares[slot, 0]
            if share >= (1 - rules.cutoff) * mass:
                node = signed(splits.nodes[slot, 0])
            else:
                # The bound here rests on other nodes. Keep one of those met, for a detour.
                stake += weight
                if _draw(counts) * stake <= weight:
                    counts[DETOUR] = _support(
                        nodes,
                        children,
                        first,
                        length,
                        mass,
                        corner,
                        splits,
                        slot,
                        scratch.rest,
                        _draw(counts),
                    )
                weight *= 0.5
                node = _node_for(
                    children, first, length, mass, target, corner, rules.cutoff, nodes, graph, index
                )
            depth += 1


@subroutine
def _support(
    nodes: Nodes,
    children: Children,
    first: int,
    length: int,
    mass: float,
    corner: int,
    splits: Splits,
    slot: int,
    rest: Floats,
    draw: float,
) -> int:
    """One of the nodes or corners that a child is split into, drawn by its share."""
    left, chosen = draw * mass, -1
    for term in range(splits.shares.shape[1]):
        node, share = splits.nodes[slot, term], splits.shares[slot, term]
        if share == 0:
            break
        left -= share
        if left < 0 and chosen < 0:
            chosen = node
        begin = nodes.table[node, FIRST]
        for k in range(begin, begin + nodes.table[node, LENGTH]):
            rest[nodes.places[k]] -= share * nodes.weights[k]
    for k in range(first, first + length):
        left -= children.weights[k] + rest[children.places[k]]
        rest[children.places[k]] = 0.0
        if left < 0 and chosen < 0:
            chosen = corner + children.places[k]
    return chosen
