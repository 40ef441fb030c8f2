import datetime
import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import banach
from banach import ModelError
from banach.formats.tables import delimited as table_delimited

HEADER = "state,action,next_state,probability,reward\n"
CLEAN = HEADER + (
    "good,run,good,0.75,1200.5\n"
    "good,run,usé,0.25,1200.5\n"
    "usé,run,usé,1,-6.25\n"
    "usé,repair,good,1,-2\n"
)
COLUMNS = HEADER.strip().split(",")
ROWS = [
    ["good", "run", "good", 0.75, 1200.5],
    ["good", "run", "usé", 0.25, 1200.5],
    ["usé", "run", "usé", 1, -6.25],
    ["usé", "repair", "good", 1, -2],
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def rows_of(model):
    return model.to_frame().to_numpy().tolist()


@pytest.fixture(params=["small", "large"])
def read(request, tmp_path, monkeypatch):
    """Reads text or bytes as a file, once by each of the two parsers."""
    if request.param == "large":
        monkeypatch.setattr(table_delimited, "LARGE", 0)

    def read(content, **options):
        path = tmp_path / "model.CSV"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return banach.from_table(path, **options)

    return read


SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\xa0200"),
    "thousands commas": CLEAN.replace("1200.5", ' "$1,200.50"'),
    "sep line": "sep=;\n" + EUROPEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "windows, in no cell that is used": (
        "Größe\n" + CLEAN.replace("\n", ",5°\n").replace("reward", "reward (€)")
    )
    .encode("cp1252")
    .replace(b"\xe9", "é".encode()),
    "wrapped header": CLEAN.replace("next_state", '"Next\nstate"'),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "title": 'Machine, by state and action\n"Exported\ntoday",,\n\n' + CLEAN,
    "title like an image's first bytes": "BMW fleet\n" + CLEAN,
    "empty rows": CLEAN.replace("\nusé", "\n\n,,,,\nusé") + "\n\n",
    "row of spaces": CLEAN.replace("\nusé", "\n  \nusé"),
    "stray spaces": CLEAN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "last separator": CLEAN.replace("\n", ",\n"),
    "short names": CLEAN.replace(HEADER, "S,A,S',P,R\n"),
    "other names": CLEAN.replace(HEADER, "From,Decision,To,Prob.,Reward (EUR)\n"),
    "notes": CLEAN.replace("\n", ',"a, b\nc"\n').replace('"a, b\nc"', "note", 1),
    "fractions": CLEAN.replace("0.75", "3/4").replace("0.25", "25 %"),
    "accounting": CLEAN.replace("-6.25", "(6.25)").replace("-2", "\u22122"),
    "full width": CLEAN.replace("0.75", "\uff10\uff0e\uff17\uff15"),
    "fenced": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_as_people_save_it(read, name):
    assert rows_of(read(SAVED[name])) == ROWS


def test_numbers_are_rounded_correctly(read):
    values = (np.random.default_rng(0).normal(size=300) * 1e-5).tolist()
    model = read(HEADER + "".join(f"{k},0,0,1,{value!r}\n" for k, value in enumerate(values)))
    assert model.rewards.tolist() == values
    assert read(HEADER + "a,x,a,100%,10.1%").rewards[0] == 0.101


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        (["NA", "null", "nan", "None"], None),
        (["7", "007", "1"], None),
        (["1", "1.0", "+1"], None),
        (["0", "-0"], None),
        (["16", "0x10"], None),
        (["10", "9", "0"], [0, 9, 10]),
        (["10", " -3", "10000000000"], [-3, 10, 10**10]),
        (["2", "1" + "0" * 30], [2, 10**30]),
    ],
)
def test_labels_survive(read, written, labels):
    model = read(HEADER + "".join(f"{label},{label},{label},1,0\n" for label in written))
    assert model.states == model.actions == (labels or written)


def test_integers_beside_text_are_text(read):
    text = HEADER + "2,0,end,0.5,0\n2,0,1,0.5,0\n1,0,2,1,0\n"
    for model in (
        read(text, terminal="end"),
        banach.from_table(pd.read_csv(io.StringIO(text)), terminal="end"),
    ):
        assert model.states == ["2", "end", "1"]
        assert model.actions == [0]


