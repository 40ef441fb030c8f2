import sys
from pathlib import Path

import pytest

import banach
from banach.cli.kinds import MODELS
from banach.cli.source import Source

HEADER = "state,action,next_state,probability,reward\n"
SCRIPT = """
import banach
from walk_rules import outcomes
print("building")
model = banach.from_function((0, 0), ["step"], outcomes)
if __name__ == "__main__":
    raise SystemExit("not for the command line")
"""


@pytest.fixture
def script(cli):
    Path("walk_rules.py").write_text("def outcomes(s, a): return [(1, ((s[0] + 1) % 3, 0), 1)]")
    Path("walk.py").write_text(SCRIPT)
    return "walk.py"


def test_a_script_keeps_its_prints_out_of_the_json(cli, script):
    result = cli("solve", script, "--discount", 0.5, "--json")
    assert [row["state"] for row in result.json()["states"]] == [[0, 0], [1, 0], [2, 0]]
    assert result.err == "building\n"


def test_options_apply_to_a_built_model(script):
    model = Source(script, ["(1, 0)"], True, ["(2, 0)"]).load(*MODELS)
    assert (model.start.tolist(), model.minimize) == ([0, 1, 0], True)
    assert model.actions_at((2, 0)) == []


@pytest.mark.parametrize(
    ("labels", "start", "expected"),
    [
        ("1 2", ["2"], [0, 1]),
        ("a b", ["a", "b"], [0.5, 0.5]),
        ("a b", ["a=1/4", "b=0.75"], [0.25, 0.75]),
        ("n=0 n=1", ["n=1"], [0, 1]),
        ("n=0 n=1", ["n=0=0.25", "n=1=0.75"], [0.25, 0.75]),
    ],
)
def test_the_start(tmp_path, labels, start, expected):
    path = tmp_path / "model.csv"
    path.write_text(HEADER + "".join(f"{s},stay,{s},1,0\n" for s in labels.split()))
    assert Source(str(path), start).load(*MODELS).start.tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "value"),
    [
        ("bandit --set chances=0.1,0.4 --horizon 10", 4),
        ("bayesian-bandit --set pulls=2 --horizon 2", 13 / 12),
        ("gridworld --set layout=...#/S.G --set slip=0 --set step-reward=-1/4 --horizon 5", 0.5),
        ("FrozenLake-v1 --discount 0.99", 0.54202593),
        ("FrozenLake-v1 --set is_slippery=false --set map_name=8x8 --discount 0.5", 0.5**13),
    ],
)
def test_models_by_name(cli, arguments, value):
    answer = cli("solve", *arguments.split(), "--json").json()
    assert answer["start"]["value"] == pytest.approx(value, rel=1e-5)


@pytest.mark.slow
def test_problems_are_listed_and_their_defaults_can_be_pasted(cli):
    listing = cli("problems").out
    for name in banach.problems.__all__:
        assert f"\n{name} " in listing
        settings = cli("problems", name).out.partition("Defaults:")[2].split()[1::2]
        if name == "pocket_cube":  # it has no parameters, and is too large to store here
            continue
        assert settings
        model = Source(name, settings=settings).load(*MODELS)
        usual = getattr(banach.problems, name)()
        model, usual = getattr(model, "mdp", model), getattr(usual, "mdp", usual)
        assert model.dynamics.rewards.tolist() == usual.dynamics.rewards.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.csv", "There is no file missing.csv"),
        (".", "is a folder"),
        ("gridwrld", "Did you mean 'gridworld'?"),
        ("gridworld --set slop=1", "no parameter 'slop'. It has layout, slip"),
        ("gridworld --set slip", "NAME=VALUE"),
        ("gridworld --set slip=lots", "slip must be a finite number"),
        ("FrozenLake-v0", "FrozenLake-v1"),
        ("FrozenLake-v1 --set map_name=9x9", "does not know '9x9'"),
        ("Blackjack-v1", "from_logs"),
        ("FrozenLake-v1 --set colour=red", "colour"),
        ("model.csv", "'end' has no action"),
        ("model.csv --terminal ned", "'ned' is not in the model"),
        ("model.csv --terminal end --start strat", "Did you mean 'start'?"),
        ("model.csv --terminal end --start start=0.5", "0.5"),
        ("model.csv --terminal end --start start=half", "STATE=PROBABILITY"),
        ("model.csv --set a=1", "No column stands for 'a'"),
    ],
)
def test_a_bad_source_gets_one_message(cli, arguments, message):
    Path("model.csv").write_text(HEADER + "start,go,end,1,0\n")
    assert message in cli("solve", *arguments.split(), "--discount", 0.9).complaint()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1", "variable named `model`"),
        ("model = 3", "type int"),
        ("x = 1\nmodel = (", "bad.py, line 2: SyntaxError"),
        ("def f():\n    return {}['k']\nf()", "bad.py, line 2: KeyError: 'k'"),
        (
            "import banach\nbanach.from_function(0, ['go'], lambda s, a: 1 / s)",
            "outcomes(0, 'go')",
        ),
    ],
)
def test_a_bad_script_gets_one_message(cli, code, message):
    Path("bad.py").write_text(code)
    assert message in cli("solve", "bad.py", "--discount", 0.9).complaint()


def test_a_missing_extra_gives_the_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    assert 'pip install ".[gym]"' in cli("solve", "Taxi-v4", "--total").complaint()


def test_a_workbook_with_its_own_headers_and_a_sheet_of_current_practice(cli):
    import xlsxwriter

    head = ["Condition", "Decision", "Then", "Likelihood", "Monthly cost"]
    sheets = {
        "2025": [head, ["ok", "run", "ok", 1, 7]],
        "2026": [head, ["ok", "run", "ok", 1, 3], ["ok", "rest", "ok", 1, 1]],
        "Practice": [head[:2], ["ok", "run"]],
    }
    plain = {
        "Model": [
            ["state", "action", "next", "cost"],
            ["ok", "run", "ok", 3],
            ["ok", "rest", "ok", 1],
        ],
        "Practice": [["state", "action"], ["ok", "run"]],
    }
    for name, tables in (("own.xlsx", sheets), ("plain.xlsx", plain)):
        with xlsxwriter.Workbook(name) as book:
            for title, rows in tables.items():
                sheet = book.add_worksheet(title)
                for k, row in enumerate(rows):
                    sheet.write_row(k, 0, row)
    solve = ["solve", "own.xlsx", "--discount", 0.5, "--json"]
    assert "--set state=HEADER" in cli(*solve).complaint()
    solve += ["--set=state=Condition", "--set=next-state=Then", "--set=cost=Monthly cost"]
    assert "--set sheet=NAME" in cli(*solve).complaint()
    assert cli(*solve, "--set=sheet=2026").json()["start"]["value"] == pytest.approx(2)
    Path("usual.csv").write_text("state,action\nok,run\n")
    for policy in ("own.xlsx", "usual.csv"):
        habit = cli("evaluate", solve[1], policy, *solve[2:], "--set=sheet=2026").json()
        assert habit["start"]["value"] == pytest.approx(6)
    habit = cli("evaluate", "plain.xlsx", "plain.xlsx", "--discount", 0.5, "--json").json()
    assert habit["start"]["value"] == pytest.approx(6)
