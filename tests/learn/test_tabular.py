import signal
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import banach
from banach import Discounted, FiniteHorizon, ModelError, Total, learn

CONTROL = [learn.q_learning, learn.double_q_learning, learn.sarsa, learn.expected_sarsa]
ONE_STATE = banach.from_function(0, ["stay"], lambda s, a: [(1, 0, 1)])
LAKE = banach.from_gymnasium("FrozenLake-v1")
AT_RANDOM = np.full((17, 4), 0.25)
RIVER = banach.problems.riverswim()


def predictors(policy):
    return [
        partial(learn.td, policy=policy),
        partial(learn.td, policy=policy, trace_decay=0.7),
        partial(learn.monte_carlo, policy=policy),
        partial(learn.monte_carlo, policy=policy, every_visit=True),
    ]


class Unknown(gym.Wrapper):
    """Hides the table, as a wrapper that might change things does."""

    def step(self, action):
        return self.env.step(action)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("learner", [*CONTROL, learn.posterior_sampling, *predictors("stay")])
def test_a_time_limit_is_not_an_ending(learner, live):
    if not live:
        run = learner(ONE_STATE, objective=Discounted(0.9), steps=20_000, episode_steps=5)
    else:
        own = {"policy": 0} if isinstance(learner, partial) else {}
        env = banach.to_gymnasium(ONE_STATE, episode_steps=5)
        run = learner(env, objective=Discounted(0.9), steps=20_000, **own)
    assert run.values[0] == pytest.approx(10, abs=0.02)
    assert run.latest["return"] == pytest.approx(4.0951)
    assert run.latest["episodes"] == 4000


def test_steps_by_hand():
    run = learn.q_learning(ONE_STATE, Discounted(0.5), 0, step_size=0.5)
    assert [run.advance().q[0, "stay"] for _ in range(3)] == [0.5, 0.875, 1.15625]
    line = banach.from_function(0, ["go"], lambda s, a: [(1, s + 1, s == 2)], terminal=[3])
    traced = learn.td(line, "go", Discounted(0.5), 3, step_size=1, trace_decay=0.5)
    assert traced.values.tolist() == [1 / 16, 1 / 4, 1, 0]
    assert learn.monte_carlo(line, "go", Discounted(0.5), 3).values.tolist() == [0.25, 0.5, 1, 0]


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4", "CliffWalking-v1"])
@pytest.mark.slow
def test_default_q_learning_nears_the_optimum(name):
    model, goal = banach.from_gymnasium(name), Discounted(0.99)
    run = learn.q_learning(model, goal, 5_000_000, runs=10, record_every=5_000_000)
    worth = np.array(
        [banach.evaluate(model, run.policy_of(k), goal).start.value for k in range(10)]
    )
    best = banach.solve(model, goal).start.value
    assert (best - worth <= 0.02 * abs(best)).sum() >= 9
    assert run.histories.query("step > 0")["loss"].to_numpy() == pytest.approx(
        best - worth, abs=1e-4
    )


@pytest.mark.parametrize("goal", [Discounted(0.9), Total(), FiniteHorizon(9, final_values=0.1)])
@pytest.mark.parametrize("learner", predictors(AT_RANDOM))
def test_predictions_close_in_on_the_exact_values(learner, goal):
    run = learner(LAKE, objective=goal, steps=2_000_000, runs=2)
    exact, errors = banach.evaluate(LAKE, AT_RANDOM, goal), run.history["value_error"]
    assert run.values[0] == pytest.approx(exact.values[0], abs=0.002)
    assert errors.iloc[-1] < errors.iloc[1] / 2
    assert run.latest["return"] == pytest.approx(exact.start.value, abs=0.005)


@pytest.mark.parametrize("learner", [learn.sarsa, learn.expected_sarsa])
@pytest.mark.parametrize("how", [learn.EpsilonGreedy(0.5), learn.Boltzmann(1 / np.log(3))])
def test_sarsa_prices_its_own_exploring(learner, how):
    arms = banach.from_function(0, [0, 1], lambda s, a: [(1, 0, a)])
    run = learner(arms, Discounted(0.5), 200_000, exploration=how)
    assert run.q.by_pair == pytest.approx([0.75, 1.75], abs=0.02)  # the better arm 3 times in 4
    assert run.latest["regret"] == pytest.approx(run.visits[0, 0])


def test_ties_fall_evenly():
    arms = banach.from_function(0, range(5), lambda s, a: [(1, 0, 0)])
    run = learn.q_learning(arms, Discounted(0.5), 50_000, exploration=learn.EpsilonGreedy(0))
    assert run.visits.by_pair == pytest.approx(10_000, rel=0.04)