@pytest.mark.parametrize("n_actions", [2, 500])
def test_shuffled_rows_give_the_same_outcomes(n_actions):
    random = np.random.default_rng(0)
    rows = [
        (f"s{s}", int(a), f"s{random.integers(50)}", p, random.normal())
        for s in range(50)
        for a in random.choice(n_actions, 2, replace=False)
        for p in (0.5, 0.25, 0.25)
    ]
    frame = pd.DataFrame(rows, columns=COLUMNS).sample(frac=1, random_state=0)
    assert sorted(map(tuple, rows_of(banach.from_table(frame)))) == sorted(rows)


def test_frames_and_parquet(tmp_path):
    frame = pd.DataFrame(ROWS, columns=COLUMNS)
    polars = pl.DataFrame(frame.to_dict("list"))
    polars.write_parquet(tmp_path / "model.parquet")
    for source in (
        frame,
        frame.convert_dtypes(),
        frame.astype({"state": "category"}),
        frame.set_index(["state", "action"]),
        frame.astype(str),
        frame.to_dict("records"),
        polars,
        polars.lazy(),
        polars.with_columns(pl.col("action").cast(pl.Categorical)),
        tmp_path / "model.parquet",
        io.StringIO(CLEAN),
    ):
        assert rows_of(banach.from_table(source, minimize=False)) == ROWS
    assert frame.to_numpy().tolist() == ROWS


def test_coordinates_in_frames_become_tuples():
    columns = {"s": [[0, 1]], "a": ["x"], "sp": [[0, 1]], "p": [1], "r": [2]}
    for frame in (pd.DataFrame(columns), pl.DataFrame(columns)):
        assert banach.from_table(frame).states == [(0, 1)]


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "d-mmm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for k, row in enumerate(rows):
                sheet.write_row(k, 1, row)
    return path


def test_workbooks(tmp_path):
    path = tmp_path / "model.xlsx"
    rows = [["Machine"], [], COLUMNS, *ROWS[:2], [], *ROWS[2:]]
    assert rows_of(banach.load(workbook(path, notes=[["Hello"]], model=rows))) == ROWS
    numbered = [COLUMNS, [2, "007", "1", "1/1", 0], [1, 7, 2, 1, 0]]
    workbook(path, first=rows, second=numbered)
    with pytest.raises(ModelError, match="'first', 'second'"):
        banach.load(path)
    assert banach.from_table(path, sheet="second").pairs == [(1, "7"), (2, "007")]
    workbook(path, model=[[], COLUMNS, ["a", "x", "a", datetime.date(2024, 1, 3), 0]])
    with pytest.raises(ModelError, match=r"Row 3 of model.xlsx: the probability .* is a date"):
        banach.load(path)


def test_a_merged_cell_counts_for_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "model.xlsx") as book:
        sheet = book.add_worksheet()
        for k, row in enumerate([COLUMNS, *ROWS]):
            sheet.write_row(k, 0, row)
        sheet.merge_range("A2:A3", "good")
        sheet.merge_range("E2:E3", 1200.5)
    assert rows_of(banach.load(tmp_path / "model.xlsx")) == ROWS


@pytest.mark.parametrize("prefix", ["", "é"])
@pytest.mark.slow
def test_a_file_of_many_blocks(tmp_path, prefix):
    n = 150_000
    successors = np.random.default_rng(0).integers(n, size=n).tolist()
    lines = (f"{prefix}{s},0,{prefix}{t},1,{s}\n" for s, t in enumerate(successors))
    (tmp_path / "model.csv").write_bytes((HEADER + "".join(lines)).encode())
    frame = banach.load(tmp_path / "model.csv").to_frame().sort_values("reward")
    assert frame["state"].astype(str).tolist() == [f"{prefix}{s}" for s in range(n)]
    assert frame["next_state"].astype(str).tolist() == [f"{prefix}{t}" for t in successors]


@pytest.mark.parametrize("ending", [".xlsx", ".parquet", ".csv"])
def test_binary_junk_is_refused(tmp_path, ending):
    (tmp_path / f"model{ending}").write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(ModelError, match=f"model{ending}"):
        banach.load(tmp_path / f"model{ending}")


def test_a_cost_column_minimises(read):
    model = read(CLEAN.replace("reward", "Cost"))
    assert model.minimize
    assert rows_of(model) == ROWS


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("cp1252", "año"),
        ("cp1252", "20°C"),
        ("cp1250", "Łódź"),
        ("cp932", "故障"),
        ("cp1251", "изношен"),
        ("cp1253", "φθαρμένο"),
        ("cp1254", "değiştir"),
        ("cp1255", "תקלה קשה"),
        ("cp874", "สึกหรอ"),
    ],
)
def test_a_code_page_must_be_named(read, encoding, label):
    content = CLEAN.replace("usé", label).encode(encoding)
    with pytest.raises(ModelError, match=r"Line 4 of model.CSV: the state .* encoding="):
        read(content)
    assert read(content, encoding=encoding).states == ["good", label]


