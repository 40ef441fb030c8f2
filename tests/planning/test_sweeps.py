"""The drivers that only sweep, on stored and computed rows, against exact fractions."""

import math
import pickle
import random
from collections import Counter
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
import rational

import banach
from banach import Average, Discounted, FiniteHorizon, NotConverged, Total
from banach.models.policies import stage_rules
from banach.planning.matrix_free import search

CASES = 100


def rewards_of(rng):
    return rng.choice(
        [
            lambda: rng.choice([0, 0, 0, 1]),
            lambda: rng.choice([0, 0, -1, -2]),
            lambda: rng.choice([0, 1, -1, -1]),
            lambda: rng.choice([0, rng.uniform(-5, 2)]),
            lambda: -rng.uniform(0.1, 5),
            lambda: rng.choice([-1, -1e-9, -1e9]),
        ]
    )


def case(seed):
    rng = random.Random(seed)
    shape = {"most_states": 4, "most_outcomes": rng.choice([1, 2, 3])}
    rare = rng.choice([(), (), (), (1e-3, 1e-12)])
    table = rational.random_table(rng, rewards=rewards_of(rng), rare=rare, **shape)
    return rng, table, rational.model_of(table, minimize=rng.random() < 0.5)


def swept(model, objective, tolerance=None):
    try:
        return banach.solve(model, objective, tolerance, method="sweeps")
    except NotConverged as failure:
        return failure.solution


def discounted(table, policy, discount):
    return rational.sums(rational.chain_of(table, policy), Fraction(discount))


def largest_reward(table):
    return max(abs(r) for x in table.values() for rows in x.values() for _, _, r in rows)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(search, "PATIENCE", 100)


@pytest.mark.slow
def test_discounted():
    for seed in range(CASES):
        rng, table, model = case(seed)
        discount, tolerance = rng.choice([0, 0.3, 0.9, 0.97]), rng.choice([None, None, 1e-2])
        truth = rational.best(discounted(table, p, discount) for p in rational.policies(table))
        solution = banach.solve(model, Discounted(discount), tolerance, method="sweeps")
        rational.assert_holds(solution, truth, discounted(table, solution.policy, discount))
        rational.assert_six_digits(solution, tolerance or 4e-10 * largest_reward(table))


@pytest.mark.slow
def test_horizon():
    for seed in range(CASES):
        rng, table, model = case(1000 + seed)
        horizon, discount = rng.choice([1, 2, 5, 12, 120]), rng.choice([1, 1, 0.5, 0])
        horizon = 12 if horizon == 120 and seed % 5 else horizon
        final = {state: rng.choice([0, 0, 3, -1]) for state in table} if seed % 2 else {}
        signed = {state: model.sign * value for state, value in final.items()}
        solution = banach.solve(model, FiniteHorizon(horizon, discount, signed), method="sweeps")
        truth = rational.horizon_values(table, horizon, discount, final)
        earned = rational.horizon_values(table, horizon, discount, final, solution.policy.at)
        rational.assert_holds(solution, truth, earned)
        rational.assert_six_digits(solution, 1e-11 * (3 + horizon * largest_reward(table)))


@pytest.mark.parametrize("must_end", [False, True])
@pytest.mark.slow
def test_total(must_end, impatient):
    tally = Counter()
    for seed in range(CASES):
        _, table, model = case(2000 + seed)
        solution = swept(model, Total(must_end))
        results = [rational.totals(table, p, must_end) for p in rational.policies(table)]
        if any(isinstance(value, str) for result in results for value in result.values()):
            continue
        earned = rational.totals(table, solution.policy, must_end) if solution.converged else None
        rational.assert_holds(solution, truth := rational.best(results), earned)
        if solution.converged:
            rational.assert_six_digits(solution, 1e-9 * largest_reward(table))
            tally.update(["solved"] + ["endless"] * (-math.inf in truth.values()))
            tally["free steps"] += bool((model.rewards == 0).any())
    assert tally["solved"] > CASES / 2
    assert min(tally["endless"], tally["free steps"]) > 5


