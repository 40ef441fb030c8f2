"""Walks from the start that add beliefs where the bounds are furthest apart."""

from typing import Any, NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs import layout, upper
from banach.kernels.beliefs.layout import Beliefs, Blocks, Records, Scratch, entries, record
from banach.kernels.beliefs.lower import Shelves, best_plan, catch_up
from banach.kernels.beliefs.splits import PAGE, LinearProgram, NodeIndex, find_split, share_of
from banach.kernels.beliefs.upper import TERMS, TRIAL, BeliefGraph, best_action, split_value
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, light_kernel, subroutine
from banach.kernels.sampling.draws import random_word

COUNTS = record("nodes entries slots pages walked draws work detour turn")
"""`detour` is a node where the next walk may begin, or -1. `turn` is the next one to revisit."""
HASH = record("key next")
STEP = record("node action branch")

_STALE_GROWTH = 1.1
"""Splits are made anew when the nodes to choose from have grown by this factor."""
_OFF_POLICY = 0.1
"""The share of steps at which a walk leaves the lower bound's policy."""


class Walker(NamedTuple):
    """What only the walks need."""

    scanned: Integers
    """For each node and action: 0, or 1 more than the nodes listed when its splits were made."""
    hashes: Records
    """For each node: its key, and the next node in its bucket."""
    buckets: Integers
    floors: Records
    """For each slot: the best plan found at its child."""
    trail: Records
    walked: Integers
    counts: Any


class LowerView(NamedTuple):
    """The lower bound, as it was when a round began."""

    shelves: Shelves
    plans: Records
    clock: int


class WalkRules(NamedTuple):
    gap: float = 0.0
    """Go on while a belief's gap, discounted, exceeds a share of this."""
    cutoff: float = 0.0
    """A chance too small to matter."""
    on_policy: float = 0.0
    """The share of walks that follow the lower bound's policy."""
    detours: float = 0.0
    """The share of walks that begin at a node which some child was split into."""
    depth: float = np.inf
    """Walks turn back after at least this many steps, and now and then after far more."""
    horizon: float = np.inf
    """The steps in all. The share of the gap that is allowed falls with those left."""
    revisiting: bool = False
    """Instead of walking, improve each node in turn."""
    patience: int = 100_000_000
    """The work after which a walk turns back."""


@helper
def _draw(counts: Any) -> float:
    counts.draws += 1
    return (random_word(at(1), counts.draws) >> at(11)) * 2.0**-53


