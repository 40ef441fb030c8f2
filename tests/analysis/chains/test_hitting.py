import numpy as np
import pytest
from chain_cases import FORK, birth_death, random_circulation, random_matrix, two_wells

from banach import MarkovChain, ModelError, NotConverged, chains
from banach.linalg import systems


def ruin(size, win, lose):
    return birth_death(np.r_[0, np.full(size - 1, win)], np.r_[np.full(size - 1, lose), 0])


def test_a_fair_gamble():
    chain, wealth = MarkovChain(ruin(5000, 0.5, 0.5)), np.arange(5001)
    np.testing.assert_allclose(chains.absorption_times(chain), wealth * (5000 - wealth), rtol=1e-12)
    chances = chains.absorption_probabilities(chain)
    assert chances.labels[1] == [0, 5000]
    np.testing.assert_allclose(chances, np.c_[5000 - wealth, wealth] / 5000, rtol=1e-12)


def test_a_hopeless_gamble_keeps_its_digits():
    expected = (3.0 ** np.arange(301) - 1) / (3.0**300 - 1)
    found = chains.hitting_probabilities(ruin(300, 0.25, 0.75), 300)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_target_that_may_be_missed_takes_for_ever():
    chain = MarkovChain(FORK, "abcd")
    assert chains.hitting_times(chain, "d").to_dict() == {"a": np.inf, "b": np.inf, "c": 1, "d": 0}
    assert chains.hitting_times(chain, ["b", "d"]).tolist() == [1.75, 0, 1, 0]
    assert chains.hitting_probabilities(chain, lambda s: s == "d").tolist() == [0.75, 0, 1, 1]


def test_what_follows_a_target_does_not_matter():
    assert chains.hitting_times([[0.5, 0.5, 0], [0, 0, 1], [0, 0, 1]], 1).tolist() == [2, 0, np.inf]


def test_a_rare_exit():
    assert chains.hitting_times([[1, 1e-20], [0, 1]], 1)[0] == pytest.approx(1e20, rel=1e-15)


@pytest.mark.parametrize("seed", range(20))
def test_against_stepping_a_stopped_chain(seed):
    matrix = random_matrix(np.random.default_rng(seed), 8, 0.1)
    stopped = matrix * (np.arange(8) >= 2)[:, None]
    total, power = np.eye(8), stopped
    for _ in range(30):
        total, power = total + power @ total, power @ power
    chances = total[:, :2].sum(axis=1)
    times = np.where(chances > 1 - 1e-9, total[:, 2:].sum(axis=1), np.inf)
    np.testing.assert_allclose(chains.hitting_probabilities(matrix, [0, 1]), chances, atol=1e-9)
    np.testing.assert_allclose(chains.hitting_times(matrix, [0, 1]), times, rtol=1e-9)


def test_iteration_meets_kacs_formula(monkeypatch):
    monkeypatch.setattr(systems, "plan_elimination", lambda *_: None)
    matrix, law = random_circulation(10_000)
    times = chains.hitting_times(matrix, 0)
    assert 1 + (matrix @ times[:])[0] == pytest.approx(1 / law[0], rel=1e-9)


def test_times_beyond_float64_are_refused():
    with pytest.raises(NotConverged, match="range of float64"):
        chains.hitting_times(birth_death(*two_wells(600, 8)), 0)


@pytest.mark.parametrize(("targets", "message"), [("rian", "Target.*'rain'"), ([], "no target")])
def test_bad_targets(targets, message):
    with pytest.raises(ModelError, match=message):
        chains.hitting_times(MarkovChain(np.eye(2), ["sun", "rain"]), targets)
