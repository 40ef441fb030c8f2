import pickle

import numpy as np
import pytest
from scipy import sparse

import banach
from banach import ModelError
from banach.models.build.modify import restate

STATES, ACTIONS = [0, 0, 1, 2], [0, 1, 0, 1]
ROWS = [[0.7, 0.2, 0.1], [0, 1, 0], [0.5, 0, 0.5], [0, 0, 1]]
REWARDS = [1, 2, 3, 4]


def build(**changes):
    given = {"states": STATES, "actions": ACTIONS, "transitions": ROWS, "rewards": REWARDS}
    return banach.from_pairs(**given | changes)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_any_sparse_layout_in_any_order(layout, kind):
    order = [3, 1, 2, 0]
    parts = [np.array(part)[order] for part in (STATES, ACTIONS, ROWS, REWARDS)]
    model = banach.from_pairs(parts[0], parts[1], kind(parts[2]).asformat(layout), parts[3])
    assert model.pairs == list(zip(STATES, ACTIONS, strict=True))
    assert model.transitions.toarray().tolist() == ROWS
    assert model.rewards.tolist() == REWARDS


def test_sparse_input_stays_sparse():
    n = 300_000
    identity = sparse.eye_array(n, format="coo")
    model = banach.from_pairs(np.arange(n), np.zeros(n), identity, 2 * identity)
    assert model.transitions.nnz == n
    assert (model.rewards == 2).all()


def test_the_model_is_apart_from_its_inputs():
    matrix, rewards = sparse.csr_array(np.array(ROWS) * (1 + 1e-6)), np.array(REWARDS, float)
    actions, start, before = np.array(ACTIONS, np.uint32), np.array([1.0, 0, 0]), matrix.copy()
    model = build(actions=actions, transitions=matrix, rewards=rewards, start=start, minimize=True)
    assert (matrix != before).nnz == 0
    assert rewards.tolist() == REWARDS
    seen = model.to_frame()
    for array in (matrix.data, matrix.indices, matrix.indptr, rewards, actions, start):
        array[:] = 0
    assert model.to_frame().equals(seen)
    assert model.start.tolist() == [1, 0, 0]
    for array in (model.start, model.rewards, model.transitions.data):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 9


def test_models_pickle():
    model = build(terminal=2, minimize=True)
    copy = pickle.loads(pickle.dumps(model, protocol=4))
    assert copy.to_frame().equals(model.to_frame())
    assert not copy.start.flags.writeable


def test_names():
    model = build(states=list("aabc"), actions=["go", (1, 2), "go", (1, 2)], state_names="abc")
    assert model.pairs == [("a", "go"), ("a", (1, 2)), ("b", "go"), ("c", (1, 2))]
    assert build(actions=[-1, 5, -1, 10**12]).actions == [-1, 5, 10**12]
    assert build(actions=[0, 3, 0, 3]).actions == [0, 1, 2, 3]


@pytest.mark.parametrize("minimize", [False, True])
def test_the_worst_infinity_marks_a_pair_unavailable(minimize):
    worst = np.inf if minimize else -np.inf
    rows = [[0, 0, 0], *ROWS[1:]]
    model = build(transitions=rows, rewards=[worst, 2, 3, 4], minimize=minimize)
    assert model.actions_at(0) == [1]
    assert model.rewards.tolist() == [2, 3, 4]
    with pytest.raises(ModelError, match=f"action 0 in state 0 is {-worst}"):
        build(rewards=[-worst, 2, 3, 4], minimize=minimize)


@pytest.mark.parametrize(
    "terminal", [2, [2], {2}, np.array([2]), [False, False, True], lambda s: s == 2, "2"]
)
def test_terminal_states_lose_their_pairs_and_the_default_start(terminal):
    model = build(terminal=terminal)
    assert model.terminal_states == [2]
    assert model.start.tolist() == [0.5, 0.5, 0]


def test_the_start_is_normalised():
    start = build(start={2: 0.333333, 0: 0.666666}).start
    assert start.tolist() == pytest.approx([2 / 3, 0, 1 / 3], abs=1e-15)


def test_restating():
    model = build()
    changed = restate(model, terminal=[2], minimize=True)
    assert changed.to_frame().equals(build(terminal=[2], minimize=True).to_frame())
    assert changed.start.tolist() == [0.5, 0.5, 0]
    assert restate(build(start=1), terminal=[2]).start.tolist() == [0, 1, 0]
    assert model.dynamics.rewards.tolist() == REWARDS


def with_row(row):
    return {"transitions": [row, *ROWS[1:]]}


def with_column(column):
    matrix = sparse.csr_array(ROWS)
    matrix.indices = matrix.indices.astype(np.int64)
    matrix.indices[0] = column
    return {"transitions": matrix}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (with_row([0.5, 0.4, 0]), "action 0 in state 0 sum to 0.9,"),
        (with_row([0.5, 0.50002, 0]), "sum to 1.00002"),
        (with_row([70, 20, 10]), "percentages"),
        (with_row([0, 0, 0]), "action 0 in state 0 sum to 0.*unavailable.*-inf"),
        (with_row([1.1, -0.1, 0]), "of 1 for action 0 in state 0 is negative"),
        (with_row([np.nan, 1, 0]), "not a finite number: nan"),
        (with_row([np.inf, 1, 0]), "not a finite number: inf"),
        (with_row([1e308, 1e308, 0]), "sum to inf"),
        (with_row([1, 0]), "rectangular"),
        (with_row([1j, 0, 0]), "real numbers"),
        (with_column(3), "is 3, which is out of range"),
        (with_column(-1), "is -1, which is out of range"),
        (with_column(2**32), "out of range"),
        ({"states": [0, 2, 1, 0], "actions": [1, 0, 0, 1]}, "action 1 in state 0 is given twice"),
        ({"states": [0, 0, 1, 1]}, "State 2 has no action, but action 0 in state 0 leads to it"),
        ({"states": [0, 0, 1, 3]}, "Pair 3 has state 3, which is out of range"),
        ({"states": [0, 0, 1.5, 2]}, "no state 1.5"),
        ({"states": [0, 1]}, "4 rows"),
        ({"rewards": [1, 2, np.nan, 4]}, "action 0 in state 1 is nan"),
        ({"rewards": [1, 2, -np.inf, 4]}, "State 1 has no action: every one is marked"),
        ({"rewards": [1, 2, 3]}, r"shape \(3,\)"),
        ({"start": 7}, "Start state 7 is not in the model. The states run from 0 to 2"),
        ({"start": {0: 0.5}}, "the start sum to 0.5"),
        ({"start": [0, 1]}, "3 probabilities"),
        ({"terminal": [True, False]}, "needs 3 entries"),
        ({"terminal": range(3)}, "nothing to decide"),
        ({"state_names": ["new", "worn", "dead"], "terminal": "deda"}, "Did you mean 'dead'"),
        ({"state_names": "aab"}, "Two states are named 'a'"),
        ({"minimize": "no"}, "True or False"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ModelError, match=message):
        build(**changes)


def test_all_faults_are_found_and_a_few_shown():
    with pytest.raises(ModelError, match="and 995 more") as caught:
        banach.from_pairs(range(1000), [0] * 1000, sparse.eye_array(1000) / 2, np.zeros(1000))
    assert len(list(caught.value.faults)) == 1000
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
