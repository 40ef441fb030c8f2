"""Random models, known as Garnets."""

import math

import numpy as np

from banach.errors import ModelError
from banach.lazy import scipy
from banach.models.build.pairs import from_pairs
from banach.models.mdp import MDP
from banach.problems._checks import check_counts

_MAX_TRANSITIONS = 200_000_000


def random_mdp(*, states: int = 100, actions: int = 4, branching: int = 5, seed: int = 0) -> MDP:
    """Draw sparse transitions at random, and rewards between 0 and 1.

    Args:
        states: How many states there are.
        actions: How many actions each has.
        branching: How many successors are drawn for each pair. Repeats add up.
        seed: The same seed gives the same model.
    """
    check_counts(1, _MAX_TRANSITIONS, states=states, actions=actions, branching=branching)
    check_counts(0, math.inf, seed=seed)
    pairs, rng = int(states) * int(actions), np.random.default_rng(seed)
    if pairs * int(branching) > _MAX_TRANSITIONS:
        raise ModelError(f"states x actions x branching must be at most {_MAX_TRANSITIONS:,}.")
    successors = rng.integers(states, size=pairs * branching, dtype=np.int32)
    chances = rng.dirichlet(np.ones(branching), size=pairs).ravel()
    starts = np.arange(pairs + 1, dtype=np.int32) * branching
    transitions = scipy.sparse.csr_array((chances, successors, starts), shape=(pairs, states))
    return from_pairs(*np.divmod(np.arange(pairs), actions), transitions, rng.random(pairs))
