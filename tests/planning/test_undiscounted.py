"""The meanings of the total and the average reward, on cases worked out by hand."""

import math
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import banach
from banach import Average, Total
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.budget import Budget
from banach.planning.sparse.undiscounted import average
from banach.planning.sparse.undiscounted.structure import (
    end_components,
    every_pair,
    surely_reaching,
)

END = {"terminal": ["end"]}


def test_the_policy_does_not_idle_on_a_tie(build):
    rows = ("s", "idle", "s", 1, 0), ("s", "try", "end", 0.3, 1), ("s", "try", "end", 0.7, 0)
    solution = banach.solve(build(*rows, **END), Total())
    assert solution.values[0] == pytest.approx(0.3)
    assert solution.policy["s"] == "try"


def test_a_fair_bet_is_free(build):
    model = build(("s", "bet", "s", 0.3, 7), ("s", "bet", "s", 0.7, -3))
    assert banach.solve(model, Total()).start == (0, 0, 0)


def test_infinite_values_show_their_loops_and_spare_the_rest(build):
    model = build(
        ("up", "lap", "down", 1, 3),
        ("down", "back", "up", 1, -2),
        ("pit", "sink", "pit", 1, -1),
        ("edge", "fall", "pit", 1, 100),
        ("edge", "leave", "end", 1, 4),
        **END,
    )
    solution = banach.solve(model, Total())
    values = dict(zip(model.states, solution.values.tolist(), strict=True))
    expected = {"up": math.inf, "down": math.inf, "pit": -math.inf, "edge": 4, "end": 0}
    assert values == pytest.approx(expected)
    assert [(loop.value, sorted(loop.steps)) for loop in solution.loops] == [
        (math.inf, [("down", "back"), ("up", "lap")]),
        (-math.inf, [("pit", "sink")]),
    ]
    assert solution.q["edge"] == pytest.approx({"fall": -math.inf, "leave": 4})
    assert solution.loss < 1e-6


def test_a_level_loop_has_no_limit_unless_it_does_not_matter(build):
    level = ("a", "on", "b", 1, 1), ("b", "on", "a", 1, -1)
    with pytest.raises(banach.ModelError, match=r"no limit: the loop \('on' in '[ab]', 'on' in"):
        banach.solve(build(*level), Total())
    rich = ("a", "off", "c", 1, 0), ("c", "mint", "c", 1, 1)
    assert (banach.solve(build(*level, *rich), Total()).values == math.inf).all()


@pytest.mark.parametrize(
    ("chance", "escape", "value"), [(0.5, False, None), (0.9, True, None), (0.1, True, 1)]
)
def test_both_infinities(build, chance, escape, value):
    rows = [("s", "risk", "rich", chance, 0), ("s", "risk", "poor", 1 - chance, 0)]
    rows += [("rich", "earn", "rich", 1, 1), ("poor", "pay", "poor", 1, -1)]
    model = build(*rows, ("s" if escape else "other", "leave", "end", 1, 1), **END)
    if value is None:
        with pytest.raises(banach.ModelError, match=r"'risk' in 's'.*'earn' in 'rich'.*'pay' in"):
            banach.solve(model, Total())
    else:
        assert banach.solve(model, Total()).values[0] == pytest.approx(value)


def test_must_end(build):
    rows = ("s", "stay", "s", 1, 0), ("s", "leave", "end", 1, -1), ("cell", "mint", "cell", 1, 1)
    model = build(*rows, **END)
    solution = banach.solve(model, Total(must_end=True))
    values = dict(zip(model.states, solution.values.tolist(), strict=True))
    assert values == pytest.approx({"s": -1, "end": 0, "cell": -math.inf})
    assert banach.evaluate(model, {"s": "stay"}, Total(must_end=True)).loss == math.inf
    with pytest.raises(banach.ModelError, match=r"'mint' in 'cell'.*profit"):
        banach.solve(build(*rows, ("cell", "leave", "end", 1, 0), **END), Total(must_end=True))


def test_the_bias_has_a_long_run_mean_of_zero(build):
    model = build(("a", "go", "b", 1, 0), ("b", "go", "a", 1, 2), ("in", "go", "b", 1, 10))
    solution = banach.solve(model, Average())
    assert solution.values == pytest.approx([1, 1, 1])
    assert solution.bias == pytest.approx([-0.5, 0.5, 9.5])