@pytest.mark.slow
def test_average(impatient):
    solved = 0
    for seed in range(CASES):
        _, table, model = case(3000 + seed)
        gains = (rational.gains(rational.chain_of(table, p)) for p in rational.policies(table))
        solution, truth = swept(model, Average()), rational.best(gains)
        earned = rational.gains(rational.chain_of(table, solution.policy))
        rational.assert_holds(solution, truth, earned)
        if solution.converged:
            rational.assert_six_digits(solution, 1e-11 * largest_reward(table))
            solved += 1
    assert solved > CASES / 2


def test_the_bias_of_a_periodic_model(build):
    model = build(("a", "go", "b", 1, 3), ("b", "go", "a", 1, 1))
    solution = banach.solve(model, Average(), method="sweeps")
    assert solution.values == pytest.approx([2, 2])
    assert solution.bias == pytest.approx([0.5, -0.5], abs=1e-5)


def test_a_terminal_state_that_nothing_reaches_leaves_one_gain():
    table = {0: {"go": [(1, 1, 3)]}, 1: {"go": [(1, 0, 1)], "rest": [(1, 1, 1.5)]}, 2: {}}
    model = banach.from_function(
        {0: 0.5, 2: 0.5}, lambda s: list(table[s]), lambda s, a: table[s][a]
    )
    solution = banach.solve(model, Average(), method="sweeps")
    rational.assert_holds(solution, {0: 2, 1: 2, 2: 0})
    rational.assert_six_digits(solution, 0)


def test_idling_is_never_returned_for_a_tie(build):
    rows = ("s", "idle", "s", 1, 0), ("s", "try", "won", 0.3, 1), ("s", "try", "lost", 0.7, 0)
    solution = banach.solve(build(*rows, terminal=["won", "lost"]), Total(), method="sweeps")
    assert (solution.policy["s"], solution.start.value) == ("try", pytest.approx(0.3))


def test_a_loop_that_costs_almost_nothing(build):
    model = build(("s", "wait", "s", 1, -1e-9), ("s", "go", "end", 1, -100), terminal="end")
    solution = banach.solve(model, Total(), method="sweeps")
    assert (solution.policy["s"], solution.start.value) == ("go", pytest.approx(-100))


def test_a_zero_that_ties_with_rewards_that_cancel(build):
    rows = ("s", "stop", "end", 1, 0), ("s", "borrow", "debt", 1, 1), ("debt", "pay", "end", 1, -1)
    for objective in (Total(), FiniteHorizon(3)):
        solution = banach.solve(build(*rows, terminal="end"), objective, method="sweeps")
        assert -2e-11 < solution.lower[0] <= 0 <= solution.upper[0] < 2e-11


@pytest.mark.parametrize("discount", [0.9, 0.9999])
def test_a_fair_bet_for_ever_is_worth_nothing(build, discount):
    model = build(("s", "bet", "s", 0.5, -1), ("s", "bet", "s", 0.5, 1), ("t", "go", "s", 1, 5))
    solution = banach.solve(model, Discounted(discount), method="sweeps")
    rational.assert_holds(solution, {"s": 0, "t": 5})
    rational.assert_six_digits(solution, 1e-11 / (1 - discount))


def test_sweeps_take_over_where_the_usual_search_has_no_room(monkeypatch):
    model, objective = banach.problems.inventory(), Discounted(0.9)
    usual = banach.solve(model, objective)
    monkeypatch.setenv("BANACH_MEMORY_GB", str(100e-9 * len(model.states)))
    tight = banach.solve(model, objective)
    assert tight.method.startswith("sweeps")
    assert tight.values == pytest.approx(usual.values, rel=1e-6)
    monkeypatch.setenv("BANACH_MEMORY_GB", str(10e-9 * len(model.states)))
    with pytest.raises(banach.ModelError, match="of memory"):
        banach.solve(model, objective)


