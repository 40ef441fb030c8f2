import numpy as np
import pandas as pd
import pytest

import banach
from banach.models.computed.definition import define
from banach.models.computed.variables import Grid


def ended(names, terminal):
    rows = {"state": names, "action": "go", "next_state": names, "reward": 1.0}
    model = banach.from_table(pd.DataFrame(rows), terminal=terminal)
    return [state for state in model.states if not model.actions_at(state)]


@pytest.mark.parametrize("names", [["a", "b", "c"], [0, 1, 2]])
@pytest.mark.parametrize("form", [pd.Series, dict, lambda x: pd.Series(x, dtype="boolean")])
def test_flags_are_matched_by_label(names, form):
    a, b, c = names
    assert ended(names, form({c: True, a: False, b: False})) == [c]
    assert ended(names, form({b: True, a: False})) == [b]
    with pytest.raises(banach.ModelError, match="'z' is not in the model"):
        ended(names, form({a: False, b: False, "z": True}))


def test_a_series_without_labels():
    assert ended(list("abc"), pd.Series(np.array([False, True, False]))) == ["b"]
    assert ended(list("abc"), pd.Series(["c"])) == ["c"]


def climb(terminal):
    return banach.from_function(0, ["up"], lambda s, _: [(1, min(s + 1, 3), 1)], terminal=terminal)


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_a_function_model_reads_flags_and_not_their_keys(form):
    assert climb(form({1: False, 3: True})).terminal_states == [3]


@pytest.mark.parametrize("form", [list, np.array])
def test_flags_are_never_taken_for_states_0_and_1(form):
    with pytest.raises(banach.ModelError, match="cannot be a mask"):
        climb(form([False, False, False, True]))
    with pytest.raises(banach.ModelError, match="needs 3 entries"):
        ended([0, 1, 2], list(form([False, True])))


def test_a_state_may_be_a_boolean():
    model = banach.from_function(False, ["go"], lambda s, _: [(1, True, 1)], terminal=[True])
    assert model.terminal_states == [True]
    assert ended([False, True], [True]) == [True]


def test_a_result_in_another_order_is_read_by_label():
    chain = banach.MarkovChain([[0, 1], [0, 1]], ["b", "a"])
    all_at_a = banach.chains.distribution(chain, 1)
    rows = {"state": ["a", "b"], "action": "go", "next_state": ["a", "b"], "reward": 0.0}
    model = banach.from_table(rows, start=all_at_a)
    assert model.start.tolist() == [1, 0]
    solution = banach.solve(model, banach.FiniteHorizon(1, final_values=all_at_a))
    assert solution.values == pytest.approx([1, 0])


@pytest.mark.parametrize("terminal", [[False, False, True], {0: False, 2: True}, 2, ["2"]])
def test_a_computed_model_reads_terminal_as_the_others_do(terminal):
    definition = define(Grid(3), 1, lambda state, _: (state, 0.0), None, None, None, terminal)
    assert [state for state in range(3) if definition.terminal(state)] == [2]
