"""Choosing how to split a child: a shortlist of the nodes near it, then a small linear program."""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs.layout import Beliefs, Blocks, Records, Scratch, entries, record
from banach.kernels.beliefs.upper import TERMS, TRIAL, BeliefGraph, corner_values
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, subroutine, vector_subroutine

PAGE = 32
"""Nodes on a page of the index."""
SHORTLIST = 16

HEAD = record("newest filled listed")
LISTING = record("node support heaviest second", "heaviest_inverse second_inverse")
"""A node; a bit for each of its places, modulo 64; its two heaviest, and 1 over their weights."""
CANDIDATE = record("listing", "most score")
"""How much of a node fits under the child, and how far that alone would lower the bound."""


class NodeIndex(NamedTuple):
    """The nodes of each block that are not corners, as a list of pages, the newest first."""

    heads: Records
    older: Integers
    pages: Records
    gains: Floats
    """Page x action x entry: how far Q lies below that of the corners. It may be out of date."""
    listings: Integers
    """Each node's position on the pages, or 0."""


class LinearProgram(NamedTuple):
    """Scratch space, with a column for each candidate."""

    candidates: Records
    tableau: Floats
    basis: Integers
    """The variable of each row: a candidate, or -1."""
    columns: Integers
    """Likewise of each column."""
    rows: Integers
    """The row of each place."""


@helper
def share_of(nodes: Beliefs, node: int, dense: Floats, most: float, least: float) -> float:
    """How much of a node fits under a belief. It gives up once that is no more than `least`."""
    for k in entries(nodes.table[node]):
        if dense[nodes.places[k]] < most * nodes.weights[k]:
            most = dense[nodes.places[k]] / nodes.weights[k]
            if most <= least:
                break
    return most


@subroutine
def _shortlist(
    nodes: Beliefs,
    index: NodeIndex,
    block: int,
    dense: Floats,
    support: int,
    mass: float,
    action: int,
    candidates: Records,
) -> tuple[int, int]:
    """List the nodes that would each lower an action's bound most. Returns how many, and work."""
    count, weakest, bar, work = 0, 0, 0.0, 0
    page, filled = index.heads[block].newest, index.heads[block].filled
    while page >= 0:
        for k in range(at(filled)):
            listing, gain = index.pages[at(page), k], index.gains[at(page), at(action), k]
            most = min(
                dense[at(listing.heaviest)] * listing.heaviest_inverse,
                dense[at(listing.second)] * listing.second_inverse,
                mass,
            )
            if (most * gain > bar) & (listing.support & ~support == 0):
                most = share_of(nodes, listing.node, dense, most, bar / gain)
                work += 25
                if most * gain > bar:
                    new = candidates[weakest]
                    new.listing, new.most, new.score = page * PAGE + signed(k), most, most * gain
                    count = weakest = min(count + 1, SHORTLIST)
                    if count == SHORTLIST:
                        weakest = 0
                        for other in range(SHORTLIST):
                            if candidates[other].score < candidates[weakest].score:
                                weakest = other
                        bar = candidates[weakest].score
                    work += 60
        work += 2 * filled + 5
        page, filled = index.older[page], PAGE
    return count, work