@pytest.mark.parametrize(
    "options",
    [
        {"exploration": learn.CountBonus()},
        {"exploration": learn.PosteriorSampling()},
        {"exploration": learn.EpsilonGreedy(0), "initial_values": 1, "step_size": 0.01},
    ],
)
def test_directed_exploring_settles_on_the_best_arm(options):
    run = learn.q_learning(banach.problems.bandit(), Discounted(0), 20_000, **options)
    assert run.policy.act(0) == 2
    assert run.latest["regret"] < 100


def test_posterior_sampling_crosses_the_river():
    def growth(learner):
        regret = learner(RIVER, Discounted(0.95), 20_000, runs=2).history["regret"]
        return regret.iloc[50] / regret.iloc[25]

    assert growth(learn.posterior_sampling) < 1.3
    assert growth(learn.q_learning) > 1.6


@pytest.mark.parametrize("learner", [*CONTROL, learn.posterior_sampling])
def test_costs_stages_and_actions_that_differ(learner):
    moves = {"harvest": ("poor", -1), "invest": ("rich", 0), "reap": ("rich", -3)}
    actions = {"poor": ["harvest", "invest"], "rich": ["reap"]}
    farm = banach.from_function("poor", actions.get, lambda s, a: [(1, *moves[a])], minimize=True)
    run = learner(farm, FiniteHorizon(2), 4000 if learner is learn.posterior_sampling else 10**6)
    assert run.q["poor", "invest"] == pytest.approx(-3, abs=0.01)
    if learner not in (learn.sarsa, learn.expected_sarsa):  # they price their own exploring
        assert run.q["poor", "harvest"] == pytest.approx(-2, abs=0.01)
    assert [run.policy.act("poor", left) for left in (2, 1)] == ["invest", "harvest"]
    assert (run.exact, run.latest["loss"]) == pytest.approx((-3, 0), abs=1e-9)


@pytest.mark.parametrize("learner", [*CONTROL, learn.posterior_sampling])
def test_a_mask_is_obeyed_without_a_model(learner):
    model = banach.from_function(0, lambda s: [0, 1][s:], lambda s, a: [(1, 1, -1)])
    run = learner(Unknown(banach.to_gymnasium(model, strict=True)), Discounted(0.5), 2000)
    assert run.q[1] == pytest.approx({0: -np.inf, 1: -2}, abs=0.01)
    assert list(run.history) == ["step", "episodes", "return", "undiscounted_return"]


def fork(win):
    """Take 0.5, or go where one may idle for free or try once."""
    actions = {"home": ["safe", "go"], "road": ["idle", "try"]}
    outcomes = {
        "safe": [(1, "end", 0.5)],
        "go": [(1, "road", 0)],
        "idle": [(1, "road", 0)],
        "try": [(0.3, "end", win), (0.7, "end", 0)],
    }
    return banach.from_function("home", actions.get, lambda s, a: outcomes[a], terminal=["end"])


@pytest.mark.parametrize("learner", CONTROL)
@pytest.mark.parametrize(
    ("win", "home", "road"), [(1, "safe", "try"), (3, "go", "try"), (-1, "safe", "idle")]
)
def test_a_free_loop_keeps_no_lucky_value(learner, win, home, road):
    run = learner(fork(win), Total(), 100_000, record_every=100_000)
    assert (run.policy["home"], run.policy["road"]) == (home, road)
    assert run.q["road", "idle"] == pytest.approx(max(0.3 * win, 0), abs=0.2)
    assert run.latest["loss"] == pytest.approx(0, abs=1e-6)


def test_a_free_loop_is_found_without_a_model():
    model = fork(3)
    run = learn.q_learning(Unknown(banach.to_gymnasium(model)), Total(), 10_000)
    assert model.actions[run.policy.act(model.states.index("road"))] == "try"


def test_the_lake_is_crossed_for_its_total(tmp_path):
    begun = learn.q_learning(LAKE, Total(), 5000, record_every=10**6)
    assert begun.values.max() > 0  # reading changes nothing
    banach.save(begun, tmp_path / "run.banach")
    run, whole = banach.load(tmp_path / "run.banach").advance(495_000), begun.advance(495_000)
    assert np.array_equal(run.values, whole.values)
    assert banach.evaluate(LAKE, run.policy, Total()).start.value == pytest.approx(14 / 17)