def test_what_is_not_text_is_refused(read):
    with pytest.raises(ModelError, match="cannot be read as text"):
        read(gzip.compress(CLEAN.encode()))
    with pytest.raises(ModelError, match="encoding="):
        read(CLEAN.replace("state", "état", 1).encode("cp1252"), columns={"state": "état"})


def test_columns_and_encoding_can_be_named(read):
    text = CLEAN.replace("state,", "condition,", 1).replace("usé", "zużyty")
    model = read(text.encode("cp1250"), columns={"state": "Condition"}, encoding="cp1250")
    assert model.states == ["good", "zużyty"]


def test_terminated_outcomes_end_the_episode(read):
    model = read("s,a,sp,p,r,done\na,x,won,0.5,1,TRUE\na,x,a,0.25,0,yes\na,x,a,0.25,0,\n")
    assert model.terminal_states == ["won", "end"]
    assert model.transitions.toarray().tolist() == [[0.25, 0.5, 0.25]]


def test_a_deterministic_table_needs_no_probabilities(read):
    assert rows_of(read("s,a,r,sp\n0,0,5,0\n")) == [[0, 0, 0, 1, 5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("action", "acton"), "no 'action' column.*Did you mean 'acton'"),
        (CLEAN.replace("probability", "odds"), "no 'probability' column.*from_logs"),
        (CLEAN.replace("reward", "money"), "no 'reward' or 'cost'"),
        ("s,a,sp,p,r,cost\n0,0,0,1,1,1", "both a reward and a cost"),
        ("s,from,a,sp,p,r\n0,0,0,0,1,1", "both 's' and 'from'"),
        (CLEAN.replace("0.25", "0.15"), r"'run' in state 'good' sum to 0.9, not 1 \(lines 2 and 3"),
        (CLEAN.replace("run", "Run", 1), "If 'Run' and 'run' are one action"),
        (CLEAN.replace("0.25", "-0.25"), r"negative: -0.25 \(line 3\)"),
        (CLEAN.replace("repair,good", "repair,godo"), r"\(line 5\). Did you mean 'good'"),
        (CLEAN.replace("-2", "n/a"), "Line 5 of model.CSV: the reward 'n/a' is not a number"),
        (CLEAN.replace("-2", "1 1/2"), "'1 1/2' is not a number"),
        (CLEAN.replace("-2", "1/0"), "'1/0' is not a number"),
        (CLEAN.replace("-2", "--2"), "'--2' is not a number"),
        (CLEAN.replace("-2", ""), "Line 5 .* reward"),
        (CLEAN.replace("-2", "-inf"), r"is -inf \(line 5\)"),
        (CLEAN.replace("\nusé,repair", "\n\n,repair"), "Line 6 of model.CSV has no state"),
        (CLEAN + "Total,,,4,2392\n", "Line 6 of model.CSV has no action"),
        (CLEAN.replace("0.75", "0,75"), "Line 2 of model.CSV has 6 cells"),
        (CLEAN.replace("\n", ",\n").replace("-2,", "-2,5"), "Line 5 of model.CSV has 6 cells"),
        (CLEAN.replace("-6.25", '"-6.25'), "Line 4 of model.CSV opens a quote"),
        (HEADER + 'a,x,a,1,"1,200"', "'1,200' is ambiguous"),
        (HEADER.replace(",", ";") + "a;x;a;1;1.200", "'1.200' is ambiguous"),
        ("s,a,sp,p,r,done\n0,0,0,1,0,maybe", "true or false, not 'maybe'"),
        (HEADER + ",,,1,1", "has no state"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ModelError, match=message):
        read(content)


def test_faults_in_cells_and_in_the_model_are_found_together(read):
    with pytest.raises(ModelError) as caught:
        read(HEADER + "a,x,a,half,0\na,x,a,0.5,0\na,y,a,0.9,0\na,z,b,1,?\n")
    found = list(caught.value.faults)
    assert len(found) == 4
    for fault, words in zip(found, ["'half'", "'?'", "'b' has no action", "0.9"], strict=True):
        assert words in fault
