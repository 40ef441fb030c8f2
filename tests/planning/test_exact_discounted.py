"""Discounted and finite-horizon results on random small models, against exact fractions."""

import random
from fractions import Fraction

import numpy as np
import pytest
import rational

import banach
from banach.planning import horizon as induction
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.contraction import contraction_bounds
from banach.planning.sparse.search import improver, newton

CASES = 60
DISCOUNTS = [0, 0.3, 0.9, 0.99, 0.9999, 1 - 1e-9]


def case(seed):
    rng = random.Random(seed)
    draw = rng.choice(
        [
            lambda: rng.uniform(-5, 5),
            lambda: rng.choice([0, 0, 1]),
            lambda: rng.choice([0, -1, -2]),
            lambda: rng.choice([0, 1, -1]),
            lambda: rng.choice([-1, 1]) * 10.0 ** rng.randint(-12, 12),
        ]
    )
    table = rational.random_table(rng, rewards=draw, rare=(1e-6, 1e-15), most_states=4)
    return rng, table, rational.model_of(table, minimize=rng.random() < 0.5)


def optimum(table, discount):
    chains = (rational.chain_of(table, policy) for policy in rational.policies(table))
    return rational.best(rational.sums(chain, discount) for chain in chains)


def largest_reward(table):
    return max(abs(r) for actions in table.values() for rows in actions.values() for *_, r in rows)


def check_solve(seed, discounts=DISCOUNTS, **options):
    rng, table, model = case(seed)
    discount = rng.choice(discounts)
    solution = banach.solve(model, banach.Discounted(discount), **options)
    earned = rational.sums(rational.chain_of(table, solution.policy), discount)
    rational.assert_holds(solution, optimum(table, discount), earned)
    rational.assert_six_digits(solution, 1.1e-11 * largest_reward(table) / (1 - discount))


@pytest.mark.slow
def test_every_way_of_evaluating_a_policy(linear_solver):
    for seed in range(CASES):
        check_solve(1000 * linear_solver + seed)


@pytest.mark.parametrize("kind", ["screening", "sharing"])
@pytest.mark.slow
def test_every_way_of_improving_a_policy(kind, monkeypatch, no_shortcut):
    def choose(operator, rewards, held, rough):
        if kind == "sharing" and rough:
            return improver._Sharing(operator, rewards, *improver.distinct_rows(operator, 10**3))
        return improver._Screening(operator, rewards, held)

    monkeypatch.setattr(newton, "choose_improver", choose)
    for seed in range(CASES):
        check_solve(10_000 + seed)


