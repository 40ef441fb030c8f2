import numpy as np
import pytest

import banach
from banach import Discounted, FiniteHorizon, ModelError, Total
from banach.learn import gradient_estimators, policy_gradient

UNBIASED = ["whole_return", "reward_to_go", "constant_baseline", "value_baseline", "actor_critic"]
CASES = [
    (Discounted(0.7), "softmax", False),
    (Discounted(0.7), "weights", True),
    (FiniteHorizon(3, 0.9, final_values=[4, 0, -2, 0]), "softmax", True),
    (Total(), "softmax", False),
]


def small(minimize=False):
    """State 1 forbids an action, state 3 is terminal, and the start may be there."""
    rng = np.random.default_rng(1)
    moves, rewards = rng.dirichlet([1, 1, 1, 0.4], 8), rng.uniform(2, 4, 8)
    pairs = [0, 0, 0, 1, 1, 2, 2, 2], [0, 1, 2, 0, 2, 0, 1, 2]
    start = {0: 0.6, 1: 0.3, 3: 0.1}
    return banach.from_pairs(*pairs, moves, rewards, terminal=[3], start=start, minimize=minimize)


PARAMETERS = np.random.default_rng(2).uniform(0.5, 1.5, (4, 3))


def value_by_hand(model, objective, form, parameters):
    states = np.array([state for state, _ in model.pairs])
    weights = np.array([parameters[pair] for pair in model.pairs])
    weights = np.exp(weights) if form == "softmax" else weights
    choice = (states == np.arange(4)[:, None]) * weights / np.bincount(states, weights)[states]
    moves, rewards = choice @ model.transitions.toarray(), choice @ model.rewards
    discount = getattr(objective, "discount", 1)
    if not isinstance(objective, FiniteHorizon):
        return model.start @ np.linalg.solve(np.eye(4) - discount * moves, rewards)
    values = np.array(objective.final_values, float)
    for _ in range(objective.horizon):
        values = rewards + discount * moves @ values
    return model.start @ values


def test_two_arms():
    arms = banach.from_arrays(np.ones((1, 2, 1)), [[1, 0]], axes="sas")
    found = policy_gradient(arms, FiniteHorizon(1))
    assert found.value == pytest.approx(0.5)
    assert np.allclose(found.gradient, [[0.25, -0.25]])
    assert np.allclose(
        policy_gradient(arms, Discounted(0), [[0, 2]], form="weights").gradient, [0.5, 0]
    )


@pytest.mark.parametrize(("objective", "form", "minimize"), CASES)
def test_the_exact_gradient_is_the_slope_of_the_value(objective, form, minimize):
    model = small(minimize)
    found = policy_gradient(model, objective, PARAMETERS, form=form)
    assert found.value == pytest.approx(value_by_hand(model, objective, form, PARAMETERS), rel=1e-6)
    for cell, nudge in zip(np.ndindex(4, 3), 1e-5 * np.eye(12).reshape(12, 4, 3), strict=True):
        up, down = (value_by_hand(model, objective, form, PARAMETERS + x) for x in (nudge, -nudge))
        assert found.gradient[cell] == pytest.approx((up - down) / 2e-5, abs=1e-5)


@pytest.mark.parametrize(("objective", "form", "minimize"), CASES)
@pytest.mark.slow
def test_estimators_have_no_bias_and_baselines_lower_the_variance(objective, form, minimize):
    report = gradient_estimators(small(minimize), objective, PARAMETERS, form=form, episodes=40_000)
    table = report.to_frame()
    assert (table.bias < 2.5 * table.standard_error)[UNBIASED].all()
    assert table.standard_error.max() < 0.5 * np.linalg.norm(report.exact.gradient)
    assert table.variance["whole_return"] > table.variance["reward_to_go"]
    assert table.variance["reward_to_go"] > 1.5 * table.variance["value_baseline"]
    assert table.variance["reward_to_go"] > table.variance["constant_baseline"]


@pytest.mark.slow
def test_a_wrong_critic_biases_the_advantage_but_not_the_baseline():
    table = gradient_estimators(small(), Discounted(0.7), critic=0, episodes=40_000).to_frame()
    assert table.bias["actor_critic"] > 10 * table.standard_error["actor_critic"]
    assert table.bias["value_baseline"] < 2.5 * table.standard_error["value_baseline"]


def test_what_has_no_gradient_is_refused():
    with pytest.raises(ModelError, match="never end"):
        policy_gradient(banach.problems.riverswim(), Total())
    with pytest.raises(ModelError, match="parameters of 0 must be finite, at least 0"):
        policy_gradient(small(), Total(), -PARAMETERS, form="weights")