def test_among_equal_gains_the_policy_collects_the_most(build):
    rows = ("s", "slow", "end", 1, -5), ("s", "quick", "end", 1, -1), ("s", "wait", "s", 1, -1)
    solution = banach.solve(build(*rows, **END), Average())
    assert (solution.policy["s"], solution.start) == ("quick", (0, 0, 0))
    assert solution.bias == pytest.approx([-1, 0])


def test_a_fair_walk_with_a_free_wait():
    """Each state is an end component of its own, and the chain takes n**2 steps to end."""
    size = 3000

    def outcomes(wealth, action):
        steps = [-1, 1] if action == "bet" else [0]
        return [(1 / len(steps), wealth + step, float(wealth + step == size)) for step in steps]

    model = banach.from_function(1, lambda w: ["wait", "bet"] * (0 < w < size), outcomes)
    solution = banach.solve(model, Total())
    truth = np.arange(size + 1) % size / size
    assert (solution.lower <= truth * (1 + 1e-15)).all()
    assert solution.upper == pytest.approx(truth, rel=1e-6)
    assert set(solution.policy.values()) == {"bet", None}


def test_what_float64_cannot_certify_is_refused():
    """The way out is taken once in 10**60 steps, while every step moves the total by 1."""

    def outcomes(state, _):
        level, sign = state
        deeper = (level + 1, -sign) if level < 4 else "end"
        return [(1e-12, deeper, sign), (1 - 1e-12, (0, -sign), sign)]

    model = banach.from_function((0, 1), ["go"], outcomes, terminal=["end"])
    with pytest.raises(banach.NotConverged) as failure:
        banach.solve(model, Total(), tolerance=1e-6)
    assert failure.value.solution.start.lower <= 0.5 <= failure.value.solution.start.upper


def test_the_bias_is_solved_when_the_first_guess_hits_the_gain(build):
    rows = ("a", "go", "b", 1, 1), ("b", "rest", "b", 1, 0), ("b", "back", "a", 1, -2)
    assert banach.solve(build(*rows), Average()).bias == pytest.approx([1, 0])


def test_a_free_class_is_not_left_at_a_cost(build):
    rows = ("a", "on", "b", 1, 0), ("b", "on", "a", 1, 0), ("a", "off", "end", 1, -1)
    model = build(("b", "off", "end", 1, -1), *rows, **END)
    assert dict(banach.solve(model, Average()).policy) == {"a": "on", "b": "on", "end": None}


def test_a_free_class_is_left_for_a_prize_on_the_way_back(build):
    model = build(
        ("a", "on", "b", 1, 0),
        *[("b", "on", t, p, 0) for t, p in (("c", 0.25), ("a", 0.25), ("b", 0.5))],
        ("c", "on", "b", 1, 0),
        *[("c", "off", t, p, 0) for t, p in (("end", 0.25), ("a", 0.25), ("d", 0.5))],
        ("d", "back", "c", 1, 1e4),
        **END,
    )
    solution = banach.solve(model, Average())
    assert (solution.policy["c"], solution.bias[0]) == ("off", pytest.approx(2e4))


def test_a_gain_whose_rewards_underflow(build):
    model = build(("s", "go", "s", 0.5, 5e-324), ("s", "go", "s", 0.5, 1e-323))
    start = banach.solve(model, Average()).start
    assert start.lower <= 5e-324 < 1e-323 <= start.upper


def test_a_slow_class_does_not_spoil_the_bias(build):
    model = build(
        ("slow", "wait", "slow", 1 - 1e-12, 0),
        ("slow", "wait", "door", 1e-12, 0),
        ("door", "back", "slow", 1, -5),
        ("door", "leave", "end", 1, 3),
        **END,
    )
    assert banach.solve(model, Average()).bias == pytest.approx([3, 3, 0])


def test_a_step_that_loses_gain_too_slowly_to_see(build):
    model = build(
        ("s", "safe", "good", 1, 3),
        ("s", "linger", "s", 1 - 1e-18, 5),
        ("s", "linger", "bad", 1e-18, 5),
        ("good", "stay", "good", 1, 1),
        ("bad", "stay", "bad", 1, 0),
    )
    solution = banach.solve(model, Average())
    assert solution.bias == pytest.approx([2, 0, 0])
    assert solution.q["s"] == pytest.approx({"safe": 2, "linger": -math.inf})
    assert solution.best_actions("s") == [solution.policy["s"]] == ["safe"]


