import math

import numpy as np
import pytest
from chain_cases import FORK, birth_death, random_matrix, two_wells, with_stays
from scipy import sparse

from banach import MarkovChain, ModelError, NotConverged, chains
from banach.analysis.chains import spectrum, steps


def gap_by_numpy(matrix):
    return 1 - np.sort(np.abs(np.linalg.eigvals(matrix)))[-2]


def ring(size, chances):
    """A walk with these chances for each jump, and its gap from the Fourier transform."""
    row = np.zeros(size)
    row[list(chances)] = list(chances.values())
    matrix = sum(
        p * sparse.eye_array(size).tocsr()[(np.arange(size) - k) % size] for k, p in chances.items()
    )
    return matrix, 1 - np.abs(np.fft.fft(row)[1:]).max()


@pytest.mark.parametrize(("a", "b"), [(0.1, 0.5), (0.9, 0.8), (0.5, 0.5), (1e-14, 3e-14), (0.2, 0)])
def test_two_states(a, b):
    chain, decay = MarkovChain([[1 - a, a], [b, 1 - b]]), min(a + b, 2 - a - b)
    assert chains.spectral_gap(chain) == pytest.approx(decay, rel=1e-12, abs=0)
    expected = 1 if decay == 1 else math.log(0.01 * (a + b) / max(a, b)) / math.log1p(-decay)
    assert chains.mixing_time(chain, 0.01) == pytest.approx(math.ceil(expected), rel=1e-12)


def test_chains_that_never_mix_and_one_that_need_not():
    for matrix in (FORK, np.eye(2), [[0, 1], [1, 0]]):
        assert (chains.spectral_gap(matrix), chains.mixing_time(matrix)) == (0, math.inf)
    assert (chains.spectral_gap([[1]]), chains.mixing_time([[1]])) == (1, 0)
    assert chains.mixing_time(FORK, start=1) == 0
    with pytest.raises(ModelError, match="periodic"):
        chains.mixing_time(FORK, start=0)


@pytest.mark.parametrize("seed", range(15))
def test_random_chains(seed, monkeypatch):
    matrix = 0.8 * random_matrix(np.random.default_rng(seed), 8, 0.12) + 0.2 * np.eye(8)
    if len(chains.recurrent_classes(matrix)) > 1:
        matrix = 0.9 * matrix + 0.1 * np.eye(8)[0]
    assert chains.spectral_gap(matrix) == pytest.approx(gap_by_numpy(matrix), rel=1e-6)
    limit, power, far = np.linalg.matrix_power(matrix, 2**16), np.eye(8), []
    while (distances := np.abs(power - limit).sum(axis=1) / 2).max() > 0.01:
        far.append(distances > 0.01)
        power = power @ matrix
    for most in (3000, 0):
        monkeypatch.setattr(steps, "MAX_SQUARED", most)
        assert chains.mixing_time(matrix, 0.01) == len(far)
        assert chains.mixing_time(matrix, 0.01, start=3) == sum(row[3] for row in far)


@pytest.mark.parametrize("size", [300, 5000])
def test_a_drift_does_not_spoil_the_eigenvalues(size):
    matrix = birth_death(np.full(size - 1, 0.1), np.full(size - 1, 0.4))
    expected = 0.5 - 0.4 * math.cos(math.pi / size)
    assert chains.spectral_gap(matrix) == pytest.approx(expected, rel=1e-4)


def test_a_tiny_gap_keeps_its_digits():
    chain = MarkovChain(birth_death(*two_wells(40, 8)))
    there, back = chains.hitting_times(chain, 81)[0], chains.hitting_times(chain, 0)[81]
    assert there > 1e30
    assert chains.spectral_gap(chain) == pytest.approx(1 / there + 1 / back, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "chances",
    [
        {0: 0.5, 1: 0.25, -1: 0.25},
        {1: 0.5, -1: 0.5},
        {0: 0.5, 1: 0.4, -1: 0.1},
        {1: 0.4, 17: 0.3, 110: 0.3},
        {0: 0.2, 1: 0.2, 30: 0.3, -77: 0.3},
    ],
)
def test_sparse_methods_on_rings(chances, monkeypatch):
    monkeypatch.setattr(spectrum, "ALWAYS_DENSE", 0)
    monkeypatch.setattr(spectrum, "MAX_DENSE", 0)
    matrix, expected = ring(401, chances)
    assert chains.spectral_gap(matrix) == pytest.approx(expected, rel=1e-4)


def test_sparse_methods_on_a_random_chain(monkeypatch):
    monkeypatch.setattr(spectrum, "ALWAYS_DENSE", 0)
    monkeypatch.setattr(spectrum, "MAX_DENSE", 0)
    matrix = random_matrix(np.random.default_rng(0), 400, 0.015)
    assert chains.spectral_gap(matrix) == pytest.approx(gap_by_numpy(matrix), rel=1e-5)


@pytest.mark.parametrize("size", [2, 3, 7])
@pytest.mark.parametrize("stay", [1e-13, 1e-40, 1e-200])
def test_a_cycle_that_almost_never_pauses(size, stay):
    matrix, _ = ring(size, {0: stay, 1: 1.0})
    expected = stay * (1 - math.cos(2 * math.pi / size))
    assert chains.spectral_gap(matrix) == pytest.approx(expected, rel=1e-5, abs=0)


def test_a_nearly_periodic_chain_too_large_to_square_is_refused(monkeypatch):
    monkeypatch.setattr(spectrum, "MAX_SQUARED", 2)
    with pytest.raises(NotConverged, match="nearly periodic"):
        chains.spectral_gap(ring(3, {0: 1e-20, 1: 1.0})[0])


def test_the_slowest_mode_is_not_the_rate_nearest_zero():
    """The ring's rates are 1.5 +- 0.87i and the switch's is 1.6, in units of 1e-14."""
    moves = sparse.kronsum(ring(3, {1: 1.0})[0], [[0, 0.8], [0.8, 0]]) * 1e-14
    assert chains.spectral_gap(with_stays(moves)) == pytest.approx(1.5e-14, rel=1e-9, abs=0)


def test_a_periodic_chain_that_starts_in_its_limit():
    assert chains.mixing_time([[0, 1], [1, 0]], start=[0.5, 0.5]) == 0
