import csv
import re
from fractions import Fraction
from pathlib import Path

import pytest

HEADER = "state,action,next_state,probability,reward\n"
TWO_STATES = "a,go,a,0.9,1\na,go,b,0.1,1\nb,go,b,0.9,3\nb,go,a,0.1,3\n"
ORCHARD = "young,harvest,young,1,1\nyoung,invest,grown,1,0\ngrown,harvest,grown,1,3\n"


def table(rows, name="model.csv"):
    Path(name).write_text(HEADER + rows, encoding="utf-8")
    return name


def test_json_has_the_values_and_bounds_that_hold(cli):
    answer = cli("solve", table(TWO_STATES), "--discount", 0.99, "--json").json()
    assert answer["converged"] is True
    assert answer["objective"] == {"name": "Discounted", "discount": 0.99}
    assert [(row["state"], row["action"]) for row in answer["states"]] == [("a", "go"), ("b", "go")]
    rows = [*answer["states"], answer["start"]]
    for row, exact in zip(rows, [5075 / 26, 5325 / 26, 200], strict=True):
        assert row["lower"] - 1e-11 <= exact <= row["upper"] + 1e-11  # 0.99 is not exact in binary
        assert row["value"] == pytest.approx(exact, rel=1e-6)


@pytest.mark.parametrize(("options", "width"), [((), 1e-5), (("--tolerance", 1e-11), 4e-11)])
def test_printed_bounds_still_hold(cli, options, width):
    out = cli("solve", table("a,go,a,1,2\n"), "--discount", 0.25, *options).out
    for lower, upper in (
        re.search(r"between (\S+) and (\S+)", out).groups(),
        out.splitlines()[-1].split()[3:5],
    ):
        assert Fraction(lower) < Fraction(8, 3) < Fraction(upper) < Fraction(lower) + width


def test_the_table_shows_ties_second_bests_and_terminal_states(cli):
    rows = "a,x,end,1,5\na,y,end,1,3\nb,x,end,1,1\nb,y,end,1,1\n"
    out = cli("solve", table(rows), "--discount", 0.5, "--terminal", "end").out
    lines = {line.split()[0]: line.split() for line in out.splitlines() if line}
    assert (lines["a"][1:3], lines["a"][-2:]) == (["x", "5"], ["y", "2"])
    assert lines["b"][-1] == "tied"
    assert lines["end"][1:] == ["(terminal)", "0", "0", "0"]


def test_a_long_table_is_cut_but_the_file_is_whole(cli):
    out = cli("solve", "riverswim", "--set", "length=99", "--discount", 0.5, "-o", "p.csv").out
    assert "... and 69 more states" in out
    assert "Wrote 99 rows to p.csv" in out
    assert len(Path("p.csv").read_text().splitlines()) == 100


def test_labels_stay_text(cli):
    name = table("[red]x[/],=1+1,\x1b[2Jy,1,1\n\x1b[2Jy,:smile:,[red]x[/],1,0\n")
    out = cli("solve", name, "--discount", 0.5, "-o", "p.csv").out
    assert all(label in out for label in ("[red]x[/]", ":smile:", r"\x1b[2Jy"))
    assert "\x1b" not in out
    assert ",=1+1" not in Path("p.csv").read_text()
    assert (
        cli("solve", name, "--discount", 0.5, "--json").json()["states"][1]["state"] == "\x1b[2Jy"
    )


def test_every_stage_can_be_shown_written_and_priced(cli):
    command = ("solve", table(ORCHARD), "--horizon", 3, "--start", "young")
    assert "--stages gives the later ones" in cli(*command).out
    out = cli(*command, "--stages", "-o", "stages.csv").out
    assert re.search(r"young +3 to 2 +invest\nyoung +1 +harvest\ngrown +3 to 1 +harvest", out)
    rows = list(csv.reader(Path("stages.csv").read_text().splitlines()))
    assert rows[:2] == [["steps_left", "state", "action"], ["3", "young", "invest"]]
    stages = cli(*command, "--stages", "--json").json()["stages"]
    assert stages[4] == {"steps_left": 1, "state": "young", "action": "harvest"}
    priced = cli("evaluate", "model.csv", "stages.csv", "--horizon", 3, "--json").json()
    assert [row["value"] for row in priced["states"]] == pytest.approx([6, 9])


