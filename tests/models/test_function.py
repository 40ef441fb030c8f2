from fractions import Fraction
from itertools import count, repeat

import pytest

import banach
from banach import ModelError
from banach.models.build import function


def walk(state, action):
    yield Fraction(1, 2), state + 1, 1
    yield Fraction(1, 2), state - 1, 0


def test_finds_the_states_and_sorts_integers():
    model = banach.from_function(2, lambda s: ["step"] if 0 < s < 4 else None, walk)
    assert model.states == [0, 1, 2, 3, 4]
    assert model.terminal_states == [0, 4]
    assert model.start.tolist() == [0, 0, 1, 0, 0]
    assert model.transitions.toarray()[0].tolist() == [0.5, 0, 0.5, 0, 0]


def test_keeps_the_order_of_each_states_actions():
    offered = {"a": ["x", "y"], "b": ["y", "x"]}
    model = banach.from_function("a", offered.get, lambda s, a: [(1, "b", ord(a))])
    assert model.actions_at("b") == ["y", "x"]
    assert model.rewards.tolist() == [120, 121, 121, 120]


@pytest.mark.parametrize("terminal", [(1, 1), [(1, 1)], ((1, 1), (9, 9)), lambda s: s == (1, 1)])
def test_terminal_states_are_not_explored(terminal):
    model = banach.from_function(
        (0, 0), ["go"], lambda s, a: [(1, (s[0] + 1, s[1] + 1), 0)], terminal=terminal
    )
    assert model.states == [(0, 0), (1, 1)]


@pytest.mark.parametrize("terminal", ["daed", ["won", "Dead"]])
def test_a_misspelt_terminal_state_is_refused(terminal):
    with pytest.raises(ModelError, match=r"never reached\. Did you mean 'dead'"):
        banach.from_function(
            "a", ["go"], lambda s, a: [(0.5, "won", 1), (0.5, "dead", 0)], terminal=terminal
        )


def test_an_impossible_outcome_is_not_followed():
    model = banach.from_function(0, ["stay"], lambda s, a: [(0, s - 1, 5), (1, s, 2)])
    assert model.states == [0]
    assert model.rewards.tolist() == [2]


def test_many_batches():
    model = banach.from_function(1, ["step"], walk, terminal=[0, 9000], max_states=9001)
    assert len(model.states) == 9001
    assert model.transitions.indices[-2:].tolist() == [8998, 9000]


@pytest.mark.parametrize("length", [255, 256, 512, 700])
def test_rows_and_faults_across_batches(length):
    def outcomes(state, action):
        return [(1 / length, 0, action + k) for k in range(length)]

    model = banach.from_function(0, range(3), outcomes)
    assert model.rewards == pytest.approx([(length - 1) / 2 + action for action in range(3)])
    with pytest.raises(ModelError, match="Action 1 in state 0 has no outcomes"):
        banach.from_function(0, range(3), lambda s, a: outcomes(s, a) * (a != 1))
    with pytest.raises(ModelError, match=r"reward from outcomes\(0, 1\)"):
        banach.from_function(0, range(3), lambda s, a: outcomes(s, a) + [(0, 0, "")] * (a == 1))


def test_endless_models_stop(monkeypatch):
    with pytest.raises(ModelError, match=r"more than 100 states.*max_states"):
        banach.from_function(0, ["step"], walk, max_states=100)
    with pytest.raises(ModelError, match=r"more than 100 transitions.*max_transitions"):
        banach.from_function(0, ["step"], walk, max_transitions=100)
    monkeypatch.setattr(function, "MAX_STATES", 5000)
    endless = [(lambda s: count(), lambda s, a: [(1, 0, 0)]), ("x", lambda s, a: repeat((0, 1, 0)))]
    for rules in endless:
        with pytest.raises(ModelError, match="State 0 has more than 5,000 outcomes"):
            banach.from_function(0, *rules, max_states=10)


@pytest.mark.parametrize(
    ("actions", "outcomes", "message"),
    [
        (["x"], [], "'x' in state 's' has no outcomes"),
        (["x"], None, r"outcomes\('s', 'x'\) must give \(probability, next_state, reward\)"),
        (["x"], [(1, "s")], "must give"),
        (["x"], (1, "s", 0), "must give"),
        (["x"], [("s", 1, 0)], r"probability from outcomes\('s', 'x'\) is 's'.*in that order"),
        (["x"], [(1, "s", None)], "reward from .* is None"),
        (["x"], [(1, ["s"], 0)], "not hashable"),
        (["x"], [(0.5, "s", 0)], "'x' in state 's' sum to 0.5"),
        (["x"], [(1, "s", -float("inf"))], "leave it out of"),
        (["x", "x"], [(1, "s", 0)], "given twice"),
        ([["x"]], [(1, "s", 0)], "An action in state 's' is"),
        (3, [], r"actions\('s'\) must give a list"),
        ([], [], "nothing to decide"),
    ],
)
def test_bad_rules_are_named(actions, outcomes, message):
    with pytest.raises(ModelError, match=message):
        banach.from_function("s", lambda s: actions if s == "s" else [], lambda s, a: outcomes)


def test_the_users_own_error_passes_through_with_its_place():
    with pytest.raises(ValueError, match="invalid literal") as caught:
        banach.from_function("s", ["x"], lambda s, a: int(s))
    assert not isinstance(caught.value, ModelError)
    assert "outcomes('s', 'x')" in caught.value.__notes__[0]
