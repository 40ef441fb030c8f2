"""A POMDP cut into blocks of states, beliefs over one block each, and one step of Bayes' rule.

A *choice* is a block with an action. It has *arrivals*, the states that it can lead to, and an
*edge* for each observation, which leads to another block. A *place* is a position in a block.
A *node* is a belief that the search keeps, and a *corner* is a node that is sure of one state.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices
from banach.kernels.casts import at
from banach.kernels.runtime.jit import helper

Records: TypeAlias = NDArray[np.void]

NEGLIGIBLE = 1e-200
"""A smaller chance is dropped from a child, so that none of the others has underflowed."""
SLACK = 1e-90
"""Added to every reward's allowance. It covers those chances, and underflow in products."""
LARGEST = 1e100
"""The largest value for which that holds."""


def record(integers: str, floats: str = "") -> np.dtype[np.void]:
    """The type of a table's rows, from the names of their fields."""
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype((np.record, fields), align=True)


def records(kind: np.dtype[np.void], count: int, **columns: Any) -> Records:
    """A table with these columns, and zeros in the others."""
    table = np.zeros(count, kind)
    for name, column in columns.items():
        table[name] = column
    return table


BLOCK = record("n_states corner choice n_edges shift")
"""`corner` and `choice` are its first ones. `shift` is added to the targets of its edges."""
CHOICE = record("row edge n_edges slot arrival n_arrivals")
"""`row`, `edge` and `arrival` are its first ones. `slot` counts its block's earlier edges."""
EDGE = record("target room")
"""`room` is where its child's entries begin in the scratch arrays."""
BELIEF = record("block first length", "mass")
"""Only a child has a `mass`. It is not normalised, so that is the chance of its observation."""


class Blocks(NamedTuple):
    table: Records
    choices: Records
    edges: Records
    move_starts: Indices
    """Row `choice.row + place` lists the arrivals from a state."""
    move_arrivals: Indices
    move_chances: Floats
    sight_starts: Indices
    """Row `choice.arrival + arrival` lists the edges that it may take, and its place on each."""
    sight_edges: Indices
    sight_places: Indices
    sight_chances: Floats
    rewards: Floats
    """Two rows, rounded down and up, indexed as the moves are."""
    n_actions: int
    discount: float
    margin: float
    """Exceeds the relative error of any sum that is formed, and of the model's probabilities."""


class Beliefs(NamedTuple):
    """Sparse beliefs. Among nodes the corners come first, then the start."""

    table: Records
    places: Indices
    weights: Floats


class Scratch(NamedTuple):
    """Working space for one thread."""

    children: Beliefs
    """Where `step` leaves a belief for each edge."""
    bounds: Floats
    """The upper bound on each of those."""
    dense: Floats
    """A number for each place or arrival. Zeros between calls."""
    reached: Indices
    totals: Floats
    """A number for each action."""
    scores: Floats
    """A number for each vector in a tile."""


@helper
def raised(value: float, margin: float) -> float:
    return value + margin * abs(value)


@helper
def choice_of(blocks: Blocks, block: int, action: int) -> Any:
    return blocks.choices[at(blocks.table[at(block)].choice + action)]


@helper
def entries(belief: Any) -> range:
    """Where its places and weights are."""
    return range(at(belief.first), at(belief.first + belief.length))


@helper
def expected(beliefs: Beliefs, which: int, values: Floats, offset: int) -> float:
    total = 0.0
    for k in entries(beliefs.table[which]):
        total += beliefs.weights[k] * values[at(offset + beliefs.places[k])]
    return total


@helper
def step(blocks: Blocks, nodes: Beliefs, node: int, action: int, scratch: Scratch) -> int:
    """Find a node's children under an action. Returns the work done."""
    block, children, ahead = nodes.table[node].block, scratch.children, scratch.dense
    choice, shift = choice_of(blocks, block, action), blocks.table[block].shift
    rows, arrival, count, work = choice.row, choice.arrival, 0, 50
    for k in range(at(choice.n_edges)):
        edge, child = blocks.edges[at(choice.edge) + k], children.table[k]
        child.block, child.first, child.length, child.mass = edge.target + shift, edge.room, 0, 0.0
    for k in entries(nodes.table[node]):
        row, weight = rows + nodes.places[k], nodes.weights[k]
        for move in range(blocks.move_starts[at(row)], blocks.move_starts[at(row + 1)]):
            to, chance = blocks.move_arrivals[move], weight * blocks.move_chances[move]
            scratch.reached[at(count)] = to
            count += ahead[to] == 0 and chance > 0
            ahead[to] += chance
            work += 2
    for k in range(count):
        to = scratch.reached[k]
        row, weight = arrival + to, ahead[to]
        ahead[to] = 0.0
        for sight in range(blocks.sight_starts[at(row)], blocks.sight_starts[at(row + 1)]):
            chance = weight * blocks.sight_chances[sight]
            if chance > NEGLIGIBLE:
                child = children.table[blocks.sight_edges[sight]]
                into = at(child.first + child.length)
                child.length += 1
                child.mass += chance
                children.places[into], children.weights[into] = blocks.sight_places[sight], chance
            work += 3
    return work
