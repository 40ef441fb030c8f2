"""Total and average reward on random small models, against exact fractions."""

import math
import random
from collections import Counter

import numpy as np
import pytest
import rational
from rational import BOTH, NO_LIMIT

import banach

CASES = 500


def case(seed):
    rng = random.Random(seed)
    draw = rng.choice(
        [
            lambda: rng.choice([0, 0, 0, 1]),
            lambda: rng.choice([0, 0, -1, -2]),
            lambda: rng.choice([0, 1, -1, -1]),
            lambda: rng.choice([0, rng.uniform(-5, 2)]),
            lambda: rng.uniform(-5, 1),
        ]
    )
    rare = rng.choice([(), (), (1e-3, 1e-6, 1e-9, 1e-12), (1e-12,)])
    shape = {"most_states": 4, "most_outcomes": rng.choice([1, 2, 3])}
    table = rational.random_table(rng, rewards=draw, rare=rare, **shape)
    return rng, table, rational.model_of(table, minimize=rng.random() < 0.5)


def total_optimum(table, must_end):
    """The optimum, or None where the definition leaves none."""
    everything = list(rational.policies(table))
    results = [rational.totals(table, policy, must_end) for policy in everything]
    numbers = [{s: -math.inf if isinstance(v, str) else v for s, v in r.items()} for r in results]
    best = rational.best(numbers)
    if must_end:  # no loop that pays may lie among the states that can end
        able = {state for state, value in best.items() if value > -math.inf}
        kept = {
            state: {a: o for a, o in table[state].items() if all(t in able for _, t, _ in o)}
            for state in able
        }
        loose = [v for p in rational.policies(kept) for v in rational.totals(kept, p).values()]
        return None if any(value in (math.inf, NO_LIMIT, BOTH) for value in loose) else best
    for policy, result in zip(everything, results, strict=True):
        for state, value in result.items():
            if best[state] < math.inf and value == NO_LIMIT:
                return None
            if best[state] < math.inf and value == BOTH:
                gain = rational.gains(rational.chain_of(table, policy))[state]
                if best[state] == -math.inf or gain >= 0:
                    return None
    return best


def check_total(seed, must_end, tally):
    _, table, model = case(seed)
    objective, truth = banach.Total(must_end), total_optimum(table, must_end)
    if truth is None:
        with pytest.raises(banach.ModelError, match="loop"):
            banach.solve(model, objective)
        tally["undefined"] += 1
        return
    try:
        solution = banach.solve(model, objective)
        rational.assert_six_digits(solution, 1e-8)
    except banach.NotConverged as failure:
        solution = failure.solution
        tally["not converged"] += 1
    earned = rational.totals(table, solution.policy, must_end)
    rational.assert_holds(solution, truth, earned if solution.converged else None)
    infinities = {value for value in truth.values() if abs(value) == math.inf}
    tally.update(["defined", *infinities])
    if solution.converged:
        assert {model.sign * loop.value for loop in solution.loops} == infinities
        rational.assert_holds(banach.evaluate(model, solution.policy, objective), earned)


@pytest.mark.parametrize("must_end", [False, True])
@pytest.mark.slow
def test_total(must_end, either_search):
    tally = Counter()
    for seed in range(CASES):
        check_total(seed, must_end, tally)
    assert tally["not converged"] <= tally["defined"] / 100
    assert min(tally["undefined"], tally[-math.inf], must_end or tally[math.inf]) > 0


def check_average(seed, tally):
    rng, table, model = case(seed)
    truth = rational.best(
        rational.gains(rational.chain_of(table, p)) for p in rational.policies(table)
    )
    try:
        solution = banach.solve(model, banach.Average())
        rational.assert_six_digits(solution, 6e-11)
    except banach.NotConverged as failure:
        solution = failure.solution
        tally["not converged"] += 1
    earned = rational.gains(rational.chain_of(table, solution.policy))
    rational.assert_holds(solution, truth, earned)
    tally["several gains"] += len(set(truth.values())) > 1

    checked = banach.certify(model, [rng.gauss(0, 100) for _ in table], banach.Average())
    rational.assert_holds(checked, truth, rational.gains(rational.chain_of(table, checked.policy)))
    if solution.converged:
        rational.assert_holds(banach.evaluate(model, solution.policy, banach.Average()), earned)
    return table, solution


@pytest.mark.slow
def test_average(either_search):
    tally = Counter()
    for seed in range(CASES):
        check_average(100_000 + seed, tally)
    assert tally["not converged"] <= CASES / 100
    assert tally["several gains"] > CASES / 10


@pytest.mark.slow
def test_bias_solves_the_optimality_equation(either_search):
    for seed in range(CASES // 2):
        rng = random.Random(200_000 + seed)
        table = rational.random_table(rng, rewards=lambda r=rng: r.choice([0, 1, r.uniform(-3, 3)]))
        solution = banach.solve(rational.model_of(table), banach.Average())
        size = 1e-5 * (1 + np.abs(solution.bias).max())
        assert solution.advantages.by_pair.max() <= size, seed
        for state, action in solution.policy.items():
            assert action is None or abs(solution.advantages[state, action]) <= size, seed


@pytest.mark.slow
def test_every_way_of_evaluating_a_policy(linear_solver):
    tally = Counter()
    for seed in range(300_000 + 100 * linear_solver, 300_025 + 100 * linear_solver):
        check_total(seed, False, tally)
        check_average(seed, tally)
    assert tally["not converged"] <= 1
