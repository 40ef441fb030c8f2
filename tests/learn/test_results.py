"""What a learner reports: random policies, lasting results, and clear refusals."""

import json
import math
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

import banach
from banach import Discounted, FiniteHorizon, ModelError, Total, learn
from banach.cli import run as command

RIVER, GOAL = banach.problems.riverswim(), Discounted(0.9)


def corridor():
    """Sutton and Barto's example 13.1. The middle state swaps left and right."""

    def outcomes(state, action):
        return [(1, max(state + (1 if (action == "right") != (state == 1) else -1), 0), -1)]

    return banach.from_function(0, lambda state: ["left", "right"] * (state < 3), outcomes)


@pytest.mark.slow
@pytest.mark.parametrize("learner", [learn.reinforce, learn.actor_critic])
def test_a_random_policy_is_kept_drawn_from_and_scored(learner, tmp_path, capsys):
    model, path = corridor(), tmp_path / "run.banach"
    run = learner(model, Total(), 12_000, policy=learn.Linear(lambda state: [1.0]), lanes=64)
    right = run.policy.choice(0)["right"]
    value = 2 * (right - 2) / (right * (1 - right))
    assert value == pytest.approx(-6 - 4 * math.sqrt(2), abs=0.4)
    assert run.exact - run.latest["loss"] == pytest.approx(value)
    assert banach.evaluate(model, run.policy, Total()).start.value == pytest.approx(value)

    rng, policy = np.random.default_rng(0), run.policy
    assert policy[0] == "right"
    drawn = [policy.act(0, rng=rng) for _ in range(1000)]
    assert drawn.count("right") / 1000 == pytest.approx(right, abs=0.06)
    assert len(banach.simulate(model, policy, episodes=2000)) / 2000 == pytest.approx(-value, 0.1)

    banach.save(run, path)
    assert banach.load(path).policy.to_frame().equals(policy.to_frame())
    table = tmp_path / "policy.csv"
    assert command(["learn", str(path), "--steps=0", "--json", f"--policy-output={table}"]) == 0
    first = json.loads(capsys.readouterr().out)["states"][0]
    assert (first["action"], first["probabilities"]) == (policy[0], policy.choice(0))
    assert "probability" in table.read_text()


def test_a_random_policy_for_each_stage_can_be_saved(tmp_path):
    run = learn.reinforce(RIVER, FiniteHorizon(3), 500)
    with pytest.raises(ModelError, match="default_rng"):
        run.policy.act(0, rng=3)
    banach.save(run.policy, tmp_path / "policy.banach")
    priced = banach.evaluate(RIVER, banach.load(tmp_path / "policy.banach"), FiniteHorizon(3))
    assert run.exact - run.latest["loss"] == pytest.approx(priced.start.value)


def test_a_critic_reports_no_more_than_the_rewards_allow():
    ones = banach.from_arrays(np.ones((2, 1, 2)) / 2, [[1], [0.9]], axes="sas")
    run = learn.actor_critic(ones, Discounted(0.5), 0, step_size=30, policy=learn.Linear())
    values = np.array([run.advance(1024).values for _ in range(4)])
    assert 0 <= values.min() < values.max() == 2


@pytest.mark.parametrize("learner", [learn.q_learning, learn.sarsa, learn.posterior_sampling])
@pytest.mark.parametrize("prize", [2, -1])
def test_a_fair_bet_is_worth_nothing(learner, prize):
    rows = {"bet": [(0.5, "table", 1), (0.5, "table", -1)], "quit": [(1, "home", prize)]}
    model = banach.from_function("table", lambda s: [*rows] * (s == "table"), lambda s, a: rows[a])
    run = learner(model, Total(), 600)
    assert (run.values[0], run.latest["loss"]) == pytest.approx((max(prize, 0), 0), abs=1e-6)


@pytest.mark.parametrize("learner", [learn.q_learning, learn.reinforce, learn.fitted_q])
def test_final_values_are_read_once(learner, tmp_path):
    def begin(salvage):
        return learner(RIVER, FiniteHorizon(2, final_values=lambda s: salvage[0] * s), 600)

    salvage = [100]
    run, twin = begin(salvage), begin([100])
    salvage[0] = 0
    banach.save(run, tmp_path / "run.banach")
    for each in (run, banach.load(tmp_path / "run.banach")):
        assert each.history.equals(twin.history)
        assert each.exact == twin.exact


@pytest.mark.parametrize("learner", [learn.q_learning, learn.actor_critic, learn.fitted_q])
def test_neither_edits_nor_further_steps_change_what_was_read(learner):
    run, twin = learner(RIVER, GOAL, 1100), learner(RIVER, GOAL, 1100)
    arrays = [run.values, run.history["loss"].to_numpy(), run.policy.pair_probabilities()]
    for array in arrays + ([run.agent.parameters] if hasattr(run, "agent") else [run.q.by_pair]):
        with suppress(ValueError):  # read-only
            array += 1
    policy, values = run.policy, run.values
    run.advance(1000)
    assert (dict(policy), values.tolist()) == (dict(twin.policy), twin.values.tolist())
    assert run.values.tolist() == twin.advance(1000).values.tolist()


