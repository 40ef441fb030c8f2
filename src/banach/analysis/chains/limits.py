"""Where a chain spends its time in the long run."""

from typing import Any, Literal, overload

import numpy as np

from banach.analysis.arguments import as_chain, check_result_size
from banach.analysis.chains.structure import Structure, structure_of
from banach.analysis.labelled import Labelled
from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.lazy import scipy
from banach.linalg.submatrices import restrict
from banach.linalg.systems import solve_system
from banach.models.build.boundary import Start
from banach.models.chain import MarkovChain
from banach.models.labels import Labels


def class_names(chain: MarkovChain) -> Labels:
    """Each recurrent class, named by its first state."""
    structure = structure_of(chain)
    _, firsts = np.unique(structure.recurrent_numbers, return_index=True)
    return Labels(chain.states.take(np.flatnonzero(structure.recurrent)[firsts]).tolist(), "class")


def stationary(chain: Any) -> Labelled:
    """The distribution that a step leaves unchanged. Raises `ModelError` unless it is unique."""
    chain = as_chain(chain)
    structure = structure_of(chain)
    if (count := int(structure.closed.sum())) > 1:
        raise ModelError(
            f"The stationary distribution is not unique: there are {count:,} recurrent classes, "
            f"those of the states {class_names(chain)}. Use `stationary_distributions` for one "
            "per class, or `long_run` for where a given start leads."
        )
    return Labelled(structure.shares.copy(), chain.states)


@overload
def stationary_distributions(chain: Any, *, sparse: Literal[False] = False) -> Labelled: ...
@overload
def stationary_distributions(
    chain: Any, *, sparse: Literal[True]
) -> "scipy.sparse.csr_array[np.float64]": ...
def stationary_distributions(chain: Any, *, sparse: bool = False) -> Any:
    """A row for each recurrent class, named by its first state. `sparse` gives a SciPy matrix."""
    chain = as_chain(chain)
    structure = structure_of(chain)
    shape = int(structure.closed.sum()), len(chain.states)
    places = structure.recurrent_numbers, np.flatnonzero(structure.recurrent)
    if sparse:
        return scipy.sparse.csr_array((structure.shares[places[1]], places), shape=shape)
    check_result_size(*shape, "Pass sparse=True.")
    matrix = np.zeros(shape)
    matrix[places] = structure.shares[places[1]]
    return Labelled(matrix, class_names(chain), chain.states)


def long_run(chain: Any, start: Start = None) -> Labelled:
    """The expected share of time in each state over an endless run. Any chain has one."""
    chain = as_chain(chain)
    structure = structure_of(chain)
    weights = class_weights(structure, chain.starting(start))
    return Labelled(structure.shares * weights[structure.classes], chain.states)


def class_weights(structure: Structure, start: Floats) -> Floats:
    """The chance of ending up in each communicating class."""
    if structure.closed.sum() == 1:
        return structure.closed.astype(np.float64)
    reached = structure.graph.reached(start > 0)
    arrivals = (reached & structure.recurrent).astype(np.float64)
    if np.ptp(structure.classes[arrivals > 0]) > 0:
        visits = transient_visits(structure, start, reached)
        arrivals *= start + visits @ structure.rows.to_scipy(len(start))
    weights = np.bincount(structure.classes, arrivals, len(structure.closed))
    shares: Floats = weights / weights.sum()
    return shares


def transient_visits(structure: Structure, start: Floats, reached: Mask) -> Floats:
    """The expected number of visits to each transient state, given those within reach."""
    passing, visits = reached & ~structure.recurrent, np.zeros(len(start))
    [found] = solve_system(*restrict(structure.rows, passing), [start[passing]], transposed=True)
    visits[passing] = np.maximum(found, 0)
    return visits
