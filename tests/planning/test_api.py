"""What `solve`, `evaluate` and `certify` promise, on cases worked out by hand."""

import math
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import banach
from banach import Average, Discounted, FiniteHorizon, Total


def holds(solution, *truths):
    return all(a <= x <= b for a, x, b in zip(solution.lower, truths, solution.upper, strict=True))


def test_values_are_not_off_by_a_constant():
    model = banach.from_arrays([[[0.9, 0.1], [0.1, 0.9]]], [1.0, 3.0], axes="ass")
    solution = banach.solve(model, Discounted(0.99))
    assert solution.values == pytest.approx([5075 / 26, 5325 / 26], rel=1e-9)


def test_no_cap_on_iterations(build):
    model = build(("s", "a", "s", 1, 1))
    for method in ("auto", "value_iteration", "q_value_iteration", "policy_iteration"):
        solution = banach.solve(model, Discounted(0.999), method=method)
        assert holds(solution, 1 / (1 - Fraction(0.999)))
        assert solution.values[0] == pytest.approx(1000)


def test_actions_tied_within_rounding(build):
    model = build(("s", "x", "s", 1, 0.1 + 0.2), ("s", "y", "s", 1, 0.3), ("s", "z", "s", 1, 0.2))
    solution = banach.solve(model, Discounted(0.9))
    assert solution.values[0] == pytest.approx(3)
    assert solution.best_actions("s") == ["x", "y"]
    assert solution.to_frame()["tied"].tolist() == [True]


def test_q_advantages_and_the_second_best(harvest):
    solution = banach.solve(harvest, Discounted(0.5))
    assert dict(solution.policy) == {"bare": "invest", "grown": "harvest"}
    assert solution.q["bare"] == pytest.approx({"harvest": 2.5, "invest": 3})
    assert solution.advantages["bare", "harvest"] == pytest.approx(-0.5)
    assert np.asarray(solution.q) == pytest.approx(np.array([[2.5, 3], [6, -math.inf]]))
    frame = solution.to_frame()
    assert frame["second_best"].tolist() == ["harvest", None]
    assert frame["margin"].tolist() == pytest.approx([0.5, math.nan], nan_ok=True)
    assert not frame["tied"].any()
    assert solution.start.lower <= 4.5 <= solution.start.upper
    with pytest.raises(KeyError, match="Did you mean 'bare'"):
        solution.q["bear"]


def test_costs_stay_costs(build):
    rows = ("s", "dear", "end", 1, 5), ("s", "cheap", "end", 1, 2)
    solution = banach.solve(build(*rows, terminal=["end"], minimize=True), Discounted(0.9))
    assert holds(solution, 2, 0)
    assert dict(solution.policy) == {"s": "cheap", "end": None}
    assert solution.q["s"] == pytest.approx({"dear": 5, "cheap": 2})
    assert solution.advantages["s", "dear"] == pytest.approx(3)
    assert solution.to_frame()["margin"][0] == pytest.approx(3)
    assert not np.signbit(solution.values).any()


def test_evaluate_prices_a_rule(harvest):
    priced = banach.evaluate(harvest, {"bare": "harvest"}, Discounted(0.5))
    assert holds(priced, 2, 6)
    assert priced.loss == pytest.approx(1)
    assert priced.to_frame()["margin"][0] == pytest.approx(-1)
    mixed = banach.evaluate(harvest, {"bare": {"harvest": 0.5, "invest": 0.5}}, Discounted(0.5))
    assert holds(mixed, Fraction(8, 3), 6)


def test_certify_is_as_tight_as_the_values_are_good(harvest):
    exact, poor = (banach.certify(harvest, v, Discounted(0.5)) for v in ([3, 6], [0, 0]))
    assert exact.converged
    assert not poor.converged
    assert holds(exact, 3, 6)
    assert (poor.lower.tolist(), poor.upper.tolist()) == (
        pytest.approx([2, 4]),
        pytest.approx([4, 6]),
    )
    assert repr(poor).startswith("Solution(NOT CONVERGED")


def test_each_value_has_its_own_six_digits():
    def outcomes(state, _):
        return [(1.0, state - 1, float(state == 1))]

    model = banach.from_function(600, lambda state: ["on"] * (state > 0), outcomes)
    solution = banach.solve(model, Discounted(0.5))
    truth = [0.0, *0.5 ** np.arange(600)]
    assert holds(solution, *truth)
    for found in (solution.lower, solution.upper):
        assert found == pytest.approx(truth, rel=1e-6, abs=0)


def test_a_tie_at_zero_by_cancellation(build):
    model = build(
        ("far", "idle", "far", 1, 0),
        ("far", "go", "near", 1, 0),
        ("near", "idle", "near", 1, 0),
        ("near", "borrow", "debt", 1, 1),
        ("debt", "repay", "far", 1, -2),
    )
    solution = banach.solve(model, Discounted(0.5))
    assert holds(solution, 0, 0, -2)
    assert solution.upper[0] < 1e-10


