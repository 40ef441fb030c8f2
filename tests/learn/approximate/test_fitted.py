import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import banach
from banach import Discounted, FiniteHorizon, ModelError
from banach.learn import Diverged, Linear, Network, fitted_q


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
    for change, complaint in [
        ({"reward": [1]}, "reward must have an entry for each of 200"),
        ({"next_state": []}, "next_state must have an entry"),
        ({"state": x[:0]}, "no steps"),
        ({"action": ["a", 1] * 100}, "action must all be"),
        ({"action": [[0], [1, 2]] * 100}, "action must all be"),
        ({"reward": [None] * 200}, "reward must all be"),
    ]:
        with pytest.raises(ModelError, match=complaint):
            fitted_q(log | change, Discounted(0.5))
    line = log | {"state": x[:, 0], "next_state": x[:, 0] / 2}
    assert fitted_q(line, Discounted(0.5), 40, policy=Linear()).policy.value(3) == pytest.approx(6)


def test_least_squares_cannot_run_away():
    x = np.array([[1.0], [-1.0]])  # each fit doubles the slope, and the discount undoes too little
    log = {"state": x, "action": [0, 0], "reward": [1, -1], "next_state": 2 * x}
    agent = fitted_q(log, Discounted(0.9), 300, policy=Linear()).policy
    assert [agent.value([at]) for at in (-50, 1, 50)] == pytest.approx([-10, 10, 10])


@pytest.fixture(scope="module")
def pole_log():
    env, rng, rows = gym.make("CartPole-v1"), np.random.default_rng(1), []
    state = env.reset(seed=1)[0]
    for action in rng.integers(2, size=10_000).tolist():
        reached, reward, ended, *_ = env.step(action)
        rows.append((state, action, reward, reached, ended))
        state = env.reset()[0] if ended else reached
    names = "state", "action", "reward", "next_state", "terminated"
    return dict(zip(names, zip(*rows, strict=True), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("goal", "policy", "steps", "most"),
    [
        (Discounted(0.99), Network(), 200, 100),
        (Discounted(0.9), Linear(), 40, 10),
        (FiniteHorizon(5), Network(), 8, 5),
        (banach.Total(), Linear(), 30, 30),
    ],
)
def test_values_stay_within_what_the_rewards_allow(pole_log, goal, policy, steps, most):
    agent = fitted_q(pole_log, goal, steps, policy=policy).policy
    values = [agent.value(scale * x) for x in pole_log["state"][::50] for scale in (1, 30)]
    assert 0 <= min(values) < max(values) <= most + 1e-12
    if most == 100:
        env = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))
        for seed in range(4):
            state, ended = env.reset(seed=seed)[0], ()
            while not any(ended):
                state, _, *ended, _ = env.step(agent.act(state))
        assert np.mean(env.length_queue) > 50  # at random, the pole falls after 22 steps


def test_a_prize_that_ends_the_episode_counts_once():
    x = np.array([[0.0], [1.0]])
    log = {"state": x, "action": [0, 0], "reward": [0, 1], "next_state": x + 1, "done": [0, 1]}
    assert fitted_q(log, Discounted(0.5), policy=Linear()).policy.value([9]) == 1


@pytest.mark.parametrize(("guess", "error"), [(0, ModelError), ([np.nan] * 2, Diverged)])
def test_a_regressor_must_predict_numbers(log, guess, error):
    regressor = Means()
    regressor.predict = lambda x: guess
    with pytest.raises(error, match="regressor"):
        fitted_q(log, Discounted(0.5), regressor=regressor)


def test_a_log_of_vectors_may_use_other_names(tmp_path):
    x = np.array([[0.0], [1.0], [0.0], [1.0]])
    log = {"obs": x, "action": ["go", "go", "stop", "stop"], "reward": [0, 0, 1, 4]}
    log |= {"next_obs": np.ones((4, 1)), "done": [0.0, 0.0, 1.0, 1.0]}
    for source in (log, pd.DataFrame({name: list(column) for name, column in log.items()})):
        banach.save(fitted_q(source, Discounted(0.5), policy=Linear()), tmp_path / "run.banach")
        agent = banach.load(tmp_path / "run.banach").policy
        assert [agent.act([0]), agent.act([1])] == ["go", "stop"]
        assert [agent.value([0]), agent.value([1])] == pytest.approx([2, 4])


def test_large_features_that_repeat_each_other_are_fitted():
    x = 1e9 * np.array([[1.0, 1], [2, 2], [4, 4]])
    log = {"state": x, "action": [0] * 3, "reward": [1, 2, 4], "next_state": x}
    agent = fitted_q(log, Discounted(0), policy=Linear(), normalize=False).policy
    assert agent.value([3e9, 3e9]) == pytest.approx(3)


class Line:
    def fit(self, x, y):
        self.terms = np.polyfit(x[:, 0], y, 1)

    def predict(self, x):
        return np.polyval(self.terms, x[:, 0])


def test_a_regressor_is_asked_on_the_scale_that_it_was_fitted_on():
    model = banach.from_function(0, lambda s: ["on"] * (s < 99), lambda s, a: [(1, s + 1, 99 - s)])
    settings = {"policy": Linear(np.ravel), "regressor": Line(), "lanes": 1, "batch": 10}
    run = fitted_q(model, Discounted(0.5), 20, **settings)
    assert run.agent.value(7) == pytest.approx(92 + 0.5 * 91)


def test_a_network_makes_up_no_values_before_the_first_reward():
    model = banach.from_arrays(np.ones((3, 2, 3)) / 3, np.zeros((3, 2)), axes="sas")
    assert not fitted_q(model, Discounted(0.99), 5000, policy=Network()).values.any()


def test_a_mask_that_first_comes_late_is_kept():
    class Late(gym.Env):
        """After 20 steps comes state 1, where the action that costs nothing is not allowed."""

        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.age = 0
            return 0, {}

        def step(self, action):
            self.age += 1
            info = {"action_mask": np.int8([0, 1])} if self.age >= 20 else {}
            return int(self.age >= 20), -float(self.age > 20), False, False, info

    run = fitted_q(Late(), Discounted(0.5), 90, lanes=1, batch=2)
    assert run.agent.value(1, mask=[0, 1]) == pytest.approx(-2)
