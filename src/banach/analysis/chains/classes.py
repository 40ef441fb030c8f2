"""Which states communicate, recur and cycle. Classes come in the order of their first states."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from banach.analysis.arguments import as_chain
from banach.analysis.chains.structure import structure_of
from banach.kernels.arrays import Mask
from banach.models.chain import MarkovChain
from banach.models.labels import Label


def _grouped(chain: MarkovChain, chosen: Mask) -> list[list[Label]]:
    classes = structure_of(chain).classes
    members = np.flatnonzero(chosen[classes])
    names = chain.states.take(members[np.argsort(classes[members], kind="stable")]).tolist()
    ends = np.cumsum(np.bincount(classes)[chosen]).tolist()
    return [names[begin:end] for begin, end in pairwise([0, *ends])]


def communicating_classes(chain: Any) -> list[list[Label]]:
    """The groups of states that can all reach each other."""
    chain = as_chain(chain)
    return _grouped(chain, np.ones_like(structure_of(chain).closed))


def recurrent_classes(chain: Any) -> list[list[Label]]:
    """The communicating classes that cannot be left."""
    chain = as_chain(chain)
    return _grouped(chain, structure_of(chain).closed)


def transient_classes(chain: Any) -> list[list[Label]]:
    """The communicating classes that are left for good, sooner or later."""
    chain = as_chain(chain)
    return _grouped(chain, ~structure_of(chain).closed)


def transient_states(chain: Any) -> list[Label]:
    """The states of all the transient classes."""
    chain = as_chain(chain)
    return list(chain.states.take(np.flatnonzero(~structure_of(chain).recurrent)).tolist())


def absorbing_states(chain: Any) -> list[Label]:
    """The states that cannot be left."""
    chain = as_chain(chain)
    structure = structure_of(chain)
    alone = structure.closed & (np.bincount(structure.classes) == 1)
    return [state for (state,) in _grouped(chain, alone)]


def period(chain: Any, state: Label = None) -> int:
    """The greatest common divisor of the times at which a state can return; 0 if it cannot.

    Without a state, the length of the chain's long-run cycle: the least common multiple over its
    recurrent classes.
    """
    chain = as_chain(chain)
    structure = structure_of(chain)
    if state is not None:
        return int(structure.periods[structure.classes[chain.states.index(state)]])
    return math.lcm(*np.unique(structure.periods[structure.closed]).tolist())


def is_irreducible(chain: Any) -> bool:
    """Whether every state can reach every other."""
    return len(structure_of(as_chain(chain)).closed) == 1


def is_ergodic(chain: Any) -> bool:
    """Whether the chain is irreducible and has period 1."""
    chain = as_chain(chain)
    return is_irreducible(chain) and period(chain) == 1
