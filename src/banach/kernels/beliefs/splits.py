"""Choosing how to split a child: a shortlist of the nodes near it, then a small linear program."""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.beliefs.layout import FIRST, LENGTH, Children, Nodes
from banach.kernels.beliefs.upper import Splits
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, subroutine, vector_subroutine

PAGE = 32
"""Nodes on a page of the index."""

# Columns of `NodeIndex.heads`.
NEWEST, FILLED, LISTED = range(3)
# Of `NodeIndex.entries`: the node, its two heaviest places, and a bit for each place, modulo 64.
NODE, HEAVIEST, SECOND, SUPPORT = range(4)
# Rows of `LinearProgram.numbers` and of `LinearProgram.marks`.
SCORE, MOST = range(2)
LISTING, COLUMN = range(2)


class NodeIndex(NamedTuple):
    """The nodes of each block that are not corners, as a list of pages, the newest first."""

    heads: Integers
    older: Integers
    entries: Integers
    inverses: Floats
    """Of the two heaviest weights."""
    gains: Floats
    """Page x action x entry: how far Q lies below that of the corners. It may be out of date."""


class LinearProgram(NamedTuple):
    """Scratch space, with a column for each node on the shortlist."""

    marks: Integers
    numbers: Floats
    tableau: Floats
    basis: Integers
    rows: Integers
    """The row of each place."""


@helper
def share_of(nodes: Nodes, node: int, dense: Floats, most: float, least: float) -> float:
    """How much of a node fits under a belief. It gives up once that is no more than `least`."""
    first = nodes.table[node, FIRST]
    for k in range(at(first), at(first + nodes.table[node, LENGTH])):
        if dense[nodes.places[k]] < most * nodes.weights[k]:
            most = dense[nodes.places[k]] / nodes.weights[k]
            if most <= least:
                break
    return most


@subroutine
def _shortlist(
    nodes: Nodes,
    index: NodeIndex,
    block: int,
    dense: Floats,
    support: int,
    mass: float,
    action: int,
    program: LinearProgram,
    size: int,
) -> tuple[int, int]:
    """List the nodes that would each lower an action's bound most. Returns how many, and work."""
    count, weakest, bar, work = 0, 0, 0.0, 0
    page, filled = index.heads[block, NEWEST], index.heads[block, FILLED]
    while page >= 0:
        p, a = at(page), at(action)
        for k in range(at(filled)):
            most = min(
                dense[at(index.entries[p, HEAVIEST, k])] * index.inverses[p, 0, k],
                dense[at(index.entries[p, SECOND, k])] * index.inverses[p, 1, k],
                mass,
            )
            gain = index.gains[p, a, k]
            if (most * gain > bar) & (index.entries[p, SUPPORT, k] & ~support == 0):
                most = share_of(nodes, index.entries[p, NODE, k], dense, most, bar / gain)
                work += 25
                if most * gain > bar:
                    program.marks[LISTING, weakest] = page * PAGE + k
                    program.numbers[SCORE, weakest] = most * gain
                    program.numbers[MOST, weakest] = most
                    count = weakest = min(count + 1, size)
                    if count == size:
                        weakest = 0
                        for other in range(size):
                            if program.numbers[SCORE, other] < program.numbers[SCORE, weakest]:
                                weakest = other
                        bar = program.numbers[SCORE, weakest]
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
    q: Floats,
    corner: int,
    margin: float,
    nodes: Nodes,
    children: Children,
    first: int,
    length: int,
    index: NodeIndex,
    block: int,
    listings: Integers,
    splits: Splits,
    slot: int,
    dense: Floats,
    totals: Floats,
    program: LinearProgram,
) -> int:
    """Split a child, into the last slot. The nodes of its own slot take part. Returns the work."""
    trial, n_actions, n_terms = len(splits.spills) - 1, q.shape[1], splits.shares.shape[1]
    tableau, marks, numbers = program.tableau, program.marks, program.numbers
    support, mass, lead = 0, 0.0, 0
    for action in range(n_actions):
        totals[action] = 0.0
    for k in range(length):
        place, weight = children.places[first + k], children.weights[first + k]
        # Held back, so that the exact remainder is surely not negative.
        dense[place], program.rows[place] = weight * (1 - margin), k
        support, mass = support | 1 << (place & 63), mass + weight
        for action in range(at(n_actions)):
            totals[action] += weight * q[at(corner + place), action]
    for action in range(n_actions):
        if totals[action] > totals[lead]:
            lead = action
    size = marks.shape[1] - n_terms - 1
    count, work = _shortlist(nodes, index, block, dense, support, mass, lead, program, size)
    unit = 0.0
    for column in range(count):
        unit = max(unit, numbers[SCORE, column])
    for term in range(n_terms):
        splits.shares[trial, term] = 0.0
        if count and splits.shares[slot, term] > 0 and listings[splits.nodes[slot, term]]:
            marks[LISTING, count] = listings[splits.nodes[slot, term]]
            numbers[MOST, count] = share_of(nodes, splits.nodes[slot, term], dense, mass, 0.0)
            count += 1

    # Find the shares, as fractions of the most that fits, and the drop in the bound that they win
    # for every action. There is a row for each place, then for each action, then for the goal.
    height = length + n_actions + 1 if count else 0
    for row in range(height):
        for column in range(at(count + 1)):
            tableau[at(row), column] = 0.0
        tableau[row, count + 1], program.basis[row] = row < length, -1
    for column in range(count):
        page, entry = divmod(marks[LISTING, column], PAGE)
        node, most = index.entries[page, NODE, entry], numbers[MOST, column]
        begin, marks[COLUMN, column] = nodes.table[node, FIRST], column
        for k in range(at(begin), at(begin + nodes.table[node, LENGTH])):
            place = nodes.places[k]
            tableau[at(program.rows[place]), at(column)] = most * nodes.weights[k] / dense[place]
        for action in range(n_actions):
            tableau[length + action, column] = -most * index.gains[page, action, entry] / unit
    if count:
        for action in range(n_actions):
            tableau[length + action, count] = 1.0
            tableau[length + action, count + 1] = (totals[lead] - totals[action]) / unit
        tableau[height - 1, count], marks[COLUMN, count] = -1.0, -1
        work += 3 * count * height + _simplex(
            tableau, height, count + 2, program.basis, marks[COLUMN]
        )

    for row in range(height):
        column = program.basis[row]
        share = tableau[row, count + 1] * numbers[MOST, column] if column >= 0 else 0.0
        if share > 1e-14 * mass:
            page, entry = divmod(marks[LISTING, column], PAGE)
            node = index.entries[page, NODE, entry]
            for term in range(n_terms):  # the largest first, and as many as there is room for
                if share > splits.shares[trial, term]:
                    share, splits.shares[trial, term] = splits.shares[trial, term], share
                    node, splits.nodes[trial, term] = splits.nodes[trial, term], node

    # The program is solved only roughly, so make sure that the shares fit.
    for row in range(length):
        tableau[row, 0] = 0.0
    for term in range(n_terms):
        node, share = splits.nodes[trial, term], splits.shares[trial, term]
        begin = nodes.table[node, FIRST]
        for k in range(begin, begin + nodes.table[node, LENGTH] if share else begin):
            tableau[program.rows[nodes.places[k]], 0] += share * nodes.weights[k]
    excess = 1.0
    for k in range(length):
        excess = max(excess, tableau[k, 0] / dense[children.places[first + k]])
        dense[children.places[first + k]] = 0.0
    for term in range(n_terms):
        splits.shares[trial, term] /= excess
    return signed(work + 100 + length * (10 + n_actions))
