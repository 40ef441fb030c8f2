import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pomdp_cases import random_pomdp

import banach
from banach.problems import tiger


@pytest.mark.parametrize("seed", [0, 1, 2, 9])
def test_the_environments_beliefs_are_those_of_the_filter(seed):
    model = random_pomdp(seed).model()
    plain, believing = (banach.to_gymnasium(model, beliefs=b) for b in (False, True))
    check_env(believing)
    assert plain.reset(seed=5)[0] == len(model.observations)
    beliefs, history = [believing.reset(seed=5)[0]], []
    for action in [0, 1] * 5:
        if model.mdp.ended[plain.unwrapped._episodes.states[0]]:
            break
        history.append((action, plain.step(action)[0]))
        beliefs.append(believing.step(action)[0])
    assert np.array(beliefs) == pytest.approx(model.filter(history))


def test_a_vector_environment_hears_at_the_right_rate_and_begins_again():
    env, listen = banach.to_gymnasium(tiger(), 4000, episode_steps=1), np.zeros(4000, int)
    env.reset(seed=0)
    seen, rewards, _, truncated, info = env.step(listen)
    assert (seen == info["state"]).mean() == pytest.approx(0.85, abs=0.02)
    assert set(rewards) == {-1}
    assert truncated.all()
    assert set(env.step(listen)[0]) == {2}


def test_a_learner_sees_only_observations():
    run = banach.learn.q_learning(banach.to_gymnasium(tiger()), banach.Discounted(0.5), steps=3000)
    assert run.policy.act(2) == 0  # with nothing heard yet, it listens


def test_learners_take_a_pomdp_in_its_own_names_and_sign(tmp_path):
    hidden = banach.from_function(0, ["go", "wait"], lambda s, a: [(1, 0, len(a))], minimize=True)
    model, goal = banach.POMDP(hidden, lambda a, s: {"end": 1}), banach.Discounted(0.5)
    run = banach.learn.q_learning(model, goal, steps=3000, runs=2)
    assert (run.policy[None], run.policy["end"]) == ("go", "go")
    assert banach.evaluate(model, run.policy, goal).start.value == pytest.approx(4)
    banach.save(run, tmp_path / "run.banach")
    again = banach.load(tmp_path / "run.banach").attach(model).advance(10)
    assert again.values[0] == pytest.approx(4, abs=0.01)
    with pytest.raises(banach.ModelError, match="no terminal state"):
        banach.learn.q_learning(model, banach.Total())

    run = banach.learn.reinforce(model, goal, steps=400, episode_steps=20)
    banach.save(run, tmp_path / "run.banach")
    assert 3.99 < banach.load(tmp_path / "run.banach").latest["return"] <= 8
    assert run.policy.act(model.start) in (0, 1)


@pytest.mark.parametrize("seed", [0, 2, 9])
def test_simulation_agrees_with_exact_evaluation(seed):
    model = random_pomdp(seed).model()

    def rule(seen):
        return {0: 0.3, 1: 0.7} if seen == 0 else 0

    log = banach.simulate(model, rule, episodes=6000, episode_steps=4)
    totals = log.groupby("episode")["cost" if model.minimize else "reward"].sum()
    # Episodes that would begin in a terminal state are not run.
    truth = banach.evaluate(model, rule, banach.FiniteHorizon(4)).start.value
    assert len(totals) == 6000
    assert abs(totals.mean() - truth / model.start[~model.mdp.ended].sum()) < 4 * totals.sem()
    assert log.equals(banach.simulate(model, rule, episodes=6000, episode_steps=4))


def test_how_long_a_simulation_runs():
    assert banach.simulate(tiger(), steps=25, episode_steps=10)["step"].tolist() == [
        *range(10), *range(10), *range(5)
    ]  # fmt: skip
    staged = banach.solve(tiger(), banach.FiniteHorizon(3)).policy
    assert len(banach.simulate(tiger(), staged, episodes=4)) == 12
    with pytest.raises(banach.ModelError, match="never end"):
        banach.simulate(tiger(), episodes=2)


def test_a_learner_follows_a_controller_only_if_it_has_no_memory():
    model, goal = tiger(), banach.Discounted(0.5)
    listening = banach.Controller(model, ["listen"], [[0, 0]])
    assert banach.learn.td(model, listening, goal, steps=3000).values[0] == pytest.approx(-2, 0.01)
    with pytest.raises(banach.ModelError, match="has memory"):
        banach.learn.td(model, banach.solve(model).policy.graph, goal)


@pytest.mark.slow
@pytest.mark.parametrize("beliefs", [True, False])
def test_an_agent_is_simulated_as_it_acts(beliefs):
    model, goal = tiger(), banach.FiniteHorizon(4)
    source, network = (
        model if beliefs else banach.to_gymnasium(model),
        banach.learn.Network(stack=2),
    )
    agent = banach.learn.fitted_q(source, goal, steps=3000, policy=network).policy
    log = banach.simulate(model, agent, episodes=20)
    assert len(log) == 80
    for _, episode in log.groupby("episode"):
        agent.reset()
        history = list(zip(episode["action"], episode["observation"], strict=True))
        seen = [2, *map(model.observations.index, episode["observation"])]
        shown = model.filter(history) if beliefs else seen
        taken = [model.actions[agent.act(shown[step], 4 - step)] for step in range(4)]
        assert taken == episode["action"].tolist()
    with pytest.raises(banach.ModelError, match="did not learn on this POMDP"):
        banach.simulate(
            banach.problems.rock_sample(size=2, rocks=[(0, 0)], rover=(0, 1)), agent, steps=1
        )


def test_a_table_for_each_stage_is_simulated_and_priced():
    model, goal = tiger(), banach.FiniteHorizon(2)
    policy = banach.learn.q_learning(model, goal, steps=5000).policy
    assert banach.evaluate(model, policy, goal).start.value == pytest.approx(-2)
    assert banach.simulate(model, policy, episodes=3)["reward"].tolist() == [-1] * 6


def test_a_policy_that_never_ends_is_soon_refused():
    mdp = banach.from_function(0, [0, 1], lambda state, go: [(1, go, 1)], terminal=1)
    with pytest.raises(banach.ModelError, match="this policy's episodes never end"):
        banach.simulate(banach.POMDP(mdp, lambda action, state: {"x": 1}), 0, episodes=1)


@pytest.mark.slow
def test_so_is_one_that_acts_on_the_belief():
    mdp = banach.from_function(0, [0, 1], lambda state, go: [(1, go, 1)], terminal=1)
    model = banach.POMDP(mdp, lambda action, state: {"x": 1}, discount=0.9)
    with pytest.raises(banach.ModelError, match="only actions that never end an episode"):
        banach.simulate(model, banach.baselines.qmdp(model).policy, episodes=1)
    assert banach.simulate(model, episodes=3)["terminated"].sum() == 3
    endless = banach.evaluate(model, 0, banach.Total())
    assert (endless.start.value, endless.gap) == (float("inf"), 0)
