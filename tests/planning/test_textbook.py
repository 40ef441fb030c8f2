from itertools import islice

import pytest

import banach
from banach import Discounted, FiniteHorizon, textbook

HALF = Discounted(0.5)


def values_of(steps):
    return [step.values.tolist() for step in steps]


def test_iterates_can_be_seen(build):
    model = build(("s", "a", "s", 1, 1))
    for steps in (
        textbook.value_iteration(model, HALF),
        textbook.q_value_iteration(model, HALF),
        textbook.iterative_evaluation(model, {"s": "a"}, HALF),
    ):
        assert values_of(islice(steps, 3)) == [[1], [1.5], [1.75]]
        assert list(steps)[-1].values[0] == pytest.approx(2, rel=1e-14)


def test_operators(harvest):
    assert textbook.bellman_optimality(harvest, [0, 4], HALF).tolist() == [2, 5]
    mixed = {"bare": {"harvest": 0.25, "invest": 0.75}}
    assert textbook.bellman_expectation(harvest, mixed, [0, 4], HALF).tolist() == [1.75, 5]
    assert textbook.greedy(textbook.action_values(harvest, [0, 4], HALF))["bare"] == "invest"
    assert textbook.linear_evaluation(harvest, mixed, HALF) == pytest.approx([20 / 7, 6])


def test_costs(build):
    model = build(("s", "dear", "s", 1, 5), ("s", "cheap", "s", 1, 2), minimize=True)
    assert textbook.bellman_optimality(model, [10], HALF).tolist() == [7]
    first = next(textbook.value_iteration(model, HALF, values=[10]))
    assert (first.values.tolist(), first.policy["s"]) == ([7], "cheap")
    steps = list(textbook.policy_iteration(model, HALF, {"s": "dear"}))
    assert values_of(steps) == [pytest.approx([10]), pytest.approx([4])]


def test_policy_iteration_stops_on_ties(build):
    model = build(("s", "x", "s", 1, 0.3), ("s", "y", "s", 1, 0.1 + 0.2))
    assert len(list(textbook.policy_iteration(model, Discounted(0.9), {"s": "x"}))) == 1


def test_backward_induction(harvest):
    steps = list(textbook.backward_induction(harvest, FiniteHorizon(3)))
    assert values_of(steps) == [[1, 3], [3, 6], [6, 9]]
    assert [step.policy["bare"] for step in steps] == ["harvest", "invest", "invest"]


def test_relative_value_iteration_on_a_periodic_model(build):
    model = build(("a", "go", "b", 1, 0), ("b", "go", "c", 1, 0), ("c", "go", "a", 1, 6))
    assert list(textbook.relative_value_iteration(model))[-1].values == pytest.approx([0, 2, 4])
    solution = banach.solve(model, banach.Average(), method="relative_value_iteration")
    assert solution.values == pytest.approx([2, 2, 2])


def test_relative_value_iteration_with_several_gains(build):
    model = build(("a", "go", "a", 1, 1), ("b", "go", "b", 1, 2))
    solution = banach.solve(model, banach.Average(), method="relative_value_iteration")
    assert solution.values == pytest.approx([1, 2])
    assert "finished by" in solution.method


def test_iteration_ends_though_rounding_swings_for_ever(build):
    model, objective = build(("a", "go", "b", 1, 1), ("b", "go", "a", 1, -1)), Discounted(0.9)
    for steps in (
        textbook.value_iteration(model, objective),
        textbook.q_value_iteration(model, objective),
        textbook.iterative_evaluation(model, ["go", "go"], objective),
    ):
        *_, last = islice(steps, 1000)
        assert last.number < 1000
        assert last.values == pytest.approx([1 / 1.9, -1 / 1.9], rel=1e-13)


def test_policy_iteration_improves_small_values_beside_large_ones(build):
    model = build(
        ("rich", "stay", "rich", 1, 1e15),
        ("poor", "stay", "poor", 1, 1e-3),
        ("poor", "move", "better", 1, 0),
        ("better", "stay", "better", 1, 2e-3),
    )
    *_, last = textbook.policy_iteration(model, Discounted(0.9))
    assert last.policy["poor"] == "move"