@pytest.mark.parametrize("method", ["value_iteration", "q_value_iteration", "policy_iteration"])
def test_textbook_methods(method):
    for seed in range(CASES // 2):
        check_solve(20_000 + seed, [0, 0.5, 0.9], method=method)


@pytest.mark.slow
def test_the_shortcut_for_small_models():
    for seed in range(3 * CASES):
        check_solve(25_000 + seed)


@pytest.mark.slow
def test_any_warm_start_gives_the_same_answer(either_search):
    for seed in range(CASES):
        rng, _, model = case(27_000 + seed)
        spread = 10.0 ** rng.choice([-9, 0, 3, 15, 200])
        check_solve(27_000 + seed, warm_start=[rng.gauss(0, spread) for _ in model.states])


@pytest.mark.slow
def test_absolute_tolerance(either_search):
    for seed in range(CASES):
        rng, table, model = case(30_000 + seed)
        discount = rng.choice(DISCOUNTS)
        tolerance = rng.choice([1e-2, 1e-7, 1e-13]) * (largest_reward(table) or 1) / (1 - discount)
        solution = banach.solve(model, banach.Discounted(discount), tolerance)
        earned = rational.sums(rational.chain_of(table, solution.policy), discount)
        rational.assert_holds(solution, optimum(table, discount), earned)
        assert (solution.upper - solution.lower).max() <= 2 * tolerance


@pytest.mark.slow
def test_certify_poor_values():
    for seed in range(2 * CASES):
        rng, table, model = case(40_000 + seed)
        discount, spread = rng.choice(DISCOUNTS), 10.0 ** rng.randint(-9, 15)
        truth = optimum(table, discount)
        poor = {s: model.sign * float(truth[s]) + rng.gauss(0, spread) for s in model.states}
        solution = banach.certify(model, poor, banach.Discounted(discount))
        earned = rational.sums(rational.chain_of(table, solution.policy), discount)
        rational.assert_holds(solution, truth, earned)


def random_policy(rng, table):
    def choice(actions):
        weights = [rng.random() for _ in actions]
        mixed = {a: w / sum(weights) for a, w in zip(actions, weights, strict=True)}
        return mixed if rng.random() < 0.5 else rng.choice(list(actions))

    return {state: choice(actions) for state, actions in table.items() if actions}


@pytest.mark.parametrize("method", ["auto", "linear_evaluation", "iterative_evaluation"])
@pytest.mark.slow
def test_evaluate_any_policy(method):
    for seed in range(CASES // 2):
        rng, table, model = case(50_000 + seed)
        discount = rng.choice(DISCOUNTS[:3] if method == "iterative_evaluation" else DISCOUNTS)
        policy = random_policy(rng, table)
        result = banach.evaluate(model, policy, banach.Discounted(discount), method=method)
        earned, best = (
            rational.sums(rational.chain_of(table, policy), discount),
            optimum(table, discount),
        )
        rational.assert_holds(result, earned)
        shortfall = max(best[state] - earned[state] for state in table)
        size = max(map(abs, [*best.values(), *earned.values()])) + 1e-4 * largest_reward(table) / (
            1 - discount
        )
        assert shortfall <= result.loss <= shortfall + 3e-6 * size


def test_q_values_and_ties():
    for seed in range(CASES):
        rng, table, model = case(60_000 + seed)
        discount = rng.choice(DISCOUNTS[:4])
        truth = optimum(table, discount)
        solution = banach.solve(model, banach.Discounted(discount))
        for state, actions in table.items():
            for action, outcomes in actions.items():
                row, reward = rational.step(outcomes)
                q = reward + Fraction(discount) * sum(p * truth[t] for t, p in row.items())
                scale = float(max(map(abs, truth.values()))) + largest_reward(table)
                assert model.sign * solution.q[state, action] == pytest.approx(q, abs=1e-6 * scale)
                assert q < truth[state] or action in solution.best_actions(state)


@pytest.mark.slow
def test_finite_horizon():
    for seed in range(2 * CASES):
        rng, table, model = case(70_000 + seed)
        horizon, discount = rng.randint(1, 12), rng.choice([0, 0.9, 1, 1])
        final = {s: rng.choice([0, rng.uniform(-3, 3)]) for s in table} if seed % 3 == 0 else {}
        paid = {state: model.sign * value for state, value in final.items() if table[state]}
        objective = banach.FiniteHorizon(horizon, discount, paid)
        scale = horizon * largest_reward(table) + 3
        tolerance = rng.choice([None, None, 1e-10 * scale])
        solution = banach.solve(model, objective, tolerance)
        truth = rational.horizon_values(table, horizon, discount, final)
        earned = rational.horizon_values(table, horizon, discount, final, solution.policy.at)
        rational.assert_holds(solution, truth, earned)
        rational.assert_six_digits(solution, tolerance or 1.1e-11 * scale)
        rational.assert_holds(banach.evaluate(model, solution.policy, objective), earned)
        rational.assert_holds(banach.certify(model, [1e3] * len(table), objective), truth)

        policy = random_policy(rng, table)
        earned = rational.horizon_values(table, horizon, discount, final, lambda _, p=policy: p)
        rational.assert_holds(banach.evaluate(model, policy, objective), earned)


@pytest.mark.slow
def test_horizons_that_stop_early(monkeypatch):
    monkeypatch.setattr(induction, "_WORTH_SKIPPING", 0)
    monkeypatch.setattr(induction, "_TWO_SEQUENCES_COST", 0)
    early = 0
    for seed in range(CASES):
        rng, table, model = case(80_000 + seed)
        discount = rng.choice([1e-17, 2**-8, 0.25, 1])
        solution = banach.solve(model, banach.FiniteHorizon(20, discount))
        earned = rational.horizon_values(table, 20, discount, None, solution.policy.at)
        rational.assert_holds(solution, rational.horizon_values(table, 20, discount), earned)
        early += "then the same rule" in solution.method
    assert early > CASES / 2


@pytest.mark.slow
def test_very_long_horizons_reach_the_discounted_values():
    for seed in range(CASES):
        _, table, model = case(90_000 + seed)
        solution = banach.solve(model, banach.FiniteHorizon(10**9, 0.5), time_limit=20)
        assert solution.converged
        rational.assert_holds(solution, optimum(table, 0.5))


def long_rows(rng, count=24):
    """Rows of up to `count` outcomes: runs of neighbouring states, or scattered ones."""

    def outcomes():
        length = rng.choice([2, 16, 17, count])
        first, paid = rng.randint(0, count - length), rng.choice([0, 1, rng.uniform(-9, 9)])
        targets = rng.choice([range(first, first + length), rng.sample(range(count), length)])
        weights = [rng.random() ** rng.choice([1, 40]) for _ in targets]
        return [(w / sum(weights), t, paid) for w, t in zip(weights, targets, strict=True)]

    return {state: {action: outcomes() for action in "abc"} for state in range(count)}


@pytest.mark.parametrize("screened", [False, True])
@pytest.mark.slow
def test_residuals_of_long_rows(screened, monkeypatch):
    monkeypatch.setattr(SparseOperator, "worth_screening", lambda *_: (True, 0.0))
    for seed in range(12):
        rng = random.Random(seed)
        table, discount = long_rows(rng), rng.choice(DISCOUNTS[1:])
        model = rational.model_of(table)
        operator = SparseOperator(model.dynamics, discount)
        operator.screenable = screened
        level, spread = rng.choice([0, 1e9]), rng.choice([1e-9, 1, 10])
        values = np.array([level + rng.gauss(0, spread) for _ in table])
        anchors = values if seed % 2 else 0 * values
        choice = model.dynamics.first_pair[:-1].copy()
        iterate = operator.iterate(values, choice).at(values, anchors)
        operator.residual_bounds(iterate)
        below, above = iterate.below, iterate.above
        for state, actions in table.items():
            exact = [
                reward
                + Fraction(discount) * sum(p * Fraction(values[t]) for t, p in row.items())
                - Fraction(anchors[state])
                for row, reward in map(rational.step, actions.values())
            ]
            assert below[state] <= exact[choice[state] % 3] <= max(exact) <= above[state]
            assert above[state] - below[state] <= 1e-13 * (level + 100)


def test_a_proposal_cannot_give_a_terminal_state_a_value(build):
    model = build(("s", "a", "end", 1, 1), terminal=["end"])
    operator = SparseOperator(model.dynamics, 0.5)
    policy = operator.best(model.dynamics.rewards)[0]
    iterate = operator.iterate(np.array([6.0, 10.0]), policy)
    bounds = contraction_bounds(operator, iterate, operator.residual_bounds(iterate))
    assert bounds.lower[0] <= 1 <= bounds.upper[0]