def test_an_action_that_beats_a_policys_gain_is_worth_infinity(build):
    rows = ("s", "stay", "s", 1, 1), ("s", "move", "t", 1, -9), ("t", "stay", "t", 1, 2)
    priced = banach.evaluate(build(*rows), {"s": "stay"}, Average())
    assert priced.q["s"] == pytest.approx({"stay": 0, "move": math.inf})
    assert priced.best_actions("s") == ["move"]


def test_relative_value_iteration_hands_over_when_it_crawls(build, monkeypatch):
    monkeypatch.setattr(average, "_PATIENCE", 20)
    rows = [(s, "go", t, 1 - 1e-7 if s == t else 1e-7, s) for s in (0, 1) for t in (0, 1)]
    solution = banach.solve(build(*rows), Average(), method="relative_value_iteration")
    assert solution.values == pytest.approx([0.5, 0.5])


def test_two_wells_that_take_1e17_steps_to_mix():
    def outcomes(state, _):
        up, paid = (0.4, 1) if state < 100 else (0.6, 0)
        return [(up, min(state + 1, 199), paid), (1 - up, max(state - 1, 0), paid)]

    start = banach.solve(banach.from_function(0, ["go"], outcomes), Average()).start
    assert start.lower <= 0.5 <= start.upper


def test_a_chain_of_wide_end_components_takes_few_rounds():
    """Each level of wealth is a ring of seasons, and peeling two rings a round is quadratic."""

    def outcomes(state, action):
        wealth, season = state
        steps = [-1, 1] if action == "bet" else [0]
        return [(1 / len(steps), (wealth + step, (season + 1) % 30), 0) for step in steps]

    model = banach.from_function((1, 0), lambda s: ["wait", "bet"] * (0 < s[0] < 200), outcomes)
    operator, budget = SparseOperator(model.dynamics, 1.0), Mock()
    assert end_components(operator, every_pair(operator), budget).number == 199
    assert budget.check.call_count < 15


def _naive_end_components(rows, owners, active):
    while True:
        edges = np.zeros((rows.shape[1],) * 2, bool)
        np.logical_or.at(edges, owners[active], rows[active])
        labels = connected_components(edges, connection="strong")[1]
        kept = active & ~(rows & (labels != labels[owners, None])).any(axis=1)
        if (kept == active).all():
            return labels, active
        active = kept


def _naive_sure_reach(rows, owners, active, targets):
    able = np.ones_like(targets)
    while True:
        safe, reached = active & ~rows[:, ~able].any(axis=1), targets.copy()
        while len(new := owners[safe & rows[:, reached].any(axis=1) & ~reached[owners]]):
            reached[new] = True
        if (reached == able).all():
            return able
        able = reached


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.slow
def test_structure_against_the_definitions(seed):
    rng = np.random.default_rng(seed)
    size, ring = 240, rng.choice([1, 3, 15, 30])
    owners = np.repeat(np.arange(size), 3)
    rows, pairs = np.zeros((3 * size, size), bool), np.arange(3 * size)
    rows[pairs, owners // ring * ring + (owners + 1) % ring] = True
    for side in (-1, 1):
        jumping = pairs[(pairs % 3 > 0) & (rng.random(3 * size) < rng.choice([0.5, 0.99, 1]))]
        rows[jumping, (owners[jumping] + side * ring).clip(0, size - 1)] = True
    model = banach.from_pairs(owners, pairs % 3, rows / rows.sum(1, keepdims=True), 0.0 * pairs)
    operator = SparseOperator(model.dynamics, 1.0)
    allowed = (rng.random(3 * size) < rng.choice([0.7, 0.97, 1])) & (owners >= ring)

    found = end_components(operator, allowed, Budget())
    labels, inside = _naive_end_components(rows, owners, allowed)
    assert (found.inside == inside).all()
    both = set(zip(found.labels[found.members], labels[found.members], strict=True))
    assert len(both) == found.number == len(set(labels[owners[inside]]))

    targets = np.isin(np.arange(size), rng.integers(size // 2, size, 2))
    able = surely_reaching(operator, allowed, targets, Budget())[0]
    assert (able == _naive_sure_reach(rows, owners, allowed, targets)).all()
