"""What is read from a solution: it never changes, and shows only digits that are right."""

import copy
import pickle
import random
import signal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import rational

import banach
from banach import Average, Discounted, FiniteHorizon, NotConverged, Total
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.bounds.intervals import Bounds


@pytest.fixture
def machine():
    return banach.load("examples/machine.csv")


def test_final_values_are_read_once(machine, tmp_path):
    rule, found = {"good": "run", "worn": "run", "broken": "replace"}, []
    for salvage in (1000, 0):
        objective = FiniteHorizon(3, final_values=lambda s: salvage * (s == "good"))  # noqa: B023
        found.append(banach.evaluate(machine, rule, objective))
    fixed = FiniteHorizon(3, final_values=[1000, 0, 0])
    assert found[0].loss == banach.evaluate(machine, rule, fixed).loss > 400
    banach.save(found[0], tmp_path / "kept.banach")
    assert banach.load(tmp_path / "kept.banach").objective == found[0].objective == fixed


@pytest.mark.parametrize("objective", [Discounted(0.9), FiniteHorizon(3, 1, [1, 2, 3]), Average()])
def test_arrays_cannot_be_edited(machine, objective, tmp_path):
    solution = banach.solve(machine, objective)
    banach.save(solution, tmp_path / "kept.banach")
    copies = pickle.loads(pickle.dumps(solution)), copy.deepcopy(solution)
    for each in (solution, *copies, banach.load(tmp_path / "kept.banach")):
        arrays = each.values, each.lower, each.upper, each.q.by_pair, each.advantages.by_pair
        for array in (*arrays, each.bias, each.objective.final_values):
            if array is not None:
                with pytest.raises(ValueError, match="read-only"):
                    array -= 1
        frame = each.to_frame()
        frame.loc[:, "value"] = 0.0
        assert each.to_frame().equals(solution.to_frame())


def test_loops_and_given_values_stay_as_they_were(build, harvest):
    solution = banach.solve(build(("pit", "sink", "pit", 1, -1)), Total())
    solution.loops[0].steps.clear()
    assert solution.loops[0].steps == [("pit", "sink")]
    guess = np.array([27.0, 30.0])
    checked = banach.certify(harvest, guess, Discounted(0.9))
    guess[:] = 0
    assert checked.q["bare", "invest"] == pytest.approx(27)


def queue(places):
    def step(length, _, arrival):
        return min(max(length + arrival, 0), places), 1.0 * (length == places)

    return banach.from_step(places + 1, 1, step, {1: 1 / 6, -1: 5 / 6})


@pytest.mark.slow
def test_a_tiny_gain_has_its_own_digits_or_is_refused():
    model, exact = queue(20), float(4 / (Fraction(5) ** 21 - 1))
    for each in (model, model.store()):
        assert banach.solve(each, Average()).start.value == pytest.approx(exact, rel=1e-6, abs=0)
        assert banach.evaluate(each, 0, Average()).start.value == pytest.approx(
            exact, rel=1e-6, abs=0
        )
    with pytest.raises(NotConverged, match="too near 0"):
        banach.solve(model.store(), Average(), method="sweeps")


@pytest.mark.parametrize("reward", [1, -1])
def test_sweeps_prove_a_gain_of_exactly_zero(build, reward):
    rows = ("s", "go", "s", 0.9, reward), ("s", "go", "t", 0.1, 0), ("t", "rest", "t", 1, 0)
    solution = banach.solve(build(*rows), Average(), method="sweeps")
    assert solution.lower.tolist() == solution.upper.tolist() == [0, 0]
    assert solution.bias == pytest.approx([9 * reward, 0])


@pytest.mark.parametrize("method", ["auto", "sweeps", "relative_value_iteration"])
def test_the_bias_under_a_gain_that_hides_it(build, method):
    rows = [(s, "go", t, 0.999 if s == t else 0.001, 1e6 + s / 2) for s in (0, 1) for t in (0, 1)]
    assert banach.solve(build(*rows), Average(), method=method).bias.tolist() == [-125, 125]


def test_a_bias_without_digits_is_not_shown(build):
    rows = [
        (s, "go", t, 1 - 1e-9 if s == t else 1e-9, 1 + s * 1e-13) for s in (0, 1) for t in (0, 1)
    ]
    solution = banach.solve(build(*rows), Average())
    assert solution.bias is None
    assert "bias" not in solution.to_frame()


