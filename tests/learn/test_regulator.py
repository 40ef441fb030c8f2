import math

import numpy as np
import pytest

from banach import Discounted, FiniteHorizon, ModelError
from banach.learn import Linear, Regulator, actor_critic

CART = Regulator([[1, 0.2], [0, 1]], [[0.02], [0.2]], 1, 0.5, noise=0.01, final_cost=0)
GOAL = Discounted(0.95)


def test_one_dimension_has_closed_forms():
    unit = Regulator(1, 1, noise=2)
    best = unit.solve(Discounted(0.5))  # P = 1 + P / (2 + P)
    assert best.cost_matrix.item() == pytest.approx(math.sqrt(2))
    assert best.gain.item() == pytest.approx(math.sqrt(2) - 1)
    assert best.cost == pytest.approx(3 * math.sqrt(2))
    staged = unit.solve(FiniteHorizon(3))  # ratios of Fibonacci numbers
    assert np.allclose(staged.gains.ravel(), [0, 1 / 2, 3 / 5])
    assert staged.cost == pytest.approx(8 / 5 + 2 * (1 + 3 / 2))
    assert unit.evaluate(staged, FiniteHorizon(3)) == pytest.approx(staged.cost)
    assert unit.evaluate(-1, Discounted(0.5)) == math.inf


def test_a_long_horizon_tends_to_the_fixed_point_and_no_other_gain_is_better():
    best = CART.solve(GOAL)
    assert CART.solve(FiniteHorizon(600, 0.95)).cost == pytest.approx(best.cost)
    assert CART.evaluate(best, GOAL) == pytest.approx(best.cost)
    for nudge in np.random.default_rng(0).normal(0, 0.05, (10, 1, 2)):
        assert CART.evaluate(best.gain + nudge, GOAL) > best.cost


def test_the_environment_charges_the_exact_cost():
    system = Regulator([[1, 1], [0, 0.5]], [[0], [1]], noise=[[1, 0.8], [0.8, 1]], final_cost=3)
    best, env, costs = system.solve(FiniteHorizon(3)), system.environment(3), np.zeros(3000)
    env.reset(seed=0)
    for episode in range(len(costs)):
        state = env.reset()[0]
        for left in (3, 2, 1):
            state, reward, *_ = env.step(best.act(state, left))
            costs[episode] -= reward
    assert costs.mean() == pytest.approx(best.cost, abs=3 * costs.std() / math.sqrt(len(costs)))


def test_a_linear_gaussian_policy_gets_within_2_percent():
    run = actor_critic(CART.environment(), GOAL, 150_000, policy=Linear())
    assert CART.evaluate(run.policy, GOAL) < 1.02 * CART.solve(GOAL).cost


def test_impossible_systems_are_refused():
    with pytest.raises(ModelError, match="No control keeps"):
        Regulator(2, 0).solve(GOAL)
    with pytest.raises(ModelError, match="`noise` must be symmetric"):
        Regulator(1, 1, noise=-1)
    with pytest.raises(ModelError, match="no control may be free"):
        Regulator(1, 1, 1, 0)