def test_the_horizon_changes_the_action(harvest):
    solution = banach.solve(harvest, FiniteHorizon(2))
    assert holds(solution, 3, 6)
    assert [solution.policy.at(k)["bare"] for k in (1, 2)] == ["harvest", "invest"]
    assert solution.policy["bare"] == "invest"
    assert solution.q["bare"] == pytest.approx({"harvest": 2, "invest": 3})
    assert holds(banach.solve(harvest, FiniteHorizon(1, 0.5, {"grown": 10})), 5, 8)
    assert holds(banach.evaluate(harvest, solution.policy, FiniteHorizon(1)), 1, 3)


def test_a_very_long_horizon_settles(build):
    rows = [(s, "go", t, 0.5, s) for s in (0, 1) for t in (0, 1)]
    solution = banach.solve(build(*rows), FiniteHorizon(10**8))
    assert holds(solution, (10**8 - 1) / 2, (10**8 + 1) / 2)
    assert solution.policy.at(5 * 10**7)[0] == "go"


def test_a_tiny_discount_over_a_long_horizon(build):
    solution = banach.solve(build(("s", "a", "s", 1, 1)), FiniteHorizon(10**9, 1e-17))
    assert holds(solution, 1 / (1 - Fraction(1e-17)))


@pytest.mark.parametrize("discount", [0.9, 1])
def test_a_very_long_horizon_beside_a_value_of_zero(build, discount):
    rows = ("on", "a", "on", 0.5, 1), ("on", "a", "off", 0.5, 1), ("off", "a", "off", 1, 0)
    solution = banach.solve(build(*rows), FiniteHorizon(10**9, discount), time_limit=20)
    assert solution.converged
    assert holds(solution, 1 / (1 - Fraction(discount) / 2), 0)


@pytest.mark.slow
def test_gains_and_losses_that_cancel_over_a_long_horizon(build):
    fork = ("s", "a", "up", 0.5, 0), ("s", "a", "down", 0.5, 0)
    model = build(*fork, ("up", "a", "up", 1, 1), ("down", "a", "down", 1, -1))
    assert holds(banach.solve(model, FiniteHorizon(10**4)), 0, 10**4, -(10**4))


def test_a_hopeless_tolerance_is_refused_without_running_the_horizon(build):
    with pytest.raises(banach.NotConverged, match="cannot hold so large a value"):
        banach.solve(build(("s", "a", "s", 1, 1)), FiniteHorizon(10**9), 1e-9, time_limit=20)


def test_final_values_changed_later_do_not_reach_the_loss(harvest):
    final = np.array([0.0, 10.0])
    priced = banach.evaluate(harvest, {"bare": "harvest"}, FiniteHorizon(1, 1, final))
    final[:] = 0
    assert priced.loss == pytest.approx(9)


def test_values_that_fade_to_nothing_between_a_gain_and_a_loss():
    states = np.arange(300)
    moves = (np.eye(300) + np.eye(300)[np.maximum(states - 1, 0)] * 1e-6) / (1 + 1e-6)
    rewards = 1.0 * (states == 5) - (states == 294)
    solution = banach.solve(banach.from_pairs(states, 0 * states, moves, rewards), Discounted(0.9))
    stay, move = (
        Fraction(0.9) * Fraction(p) / sum(map(Fraction, moves[1])) for p in moves[1, 1::-1]
    )
    truths = [Fraction(0)]
    for reward in rewards[1:]:
        truths.append((int(reward) + move * truths[-1]) / (1 - stay))
    assert holds(solution, *truths)


def test_a_bound_that_underflows_is_not_zero(build):
    model = build(("s", "a", "t", 1, 0), ("t", "a", "t", 1, 1e-200))
    checked = banach.certify(model, [0, 0], Discounted(1e-200))
    assert checked.upper[0] > 0


def test_the_method_says_when_the_search_finished_the_job(build):
    model = build(("s", "a", "s", 1, 1e12), ("t", "a", "t", 1, 1e-30))
    solution = banach.solve(model, Discounted(0.5), method="value_iteration")
    assert solution.method.startswith("value iteration, finished by policy iteration")


@pytest.mark.slow
def test_a_long_horizon_keeps_no_table_of_values():
    size, horizon = 2000, 1000
    states = np.arange(2 * size) // 2
    moves = np.eye(size)[(states + 1 + np.arange(2 * size) % 2) % size]
    rewards = np.sin(np.arange(2 * size)) + 2
    model = banach.from_pairs(states, np.arange(2 * size) % 2, moves, rewards)
    banach.solve(model, FiniteHorizon(40))  # compiles
    tracemalloc.start()
    solution = banach.solve(model, FiniteHorizon(horizon))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size * horizon
    successors, values = moves.argmax(axis=1), np.zeros(size)
    for steps_left in range(1, horizon + 1):
        q = rewards + values[successors]
        values = q.reshape(size, 2).max(axis=1)
        if steps_left % 97 == 0:
            assert q[solution.policy.at(steps_left).pairs] == pytest.approx(values, rel=1e-12)
    assert solution.values == pytest.approx(values, rel=1e-12)


