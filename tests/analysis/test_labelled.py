import pickle

import numpy as np
import pytest

from banach import ModelError
from banach.analysis.labelled import Labelled
from banach.models.labels import Labels

STATES = Labels(["sun", (1, 2), 0], "state")


def shares():
    return Labelled(np.array([0.5, 0.3, 0.2]), STATES)


def test_labels_and_positions_do_not_mix():
    result = pickle.loads(pickle.dumps(shares()))
    assert (result[0], result.at(0), result.at((1, 2)), result["sun"]) == (0.5, 0.2, 0.3, 0.5)
    assert result.to_dict() == result.to_pandas().to_dict() == {"sun": 0.5, (1, 2): 0.3, 0: 0.2}
    assert repr(result) == "Labelled({'sun': 0.5, (1, 2): 0.3, 0: 0.2})"


def test_derived_arrays_never_keep_stale_labels():
    result = shares()
    assert type(result[::-1]) is type(2 * result) is np.ndarray
    assert type(result.sum()) is type(result @ result) is np.float64
    with pytest.raises(ModelError, match="no labels"):
        np.sort(result).at("sun")


def test_a_matrix():
    table = Labelled(np.arange(6.0).reshape(2, 3), Labels(range(2), "step"), STATES)
    assert table.at(1).at("sun") == table.at(1, "sun") == table.to_dict()[1]["sun"] == 3
    assert table.to_pandas().loc[1, "sun"] == 3
