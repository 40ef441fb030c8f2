"""A POMDP cut into blocks of states, beliefs over one block each, and one step of Bayes' rule.

A *choice* is a block with an action. It has *arrivals*, the states that it can lead to, and an
*edge* for each observation, which leads to another block. A *place* is a position in a block.
Beliefs are not normalised after a step: a child's mass is the chance of its observation.
"""

from typing import NamedTuple

from banach.kernels.arrays import Floats, Indices, Integers
from banach.kernels.casts import at
from banach.kernels.runtime.jit import helper

# Columns of `Blocks.table`. SHIFT is added to the targets of its edges.
SIZE, CORNER, ROW, CHOICE, SHIFT = range(5)
# Of `Blocks.choices`.
EDGE, EDGES, ARRIVAL, ARRIVALS = range(4)
# Of `Blocks.edges`. ROOM is where a child's entries begin in the scratch arrays.
TARGET, ROOM = range(2)
# Of `Nodes.table`.
BLOCK, FIRST, LENGTH = range(3)

NEGLIGIBLE = 1e-200
"""A smaller chance is dropped from a child, so that none of the others has underflowed."""
SLACK = 1e-90
"""Added to every reward's allowance. It covers those chances, and underflow in products."""
LARGEST = 1e100
"""The largest value for which that holds."""


class Blocks(NamedTuple):
    table: Integers
    choices: Integers
    edges: Integers
    move_starts: Indices
    """Row `ROW + action * SIZE + place` lists the arrivals from a state."""
    move_arrivals: Indices
    move_chances: Floats
    sight_starts: Indices
    """Row `ARRIVAL + arrival` lists the edges that it may take, and its place at their ends."""
    sight_edges: Indices
    sight_places: Indices
    sight_chances: Floats
    rewards: Floats
    """Two rows, rounded down and up, indexed as the moves are."""
    n_actions: int
    discount: float
    margin: float
    """Exceeds the relative error of any sum that is formed, and of the model's probabilities."""


class Nodes(NamedTuple):
    """Sparse beliefs, heaviest entry first. The corners come first, then the start."""

    table: Integers
    places: Indices
    weights: Floats


class Children(NamedTuple):
    """Where `step` leaves its results: for each edge, a sparse belief."""

    places: Indices
    weights: Floats
    lengths: Integers
    masses: Floats
    ahead: Floats
    """Zeros between calls."""
    reached: Indices


@helper
def raised(value: float, margin: float) -> float:
    return value + margin * abs(value)


@helper
def expected(nodes: Nodes, node: int, values: Floats, offset: int) -> float:
    total, first = 0.0, nodes.table[node, FIRST]
    for k in range(at(first), at(first + nodes.table[node, LENGTH])):
        total += nodes.weights[k] * values[at(offset + nodes.places[k])]
    return total


@helper
def step(blocks: Blocks, nodes: Nodes, node: int, action: int, children: Children) -> int:
    """Find a node's children under an action. Returns the work done."""
    block, first = nodes.table[node, BLOCK], nodes.table[node, FIRST]
    choice = blocks.table[block, CHOICE] + action
    rows = blocks.table[block, ROW] + action * blocks.table[block, SIZE]
    edge, arrival = blocks.choices[choice, EDGE], blocks.choices[choice, ARRIVAL]
    ahead, count, work = children.ahead, 0, 50
    for k in range(blocks.choices[choice, EDGES]):
        children.lengths[k] = 0
        children.masses[k] = 0.0
    for k in range(at(first), at(first + nodes.table[node, LENGTH])):
        row, weight = rows + nodes.places[k], nodes.weights[k]
        for move in range(blocks.move_starts[at(row)], blocks.move_starts[at(row + 1)]):
            to, chance = blocks.move_arrivals[move], weight * blocks.move_chances[move]
            children.reached[at(count)] = to
            count += ahead[to] == 0 and chance > 0
            ahead[to] += chance
            work += 2
    for k in range(count):
        to = children.reached[k]
        row, weight = arrival + to, ahead[to]
        ahead[to] = 0.0
        for sight in range(blocks.sight_starts[at(row)], blocks.sight_starts[at(row + 1)]):
            branch, chance = blocks.sight_edges[sight], weight * blocks.sight_chances[sight]
            if chance > NEGLIGIBLE:
                into = at(blocks.edges[at(edge + branch), ROOM] + children.lengths[branch])
                children.places[into] = blocks.sight_places[sight]
                children.weights[into] = chance
                children.lengths[branch] += 1
                children.masses[branch] += chance
            work += 3
    return work
