import csv
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import banach
from banach import ModelError
from banach.formats.policy import read_policy
from banach.formats.tables.cells import guard, read_label
from banach.formats.tables.writer import write_table
from banach.models.policies.coerce import as_policy

ENDINGS = [".csv", ".tsv", ".xlsx", ".parquet"]
RISKY = ["=1+1", "+x", "-x", "@x", "\t=x", "007", "1.0", "1e5", "1/2", "1-2", "MAR1", "TRUE", "5%"]
AWKWARD = ["'007", "'tis", " a ", "", "'", "NA", "<NA>", 'a,"b"', "a;=b", "a\nb", "a\rb", "é"]


def ring(labels):
    after = dict(zip(labels, [*labels[1:], labels[0]], strict=True))
    return banach.from_function(labels[0], labels, lambda s, a: [(1, after[s], 0.1 + 0.2)])


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.text("'= \t\n01.-ae\u0301\ufeff\0") | st.text(), st.booleans())
@pytest.mark.slow
def test_any_text_reads_back(label, typed):
    assert read_label(guard(label, typed=typed)) == label


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("labels", [RISKY + AWKWARD, ["1", "-2"], [-1, 3, 10**17], ["1", "end"]])
def test_labels_and_numbers_read_back(tmp_path, ending, labels):
    model = ring(labels)
    banach.save(model, tmp_path / f"model{ending}")
    back = banach.load(tmp_path / f"model{ending}")
    assert back.to_frame().equals(model.to_frame())
    assert back.start.tolist() == model.start.tolist()


def test_a_spreadsheet_sees_only_text(tmp_path):
    frame = pd.DataFrame({"state": [*RISKY, "plain", "3rd floor"], "value": -1.5})
    write_table(frame, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        *risky, plain, other = list(csv.reader(file))[1:]
    assert all(label.startswith("'") and value == "-1.5" for label, value in risky)
    assert [plain[0], other[0]] == ["plain", "3rd floor"]
    write_table(frame, tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_table_keeps_terminal_states_and_the_start(tmp_path, ending):
    rows = [[0.5, 0.5, 0, 0], [0, 0.25, 0.75, 0]]
    rewards = np.arange(8).reshape(2, 4)
    model = banach.from_pairs(
        [0, 1], [0, 0], rows, rewards, terminal=[2, 3], start={1: 0.75, 2: 0.25}, minimize=True
    )
    banach.save(model, tmp_path / f"model{ending}")
    back = banach.load(tmp_path / f"model{ending}")
    assert back.to_frame().equals(model.to_frame())
    assert back.terminal_states == [2, 3]
    assert back.start.tolist() == [0, 0.75, 0.25, 0]


@pytest.mark.parametrize("ending", [*ENDINGS, ".banach"])
@pytest.mark.parametrize("labels", [[(0, 1), (1, "a")], ["007", "=x"], [4, 5], [1, "end"]])
def test_policies_read_back(tmp_path, ending, labels):
    model, path = ring(labels), tmp_path / f"policy{ending}"
    pure, mixed = as_policy(model, labels[::-1]), as_policy(model, [[0.25, 0.75], [1, 0]])
    for policy in (pure, mixed):
        banach.save(policy, path)
        assert dict(read_policy(model, path)) == dict(policy)
    banach.save(banach.StagedPolicy(model, [pure, mixed, mixed]), path)
    stages = [read_policy(model, path).at(k).pair_probabilities().tolist() for k in (1, 2, 3)]
    assert stages == [[0, 1, 1, 0], [0.25, 0.75, 1, 0], [0.25, 0.75, 1, 0]]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_terminal_states_action_is_empty(tmp_path, ending):
    model = banach.from_function(0, [3, 4], lambda s, a: [(1, 1, 0)], terminal=[1])
    frame = pd.DataFrame({"state": [0, 1], "action": [4, None], "value": [np.inf, 0]}, dtype=object)
    write_table(frame.astype({"value": float}), tmp_path / f"policy{ending}")
    assert dict(read_policy(model, tmp_path / f"policy{ending}")) == {0: 4, 1: None}


def test_a_refused_table_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(ModelError, match="spelt alike"):
        write_table(pd.DataFrame({"state": [1, "1"]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
