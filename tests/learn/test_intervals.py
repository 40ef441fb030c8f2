"""Coverage on logs simulated from models whose true values come from a linear solve."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import banach
from banach import ModelError

DISCOUNT = 0.9


def simulate(random, transitions, rewards, noise, steps):
    """One trajectory of random actions."""
    rows, state, bounds = [], 0, transitions.cumsum(axis=2)
    for action, draw in zip(
        random.integers(rewards.shape[1], size=steps), random.random(steps), strict=True
    ):
        after = int(bounds[state, action].searchsorted(draw))
        rows.append((state, action, rewards[state, action], after))
        state = after
    log = pd.DataFrame(rows, columns=["s", "a", "r", "sp"])
    return log.assign(r=log["r"] + noise * random.normal(size=steps))


def true_value(policy, transitions, rewards):
    states = np.arange(len(rewards))
    taken = states, [policy[state] for state in states]
    return np.linalg.solve(np.eye(len(states)) - DISCOUNT * transitions[taken], rewards[taken])[0]


@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.slow
def test_coverage(signal):
    """With no signal, every action is worth 0 and choosing can only flatter."""
    random, covered, flattered, widths = np.random.default_rng(signal), 0, 0, []
    for seed in range(60):
        transitions = random.dirichlet(np.ones(4), (4, 5))
        rewards = signal * random.normal(size=(4, 5))
        model = banach.from_logs(simulate(random, transitions, rewards, 1, 1000), start=0)
        objective = banach.Discounted(DISCOUNT)
        found = banach.learn.confidence_interval(model, objective, resamples=79, seed=seed)
        truth = true_value(found.policy, transitions, rewards)
        covered += found.lower <= truth <= found.upper
        flattered += found.value > truth
        widths.append(found.upper - found.lower)
    assert covered >= 55
    assert 18 <= flattered <= 42
    assert np.median(widths) < 10  # the noise alone calls for about 4


def coin(wins, losses, payoff="reward"):
    results = [1] * wins + [0] * losses
    return banach.from_logs({"s": "a", "a": "toss", payoff: results, "sp": "end", "done": True})


@pytest.mark.parametrize(
    "objective", [banach.Total(), banach.FiniteHorizon(1), banach.Discounted(0)]
)
@pytest.mark.parametrize("payoff", ["reward", "cost"])
def test_one_coin_gets_the_exact_binomial_interval(objective, payoff):
    found = banach.learn.confidence_interval(coin(6, 94, payoff), objective, "toss", resamples=4000)
    exact = stats.binomtest(6, 100).proportion_ci()
    assert (found.value, found.chosen_on, found.scored_on) == (pytest.approx(0.06), 0, 100)
    assert (found.lower, found.upper) == pytest.approx(exact, rel=0.1)


def test_an_outcome_never_seen_is_not_ruled_out():
    log = {"s": "a", "a": ["safe"] * 20 + ["risk"] * 2, "r": [0] * 21 + [1], "sp": "a"}
    found = banach.learn.confidence_interval(
        banach.from_logs(log), banach.Discounted(0), "safe", resamples=4000
    )
    assert found.upper == pytest.approx(1 - 0.025 ** (1 / 20), rel=0.1)


def test_a_state_without_data_could_be_worth_anything_logged():
    log = {"s": "a", "a": ["go"] * 50 + ["x", "x"], "r": [0] * 50 + [-1, 2], "sp": "far"}
    found = banach.learn.confidence_interval(
        banach.from_logs(log), banach.Discounted(0.5), {"a": "go"}
    )
    assert found.value == pytest.approx(-1)
    assert -1.2 < found.lower <= -1
    assert 2 <= found.upper < 2.3


@pytest.mark.parametrize(
    ("objective", "truth"),
    [(banach.Average(), 0.5), (banach.FiniteHorizon(3, final_values={0: 4}), 3.5)],
)
@pytest.mark.slow
def test_other_objectives(objective, truth):
    random = np.random.default_rng(0)
    rewards = np.array([[0.5, -1.0]] * 2)
    model = banach.from_logs(simulate(random, np.full((2, 2, 2), 0.5), rewards, 0.5, 4000))
    found, again = (banach.learn.confidence_interval(model, objective) for _ in range(2))
    assert truth - 0.5 < found.lower < truth < found.upper < truth + 0.5
    assert (found.lower, found.upper) == (again.lower, again.upper)


@pytest.mark.parametrize("must_end", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_half_a_log_may_have_no_total(must_end, seed):
    """Only one half sees the way out of a loop whose rewards cancel."""
    steps = [("a", 1, "b", 0)] * 6 + [("b", -1, "a", 0)] * 5 + [("b", -1, "a", 1)]
    log = pd.DataFrame(steps, columns=["s", "r", "sp", "done"]).assign(a="go")
    model = banach.from_logs(log, start="a")
    found = banach.learn.confidence_interval(model, banach.Total(must_end), resamples=40, seed=seed)
    assert found.lower <= 0
    assert must_end or found.upper >= 0


def test_refusals():
    with pytest.raises(ModelError, match="from_logs"):
        banach.learn.confidence_interval(banach.from_arrays([[[1]]], [0]), banach.Total())
    with pytest.raises(ModelError, match="not 95"):
        banach.learn.confidence_interval(coin(1, 1), banach.Total(), confidence=95)