def test_rules_that_outgrow_memory_are_refused_on_the_way(monkeypatch):
    def exhaust(_):
        monkeypatch.setenv("BANACH_MEMORY_GB", "1e-9")

    for name, value in {"_BETWEEN_CHECKS": 0, "_BLOCK": 0, "_LEAST_RULES": 1}.items():
        monkeypatch.setattr(stage_rules, name, value)
    with pytest.raises(banach.ModelError, match=r"past step 2 of 9.*Shorten the horizon"):
        banach.solve(
            banach.problems.inventory(), FiniteHorizon(9), method="sweeps", progress=exhaust
        )


def test_what_sweeps_cannot_settle_is_refused(build, impatient):
    apart = build(("poor", "stay", "poor", 1, 1), ("rich", "stay", "rich", 1, 2))
    with pytest.raises(NotConverged, match="differ in their best gain") as failure:
        banach.solve(apart, Average(), method="sweeps")
    assert (failure.value.solution.lower <= [1, 2]).all()
    with pytest.raises(NotConverged, match="a loop that costs nothing or that pays"):
        banach.solve(apart, Total(), method="sweeps")
    with pytest.raises(NotConverged, match="overflow"):
        banach.solve(build((0, 0, 0, 1, 1e300)), Discounted(0.999), method="sweeps")
    with pytest.raises(NotConverged, match="float64"):
        banach.solve(apart, Discounted(0.9), 1e-20, method="sweeps")


@cache
def side_by_side(costly):
    """Many random models as one computed model, so that it is compiled once."""
    tables = []
    for seed in range(60):
        rng = random.Random(4000 + seed)
        draw = (lambda r=rng: -r.uniform(0.1, 5)) if costly else rewards_of(rng)
        tables.append(rational.random_table(rng, rewards=draw, most_states=4))
    chances, targets, rewards = np.zeros((3, len(tables), 6, 3, 3))
    for k, table in enumerate(tables):
        for state, actions in table.items():
            for action, outcomes in enumerate(actions.values()):
                for event, outcome in enumerate(outcomes):
                    place = k, state, action, event
                    chances[place], targets[place], rewards[place] = outcome
    sign = -1 if costly else 1
    model = banach.from_step(
        {"table": len(tables), "state": 6},
        {"a": 0, "b": 1, "c": 2},
        lambda s, a, e: ((s[0], int(targets[s[0], s[1], a, e])), sign * rewards[s[0], s[1], a, e]),
        3,
        probability=lambda s, a, e: chances[s[0], s[1], a, e],
        allowed=lambda s, a: chances[s[0], s[1], a, 0] > 0,
        minimize=costly,
    )
    return model, tables


def check_computed(costly, objective, worth):
    """`worth(table, policy)` is exact."""
    model, tables = side_by_side(costly)
    solution = banach.solve(model, objective, method="sweeps")
    first = banach.evaluate(model, "a", objective, method="sweeps")
    truth, earned, firsts = (dict.fromkeys(model.states, 0) for _ in range(3))
    for k, table in enumerate(tables):
        best = rational.best(worth(table, policy) for policy in rational.policies(table))
        own = worth(table, {state: solution.policy[k, state] for state in table})
        plain = worth(table, dict.fromkeys(table, "a"))
        for state in table:
            truth[k, state], earned[k, state], firsts[k, state] = (
                x[state] for x in (best, own, plain)
            )
    rational.assert_holds(solution, truth, earned)
    rational.assert_holds(first, firsts)
    rational.assert_six_digits(solution, 1e-9)
    assert all(firsts[s] == truth[s] or truth[s] - firsts[s] <= first.loss for s in truth)
    return model, solution, truth


@pytest.mark.parametrize("costly", [False, True])
@pytest.mark.slow
def test_computed_rows_discounted(costly):
    model, _, truth = check_computed(costly, Discounted(0.9), lambda *x: discounted(*x, 0.9))
    guess = np.random.default_rng(0).normal(size=len(model.states))
    rational.assert_holds(banach.certify(model, guess, Discounted(0.9)), truth)


