import numpy as np
import pandas as pd
import pytest

import banach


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
