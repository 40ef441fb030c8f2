"""A reader reads what a table means or says what is ambiguous, and a writer keeps the meaning."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import banach
from banach import ModelError
from banach.cli.policies import load_policy
from banach.formats.policy import read_policy
from banach.formats.registry import TABLE
from banach.formats.tables import delimited
from banach.formats.tables.writer import write_table

HEADER = "state,action,next_state,probability,reward"


def text(*lines):
    return io.StringIO("\n".join(lines))


def worth(model):
    return banach.solve(model, banach.Discounted(0.9)).start.value


FIFTH = np.arange(20) % 5 == 4
TENTH = np.arange(20) % 10 == 9


@pytest.mark.parametrize(
    ("flags", "ending"),
    [
        ({"done": FIFTH, "truncated": FIFTH}, 0),
        ({"dones": FIFTH * 1.0, "timeouts": FIFTH * 1.0}, 0),
        ({"Done": FIFTH, "TimeLimit.truncated": TENTH}, 0.1),
        ({"done": FIFTH, "terminated": TENTH, "truncated": FIFTH}, 0.1),
        ({"terminated": FIFTH, "truncated": FIFTH}, 0.2),
        ({"terminals": TENTH, "timeouts": FIFTH & ~TENTH}, 0.1),
        ({"done": TENTH, "truncated": FIFTH & ~TENTH}, 0.1),  # here done leaves out time limits
        ({"terminateds": TENTH, "truncateds": FIFTH}, 0.1),
        ({"dones": FIFTH, "truncateds": FIFTH}, 0),
        ({"truncated": FIFTH}, 0),
    ],
)
def test_a_time_limit_does_not_end_the_task(flags, ending):
    log = {"state": [0] * 20, "action": [0] * 20, "reward": [1] * 20, "next_state": [0] * 20}
    value = pytest.approx(1 / (1 - 0.9 * (1 - ending)), rel=1e-3)
    assert worth(banach.from_logs(log | flags)) == value
    points = log | flags | dict.fromkeys(["state", "next_state"], np.zeros((20, 1)))
    run = banach.learn.fitted_q(
        points, banach.Discounted(0.9), policy=banach.learn.Linear(), steps=100
    )
    assert run.policy.value(np.zeros(1)) == value


def test_a_column_that_may_count_time_limits_is_asked_about():
    log = {"s": 0, "a": 0, "r": 1, "sp": 0, "terminal": FIFTH, "timeout": FIFTH}
    with pytest.raises(ModelError, match="'terminal' is true on every row where 'timeout' is"):
        banach.from_logs(log)
    assert worth(banach.from_logs(log, columns={"done": "terminal"})) == pytest.approx(10)
    assert worth(banach.from_logs(log, columns={"truncated": None})) == pytest.approx(1 / 0.28)


def test_done_on_some_truncated_steps_is_asked_about():
    log = {"s": 0, "a": 0, "r": 1, "sp": 0, "done": TENTH, "truncated": FIFTH}
    with pytest.raises(ModelError, match="'done' is true on only some of the rows"):
        banach.from_logs(log)
    assert worth(banach.from_logs(log, columns={"truncated": None})) == pytest.approx(1 / 0.19)


@pytest.mark.parametrize("states", [np.zeros(20), np.zeros((20, 1))])
def test_fitted_q_takes_the_advice_of_a_message(states):
    log = {"x": states, "a": [0] * 20, "r": [1] * 20, "sp": states}
    log |= {"terminal": FIFTH, "timeout": FIFTH, "duration": FIFTH}
    columns = {"state": "x", "done": "terminal", "duration": None}
    form = banach.learn.Linear() if states.ndim == 2 else None
    run = banach.learn.fitted_q(log, banach.Discounted(0.9), 100, policy=form, columns=columns)
    value = run.policy.value(states[0]) if form else run.values[0]
    assert value == pytest.approx(10, rel=1e-3)


def test_fitted_q_takes_an_encoding(tmp_path):
    (path := tmp_path / "log.csv").write_bytes("s,a,r,sp\nŁódź,x,1,Łódź".encode("cp1250"))
    run = banach.learn.fitted_q(path, banach.Discounted(0.5), encoding="cp1250")
    assert dict(run.policy) == {"Łódź": "x"}
    with pytest.raises(ModelError, match="yet to be read"):
        banach.learn.fitted_q(banach.problems.riverswim(), banach.Discounted(0.5), sheet="log")


@pytest.mark.parametrize("label", ["~{abcd~}", "+ZeVnLIqe-"])
def test_ascii_is_never_taken_for_another_encoding(label):
    content = f"s,a,r,sp\n{label},x,1,{label}\n".encode()
    assert banach.from_logs(io.BytesIO(content)).states == [label]


def test_a_controller_takes_an_encoding(tmp_path):
    (tmp_path / "m.pomdp").write_text(
        "discount: 0.5 values: reward states: 1 actions: usé observations: o\n"
        "T: * identity O: * uniform R: * : * : * : * 1",
        encoding="utf-8",
    )
    (path := tmp_path / "p.csv").write_text("observation,action\n,usé\no,usé", encoding="cp1252")
    model = banach.load(tmp_path / "m.pomdp")
    policy = load_policy(model, path, ["encoding=cp1252"])
    assert banach.evaluate(model, policy).start.value == pytest.approx(2)


@pytest.mark.parametrize("dtype", [np.uint32, np.int64, np.float64])
def test_a_frame_is_left_as_it_was(dtype):
    rows = [[1, 1, 2, 0, 5, 0], [1, 1, 1, 1, 3, 1], [2, 1, 1, 1, 4, 0]]
    frame = pd.DataFrame(rows, columns=[*HEADER.split(","), "terminated"], dtype=dtype)
    assert banach.from_table(frame).rewards.tolist() == [3, 4]
    assert frame.to_numpy().tolist() == rows


def sheet_with(path, column, formula, result=0):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("notes").write(1, 4, "=1+1")
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, [*HEADER.split(","), "terminated", "note"])
        sheet.write_row(1, 0, ["a", "x", "a", 1, 3, False])
        sheet.write_formula(1, column, formula, None, result)
    return path


@pytest.mark.parametrize("column", range(6))
@pytest.mark.parametrize(
    ("result", "message"), [(0, "'=10-3' .* never"), ("", "never"), ("#N/A", "'#N/A' .* error")]
)
def test_cells_without_a_value_are_refused(tmp_path, column, result, message):
    with pytest.raises(ModelError, match=f"^Row 2 of m.xlsx: .*{message}[^\n]*$"):
        banach.load(sheet_with(tmp_path / "m.xlsx", column, "=10-3", result))


def test_calculated_and_unused_formulas_do_no_harm(tmp_path):
    path = tmp_path / "m.xlsx"
    assert banach.load(sheet_with(path, 4, "=10-3", 7)).rewards == [7]
    assert banach.load(sheet_with(path, 6, "=NA()", "#N/A")).rewards == [3]
    with (
        zipfile.ZipFile(sheet_with(path, 4, "=3-3")) as written,
        zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as saved,
    ):
        for name in written.namelist():  # a spreadsheet program calculates, and drops the request
            saved.writestr(name, written.read(name).replace(b'fullCalcOnLoad="1"', b""))
    assert banach.load(tmp_path / "saved.xlsx").rewards == [0]


def test_a_formula_for_text_needs_a_result_too(tmp_path):
    with (
        zipfile.ZipFile(sheet_with(tmp_path / "m.xlsx", 5, '="yes"', "yes")) as written,
        zipfile.ZipFile(tmp_path / "bare.xlsx", "w") as bare,
    ):
        for name in written.namelist():
            bare.writestr(name, written.read(name).replace(b"<v>yes</v>", b""))
    with pytest.raises(ModelError, match="never calculated"):
        banach.load(tmp_path / "bare.xlsx")


def test_an_error_in_an_exported_sheet_is_no_label():
    with pytest.raises(ModelError, match="'#WERT!' is a spreadsheet's error"):
        banach.from_logs(text("s;a;r;sp", "a;x;1;#WERT!"))
    with pytest.raises(ModelError, match=r"Line 2 .* next_state '#N/A' is a spreadsheet's error"):
        banach.from_logs(text("s,a,r,sp", "a,x,1,#N/A"))
    assert banach.from_logs(text("s,a,r,sp", "a,x,1,'#N/A")).states == ["a", "#N/A"]


@pytest.mark.parametrize(("row", "message"), [(b"a,a,#REF!", "#REF!"), (b"\xe9,a,1", "encoding=")])
def test_a_faulty_chain_is_not_taken_for_a_model_without_actions(tmp_path, row, message):
    (tmp_path / "m.csv").write_bytes(b"state,next_state,probability\n" + row)
    with pytest.raises(ModelError, match=f"^Line 2 .*{message}"):
        banach.load(tmp_path / "m.csv")


def ods_with(path, column, attributes, content=""):
    plain = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    header, cells = (
        [*map(plain.format, line.split(","))]
        for line in (f"{HEADER},terminated,note", "a,x,a,1,3,false,none")
    )
    cells[column] = f"<table:table-cell {attributes}>{content}</table:table-cell>"
    gap = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    rows = gap.join(f"<table:table-row>{''.join(x)}</table:table-row>" for x in (header, cells))
    spaces = " ".join(
        f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"'
        for x in ("table", "office", "text")
    )
    spaces += (
        ' xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"'
    )
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table {spaces} table:name="S">{rows}</table:table>')
    return path


FORMULA = 'table:formula="of:=1/0"'
ZERO = f'{FORMULA} office:value-type="float" office:value="0"'


@pytest.mark.parametrize("column", range(6))
@pytest.mark.parametrize(
    ("attributes", "content", "message"),
    [
        (FORMULA, "", "'=1/0' .* never"),
        (ZERO, "<text:p>#DIV/0!</text:p>", "'#DIV/0!' .* error"),
        (f'{ZERO} calcext:value-type="error"', "<text:p>Err:502</text:p>", "'Err:502' .* error"),
    ],
)
def test_opendocument_cells_without_a_value(tmp_path, column, attributes, content, message):
    with pytest.raises(ModelError, match=f"^Row 4 of m.ods: .*{message}"):
        banach.load(ods_with(tmp_path / "m.ods", column, attributes, content))


def test_calculated_and_unused_opendocument_formulas_do_no_harm(tmp_path):
    path = tmp_path / "m.ods"
    assert banach.load(ods_with(path, 4, ZERO, "<text:p>0</text:p>")).rewards == [0]
    assert banach.load(ods_with(path, 5, FORMULA, "<text:p/>")).rewards == [3]  # empty text
    assert banach.load(ods_with(path, 6, FORMULA)).rewards == [3]


def one_pair(chances):
    return text(HEADER, *(f"a,x,a,{chance},{k}" for k, chance in enumerate(chances)))


@pytest.mark.parametrize(
    "chances",
    [
        "0.999995",
        "99.9995%",
        "0.9999999",
        "1.000002",
        "0.5 0.499995",
        "1 0.000005",
        "1/3 0.666662",
        "0.99999 0",
        "0.9999998 0",
        "0.5 0.4999997",
        "0.6 0.3999998",
    ],
)
def test_a_sum_that_rounding_does_not_explain_is_refused(tmp_path, chances):
    chances, message = chances.split(), r"\(lines? 2.*rounding to the digits written"
    with pytest.raises(ModelError, match=f"'x' in state 'a' sum to .*{message}"):
        banach.from_table(one_pair(chances))
    with pytest.raises(ModelError, match=message):
        banach.chains.from_table(text("s,sp,p", *(f"a,a,{p}" for p in chances)))
    starts = (f"{k},x,0,0,{p}" for k, p in enumerate(chances))
    with pytest.raises(ModelError, match=message):
        banach.from_table(text("s,a,sp,r,start_probability", *starts))
    model = banach.from_function("a", [0, 1], lambda s, a: [(1, s, 0)])
    (path := tmp_path / "p.csv").write_text(
        "s,a,p\n" + "".join(f"a,{k},{p}\n" for k, p in enumerate(chances))
    )
    with pytest.raises(ModelError, match=message):
        read_policy(model, path)


@pytest.mark.parametrize(
    "write",
    ["{:.6f}".format, "{:.9f}".format, "{:g}".format, "{:.7g}".format, "{:.4%}".format, np.float32],
)
def test_rounding_is_forgiven(write):
    random = np.random.default_rng(0)
    rows = [random.dirichlet(np.full(random.integers(1, 9), 0.2)).tolist() for _ in range(2000)]
    lines = (f"0,{k},0,{write(p)!s},0" for k, row in enumerate(rows) for p in row)
    assert len(banach.from_table(text(HEADER, *lines)).actions) == len(rows)


def test_rounding_in_float32_is_forgiven():
    scores = np.exp(np.random.default_rng(0).normal(size=(2000, 3)).astype(np.float32))
    rows = scores / scores.sum(axis=1, keepdims=True)
    lines = (f"0,{k},0,{p!s},0" for k, row in enumerate(rows) for p in row)
    assert len(banach.from_table(text(HEADER, *lines)).actions) == len(rows)


def test_rounded_equal_shares_are_exact():
    assert banach.from_table(one_pair(["0.333"] * 3)).rewards == pytest.approx([1], abs=1e-15)
    for chances in (["0.3"] * 3, ["0.332"] * 3, ["0.5", "0.499"]):
        with pytest.raises(ModelError, match="not 1"):
            banach.from_table(one_pair(chances))


@pytest.mark.parametrize(
    "name",
    [
        "duration",
        "duration_hours",
        "Duration (days)",
        "rate",
        "period",
        "probability_low",
        "p_high",
    ],
)
def test_a_column_that_would_change_the_meaning_is_refused(tmp_path, name):
    for header, row in [(HEADER, "a,x,a,1,3"), ("s,sp,p", "a,a,1"), ("s,sp", "a,a")]:
        (path := tmp_path / "m.csv").write_text(f"{header},{name}\n{row},2")
        with pytest.raises(ModelError, match="would change what the rows mean") as caught:
            banach.load(path)
        assert repr(name) in str(caught.value)
    assert banach.from_table(text(f"s,a,sp,{name}", "a,x,a,2"), columns={"cost": name}).minimize


def test_unused_columns_are_listed():
    lines = "s,a,sp,p,r,time,period,,duration", "a,x,a,1,3,12:00,4,,2"
    with pytest.raises(ModelError, match="'duration'"):
        banach.from_logs(text(*lines))
    log = banach.from_logs(text(*lines), columns={"duration": None})
    assert log.unused_columns == ("p", "time", "period", "duration")
    model = banach.from_table(text(*lines), columns={"duration": None, "period": None})
    assert "unused columns ['time', 'period', 'duration']" in repr(model)
    assert banach.chains.from_table(text("s,sp,p,r", "a,a,1,3")).unused_columns == ("r",)


def test_repeated_cells_left_empty_get_one_message():
    lines = HEADER, "a,x,a,0.5,0", ",,b,0.5,0", ",y,b,1,0", "b,x,a,0.5,0", ",,b,0.5,0"
    with pytest.raises(ModelError, match=r"Line 3 .* no state.*\(lines 4 and 6\)") as caught:
        banach.from_table(text(*lines))
    assert len(caught.value.faults) == 1


@pytest.mark.parametrize("large", [0, delimited.LARGE])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("notes", "message"),
    [
        (['"one\n""two""\nthree"', '5" pipe', '"a\nb"'], r"0.5, not 1 \(line 7\)"),
        (['"a\nb"', '"open', '"closed"'], "Line 5 of the file opens a quote"),
        (['5" pipe', '"open', "none"], "Line 4 of the file opens a quote"),
        (['"open', '"open', "none"], "Line 3 of the file opens a quote"),
        (["", "", '"open'], "Line 5 of the file opens a quote"),
    ],
)
def test_quotes_over_several_lines(monkeypatch, large, newline, notes, message):
    monkeypatch.setattr(delimited, "LARGE", large)
    rows = (f"a,{k},a,{p},0,{note}" for k, p, note in zip("xyz", (1, 1, 0.5), notes, strict=True))
    content = "\n".join(["Title", f"{HEADER},note", *rows]).replace("\n", newline)
    with pytest.raises(ModelError, match=message):
        banach.from_table(io.BytesIO(content.encode()))


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="no list of maps")
@pytest.mark.parametrize(
    "content", [b"x,y\n", b's,a,sp,r\n"', b"s,a,sp,r\n0,0,0,0,0\n", b"s,a,sp,r\n\xe9,0,0,0\n"]
)
def test_a_kept_error_does_not_keep_the_file_mapped(tmp_path, content):
    (path := tmp_path / "m.csv").write_bytes(content + (b"0,0,0," + b"0" * 999 + b"\n") * 1100)
    with pytest.raises(ModelError) as kept:
        banach.load(path)
    assert str(path) not in Path("/proc/self/maps").read_text(), kept


@pytest.mark.parametrize("ending", TABLE.endings)
def test_a_table_keeps_a_discount_and_all_of_a_chain(tmp_path, ending):
    path = tmp_path / f"m{ending}"
    model = banach.from_table(
        text(f"{HEADER},discount_factor", "a,x,b,1,3,0.5", "b,x,a,1,0,"), start="b"
    )
    banach.save(model, path)
    assert banach.solve(banach.load(path)).start.value == pytest.approx(2)
    banach.save(banach.chains.under(model, {"a": "x", "b": "x"}), path)
    chain = banach.load(path)
    assert (chain.start.tolist(), chain.rewards.tolist()) == ([0, 1], [3, 0])


@pytest.mark.parametrize(("state", "message"), [("1", "spelt alike"), (None, "empty cell")])
def test_states_that_a_table_would_lose_are_refused(tmp_path, state, message):
    model = banach.from_function(1, ["x"], lambda s, a: [(1, state, 0)], terminal=[state])
    with pytest.raises(ModelError, match=message):
        banach.save(model, tmp_path / "m.csv")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (np.zeros((1, 16_385)), "16,385 columns"),
        (np.zeros((1_048_576, 1)), "1,048,576 rows"),
        ([["\U0001f600" * 16_384]], "too long"),
    ],
)
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, cells, message):
    with pytest.raises(ModelError, match=message):
        write_table(pd.DataFrame(cells), tmp_path / "wide.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", TABLE.endings)
def test_a_write_that_runs_out_of_room_is_named(tmp_path, ending):
    resource = pytest.importorskip("resource")
    (path := tmp_path / f"m{ending}").write_text("old")
    frame, limits = pd.DataFrame({"state": range(500)}), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"File too large: .*m{ending}"):
            write_table(frame, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