@subroutine
def _list_gains(
    blocks: Records, nodes: Beliefs, q: Floats, index: NodeIndex, node: int, totals: Floats
) -> int:
    """Note in the index how far a node's Q lies below that of its corners. Returns the work."""
    listing = index.listings[node]
    if listing:
        upper.corner_values(q, blocks[nodes.table[node].block].corner, nodes, node, totals)
        for action in range(len(totals)):
            index.gains[listing // PAGE, action, listing % PAGE] = totals[action] - q[node, action]
    return signed(20 + nodes.table[node].length * len(totals) // 2)


@light_kernel
def list_gains(
    blocks: Records, graph: BeliefGraph, index: NodeIndex, first: int, last: int, totals: Floats
) -> int:
    work = 0
    for node in range(first, last):
        work += _list_gains(blocks, graph.nodes, graph.q, index, node, totals)
    return work


@helper
def _sort_heaviest_first(nodes: Beliefs, begin: int, end: int) -> None:
    """Shell's sort: it compiles far sooner than NumPy's."""
    places, weights, stride = nodes.places, nodes.weights, 1
    while stride < (end - begin) // 3:
        stride = 3 * stride + 1
    while stride:
        for k in range(begin + stride, end):
            place, weight, into = places[k], weights[k], k
            while into >= begin + stride and weights[at(into - stride)] < weight:
                places[at(into)] = places[at(into - stride)]
                weights[at(into)] = weights[at(into - stride)]
                into -= stride
            places[at(into)], weights[at(into)] = place, weight
        stride //= 3


@subroutine
def _node_for(
    children: Beliefs,
    branch: int,
    corner: int,
    cutoff: float,
    graph: BeliefGraph,
    index: NodeIndex,
    walker: Walker,
) -> int:
    """The node that stands for a child, without its least chances. A new one has no bound yet."""
    child, nodes, counts = children.table[branch], graph.nodes, walker.counts
    places, weights, begin = nodes.places, nodes.weights, counts.entries
    end, kept, least = begin, 0.0, cutoff * child.mass / child.length
    for k in entries(child):
        if children.weights[k] > least:
            places[end], weights[end] = children.places[k], children.weights[k]
            kept += children.weights[k]
            end += 1
    if end == begin + 1:
        return signed(corner + places[begin])
    word, support = at(child.block), 0
    for k in range(begin, end):
        weights[k] /= kept
        word += random_word(at(places[k]), signed(np.log(weights[k]) * 2.0**34 - 0.5))
        support |= 1 << (places[k] & 63)
    key = signed(word >> at(1))
    bucket = key % len(walker.buckets)
    counts.work += 20 * child.length
    node = walker.buckets[bucket]
    while node:
        if walker.hashes[node].key == key and nodes.table[node].block == child.block:
            return signed(node)
        node = walker.hashes[node].next

    _sort_heaviest_first(nodes, begin, end)
    node, new, head = counts.nodes, nodes.table[counts.nodes], index.heads[child.block]
    new.block, new.first, new.length = child.block, begin, end - begin
    counts.entries, counts.nodes = end, node + 1
    walker.hashes[node].key, walker.hashes[node].next = key, walker.buckets[bucket]
    walker.buckets[bucket] = node
    if head.newest < 0 or head.filled == PAGE:
        index.older[counts.pages] = head.newest
        head.newest, head.filled = counts.pages, 0
        counts.pages += 1
    listing = index.pages[head.newest, head.filled]
    listing.node, listing.support = node, support
    listing.heaviest, listing.heaviest_inverse = places[begin], 1 / weights[begin]
    listing.second, listing.second_inverse = places[begin + 1], 1 / weights[begin + 1]
    index.listings[node] = head.newest * PAGE + head.filled
    head.filled += 1
    head.listed += 1
    for action in range(graph.q.shape[1]):
        graph.q[node, action] = np.inf
    counts.work += 30 * child.length
    return signed(node)


@helper
def _split_into(
    graph: BeliefGraph, node: int, branch: int, margin: float, scratch: Scratch
) -> None:
    """Split an edge's child into one node, in the trial slot."""
    children, dense, child = scratch.children, scratch.dense, scratch.children.table[branch]
    for k in entries(child):
        dense[children.places[k]] = children.weights[k] * (1 - margin)
    for term in range(TERMS):
        graph.shares[TRIAL, term] = 0.0
    graph.parts[TRIAL, 0] = node
    graph.shares[TRIAL, 0] = share_of(graph.nodes, node, dense, child.mass, 0.0)
    for k in entries(child):
        dense[children.places[k]] = 0.0


@subroutine
def _improve(
    blocks: Blocks,
    graph: BeliefGraph,
    index: NodeIndex,
    scanned: Integers,
    at_step: Any,
    successor: int,
    program: LinearProgram,
    scratch: Scratch,
) -> int:
    """Lower a step's Q: split stale edges anew, and try `successor` for its branch, if it has one.

    Returns the work done.
    """
    node, action, margin = at_step.node, at_step.action, blocks.margin
    choice = layout.choice_of(blocks, graph.nodes.table[node].block, action)
    work, listed = layout.step(blocks, graph.nodes, node, action, scratch), 1
    for k in range(choice.n_edges):
        listed += index.heads[scratch.children.table[k].block].listed
    stale = listed > scanned[node, action] * _STALE_GROWTH
    if stale:
        scanned[node, action] = listed
    for k in range(choice.n_edges):
        slot, child = graph.slots[node] + choice.slot + k, scratch.children.table[k]
        for linking in range(0 if stale else 1, 2 if k == at_step.branch else 1):
            if child.length < 2 or graph.spills[slot] > 0:
                break
            if linking:
                _split_into(graph, successor, k, margin, scratch)
            else:
                work += find_split(blocks, graph, index, slot, k, program, scratch)
            if graph.shares[TRIAL, 0] == 0:
                continue
            work += 60 + child.length * (6 + blocks.n_actions)
            new = split_value(blocks, graph, signed(TRIAL), k, scratch)
            if new < split_value(blocks, graph, slot, k, scratch):
                for term in range(TERMS):
                    graph.parts[slot, term] = graph.parts[TRIAL, term]
                    graph.shares[slot, term] = graph.shares[TRIAL, term]
                spill = child.mass * (1 + margin) - graph.shares[slot, 0]
                if spill < 4 * margin * child.mass:
                    graph.spills[slot] = spill
    value, cost = upper.look_ahead(blocks, graph, node, action, work > 0, scratch)
    graph.q[node, action] = min(graph.q[node, action], value)
    return signed(work + cost)


@subroutine
def _drawn_part(
    graph: BeliefGraph, slot: int, branch: int, corner: int, draw: float, scratch: Scratch
) -> int:
    """One of the nodes or corners that a child is split into, drawn by its share."""
    nodes, children, rest = graph.nodes, scratch.children, scratch.dense
    left, chosen = draw * children.table[branch].mass, -1
    for term in range(TERMS):
        node, share = graph.parts[slot, term], graph.shares[slot, term]
        if share == 0:
            break
        left -= share
        if left < 0 and chosen < 0:
            chosen = node
        for k in entries(nodes.table[node]):
            rest[nodes.places[k]] -= share * nodes.weights[k]
    for k in entries(children.table[branch]):
        left -= children.weights[k] + rest[children.places[k]]
        rest[children.places[k]] = 0.0
        if left < 0 and chosen < 0:
            chosen = corner + children.places[k]
    return chosen


@subroutine
def _drawn_branch(
    walker: Walker, slots: int, n_edges: int, enough: float, lower: LowerView, scratch: Scratch
) -> int:
    """An edge, drawn by how far its child's gap exceeds `enough`; or -1 if none does."""
    children, counts, total, branch = scratch.children, walker.counts, 0.0, -1
    for k in range(n_edges):
        if children.table[k].length:
            floor = walker.floors[slots + k]
            counts.work += catch_up(floor, lower.shelves, children, k, lower.clock, scratch.scores)
            excess = scratch.bounds[k] - floor.worth - enough * children.table[k].mass
            if excess > 0:
                total += excess
                if _draw(counts) * total <= excess:
                    branch = k
    return branch


@light_kernel
def explore(
    blocks: Blocks,
    graph: BeliefGraph,
    index: NodeIndex,
    walker: Walker,
    root: int,
    rules: WalkRules,
    lower: LowerView,
    program: LinearProgram,
    scratch: Scratch,
    allowed: int,
) -> None:
    """Walk until the work or the room runs out. Each walk's nodes are noted, deepest first."""
    nodes, q, trail, counts, roomy = graph.nodes, graph.q, walker.trail, walker.counts, True
    children, scanned = scratch.children, walker.scanned
    while counts.work < allowed and roomy and counts.walked + len(trail) <= len(walker.walked):
        node, on_policy, began = root, _draw(counts) < rules.on_policy, counts.work
        enough = rules.gap * (0.1 + 0.8 * _draw(counts))
        if counts.detour >= 0 and not on_policy and _draw(counts) < rules.detours:
            node = counts.detour
        detour, depth, descending, stake, weight = node != root, 0, True, 0.0, 1.0
        counts.detour, deepest = -1, min(rules.depth / _draw(counts), len(trail))
        if rules.revisiting:
            # No step leads to the start's block, so its corners are never needed.
            node, on_policy = max(counts.turn, blocks.table[0].n_states), False
            counts.turn = (node + 1) % counts.nodes
        while depth >= 0:
            here, successor = trail[depth], node
            node = node if descending else here.node
            block = nodes.table[node].block
            if descending:
                if graph.slots[node] == 0:
                    graph.slots[node] = counts.slots
                    counts.slots += blocks.table[block].n_edges
                    counts.work += 150 * blocks.table[block].n_edges  # fresh memory is not free
                for each in range(blocks.n_actions if q[node, 0] == np.inf else 0):
                    value, work = upper.look_ahead(blocks, graph, node, each, depth < 0, scratch)
                    q[node, each], counts.work = value, counts.work + work
                here.node, here.action, here.branch = node, best_action(q, node), -1
            for _ in range(blocks.n_actions + 1):  # until the best action stays the best
                work = _improve(blocks, graph, index, scanned, here, successor, program, scratch)
                counts.work += work
                last, here.action, here.branch = here.action, best_action(q, node), -1
                if here.action == last:
                    break
            if descending and on_policy:
                _, plan, work = best_plan(lower.shelves, nodes, node, signed(0), scratch.scores)
                counts.work += work
                if _draw(counts) > _OFF_POLICY:
                    here.action = lower.plans[plan].action
            if descending and here.action != last:
                work = _improve(blocks, graph, index, scanned, here, successor, program, scratch)
                counts.work += work
            counts.work += _list_gains(blocks.table, nodes, q, index, node, scratch.totals)
            if not descending:
                if not detour:
                    walker.walked[counts.walked] = node
                    counts.walked += 1
                depth -= 1
                continue
            roomy = (
                counts.nodes < len(q)
                and counts.pages < len(index.older)
                and counts.slots + len(children.table) * blocks.n_actions < len(graph.spills)
                and counts.entries + len(scratch.dense) <= len(nodes.places)
            )
            if rules.revisiting:
                break

            enough *= (1 - 1 / (rules.horizon - depth)) / blocks.discount
            choice = layout.choice_of(blocks, block, here.action)
            slots = graph.slots[node] + choice.slot
            branch = _drawn_branch(walker, slots, choice.n_edges, enough, lower, scratch)
            tired = depth + 1 >= deepest or counts.work > began + rules.patience
            if branch < 0 or tired or not roomy:
                descending = False
                continue
            here.branch, depth, slot, child = (
                branch,
                depth + 1,
                slots + branch,
                children.table[branch],
            )
            if graph.shares[slot, 0] >= (1 - rules.cutoff) * child.mass:
                node = signed(graph.parts[slot, 0])
                continue
            # The bound here rests on other nodes. Keep one of those met, for a detour.
            corner, stake = blocks.table[child.block].corner, stake + weight
            if _draw(counts) * stake <= weight:
                counts.detour = _drawn_part(graph, slot, branch, corner, _draw(counts), scratch)
            weight *= 0.5
            node = _node_for(children, branch, corner, rules.cutoff, graph, index, walker)
