import math
from itertools import product

import numpy as np
import pytest
from chain_cases import FORK, random_matrix, random_model
from scipy import stats

from banach import MarkovChain, ModelError, chains
from banach.kernels.runtime import threads

WEATHER = MarkovChain([[0.9, 0.1], [0.5, 0.5]], ["sun", "rain"])


def test_a_seed_fixes_the_runs_and_more_only_extends_them(monkeypatch):
    chain = MarkovChain(random_matrix(np.random.default_rng(0), 9, 0.5))
    runs = chains.simulate(chain, 3000, runs=1100, seed=1)
    assert runs.shape == (1100, 3001)
    assert (chains.simulate(chain, 50, seed=1) == runs[0, :51]).all()
    assert (chains.simulate(chain, 50, seed=2) != runs[0, :51]).any()
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    assert (chains.simulate(chain, 3000, runs=1030, seed=1) == runs[:1030]).all()


def test_whole_paths_come_with_their_probabilities():
    runs = chains.simulate(WEATHER, 3, {"sun": 0.3, "rain": 0.7}, runs=100_000, seed=0)
    seen = np.bincount((runs == "rain") @ [8, 4, 2, 1])
    paths = product(WEATHER.states, repeat=4)
    chances = np.exp([chains.log_probability(WEATHER, path, [0.3, 0.7]) for path in paths])
    assert stats.chisquare(seen, 100_000 * chances).pvalue > 1e-3


def test_fitting_a_long_run_recovers_the_chain():
    matrix = random_matrix(np.random.default_rng(1), 5, 0.7)
    fitted = chains.from_sequences(chains.simulate(matrix, 400_000, seed=0)).transitions.toarray()
    np.testing.assert_allclose(fitted, matrix, atol=0.01)
    assert ((fitted > 0) == (matrix > 0)).all()


def test_log_probability():
    path = ["sun", "rain", "rain"]
    assert chains.log_probability(WEATHER, path) == pytest.approx(math.log(0.5 * 0.1 * 0.5))
    assert chains.log_probability(WEATHER, path, "sun") == pytest.approx(math.log(0.05))
    assert chains.log_probability(FORK, [0, 3]) == -math.inf
    with pytest.raises(ModelError, match="Did you mean 'rain'"):
        chains.log_probability(WEATHER, ["sun", "rian"])


def test_the_chances_of_all_episodes_add_up_to_one():
    rng = np.random.default_rng(0)
    model, policy = random_model(rng, size=3, actions=2), rng.dirichlet(np.ones(2), 3)
    episodes = product(product(range(3), repeat=3), product(range(2), repeat=2))
    logs = [chains.episode_log_probability(model, policy, *episode) for episode in episodes]
    assert np.exp(logs).sum() == pytest.approx(1)


@pytest.mark.parametrize("options", [{"seed": -1}, {"seed": 0.5}, {"runs": 0}, {"runs": 10**12}])
def test_bad_simulations(options):
    with pytest.raises(ModelError):
        chains.simulate(WEATHER, 5, **options)


@pytest.mark.parametrize("matrix", [FORK, np.roll(np.eye(7), 1, axis=1), WEATHER])
def test_a_long_run_alone_is_the_same_as_among_others(matrix):
    among_others = chains.simulate(matrix, 50_001, runs=5, seed=3)
    assert (chains.simulate(matrix, 50_001, runs=3, seed=3) == among_others[:3]).all()
