import numpy as np
import pytest
from chain_cases import (
    FORK,
    birth_death,
    birth_death_law,
    circulating,
    random_circulation,
    random_matrix,
    two_wells,
    with_stays,
)
from scipy import sparse

from banach import MarkovChain, ModelError, NotConverged, chains
from banach.linalg import balance, refinement, systems


@pytest.fixture(params=["by detailed balance", "by elimination"])
def any_method(request, monkeypatch):
    if request.param == "by elimination":
        monkeypatch.setattr(balance, "reversible_weights", lambda rows: None)


@pytest.fixture
def no_elimination(monkeypatch):
    monkeypatch.setattr(systems, "plan_elimination", lambda *_: None)


def test_two_states_that_are_almost_never_left(any_method):
    shares = chains.stationary([[1 - 1e-14, 1e-14], [3e-14, 1 - 3e-14]])
    np.testing.assert_allclose(shares, [0.75, 0.25], rtol=1e-15)


@pytest.mark.parametrize("half", [30, 200, 330, 1500])
@pytest.mark.slow
def test_two_wells_in_every_entry_even_when_the_pass_underflows(half, any_method):
    up, down = two_wells(half, 8)
    shares = chains.stationary(birth_death(up, down))
    np.testing.assert_allclose(shares, birth_death_law(up, down), rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("rates", [(0.125, 0.5), (0.5, 0.125)])
def test_a_tail_that_underflows(rates, any_method):
    up, down = (np.full(1200, rate) for rate in rates)
    shares = chains.stationary(birth_death(up, down))
    np.testing.assert_allclose(shares, birth_death_law(up, down), rtol=1e-12, atol=1e-300)


def test_deep_wells_in_a_product_that_is_not_reversible():
    up, down = two_wells(400, 8)
    ring = sparse.csr_array([[0.5, 0.5, 0], [0, 0.75, 0.25], [0.25, 0, 0.75]])
    shares = chains.stationary(sparse.kronsum(ring, birth_death(up, down)) / 2)
    expected = np.kron(birth_death_law(up, down), [0.2, 0.4, 0.4])
    np.testing.assert_allclose(shares, expected, rtol=1e-12, atol=1e-300)


def test_a_slight_circulation_is_not_mistaken_for_detailed_balance():
    size = 2000
    moves = sparse.lil_array(birth_death(np.full(size - 1, 0.25), np.full(size - 1, 0.25)))
    moves[0, -1], moves[-1, 0] = 0.25, 0.25 + 1e-7
    moves.setdiag(0)
    shares = chains.stationary(with_stays(moves))
    assert shares[0] / shares[-1] - 1 == pytest.approx(4e-7 * (1 - 1 / size), rel=1e-4)


def test_a_plane_with_whirls():
    cells = np.arange(70 * 70).reshape(70, 70)
    corners = cells[:-1, :-1], cells[:-1, 1:], cells[1:, 1:], cells[1:, :-1]
    law = np.exp(20 * np.sin(cells // 70 / 5) * np.cos(cells % 70 / 7)).ravel()
    matrix = circulating(np.stack(corners, axis=-1).reshape(-1, 4), law)
    np.testing.assert_allclose(chains.stationary(matrix), law / law.sum(), rtol=1e-11)


def test_a_large_random_chain_by_iteration(no_elimination):
    matrix, law = random_circulation(20_000)
    assert np.abs(chains.stationary(matrix) - law).sum() < 1e-9


def test_a_slow_periodic_chain_by_iteration(no_elimination):
    law = np.random.default_rng(0).uniform(1, 2, 4000)
    matrix = circulating(np.arange(4000)[None], law)
    assert np.abs(chains.stationary(matrix) - law / law.sum()).sum() < 1e-9


@pytest.mark.parametrize("link", [1e-3, 1e-8, 1e-14, 1e-40])
@pytest.mark.slow
def test_loosely_linked_tangles_are_right_or_refused(link, no_elimination):
    (first, one), (second, other) = random_circulation(4000), random_circulation(4000, seed=1)
    moves = sparse.block_diag([first, second], format="lil") / 2
    moves[0, 4000], moves[4000, 0] = link, 3 * link
    moves.setdiag(0)
    law = np.r_[3 * one / one[0], other / other[0]]
    try:
        assert np.abs(chains.stationary(with_stays(moves)) - law / law.sum()).sum() < 1e-9
    except NotConverged:
        assert link < 1e-8


def test_several_classes():
    chain = MarkovChain(FORK, "abcd")
    with pytest.raises(ModelError, match=r"not unique.*\['b', 'c'\].*long_run"):
        chains.stationary(chain)
    rows = [[0, 1, 0, 0], [0, 0, 0.5, 0.5]]
    assert chains.stationary_distributions(chain).tolist() == rows
    assert chains.stationary_distributions(chain).at("c", "d") == 0.5
    assert chains.stationary_distributions(chain, sparse=True).toarray().tolist() == rows
    assert chains.long_run(chain, "a").tolist() == [0, 0.25, 0.375, 0.375]


def test_many_classes_of_many_sizes_when_shuffled():
    parts = [random_circulation(size, size) for size in (5, 300, 7, 250, 40)]
    order = np.random.default_rng(0).permutation(602)
    matrix = sparse.block_diag([part for part, _ in parts], format="csr")[order][:, order]
    found = chains.stationary_distributions(matrix).sum(axis=0)
    np.testing.assert_allclose(found, np.concatenate([law for _, law in parts])[order], rtol=1e-12)


@pytest.mark.parametrize("seed", range(25))
def test_the_long_run_is_the_limit_of_the_lazy_chain(seed):
    rng = np.random.default_rng(seed)
    matrix, start = random_matrix(rng, 9, 0.04), rng.dirichlet(np.ones(9))
    limit = start @ np.linalg.matrix_power((matrix + np.eye(9)) / 2, 2**20)
    np.testing.assert_allclose(chains.long_run(matrix, start), limit, atol=1e-9)


def test_changing_a_result_does_not_change_the_next():
    chain = MarkovChain([[0.5, 0.5], [0.5, 0.5]])
    chains.stationary(chain)[0] = 9
    assert chains.stationary(chain).tolist() == [0.5, 0.5]


def test_many_loosely_linked_tangles(no_elimination):
    parts = [random_circulation(1000, seed) for seed in range(12)]
    moves = sparse.block_diag([matrix for matrix, _ in parts], format="lil") / 2
    gates, links = 1000 * np.arange(12), 1e-9 * np.arange(1, 13)
    moves[gates, np.roll(gates, 1)] = links
    moves.setdiag(0)
    law = np.concatenate([law / law[0] / link for (_, law), link in zip(parts, links, strict=True)])
    assert np.abs(chains.stationary(with_stays(moves)) - law / law.sum()).sum() < 1e-9


@pytest.mark.parametrize("leaving", [0.5, 1e-30])
def test_a_large_random_chain_with_a_few_transient_states(leaving, monkeypatch):
    monkeypatch.setattr(systems, "_WORTH_PROBING", 0)
    matrix, law = random_circulation(5000)
    moves = sparse.block_diag([[[0, 0.5], [0.5, 0]], matrix], format="lil")
    moves[0, 2] = leaving
    moves.setdiag(0)
    shares = chains.stationary(with_stays(moves))
    assert not shares[:2].any()
    assert np.abs(shares[2:] - law).sum() < 1e-9


def test_a_cube_with_a_coarse_correction():
    cells = np.arange(16**3).reshape(16, 16, 16)
    law = np.random.default_rng(0).uniform(1, 2, cells.size)
    rings = np.concatenate([np.moveaxis(cells, axis, -1).reshape(-1, 16) for axis in range(3)])
    rows = MarkovChain(circulating(rings, law)).rows
    system = refinement.LinearSystem(rows, np.eye(1, 4096)[0])
    found = refinement.Refinement(system, preconditioned=True).solve_transposed(system.sink)
    assert np.abs(found / found.sum() - law / law.sum()).sum() < 1e-9


def test_a_start_that_is_a_result_in_another_order():
    start = chains.stationary(MarkovChain([[0.25, 0.75]] * 2, "ba"))
    assert chains.long_run(MarkovChain(np.eye(2), "ab"), start).tolist() == [0.75, 0.25]
