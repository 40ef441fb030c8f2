"""The meanings of the total and the average reward, on cases worked out by hand."""

import math

import numpy as np
import pytest

import banach
from banach import Average, Total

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