def test_computed_rows_total():
    _, solution, _ = check_computed(True, Total(), rational.totals)
    assert np.isinf(solution.values).any()


@pytest.mark.parametrize("costly", [False, True])
def test_computed_rows_horizon(costly):
    model, tables = side_by_side(costly)
    solution = banach.solve(model, FiniteHorizon(6), method="sweeps")
    truth = dict.fromkeys(model.states, 0)
    for k, table in enumerate(tables):
        truth |= {(k, s): value for s, value in rational.horizon_values(table, 6).items()}
    rational.assert_holds(solution, truth)
    again = banach.evaluate(model, solution.policy, FiniteHorizon(6), method="sweeps")
    assert again.values == pytest.approx(solution.values, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("objective", [Discounted(0.9), FiniteHorizon(4), Total()])
def test_a_computed_solution_reads_as_a_stored_one(objective):
    model, _ = side_by_side(True)
    ours = banach.solve(model, objective, method="sweeps")
    theirs = banach.solve(model.store(), objective)
    mine, stored = ours.to_frame(), theirs.to_frame()
    assert list(mine.columns) == list(stored.columns)
    clear = ~stored["tied"] & np.isfinite(stored["value"])
    for column in ("state", "action", "tied"):
        assert mine[column][clear].tolist() == stored[column][clear].tolist()
    assert np.allclose(mine["margin"][clear], stored["margin"][clear], atol=1e-3, equal_nan=True)
    assert np.allclose(ours.q.by_pair, theirs.q.by_pair, atol=1e-3)
    assert np.allclose(ours.advantages.by_pair, theirs.advantages.by_pair, atol=1e-3)
    assert ours.start.value == pytest.approx(theirs.start.value, rel=1e-6)
    assert all(ours.best_actions(s) == theirs.best_actions(s) for s in stored["state"][clear])
    assert ours.head(3).equals(mine.head(3))


def test_a_computed_solution_can_be_pickled():
    model = banach.problems.perishable_inventory()
    solution = banach.solve(model, Average())
    assert pickle.loads(pickle.dumps(solution)).to_frame().equals(solution.to_frame())


def test_a_small_model_goes_on_to_its_stored_rows_where_sweeps_fail(impatient):
    model, _ = side_by_side(True)
    solution = banach.solve(model, Average())
    assert np.array_equal(solution.values, banach.solve(model.store(), Average()).values)
    with pytest.raises(NotConverged, match=r"model\.store\(\)"):
        banach.solve(model, Average(), method="sweeps")


def test_policies_in_every_form():
    model, _ = side_by_side(True)
    objective = Discounted(0.5)
    last = {state: (model.actions_at(state) or [None])[-1] for state in model.states}
    mixed = {s: dict.fromkeys(x, 1 / len(x)) for s in model.states if (x := model.actions_at(s))}
    stored = banach.solve(model.store(), objective).policy
    for policy in (last, last.get, list(last.values()), mixed, stored):
        ours, theirs = (banach.evaluate(x, policy, objective) for x in (model, model.store()))
        assert ours.values == pytest.approx(theirs.values, rel=1e-6)
    with pytest.raises(
        banach.ModelError, match=r"action 'c' in state \(\d+, \d\), where it is not"
    ):
        banach.evaluate(model, "c", objective)
    with pytest.raises(banach.ModelError, match="no action for state"):
        banach.evaluate(model, {}, objective)


@pytest.mark.parametrize("objective", [Discounted(0.99), FiniteHorizon(500), Total(), Average()])
def test_a_time_limit_leaves_true_bounds(objective):
    model, _ = side_by_side(True)
    cut, whole = banach.solve(model, objective, None, 1e-9), banach.solve(model.store(), objective)
    assert not cut.converged
    assert (cut.lower <= whole.upper).all()
    assert (whole.lower <= cut.upper).all()
