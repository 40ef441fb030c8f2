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
    goal = FiniteHorizon(3, 0.5)
    best, env, costs = system.solve(goal), system.environment(goal), np.zeros(3000)
    env.reset(seed=0)
    for episode in range(len(costs)):
        state = env.reset()[0]
        for left in (3, 2, 1):
            state, reward, ended, *_ = env.step(best.act(state, left))
            costs[episode] -= 0.5 ** (3 - left) * reward
            assert ended == (left == 1)
    assert costs.mean() == pytest.approx(best.cost, abs=3 * costs.std() / math.sqrt(len(costs)))


@pytest.mark.slow
def test_a_linear_gaussian_policy_gets_within_2_percent():
    run = actor_critic(CART.environment(), GOAL, 150_000, policy=Linear())
    assert CART.evaluate(run.policy, GOAL) < 1.02 * CART.solve(GOAL).cost


def test_the_final_cost_is_charged_at_a_horizon_alone():
    system = Regulator(1, 1, 0, final_cost=8, start=0)
    for objective, cost in ((FiniteHorizon(1, 0.5), 1 + 4), (GOAL, 1)):
        env = system.environment(objective)
        env.reset(seed=0)
        assert env.step(1)[1] == -cost
    with pytest.raises(ModelError, match="Give the objective"):
        system.environment()


@pytest.mark.slow
def test_an_unstable_system_is_learned():
    system = Regulator(1.2, 1, noise=0.1)
    run = actor_critic(system.environment(), GOAL, 50_000, policy=Linear())
    assert system.evaluate(run.policy, GOAL) < 1.02 * system.solve(GOAL).cost


@pytest.mark.parametrize("control", [np.eye(2), [[1], [-1]]])
def test_growth_that_is_never_charged_costs_nothing(control):
    system = Regulator(2 * np.eye(2), control, [[1, -1], [-1, 1]], noise=0.1)  # only the gap counts
    best = system.solve(Discounted(0.3))
    gap = Regulator(2, [[1, -1]] if len(best.gain) == 2 else 2, start=2, noise=0.2)
    assert best.cost == pytest.approx(gap.solve(FiniteHorizon(200, 0.3)).cost)
    assert system.evaluate(best, Discounted(0.3)) == pytest.approx(best.cost)
    assert Regulator(2, 1, 0).solve(GOAL).cost == Regulator(2, 1, start=0).evaluate(0, GOAL) == 0


def test_impossible_systems_are_refused():
    with pytest.raises(ModelError, match="No control keeps"):
        Regulator(2, 0).solve(GOAL)
    with pytest.raises(ModelError, match="`noise` must be symmetric"):
        Regulator(1, 1, noise=-1)
    with pytest.raises(ModelError, match="no control may be free"):
        Regulator(1, 1, 1, 0)