def exact_bias(table, policy):
    """The discounted values less the gain's share tend to the bias as the discount tends to 1."""
    chain, rest = rational.chain_of(table, policy), Fraction(1, 10**120)
    gains, sums = rational.gains(chain), rational.sums(chain, 1 - rest)
    return {state: sums[state] - gains[state] / rest for state in table}


@pytest.mark.parametrize("method", ["auto", "sweeps"])
@pytest.mark.slow
def test_every_digit_of_the_bias_is_right(method, monkeypatch):
    monkeypatch.setattr("banach.planning.matrix_free.search.PATIENCE", 20)
    shown = 0
    for seed in range(120):
        rng = random.Random(seed)
        level, rare = rng.choice([0, 0, 1e4]), rng.choice([(), (), (1e-3, 1e-9)])
        draw = lambda rng=rng, level=level: level + rng.choice([0, 1, rng.uniform(-5, 5)])  # noqa: E731
        table = rational.random_table(rng, rewards=draw, rare=rare, most_states=4)
        model = rational.model_of(table, minimize=seed % 2 == 1)
        try:
            solution = banach.solve(model, Average(), method=method)
        except NotConverged as failure:
            solution = failure.solution
        if solution.bias is not None:
            exact = exact_bias(table, solution.policy)
            wanted = [model.sign * float(exact[state]) for state in model.states]
            allowed = max(1e-6 * np.abs(wanted).max(), 1e-9 * (level + 5))
            assert solution.bias == pytest.approx(wanted, rel=0, abs=allowed)
            for found, truth in zip(solution.bias.tolist(), wanted, strict=True):
                decimals = len(np.format_float_positional(found).partition(".")[2])
                assert abs(found - truth) <= max(10.0**-decimals, 1e-15 * abs(truth))
            shown += 1
    assert shown > 105


@pytest.mark.parametrize("method", ["auto", "sweeps"])
@pytest.mark.parametrize("objective", [Discounted(0.999), FiniteHorizon(50), Total(), Average()])
def test_ctrl_c_carries_the_bounds_so_far(objective, method, monkeypatch, no_shortcut, build):
    monkeypatch.setattr("banach.planning.budget._SHORT_SOLVE", 0)
    rows = [
        (s, a, (s + move) % 30, 0.5, -a * s)
        for s in range(1, 30)
        for a in (1, 2)
        for move in (a, -1)
    ]
    model = banach.problems.queue_control() if objective.per_step else build(*rows, terminal=0)
    presses = iter([signal.SIGINT])

    def press(_):
        for number in presses:
            signal.raise_signal(number)

    with pytest.raises(KeyboardInterrupt) as stopped:
        banach.solve(model, objective, method=method, progress=press)
    cut, whole = stopped.value.solution, banach.solve(model, objective)
    assert not cut.converged
    assert ((cut.lower <= whole.upper) & (whole.lower <= cut.upper)).all()
    assert len(cut.to_frame()) == len(model.states)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("objective", [Discounted(0.9), FiniteHorizon(4), Total(), Average()])
@pytest.mark.parametrize("method", ["auto", "sweeps"])
def test_a_state_without_an_action_has_no_value(build, objective, method):
    rows = [("s", "go", "end", 1, -2), ("s", "stray", "far", 1, 0), ("far", "stay", "far", 1, 1)]
    model = build(*rows, ("far", "back", "s", 1, 0), terminal="end", start="s")
    solution = banach.evaluate(model, {"s": "go"}, objective, method=method)
    assert solution.start.value == pytest.approx(0 if objective.per_step else -2)
    far = solution.to_frame().set_index("state").loc["far"]
    assert far[["action", "value", "lower", "upper", "margin"]].isna().all()
    assert np.isnan(solution.q["s", "stray"])


def test_sweeps_price_any_policy_of_a_stored_model(harvest):
    mixed = {"bare": {"harvest": 0.5, "invest": 0.5}, "grown": "harvest"}
    solution = banach.evaluate(harvest, mixed, Discounted(0.5), method="sweeps")
    assert solution.values == pytest.approx([8 / 3, 6])


def test_both_ways_to_a_horizon_stop_at_the_same_stage():
    model, objective = banach.problems.random_mdp(states=200, actions=30), FiniteHorizon(1000)
    usual, swept = (banach.solve(model, objective, method=x) for x in ("auto", "sweeps"))
    assert "then the same rule" in usual.method
    assert (usual.method, usual.values.tolist()) == (swept.method, swept.values.tolist())


def test_greedy_names_what_it_takes():
    with pytest.raises(banach.ModelError, match="not ndarray"):
        banach.textbook.greedy(np.zeros((2, 2)))


