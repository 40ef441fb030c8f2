"""Named data stays with its pair or outcome, whatever is done to the model."""

import pickle

import numpy as np
import pandas as pd
import pytest

import banach
from banach import ModelError
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.modify import restate
from banach.models.data import NamedData
from banach.models.labels import Labels


def table():
    """Shuffled, with repeated successors and zeros. Each datum spells where it belongs."""
    rng = np.random.default_rng(0)
    rows = [
        (s, a, t, p, 1.5 * a, 10 * s + a, 1000 * s + 100 * a + 10 * t + 8 * p)
        for s in range(4)
        for a in range(2)
        for t, p in zip(rng.integers(4, size=4), [0.5, 0, 0.125, 0.375], strict=True)
    ]
    columns = ["state", "action", "next_state", "probability", "reward", "pair:x", "outcome:y"]
    return pd.DataFrame(rows, columns=columns).sample(frac=1, random_state=0)


def assert_in_place(model, outcomes):
    rows = model.to_frame()
    spelt = 1000 * rows.state + 100 * rows.action + 10 * rows.next_state + 8 * rows.probability
    assert len(rows) == outcomes
    assert model.data.by_outcome["y"].tolist() == spelt.tolist()
    assert model.data.by_pair["x"].tolist() == [10 * s + a for s, a in model.pairs]
    assert model.rewards.tolist() == [1.5 * action for _, action in model.pairs]


@pytest.mark.parametrize("ending", ["banach", "csv", "parquet"])
def test_it_is_kept_by_building_changing_and_saving(ending, tmp_path):
    model = banach.from_table(table())
    assert (model.unused_columns, model.n_transitions < 24) == ((), True)
    assert_in_place(model, 24)
    assert_in_place(pickle.loads(pickle.dumps(model)), 24)
    assert_in_place(changed := restate(model, minimize=True, terminal=[1]), 18)
    banach.save(changed, tmp_path / f"model.{ending}")
    assert_in_place(banach.load(tmp_path / f"model.{ending}"), 18)


def test_data_by_outcome_may_go_with_rewards_by_pair():
    def indices(*values):
        return np.array(values, np.uint32)

    rows = Rows(indices(0, 2, 3), indices(1, 0, 0), np.array([0.25, 0.75, 1]))
    labels = Labels("ab", "state"), Labels(["go"], "action")
    draft = Draft(*labels, indices(1, 0), indices(0, 0), rows, np.array([2.0, 1.0]), False)
    draft.data = NamedData(by_outcome={"y": np.array([11, 10, 0])})
    model = assemble(draft)
    assert model.data.by_outcome["y"].tolist() == [0, 10, 11]
    assert model.to_frame().reward.tolist() == [1, 2, 2]


def test_a_pair_has_one_number():
    with pytest.raises(ModelError, match="pair:x must be the same in all the rows of a pair"):
        banach.from_table(table().assign(**{"pair:x": range(32)}))


def test_a_logs_counts_survive_a_table(tmp_path):
    log = {"state": [0, 0, 1], "action": "go", "reward": [1, 2, 3], "next_state": [1, 1, 2]}
    banach.save(banach.from_logs(pd.DataFrame(log)), tmp_path / "model.csv")
    model = banach.load(tmp_path / "model.csv")
    assert (model.counts.tolist(), model.never_left) == ([2, 1, 0], [2])
    with pytest.raises(ModelError, match="counts must be whole"):
        banach.from_table(table().assign(**{"pair:counts": 0.5}))
