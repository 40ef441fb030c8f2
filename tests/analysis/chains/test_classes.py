import math

import numpy as np
import pytest
from chain_cases import FORK, random_matrix
from scipy.linalg import block_diag

from banach import MarkovChain, chains


def test_classes_carry_labels():
    chain = MarkovChain(FORK, "abcd")
    assert chains.communicating_classes(chain) == [["a"], ["b"], ["c", "d"]]
    assert chains.recurrent_classes(chain) == [["b"], ["c", "d"]]
    assert (chains.transient_classes(chain), chains.transient_states(chain)) == ([["a"]], ["a"])
    assert chains.absorbing_states(chain) == ["b"]
    assert [chains.period(chain, state) for state in "abcd"] == [0, 1, 2, 2]
    assert not chains.is_irreducible(chain)


def test_ergodic_means_irreducible_and_aperiodic():
    two, three = (np.roll(np.eye(size), 1, axis=1) for size in (2, 3))
    assert chains.is_irreducible(three)
    assert not chains.is_ergodic(three)
    assert chains.is_ergodic((three + three.T) / 2)
    assert chains.is_ergodic([[1]])
    assert chains.period(block_diag(two, three)) == 6


@pytest.mark.parametrize("seed", range(30))
def test_against_powers_of_the_matrix(seed):
    chain = MarkovChain(matrix := random_matrix(np.random.default_rng(seed), 8, 0.05))
    powers = [np.linalg.matrix_power(matrix, k) > 0 for k in range(30)]
    reach = np.any(powers, axis=0)
    groups = sorted({tuple(np.flatnonzero(row)) for row in reach & reach.T})
    assert chains.communicating_classes(chain) == list(map(list, groups))
    assert chains.transient_states(chain) == np.flatnonzero((reach > reach.T).any(1)).tolist()
    for state in range(8):
        returns = [k for k, power in enumerate(powers) if power[state, state]]
        assert chains.period(chain, state) == math.gcd(*returns)
