import numpy as np
import pandas as pd
import pytest

import banach
from banach import Discounted, FiniteHorizon, ModelError
from banach.learn import Diverged, Linear, fitted_q


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    states, actions = rng.integers(5, size=(2, 300))
    reached = (states + actions * rng.integers(3, size=300)) % 6
    columns = {"state": states, "action": actions % (states + 1), "next_state": reached}
    return pd.DataFrame(columns | {"cost": rng.integers(9, size=300), "terminated": reached == 5})


def q_iteration(log, discount, sweeps):
    q = log.groupby(["state", "action"]).cost.mean() * 0
    for _ in range(sweeps):
        future = log.next_state.map(q.groupby("state").min()).fillna(0)
        q = (log.cost + discount * future).groupby([log.state, log.action]).mean()
    return q


@pytest.mark.parametrize("sweeps", [1, 2, 7])
def test_a_table_gives_each_sweep_of_q_value_iteration(log, sweeps):
    for run in (fitted_q(log, Discounted(0.9), sweeps), fitted_q(log, FiniteHorizon(sweeps, 0.9))):
        for pair, wanted in q_iteration(log, 0.9, sweeps).items():
            assert run.q[pair] == pytest.approx(wanted, rel=1e-12)


class Means:
    def fit(self, x, y):
        self.means = x.T @ y / np.maximum(x.sum(axis=0), 1)

    def predict(self, x):
        return x @ self.means


@pytest.mark.parametrize("form", [{}, {"policy": Linear()}, {"regressor": Means()}])
def test_it_ends_at_the_logged_models_optimum(log, form, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False)
    best = banach.solve(banach.from_logs(log), Discounted(0.8))
    run = fitted_q(str(tmp_path / "log.csv"), Discounted(0.8), 80, **form)
    assert np.allclose(run.values, best.values, rtol=1e-5)
    assert dict(run.policy) == dict(best.policy)


def test_a_log_of_vectors():
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=(200, 2)), rng.choice([3, 7], 200)
    log = {"state": x, "action": actions, "reward": x[:, 0] + (actions == 7), "next_state": x / 2}
    agent = fitted_q(log, Discounted(0.5), 40, policy=Linear()).policy
    assert (agent.act([3, 1]), agent.value([3, 1])) == (7, pytest.approx(3 / 0.75 + 2))
    with pytest.raises(ModelError, match="reward must be a number for each of 200"):
        fitted_q(log | {"reward": [1]}, Discounted(0.5))


def test_least_squares_can_diverge_and_says_so():
    x = np.array([[1.0], [-1.0]])  # each fit doubles the slope, and the discount undoes too little
    log = {"state": x, "action": [0, 0], "reward": [1, -1], "next_state": 2 * x}
    with pytest.raises(Diverged, match="far beyond") as caught:
        fitted_q(log, Discounted(0.9), policy=Linear())
    assert 1 <= caught.value.run.policy.value([1]) < 20
