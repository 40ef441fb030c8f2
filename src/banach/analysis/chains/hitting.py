"""Whether and when a chain reaches given states."""

from typing import Any

import numpy as np

from banach.analysis.arguments import as_chain, as_subset, check_result_size
from banach.analysis.chains.limits import class_names
from banach.analysis.chains.structure import Structure, structure_of
from banach.analysis.labelled import Labelled
from banach.kernels.arrays import Floats, Mask
from banach.linalg.graph import Graph
from banach.linalg.submatrices import keep_entries, restrict
from banach.linalg.systems import solve_system
from banach.models.build.boundary import Terminal


def _possible_and_sure(structure: Structure, targets: Mask) -> tuple[Mask, Mask]:
    """The states that may reach a target, and those that will: the graph alone decides."""
    rows, everywhere = structure.rows, np.ones_like(targets)
    if np.isin(np.flatnonzero(structure.closed), structure.classes[targets]).all():
        return everywhere, everywhere
    stopped = keep_entries(rows, np.repeat(~targets, np.diff(rows.starts)))
    backward = Graph(stopped.starts, stopped.columns).reverse()
    possible = backward.reached(targets)
    return possible, ~backward.reached(~possible)


def hitting_probabilities(chain: Any, targets: Terminal) -> Labelled:
    """From each state, the chance of ever being in a target: a state, several, or a predicate."""
    chain = as_chain(chain)
    possible, sure = _possible_and_sure(
        structure_of(chain), as_subset(chain.states, targets, "target")
    )
    chances, open_ = sure.astype(np.float64), possible & ~sure
    winning = (chain.rows.to_scipy(len(chances)) @ chances)[open_]
    [found] = solve_system(*restrict(chain.rows, open_), [winning])
    chances[open_] = np.clip(found, 0, 1)
    return Labelled(chances, chain.states)


def hitting_times(chain: Any, targets: Terminal) -> Labelled:
    """From each state, the expected steps until a target: 0 in one, inf if it may never come."""
    chain = as_chain(chain)
    mask = as_subset(chain.states, targets, "target")
    return Labelled(_times(structure_of(chain), mask), chain.states)


def absorption_times(chain: Any) -> Labelled:
    """From each state, the expected steps until the chain is in a recurrent class."""
    chain = as_chain(chain)
    structure = structure_of(chain)
    return Labelled(_times(structure, structure.recurrent), chain.states)


def _times(structure: Structure, targets: Mask) -> Floats:
    open_ = _possible_and_sure(structure, targets)[1] & ~targets
    times = np.where(targets, 0.0, np.inf)
    [times[open_]] = solve_system(*restrict(structure.rows, open_), [np.ones(open_.sum())])
    return times


def absorption_probabilities(chain: Any) -> Labelled:
    """A row per state, with its chance of ending up in each recurrent class.

    The columns are in the order of `recurrent_classes`, each named by its first state.
    """
    chain = as_chain(chain)
    structure, names, size = structure_of(chain), class_names(chain), len(chain.states)
    check_result_size(size, len(names), "Use `hitting_probabilities` or `long_run` instead.")
    if len(names) == 1:
        return Labelled(np.ones((size, 1)), chain.states, names)
    chances, passing = np.zeros((size, len(names))), ~structure.recurrent
    chances[structure.recurrent, structure.recurrent_numbers] = 1
    entering = chain.rows.to_scipy(size)[np.flatnonzero(passing)] @ chances
    found = solve_system(*restrict(chain.rows, passing), list(np.ascontiguousarray(entering.T)))
    chances[passing] = np.clip(found, 0, 1).T
    return Labelled(chances, chain.states, names)