def test_a_stop_before_the_last_rule_proves_nothing_even_with_no_future(build):
    model = build(("s", "low", "s", 1, 1), ("s", "high", "s", 1, 5))
    plan = pd.DataFrame({"steps_left": [1, 2, 3], "state": "s", "action": ["low", "low", "high"]})
    cut = banach.evaluate(model, plan, FiniteHorizon(3, 0), time_limit=1e-9)
    assert cut.lower[0] <= 5 <= cut.upper[0]


def test_an_exact_zero_is_certified_whatever_was_collected_before():
    zero = Bounds(np.zeros(1), np.zeros(1), np.zeros(1))
    assert Accuracy(None).excess(zero, np.array([-1e-147])) == 0


def test_a_horizon_meets_a_tolerance_of_a_few_dozen_floats(build):
    solution = banach.solve(build(("s", "go", "s", 1, 1_000_001)), FiniteHorizon(20), 1e-7)
    assert solution.lower[0] <= 20_000_020 <= solution.upper[0]


def test_a_tie_with_staying_put_does_not_lose_the_reward_on_the_way(build):
    rows = [(0, "go", 2, 1, 0), (0, "stay", 0, 1, 0), (1, "stay", 1, 1, 0), (1, "rest", 1, 1, 0)]
    rows += [(1, "back", 0, 1, -2.0398756296769727), (2, "go", 1, 1, 1.5394976530458901)]
    solution = banach.solve(build(*rows, (3, "go", 1, 1, 0)), Average())
    assert solution.policy[0] == "go"
    bias = dict(zip(solution.model.states, solution.bias, strict=True))
    assert bias == pytest.approx({0: 1.539497653, 1: 0, 2: 1.539497653, 3: 0})


@pytest.mark.parametrize("method", ["auto", "sweeps"])
def test_the_choices_under_a_gain_that_hides_them(build, method):
    rows = [(0, "stay", 0, 1, 0.1), (0, "go", 1, 1, 0), (1, "stay", 1, 1, 0.3), (1, "go", 0, 1, 0)]
    model = build(*((*row[:4], 1e6 + row[4]) for row in rows))
    solution = banach.solve(model, Average(), method=method)
    assert dict(solution.policy) == {0: "go", 1: "stay"}
    assert solution.bias == pytest.approx([-0.3, 0])


def test_sweeps_go_below_the_floor_where_rewards_cancel(build):
    rows = [
        (s, "go", t, 0.9 if s == t else 0.1, (1, -1 + 2**-36)[s]) for s in (0, 1) for t in (0, 1)
    ]
    solution = banach.solve(build(*rows), Average(), method="sweeps")
    assert solution.start.value == pytest.approx(2**-37, rel=1e-2, abs=0)


@pytest.mark.parametrize("objective", [Discounted(0.9), FiniteHorizon(4), Average()])
def test_states_without_a_value_do_not_count_against_the_accuracy(build, objective):
    rows = [("s", "go", "t", 1, 3), ("t", "stay", "t", 1, 1), ("far", "stay", "far", 1, 1e15)]
    model = build(*rows, ("far", "back", "s", 1, 0), start="s")
    solution = banach.evaluate(model, {"s": "go", "t": "stay"}, objective, 1e-6)
    assert solution.converged
    if objective.per_step:
        assert solution.to_frame().set_index("state").bias["s"] == pytest.approx(2)


def test_a_refusal_names_a_state_that_has_a_value(build):
    rows = ("far", "stay", "far", 1, 1), ("far", "back", "s", 1, 0), ("s", "stay", "s", 1, 1e15)
    model = build(*rows, start="s")
    with pytest.raises(NotConverged, match="State 's' has"):
        banach.evaluate(model, {"s": "stay"}, Discounted(0.9), 1e-6)


def test_a_policy_with_no_state_to_act_in_is_refused(build):
    model = build(("s", "go", "end", 1, 1), ("s", "stay", "s", 1, 0), terminal="end", start="end")
    with pytest.raises(banach.ModelError, match="nothing to price"):
        banach.evaluate(model, {}, Average())


@pytest.mark.slow
def test_sweeps_of_a_computed_model_pass_over_unreached_loops():
    model = banach.from_step(4, 2, lambda s, _: ((0, 0, 1, 3)[s], 1.0 + s), terminal=0, start=2)
    for objective, value in (Total(), 5), (Average(), 0):
        solution = banach.evaluate(model, {1: 0, 2: 0}, objective, method="sweeps")
        assert solution.start.value == pytest.approx(value)
        assert np.isnan(solution.values[3])
