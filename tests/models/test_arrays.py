import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import banach
from banach import ModelError

RANDOM = np.random.default_rng(0)
P = RANDOM.dirichlet(np.ones(3), (3, 2))  # state, action, next state
R = RANDOM.normal(size=(3, 2, 3))


def boxed(matrices):
    box = np.empty(len(matrices), object)
    for k, matrix in enumerate(matrices):
        box[k] = sparse.csr_matrix(matrix)
    return box


FORMS = [
    np.asarray,
    np.asfortranarray,
    np.ndarray.tolist,
    tuple,
    boxed,
    lambda layers: [sparse.coo_array(layer) for layer in layers],
    lambda layers: (sparse.lil_matrix(layers[0]), *layers[1:]),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_every_form_gives_the_same_model(form, order):
    transitions = form(P.transpose(order))
    model = banach.from_arrays(transitions, form(R.transpose(order)))
    np.testing.assert_allclose(model.transitions.toarray(), P.reshape(6, 3), rtol=1e-15)
    np.testing.assert_allclose(model.rewards, (P * R).sum(axis=2).ravel(), rtol=1e-13)
    assert model.outcomes.rewards.tolist() == R.ravel().tolist()
    assert banach.from_arrays(transitions, R[..., 0]).rewards.tolist() == R[..., 0].ravel().tolist()
    assert banach.from_arrays(transitions, [1, 2, 3]).rewards.tolist() == [1, 1, 2, 2, 3, 3]


def test_square_arrays_need_their_axes():
    square, rewards = [[[1, 0], [1, 0]], [[0, 1], [0, 1]]], [[1, 2], [3, 4]]
    with pytest.raises(ModelError, match='axes="sas"'):
        banach.from_arrays(square, rewards)
    by_state, by_action = (banach.from_arrays(square, rewards, axes) for axes in ("sas", "ass"))
    assert by_state.transitions.indices.tolist() == [0, 0, 1, 1]
    assert by_action.transitions.indices.tolist() == [0, 1, 0, 1]
    assert by_state.rewards.tolist() == by_action.rewards.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("form", [np.asarray, boxed])
def test_infinite_rewards_by_transition(form):
    transitions = np.array([[[1, 0], [0.5, 0.5], [0, 0]], [[0, 1]] * 3])
    rewards = np.ones((2, 3, 2))
    rewards[0, :, 1] = -np.inf  # impossible for action 0, possible for 1, and 2 has no row
    model = banach.from_arrays(form(transitions), form(rewards))
    assert model.actions_at(0) == [0]
    assert model.rewards.tolist() == [1, 1, 1, 1]
    rewards[0, 0, 1] = np.nan
    with pytest.raises(ModelError, match="action 0 in state 0 is nan"):
        banach.from_arrays(form(transitions), form(rewards))


def test_names_and_terminal_rows_of_zeros():
    transitions = P.copy()
    transitions[2] = 0
    names = {"state_names": ["a", "b", "end"], "action_names": np.array(["x", "y"])}
    model = banach.from_arrays(transitions.astype(np.float32), R, terminal="end", **names)
    assert model.pairs == [("a", "x"), ("a", "y"), ("b", "x"), ("b", "y")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((P, R, "ass"), "fit axes='sas'"),
        ((P, R, "ssa"), "no layout 'ssa'"),
        ((P[0], R), "three axes"),
        ((P.transpose(0, 2, 1), R), "next state to the last axis"),
        ((P, R[..., 0].T), "Transpose"),
        (([np.eye(2), np.eye(3)], R), "one shape"),
        (("model.csv", R), "not text"),
        ((P, np.ma.masked_greater(R, 0)), "is nan"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ModelError, match=message):
        banach.from_arrays(*arguments)


def test_pandas_labels_in_another_order_are_not_read_by_position():
    names = ["good", "bad"]
    moves = pd.crosstab(pd.Series(names), pd.Series(["good", "good"])).assign(bad=0)
    rewards = pd.Series({"good": 1, "bad": 0})
    ordered = moves.loc[names, names]
    assert banach.from_arrays([ordered], rewards, state_names=names).rewards.tolist() == [1, 0]
    for arrays in (([moves], rewards), ([ordered], rewards.sort_index())):
        with pytest.raises(ModelError, match=r"labelled \['bad', 'good'\]"):
            banach.from_arrays(*arrays, state_names=names)
    with pytest.raises(ModelError, match="Reindex"):
        banach.from_pairs(names, [0, 0], ordered[names[::-1]], [1, 0], state_names=names)


def test_a_model_never_changes():
    moves, rewards, start = (
        np.full((2, 3, 2), 0.5),
        np.arange(12.0).reshape(2, 3, 2),
        np.r_[0.25, 0.75],
    )
    names, matrix = ["a", "b"], sparse.csr_array(moves.reshape(6, 2))
    shared = {"start": start, "state_names": names}
    states, actions = (
        np.repeat([0, 1], 3).astype(np.uint32),
        np.tile([0, 1, 2], 2).astype(np.uint32),
    )
    models = [
        banach.from_arrays(moves, rewards, **shared),
        banach.from_pairs(states, actions, matrix, rewards.reshape(6, 2), **shared),
    ]
    models.append(pickle.loads(pickle.dumps(models[0])))
    before = models[0].to_frame()
    for given in (moves, rewards, start, matrix.data, matrix.indices, states, actions):
        given[...] = 0
    names.reverse()
    for model in models:
        chain = pickle.loads(pickle.dumps(banach.chains.under(model, 0)))
        handed_out = model.start, model.rewards, model.transitions.data, model.pair_actions
        for array in (*handed_out, model.outcomes.rewards, chain.start, chain.rewards):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0
        model.ended[:], model.pairs[:] = True, []
        assert model.to_frame().equals(before)
        assert model.start.tolist() == [0.25, 0.75]
