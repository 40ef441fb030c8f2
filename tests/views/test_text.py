import json
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from banach.views.json import print_json
from banach.views.text import in_full, lower_bound, number, printable, rough, table, upper_bound


@settings(derandomize=True, deadline=None)
@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(1, 17))
def test_bounds_round_outwards_and_no_further_than_needed(value, digits):
    lower, upper = Fraction(lower_bound(value, digits)), Fraction(upper_bound(value, digits))
    assert lower <= Fraction(value) <= upper
    assert upper - lower <= abs(Fraction(value)) / 10 ** (digits - 1)
    assert Fraction(number(value, digits)) in (lower, upper)


@pytest.mark.parametrize(
    ("value", "shown"),
    [(1200.0, "1200"), (-0.0, "0"), (2 / 3, "0.6666667"), (2.5e-9, "2.5e-9"), (-math.inf, "-inf")],
)
def test_numbers_are_short(value, shown):
    assert number(value) == shown


def test_no_zero_before_the_point_is_made_up_and_headlines_are_grouped():
    assert [rough(x) for x in (189_277.2, -12_345.6, 6.78271)] == ["189277", "-12346", "6.783"]
    shown = [in_full(number(x)) for x in (12_345_678, -1579.279, 2.5e-9, -math.inf, math.nan)]
    assert shown == ["12,345,680", "-1,579.279", "2.5e-9", "-∞", "undefined"]


def test_only_what_a_terminal_would_obey_is_escaped():
    assert printable("é 倉庫\n\x1b[0m\x9b\u202e") == r"é 倉庫\n\x1b[0m\x9b\u202e"


def test_wide_characters_line_up():
    lines = table(["state", "n"], [["倉庫", 1], ["a", 20]], ["n"]).splitlines()
    assert lines == ["state   n", "倉庫    1", "a      20"]


def test_json_keeps_every_digit_and_any_label(capsys, monkeypatch):
    monkeypatch.setattr("banach.views.json._ROWS_AT_ONCE", 2)
    labels = [(1, "a"), 2**70, frozenset(), np.int64(3), None]
    values = [0.1 + 0.2, 5e-324, math.inf, -math.inf, math.nan]
    frame = pd.DataFrame({"state": pd.Series(labels, dtype=object), "value": values})
    print_json({"done": np.True_, "name": "é\udc80"}, states=frame, none=frame[:0])
    assert json.loads(capsys.readouterr().out) == {
        "done": True,
        "name": "é\\udc80",
        "states": [
            {"state": [1, "a"], "value": 0.30000000000000004},
            {"state": 2**70, "value": 5e-324},
            {"state": "frozenset()", "value": "inf"},
            {"state": 3, "value": "-inf"},
            {"state": None, "value": None},
        ],
        "none": [],
    }