def test_edits_do_not_reach_summaries_gradients_or_regulators():
    summary = banach.chains.summarize(banach.chains.under(RIVER, "right"))
    report = learn.gradient_estimators(RIVER, FiniteHorizon(2), episodes=10)
    best = learn.Regulator(1, 1).solve(GOAL)

    def read():
        return summary.long_run_reward, repr(report), best.act([1]).tolist()

    before, means = read(), report.means["whole_return"]
    for array in (summary.long_run, report.exact.gradient, means, best.gain, best.gains):
        with suppress(ValueError):
            array += 1
    assert read() == before


def test_episodes_that_never_end_are_refused_at_once(monkeypatch):
    monkeypatch.setattr("banach.learn.simulation.MOST_ROWS", 40_000)
    moves = {"start": [(0.5, "home", 0), (0.5, "pit", 0)], "pit": [(1, "pit", 0)]}
    risky = banach.from_function("start", lambda s: ["go"] * (s in moves), lambda s, a: moves[s])
    for model, policy, state in [
        (RIVER, None, ""),
        (corridor(), "left", "0"),
        (risky, None, "pit"),
    ]:
        with pytest.raises(ModelError, match=f"state '?{state}.*never end.*episode_steps"):
            banach.simulate(model, policy, episodes=10)
    assert len(banach.simulate(RIVER, episodes=10, episode_steps=50)) == 500
    slow = {"right": 0.001, "left": 0.999}
    assert banach.simulate(
        corridor(), {0: slow, 1: "left", 2: "right"}, episodes=2
    ).terminated.any()


@pytest.mark.slow
def test_a_computed_model_whose_episodes_never_end_is_refused_at_once(monkeypatch):
    model = banach.from_step(5, 2, lambda s, a: (min(s + a, 4), 1.0), terminal=[4], start=0)
    for storable in (True, False):
        monkeypatch.setattr("banach.learn.simulation.worth_storing", lambda _, x=storable: x)
        with pytest.raises(ModelError, match=r"state 0.*never end"):
            banach.simulate(model, 0, episodes=10)
        assert len(banach.simulate(model, 1, episodes=10)) == 40


def test_compare_takes_ones_own_function_or_says_what_it_needs():
    def mine(world, goal, length, **options):
        return learn.sarsa(world, goal, length, **options)

    table = learn.compare(RIVER, GOAL, [mine, "sarsa"], 200, runs=2)
    assert table.loss[0] == table.loss[1]
    for wrong, complaint in [
        (lambda env, objective, steps: None, r"\*\*options"),
        (lambda *given, **options: {}, "returned a dict"),
        (partial(learn.td), "must take"),
        (5, "no learner '5'"),
    ]:
        with pytest.raises(ModelError, match=complaint):
            learn.compare(RIVER, GOAL, wrong, 200)


def test_an_environment_with_a_table_and_no_time_limit_is_found_never_to_end():
    with pytest.raises(ModelError, match=r"state 0.*never end"):
        banach.simulate("CliffWalking-v1", lambda _: 0, episodes=2)
    assert len(banach.simulate("FrozenLake-v1", lambda _: 3, episodes=2)) == 200


def test_simulate_follows_an_agent_or_says_why_not():
    run = learn.reinforce(RIVER, GOAL, 2000)
    assert banach.simulate(RIVER, run.agent, 50).equals(banach.simulate(RIVER, run.policy, 50))
    with pytest.raises(ModelError, match=r"agent\.act"):
        banach.simulate("CartPole-v1", learn.reinforce("CartPole-v1", GOAL, 0).policy, 5)


@pytest.mark.parametrize("logged", [False, True])
def test_fitted_q_leaves_a_loop_that_pays_nothing(logged):
    grid = banach.problems.gridworld(step_reward=0, slip=0)
    run = learn.fitted_q(
        *(banach.simulate(grid, None, 3000), Total()) if logged else (grid, Total(), 8000)
    )
    assert banach.evaluate(grid, run.policy, Total()).start.value == pytest.approx(1)


@pytest.mark.slow
def test_fitted_q_forgets_a_lucky_estimate_that_a_free_loop_would_keep():
    rows = {"wait": [(1, "here", 0)], "bet": [(0.5, "end", 10), (0.5, "end", -4)]}
    model = banach.from_function("here", list(rows), lambda _, a: rows[a], terminal=["end"])
    for seed in range(3):
        run = learn.fitted_q(model, Total(), 4000, batch=32, epsilon=1, seed=seed)
        assert run.policy["here"] == "bet"
        assert run.q["here"]["wait"] == pytest.approx(run.q["here"]["bet"])


def test_fitted_q_keeps_the_loops_that_it_has_seen_when_saved(tmp_path):
    fit = partial(learn.fitted_q, banach.problems.gridworld(step_reward=0), Total(), memory=600)
    banach.save(fit(2000), tmp_path / "run.banach")
    resumed = banach.load(tmp_path / "run.banach").advance(2000)
    assert (resumed.agent.parameters == fit(4000).agent.parameters).all()
