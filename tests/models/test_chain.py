import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from banach import MarkovChain, ModelError, chains, problems

WEATHER = [[0.9, 0.1], [0.5, 0.5]]
NAMES = ["sun", "rain"]


def dense(chain):
    return chain.transitions.toarray().tolist()


@pytest.mark.parametrize(
    "build",
    [
        lambda: MarkovChain(WEATHER, NAMES),
        lambda: MarkovChain(sparse.coo_matrix(WEATHER), NAMES),
        lambda: MarkovChain(pd.DataFrame(WEATHER, NAMES, NAMES)[["rain", "sun"]]),
        lambda: MarkovChain(pd.DataFrame(WEATHER, columns=NAMES)),
        lambda: MarkovChain({"sun": {"rain": 0.1, "sun": 0.9}, "rain": {"sun": 0.5, "rain": 0.5}}),
        lambda: chains.from_table(MarkovChain(WEATHER, NAMES).to_frame().iloc[[0, 3, 1, 2]]),
        lambda: pickle.loads(pickle.dumps(MarkovChain(WEATHER, NAMES))),
    ],
)
def test_every_form_gives_the_same_chain(build):
    chain = build()
    assert (chain.states, dense(chain), chain.start.tolist()) == (NAMES, WEATHER, [0.5, 0.5])


def test_the_users_matrix_is_neither_changed_nor_shared():
    matrix = sparse.csr_array([[0.5, 0.499999], [0, 1]])
    chain = MarkovChain(matrix)
    assert matrix[0, 1] == 0.499999
    matrix.data[:] = 0
    assert chain.transitions.sum() == pytest.approx(2, abs=1e-15)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.transpose(WEATHER), "column-stochastic.*transpose"),
        (sparse.csr_array(WEATHER).T, "column-stochastic"),
        ([[0.5, 0.4], [0, 1]], "state 0 sum to 0.9"),
        ([[0, 0], [0, 1]], "absorbing"),
        ([[1.5, -0.5], [0, 1]], "negative"),
        ([[np.nan, 1], [0, 1]], "not a finite number"),
        ([[1, 0]], "square"),
        ([], "square"),
        ([["a"]], "real numbers"),
        ({"sun": {"sunn": 1}}, "'sunn'.*Did you mean 'sun'"),
        (pd.DataFrame(WEATHER, NAMES, ["sun", "snow"]), "same states"),
    ],
)
def test_bad_matrices(matrix, message):
    with pytest.raises(ModelError, match=message):
        MarkovChain(matrix)


def test_tables(tmp_path):
    path = tmp_path / "chain.csv"
    path.write_text("from,to,p\nworn,worn,3/4\nworn,dead,25%\n")
    with pytest.raises(ModelError, match=r"'dead' has no rows \(line 3\).*terminal"):
        chains.from_table(path)
    chain = chains.from_table(path, terminal="dead")
    assert (dense(chain), chain.start.tolist()) == ([[0.75, 0.25], [0, 1]], [1, 0])
    path.write_text("from,to,p\na,a,0.5\nb,b,1\na,b,0.4\n")
    with pytest.raises(ModelError, match=r"state 'a' sum to 0.9, not 1 \(lines 2 and 4\)"):
        chains.from_table(path)
    path.write_text("from,action,to,p\na,go,a,1\n")
    with pytest.raises(ModelError, match="decision process"):
        chains.from_table(path)


def test_sequences_are_counted_apart():
    chain = chains.from_sequences([list("aab"), list("ba"), [], list("ab")])
    np.testing.assert_allclose(dense(chain), [[1 / 3, 2 / 3], [1, 0]])
    np.testing.assert_allclose(chain.start, [2 / 3, 1 / 3])
    assert chains.from_sequences(np.array([[7, 3, 7], [3, 3, 7]])).states == [3, 7]
    assert chains.from_sequences([(0, 1), (1, 1), (0, 1)]).states == [(0, 1), (1, 1)]


def test_a_state_never_left_is_reported_as_having_no_data():
    with pytest.raises(ModelError, match="'c' has no data"):
        chains.from_sequences("abac")
    assert dense(chains.from_sequences("abac", terminal="c"))[2] == [0, 0, 1]
    assert dense(chains.from_sequences("abac", no_data="stay"))[2] == [0, 0, 1]
    assert dense(chains.from_sequences("abac", no_data="restart"))[2] == [1, 0, 0]


def test_sequences_by_key():
    runs = {"u": list("aab"), "v": list("ba")}
    frame = pd.DataFrame({"user": list("uvuvu"), "page": list("abaab")})
    for given in (runs, frame.groupby("user")["page"]):
        assert dense(chains.from_sequences(given)) == [[0.5, 0.5], [1, 0]]
    with pytest.raises(ModelError, match="one column"):
        chains.from_sequences(frame.groupby("user"))


@pytest.mark.parametrize("given", [{"a", "b"}, {"a": 1, "b": 2}, [list("ab"), {"a", "b"}]])
def test_what_has_no_order_is_no_sequence(given):
    with pytest.raises(ModelError, match="sequence"):
        chains.from_sequences(given, no_data="stay")


@pytest.mark.parametrize("given", [[], [[]], 3, [1.0, np.nan, 1.0], ["a", None, "a"], [[1, 1], 1]])
def test_bad_sequences(given):
    with pytest.raises(ModelError):
        chains.from_sequences(given)


def test_things_that_are_not_matrices_point_to_their_readers():
    with pytest.raises(ModelError, match="from_table"):
        MarkovChain("weather.csv")
    with pytest.raises(ModelError, match=r"chains\.under"):
        MarkovChain(problems.gridworld())


def test_an_infinite_number_of_steps_is_refused_without_a_warning():
    with pytest.raises(ModelError, match="whole number"):
        chains.distribution(WEATHER, np.float64("inf"))
