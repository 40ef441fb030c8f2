"""What floating-point arithmetic does to a user's labels and probabilities."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import banach
from banach import Discounted, ModelError, chains


class Named(NamedTuple):
    level: float


@dataclass(frozen=True)
class Record:
    level: float


@dataclass(frozen=True)
class Other:
    level: float


def walk(wrap, unwrap, tidy=lambda x: x, top=1.0):
    def outcomes(state, step):
        return [(1, wrap(tidy(min(max(unwrap(state) + step, 0.0), top))), 0)]

    return banach.from_function(wrap(0.0), [0.1, -0.1], outcomes, max_states=5000)


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (float, float),
        (np.float64, float),
        (np.float32, np.float32),
        (repr, float),
        (lambda x: ("tank", (1, x)), lambda state: state[1][1]),
        (lambda x: frozenset({x}), min),
        (Named, lambda state: state.level),
        (Record, lambda state: state.level),
    ],
)
def test_states_that_differ_by_rounding_are_refused(wrap, unwrap):
    for top in (1.0, 100.0):  # the second runs into `max_states` first
        with pytest.raises(ModelError, match=r"States .* and .* differ only by rounding.*round\("):
            walk(wrap, unwrap, top=top)
    assert len(walk(wrap, unwrap, lambda x: round(x, 4)).states) == 11


def ring(*states):
    following = dict(zip(states, [*states[1:], states[0]], strict=True))
    return banach.from_function(states[0], ["go"], lambda s, a: [(1, following[s], 0)])


@pytest.mark.parametrize(
    "twins",
    [(0.3, 0.1 + 0.2), (0, 0.1 + 0.2 - 0.3), (1, sum([0.1] * 10) - 2**-53), (-0.3, -0.1 * 3)],
)
def test_both_are_named(twins):
    with pytest.raises(ModelError, match="States {!r} and {!r} differ".format(*twins)):
        ring(*twins, 5)
    with pytest.raises(ModelError, match="differ only by rounding"):
        chains.from_sequences([*twins, 5, *twins])
    with pytest.raises(ModelError, match="Actions {!r} and {!r} differ".format(*twins)):
        banach.from_function(0, twins, lambda s, a: [(1, 0, a)])


@pytest.mark.parametrize(
    "states",
    [
        [0.0, 1e-15, 1.0],
        [0.0, *(0.5**k for k in range(80))],
        [1 - 0.5**k for k in range(54)],
        [1e15, 1e15 + 1, 0.5, 1e300, float("inf"), 10**400],
        [(0.3, "up"), (0.1 + 0.2, "down")],
        [0, 5e10, 5e10 + 0.01, 1e12, 1e12 + 0.5],
        (1.7e9 + np.arange(100) / 3000).tolist(),
        (1 + 1e-13 * np.arange(1000)).tolist(),
        np.logspace(-300, 300, 601).tolist(),
        list(np.linspace(0, 1, 10_000, dtype=np.float32)),
        [Record(1), Other(1), (0.3, "up"), (0.1 + 0.2, "down")],
        ["1.1", "1.10", "v1.2", None],
        np.random.default_rng(0).random(20_000).tolist(),
    ],
)
def test_states_that_are_merely_close_are_kept(states):
    assert len(ring(*states).states) == len(states)


def test_like_actions_in_different_states_are_kept():
    model = banach.from_function(0, [[0.3], [0.1 + 0.2]].__getitem__, lambda s, a: [(1, 1, a)])
    assert model.actions == [0.3, 0.1 + 0.2]


RATES = [0.3, 4.8, 3.1]
ROW = [*(rate / 8.2 for rate in RATES), -(2.0**-52)]
SHORT = np.array([0.25, 0.25, 0.5, -(2.0**-23)], np.float32)
TABLE = pd.DataFrame(
    [(s, "go", t, p, 1) for s in range(4) for t, p in enumerate(ROW)],
    columns=["state", "action", "next_state", "probability", "reward"],
)


@pytest.mark.parametrize(
    "build",
    [
        lambda: banach.from_arrays([[ROW]] * 4, np.ones(4)),
        lambda: banach.from_arrays([[ROW]] * 4, [[[1, 1, 1, -np.inf]]] * 4),
        lambda: banach.from_arrays(np.tile(SHORT, (4, 1, 1)), np.ones(4)),
        lambda: banach.from_pairs(range(4), [0] * 4, sparse.csr_array([ROW] * 4), np.ones(4)),
        lambda: banach.from_pairs(range(4), [0] * 4, sparse.coo_array([SHORT] * 4), np.ones(4)),
        lambda: banach.from_table(TABLE),
        lambda: banach.MarkovChain([ROW] * 4),
        lambda: banach.MarkovChain({state: dict(enumerate(ROW)) for state in range(4)}),
        lambda: chains.from_table(TABLE[["state", "next_state", "probability"]]),
    ],
)
def test_a_probability_rounded_below_zero_is_zero(build):
    moves = build().transitions
    assert (moves.nnz, moves[:, [3]].nnz) == (12, 0)
    assert moves.sum(axis=1) == pytest.approx(1, rel=1e-15)


def test_so_it_is_in_starts_policies_and_observations_and_is_not_followed():
    def outcomes(state, action):
        return zip(ROW, [0, 1, 2, state + 3], [1] * 4, strict=True)

    model = banach.from_function(dict(enumerate(ROW)), range(3), outcomes)
    assert (model.states, model.start[3]) == ([0, 1, 2, 3], 0)
    assert banach.MarkovChain(np.eye(4), start=ROW).start[3] == 0
    priced = banach.evaluate(model, lambda _: dict(enumerate(ROW)), Discounted(0.5))
    assert priced.values == pytest.approx(2)
    assert banach.POMDP(model, [ROW] * 4).observation_probabilities(ROW, 0)[3] == 0


def test_a_negative_probability_that_rounding_does_not_explain_is_refused():
    with pytest.raises(ModelError, match="negative: -1e-09"):
        banach.MarkovChain([[1, -1e-9], [0, 1]])


def test_a_log_or_a_frame_cannot_split_a_state(tmp_path):
    steps = {"state": [0.3, 0.1 + 0.2], "action": "go", "reward": 1, "next_state": 0.3}
    pd.DataFrame(steps).to_csv(tmp_path / "log.csv", index=False)
    for build, source in (
        (banach.from_logs, tmp_path / "log.csv"),
        (banach.from_logs, pd.DataFrame(steps)),
        (banach.from_table, pd.DataFrame(steps)),
    ):
        with pytest.raises(ModelError, match=r"0\.30000000000000004'? differ only by rounding"):
            build(source)


@pytest.mark.slow
def test_so_it_is_among_a_computed_models_events():
    model = banach.from_step(4, 1, lambda state, action, event: (event, 1.0), dict(enumerate(ROW)))
    assert model.transitions.nnz == 12