@pytest.mark.slow
def test_every_policy_acts(tmp_path):
    banach.save(learn.q_learning("Blackjack-v1", Total(), 10_000).policy, tmp_path / "p.banach")
    assert banach.load(tmp_path / "p.banach").act(np.array([20, 10, 0])) == 0
    staged = banach.solve(fork(3), FiniteHorizon(2)).policy
    assert [staged.act("home"), staged.act("home", 1), staged.act("end")] == ["go", "safe", None]
    mixed = learn.td(RIVER, {s: {"left": 0.2, "right": 0.8} for s in range(6)}, Discounted(0), 0)
    rng = np.random.default_rng(0)
    assert mixed.policy.act(0) == "right"
    assert 70 < [mixed.policy.act(0, rng=rng) for _ in range(500)].count("left") < 130


@pytest.mark.parametrize("source", [LAKE, "FrozenLake-v1"])
@pytest.mark.parametrize(
    "learner", [*CONTROL[:3], learn.posterior_sampling, *predictors(AT_RANDOM)]
)
def test_a_saved_run_resumes_to_the_same_result(learner, source, tmp_path):
    begin = partial(learner, source, objective=Discounted(0.9), runs=2, record_every=1000)
    steps = 300 if learner is learn.posterior_sampling else 3000
    banach.save(begin(steps=7).advance(steps - 30), tmp_path / "run.banach")
    run, whole = banach.load(tmp_path / "run.banach"), begin(steps=steps)
    if source is not LAKE:
        run.attach(source)
    run.advance(23)
    assert np.array_equal(run.memory.tables, whole.memory.tables)
    pd.testing.assert_frame_equal(run.histories, whole.histories, check_exact=True)


def test_a_run_does_not_depend_on_its_companions():
    alone, among = (learn.sarsa(LAKE, Discounted(0.9), 500_000, runs=n) for n in (1, 5))
    assert np.array_equal(alone.values, among.values)
    regrets, last = among.histories.query("step == 500_000")["regret"], among.latest
    assert regrets.nunique() == 5
    assert last["regret_upper"] == pytest.approx(regrets.mean() + 2.776445 * regrets.sem())


def test_ctrl_c_keeps_what_was_learned():
    class Impatient(gym.Wrapper):
        left = 500

        def step(self, action):
            self.left -= 1
            if not self.left:
                signal.raise_signal(signal.SIGINT)
            return self.env.step(action)

    run = learn.q_learning(Impatient(gym.make("FrozenLake-v1")), Discounted(0.9), 10**9)
    assert run.interrupted
    whole = learn.q_learning(Unknown(gym.make("FrozenLake-v1")), Discounted(0.9), run.steps + 9)
    assert np.array_equal(run.advance(9).visits.by_pair, whole.visits.by_pair)


@pytest.mark.parametrize(
    ("source", "goal", "options", "words"),
    [
        (LAKE, banach.Average(), {}, "Average"),
        (RIVER, Total(), {}, "only where episodes end"),
        ("CartPole-v1", Total(), {}, "are a Box"),
        ("FrozenLake-v1", FiniteHorizon(101), {}, "cut after 100 steps"),
        (LAKE, FiniteHorizon(10**9), {}, "the limit is"),
        (fork(-1e308), Discounted(0.9), {"score": False}, "at most 1e"),
        (LAKE, Total(), {"step_size": 2}, "step_size"),
        (LAKE, Total(), {"exploration": 0}, "EpsilonGreedy"),
    ],
)
def test_refusals(source, goal, options, words):
    with pytest.raises(ModelError, match=words):
        learn.q_learning(source, goal, 10, **options)


def test_a_simulated_log_gives_the_model_back():
    log = banach.simulate(RIVER, {s: {"left": 0.1, "right": 0.9} for s in range(6)}, 400_000)
    models = banach.from_logs(log), RIVER
    fitted, true = (banach.solve(model, Discounted(0.9)).values for model in models)
    assert fitted == pytest.approx(true, rel=0.05)


@pytest.mark.parametrize("source", [LAKE, "FrozenLake-v1"])
def test_simulated_episodes_join_up(source):
    log = banach.simulate(source, episodes=50, episode_steps=6)
    over = log["terminated"] | log["truncated"]
    assert (over.sum(), over.iloc[-1], log["step"].max()) == (50, True, 5)
    assert (log["state"].shift(-1) == log["next_state"])[~over].all()


def test_an_excerpt_has_the_historys_rows():
    run = learn.q_learning(banach.problems.gridworld(), banach.Discounted(0.9), 5000, runs=2)
    excerpt = run.excerpt(5)
    assert excerpt.step.tolist() == [1000, 2000, 3000, 4000, 5000]
    assert excerpt.equals(run.history.iloc[10::10].reset_index(drop=True))
