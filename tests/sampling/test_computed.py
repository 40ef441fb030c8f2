"""Simulating and learning from a model whose rows may not be stored."""

import numpy as np
import pytest

import banach

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def walk():
    return banach.from_step(
        {"place": range(-1, 4)},
        {"rest": 0, "walk": 1},
        lambda state, action, wind: ((max(state[0] + action * wind, -1),), 2.0 - action),
        [1, -1],
        probability=lambda state, action, wind: 0.75 if wind > 0 else 0.25,
        allowed=lambda state, action: state[0] < 3 and (action == 1 or state[0] >= 0),
        start=(0,),
        minimize=True,
    )


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setenv("BANACH_MEMORY_GB", "1e-6")


def test_a_simulation_agrees_with_the_exact_cost(walk, no_room):
    exact = banach.solve(walk, banach.Total())
    log = banach.simulate(walk, exact.policy, episodes=20_000)
    costs = log.groupby("episode")["cost"].sum()
    assert len(costs) == log["terminated"].sum() == 20_000
    assert abs(costs.mean() - exact.start.value) < 4 * costs.sem()
    assert log.equals(banach.simulate(walk, exact.policy, episodes=20_000))
    with pytest.raises(banach.ModelError, match="Storing this model's 14 transitions needs"):
        walk.store()


def test_random_actions_are_allowed_ones(walk, no_room):
    log = banach.simulate(walk, steps=20_000, episode_steps=5)
    assert (len(log), log["step"].max()) == (20_000, 4)
    assert log["truncated"].equals((log["step"] == 4) & ~log["terminated"])
    resting = (log["action"] == "rest").groupby(log["state"]).mean()
    assert resting.tolist() == pytest.approx([0, 0.5, 0.5, 0.5], abs=0.05)


def test_environments_step_it(walk, no_room):
    env = banach.to_gymnasium(walk, 4000, episode_steps=2)
    env.reset(seed=0)
    states, rewards, _, truncated, info = env.step(np.ones(4000, int))
    assert (states == 2).mean() == pytest.approx(0.75, abs=0.03)
    assert set(rewards) == {-1}
    assert not truncated.any()
    assert np.array_equal(info["action_mask"][:, 0], states == 2)
    _, rewards, _, truncated, _ = env.step(np.zeros(4000, int))
    assert np.array_equal(rewards, np.where(states == 2, -2, -1))
    assert truncated.all()
    assert set(env.step(np.zeros(4000, int))[0]) == {1}


def test_it_is_learned_from_with_or_without_room(walk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("BANACH_MEMORY_GB", "1e-6")
        run = banach.learn.q_learning(walk, banach.Total(), steps=5000)
    assert [run.policy.act((place,)) for place in range(3)] == [1, 1, 1]
    run = banach.learn.q_learning(walk, banach.Total(), steps=5000)
    assert banach.evaluate(walk, run.policy, banach.Total()).loss < 1e-4