def test_stages_that_repeat_are_not_gone_through(cli):
    command = ("solve", table(ORCHARD), "--stages", "--discount", 0.9, "--horizon")
    out = cli(*command, 10**9, "-o", "long.banach").out
    assert re.search(r"young +1000000000 to 2 +invest\nyoung +1 +harvest\n", out)
    priced = cli("evaluate", "model.csv", "long.banach", *command[3:], 10**9, "--json").json()
    assert [row["value"] for row in priced["states"]] == pytest.approx([27, 30])
    stages = cli(*command, 5000, "--json").json()["stages"]
    young = [(row["steps_left"], row["action"]) for row in stages if row["state"] == "young"]
    assert young == [(k, "invest" if k > 1 else "harvest") for k in range(5000, 0, -1)]


def test_a_horizon_can_be_discounted(cli):
    answer = cli("solve", table("a,go,a,1,1\n"), "--horizon", 3, "--discount", 0.5, "--json").json()
    assert answer["start"]["value"] == pytest.approx(1.75)


def test_infinite_totals_are_strings_and_show_their_loop(cli):
    name = table("a,spin,b,1,1\nb,back,a,1,0\nc,sink,c,1,-1\n")
    answer = cli("solve", name, "--total", "--start", "a", "--json").json()
    assert [row["value"] for row in answer["states"]] == ["inf", "inf", "-inf"]
    assert answer["start"] == {"value": "inf", "lower": "inf", "upper": "inf"}
    assert {"state": "a", "action": "spin"} in answer["loops"][0]["steps"]
    out = cli("solve", name, "--total", "--start", "a").out
    assert "inf at the start" in out
    assert re.search(r"Loop +Worth inf.*a \(spin\)", out)
    assert "Undefined at the start" in cli("solve", name, "--total").out
    assert "Worth -inf, since it never ends" in cli("solve", name, "--total", "--must-end").out


def test_must_end_rules_out_idling(cli):
    command = ("solve", table("a,idle,a,1,0\na,pay,end,1,-2\n"), "--terminal", "end", "--json")
    assert cli(*command, "--total").json()["start"]["value"] == pytest.approx(0)
    assert cli(*command, "--total", "--must-end").json()["start"]["value"] == pytest.approx(-2)


@pytest.mark.slow
def test_the_average_comes_with_its_bias(cli):
    a, b = cli("solve", table(TWO_STATES), "--average", "--json").json()["states"]
    assert (a["value"], b["bias"] - a["bias"]) == pytest.approx((2, 10), rel=1e-5)
    assert re.search(r"upper +bias\n", cli("solve", "model.csv", "--average").out)


def test_an_impossible_tolerance_has_its_own_status_and_writes_nothing(cli):
    result = cli("solve", table(TWO_STATES), "--discount", 0.9, "--tolerance", 1e-30, "-o", "p.csv")
    assert result.status == 3
    assert result.out.startswith("NOT CONVERGED")
    assert result.err.startswith("Error:")
    assert not Path("p.csv").exists()


def test_a_time_limit_is_reported_first(cli):
    options = ("--discount", 0.999999, "--method", "value_iteration", "--time-limit", 0.01)
    result = cli("solve", table("a,go,a,1,1\nb,go,b,1,2\n"), *options)
    assert result.status == 0
    assert result.out.startswith("NOT CONVERGED")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Say what to optimise"),
        ("--discount 95", "write 0.95"),
        ("--discount high", "--discount"),
        ("--discount 0.9 --total", "--discount and --total are different"),
        ("--horizon 2 --average", "--horizon and --average are different"),
        ("--discount 0.9 --must-end", "--must-end goes with --total"),
        ("--discount 0.9 --stages", "--stages goes with --horizon"),
        ("--horizon 100000000 --stages --json", "200,000,000 rows"),
        ("--discount 0.9 --method magic", "value_iteration"),
        ("--discount 0.9 -o ./model.csv", "would destroy it"),
        ("--discount 0.9 -o nowhere/p.csv", "no folder nowhere"),
        ("--discount 0.9 -o p.docx", ".csv"),
    ],
)
def test_bad_options_get_one_message(cli, options, message):
    assert message in cli("solve", table(TWO_STATES), *options.split()).complaint()
    assert Path("model.csv").read_text() == HEADER + TWO_STATES