@pytest.mark.parametrize("objective", [Discounted(0.9), FiniteHorizon(3), Total(), Average()])
def test_a_tolerance_below_float64(build, objective):
    rows = ("s", "a", "s", 0.5, 1e12), ("s", "a", "t", 0.5, 1e12), ("t", "a", "s", 0.9, 1e11)
    last = ("t", "a", "end" if objective == Total() else "t", 0.1, 1e11)
    model = build(*rows, last, terminal=["end"] * (objective == Total()))
    with pytest.raises(banach.NotConverged, match="cannot hold so large a value") as failure:
        banach.solve(model, objective, tolerance=1e-9)
    best = failure.value.solution
    assert not best.converged
    assert best.lower[0] <= banach.solve(model, objective).upper[0]


def test_overflow_is_not_a_number(build):
    with pytest.raises(banach.NotConverged, match="overflow"):
        banach.solve(build(("s", "a", "s", 1, 1e308)), Discounted(0.9))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["auto", "policy_iteration"])
def test_a_huge_penalty_spoils_nothing(build, method):
    model = build(("s", "fine", "s", 1, 1), ("s", "banned", "s", 1, np.finfo(float).min))
    solution = banach.solve(model, Discounted(0.5), method=method)
    assert solution.values[0] == pytest.approx(2, rel=1e-12)
    assert solution.best_actions("s") == ["fine"]


@pytest.mark.parametrize("objective", [Discounted(0.99), FiniteHorizon(50), Total(), Average()])
def test_a_time_limit_leaves_true_bounds(objective, no_shortcut):
    model = banach.problems.gridworld()
    cut, full = banach.solve(model, objective, time_limit=1e-9), banach.solve(model, objective)
    assert not cut.converged
    assert (cut.lower <= full.upper).all()
    assert (cut.upper >= full.lower).all()
    assert len(cut.to_frame()) == len(model.states)


def test_a_warm_start_is_checked(harvest):
    first = banach.solve(harvest, Discounted(0.5))
    again = banach.solve(harvest, Discounted(0.75), warm_start=first)
    assert again.values == pytest.approx([9, 12])
    assert first.values == pytest.approx([3, 6])
    with pytest.raises(banach.ModelError, match="has 2 states"):
        banach.solve(harvest, Discounted(0.5), warm_start=[1, 2, 3])
    with pytest.raises(banach.ModelError, match="needs `Discounted`"):
        banach.solve(harvest, Average(), warm_start=first)


def test_progress_only_rises(no_shortcut):
    reports = []
    banach.solve(banach.problems.gridworld(), Discounted(0.99), progress=reports.append)
    fractions = [report.fraction for report in reports]
    assert fractions
    assert fractions == sorted(fractions)


@pytest.mark.parametrize("objective", [Discounted(0.9), FiniteHorizon(3), Total(), Average()])
def test_solutions_cross_to_other_processes(harvest, objective):
    for solution in (
        banach.solve(harvest, objective),
        banach.evaluate(harvest, {"bare": "harvest"}, objective),
    ):
        copy = pickle.loads(pickle.dumps(solution))
        assert copy.to_frame().equals(solution.to_frame())
        assert copy.loss == solution.loss


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: Discounted(1), "below 1"),
        (lambda m: Discounted(95), "write 0.95"),
        (lambda m: Discounted(math.nan), "between 0 and 1"),
        (lambda m: FiniteHorizon(2.5), "whole number"),
        (lambda m: FiniteHorizon(10**10), "from 1 to"),
        (lambda m: banach.solve(m, 0.9), r"Discounted\(0.9\)"),
        (lambda m: Total("no"), "True or False"),
        (lambda m: banach.solve(m, Total(), progress=True), "must be a function"),
        (lambda m: banach.textbook.bellman_optimality("m.csv", 0, Discounted(0)), "banach.load"),
        (lambda m: banach.solve(m), "objective must be"),
        (lambda m: banach.solve("machine.csv", Total()), "banach.load"),
        (lambda m: banach.solve(m, Total(), tolerance=0), "tolerance must be a positive"),
        (lambda m: banach.solve(m, Total(), time_limit=-1), "time limit must be a positive"),
        (lambda m: banach.solve(m, Discounted(0), method="value iteration"), "'value_iteration'"),
        (lambda m: banach.certify(m, [1, math.inf], Discounted(0)), "state 'grown' has inf"),
        (lambda m: banach.solve(m, FiniteHorizon(2)).policy.at(3), "from 1 to 2"),
        (
            lambda m: banach.evaluate(m, banach.solve(m, FiniteHorizon(2)).policy, Total()),
            "needs a finite horizon",
        ),
        (
            lambda m: banach.evaluate(
                m, banach.solve(m, FiniteHorizon(2)).policy, FiniteHorizon(3)
            ),
            "rules for 2 steps",
        ),
    ],
)
def test_bad_requests(harvest, call, message):
    with pytest.raises(banach.ModelError, match=message):
        call(harvest)


def test_an_expected_reward_that_underflows_is_not_an_exact_zero(build):
    model = build(("s", "a", "s", 1, 0), ("s", "a", "s", 1e-200, 1e-200))
    assert banach.solve(model, Discounted(0.5)).upper[0] > 0