@vector_subroutine
def _simplex(tableau: Floats, height: int, width: int, basis: Integers, columns: Integers) -> int:
    """Maximise. The last row has the costs, negated; the last column, the limits. Returns work."""
    goal, limit, work = at(height - 1), at(width - 1), 0
    for _ in range(3 * width):
        entering, leaving, steepest, nearest = -1, -1, -1e-11, np.inf
        for column in range(width - 1):
            if tableau[goal, at(column)] < steepest:
                entering, steepest = column, tableau[goal, at(column)]
        if entering < 0:
            break
        for row in range(height - 1):
            rate = tableau[at(row), at(entering)]
            if rate > 1e-9 and tableau[at(row), limit] < nearest * rate:
                leaving, nearest = row, tableau[at(row), limit] / rate
        if leaving < 0:
            break
        pivot, scratch = 1 / tableau[leaving, entering], at(height)
        tableau[leaving, entering] = 1.0
        for column in range(at(width)):
            tableau[scratch, column] = tableau[at(leaving), column] * pivot
        for row in range(at(height)):
            rate = tableau[row, at(entering)]
            if rate != 0:
                tableau[row, at(entering)] = 0.0
                for column in range(at(width)):
                    tableau[row, column] -= rate * tableau[scratch, column]
        for column in range(at(width)):
            tableau[at(leaving), column] = tableau[scratch, column]
        basis[leaving], columns[entering] = columns[entering], basis[leaving]
        work += 30 + height * (4 + width // 4)
    return work


@subroutine
def find_split(
    blocks: Blocks,
    graph: BeliefGraph,
    index: NodeIndex,
    slot: int,
    branch: int,
    program: LinearProgram,
    scratch: Scratch,
) -> int:
    """Split an edge's child, into the trial slot. Its own slot's nodes take part. Returns work."""
    nodes, parts, shares, children = graph.nodes, graph.parts, graph.shares, scratch.children
    child, dense, totals = children.table[branch], scratch.dense, scratch.totals
    tableau, candidates = program.tableau, program.candidates
    length, mass, n_actions, support, lead = child.length, child.mass, blocks.n_actions, 0, 0
    for row, k in enumerate(entries(child)):
        # Held back, so that the exact remainder is surely not negative.
        place = children.places[k]
        dense[place], program.rows[place] = children.weights[k] * (1 - blocks.margin), row
        support |= 1 << (place & 63)
    corner_values(graph.q, blocks.table[child.block].corner, children, branch, totals)
    for action in range(n_actions):
        if totals[action] > totals[lead]:
            lead = action
    count, work = _shortlist(nodes, index, child.block, dense, support, mass, lead, candidates)
    unit = 0.0
    for column in range(count):
        unit = max(unit, candidates[column].score)
    for term in range(TERMS):
        shares[TRIAL, term] = 0.0
        if count and shares[slot, term] > 0 and index.listings[parts[slot, term]]:
            candidates[count].listing = index.listings[parts[slot, term]]
            candidates[count].most = share_of(nodes, parts[slot, term], dense, mass, 0.0)
            count += 1

    # Find the shares, as fractions of the most that fits, and the drop in the bound that they win
    # for every action. There is a row for each place, then for each action, then for the goal.
    height = length + n_actions + 1 if count else 0
    for row in range(height):
        for column in range(at(count + 1)):
            tableau[at(row), column] = 0.0
        tableau[row, count + 1], program.basis[row] = row < length, -1
    for column in range(count):
        page, entry = divmod(candidates[column].listing, PAGE)
        most, program.columns[column] = candidates[column].most, column
        for k in entries(nodes.table[index.pages[page, entry].node]):
            place = nodes.places[k]
            tableau[at(program.rows[place]), at(column)] = most * nodes.weights[k] / dense[place]
        for action in range(n_actions):
            tableau[length + action, column] = -most * index.gains[page, action, entry] / unit
    if count:
        for action in range(n_actions):
            tableau[length + action, count] = 1.0
            tableau[length + action, count + 1] = (totals[lead] - totals[action]) / unit
        tableau[height - 1, count], program.columns[count] = -1.0, -1
        work += _simplex(tableau, height, count + 2, program.basis, program.columns)

    for row in range(height):
        column = program.basis[row]
        share = tableau[row, count + 1] * candidates[column].most if column >= 0 else 0.0
        if share > 1e-14 * mass:
            node = index.pages[divmod(candidates[column].listing, PAGE)].node
            for term in range(TERMS):  # the largest first, and as many as there is room for
                if share > shares[TRIAL, term]:
                    share, shares[TRIAL, term] = shares[TRIAL, term], share
                    node, parts[TRIAL, term] = parts[TRIAL, term], node

    # The program is solved only roughly, so make sure that the shares fit.
    for row in range(length):
        tableau[row, 0] = 0.0
    for term in range(TERMS):
        share = shares[TRIAL, term]
        if share:
            for k in entries(nodes.table[parts[TRIAL, term]]):
                tableau[program.rows[nodes.places[k]], 0] += share * nodes.weights[k]
    excess = 1.0
    for row, k in enumerate(entries(child)):
        excess = max(excess, tableau[row, 0] / dense[children.places[k]])
        dense[children.places[k]] = 0.0
    for term in range(TERMS):
        shares[TRIAL, term] /= excess
    return signed(work + 100 + 3 * count * height + length * (10 + n_actions))
