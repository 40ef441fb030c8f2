"""Every file that the release saved opens whole, and goes on where it stopped."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import banach
from banach.cli import run
from released import cases

FILES = Path(__file__).parent / "files"
CONTENTS = json.loads((FILES.parent / "contents.json").read_text())
SAVED = [name for name in CONTENTS if not name.endswith(", resumed")]
RUNS = [name for name in SAVED if name.startswith("run_")]


def assert_holds(found, recorded, rel=0.0, where="it"):
    """All that was recorded is found. A later version may add to it."""
    if isinstance(recorded, dict):
        for key, part in recorded.items():
            assert key in found, f"{where} has no {key}"
            assert_holds(found[key], part, rel, f"{where}.{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for k, (item, part) in enumerate(zip(found, recorded, strict=True)):
            assert_holds(item, part, rel, f"{where}[{k}]")
    elif isinstance(recorded, float):
        found = np.nan if found == "None" else found  # as pandas 2 shows a missing label
        assert found == pytest.approx(recorded, rel=rel, abs=rel, nan_ok=True), where
    else:
        assert found == recorded, where


@pytest.mark.parametrize("name", SAVED)
def test_a_file_opens_whole_and_can_be_saved_again(name, tmp_path):
    thing = banach.load(FILES / name)
    banach.save(thing, tmp_path / "again.banach")
    for copy in (thing, banach.load(tmp_path / "again.banach")):
        assert_holds(cases.describe(copy), CONTENTS[name], rel=1e-13)


@pytest.mark.parametrize("ending", ["banach", "npz", "csv", "tsv", "xlsx", "parquet"])
def test_a_model_has_the_rows_that_it_was_built_from(ending):
    model = banach.load(FILES / f"model.{ending}")
    assert sorted(model.to_frame().itertuples(index=False, name=None)) == sorted(cases.MACHINE)
    assert model.terminal_states == ["scrapped"]


def test_labels_keep_their_types():
    states = banach.load(FILES / "model_labels.banach").states
    assert list(map(repr, states)) == list(map(repr, cases.ODD_LABELS))


@pytest.mark.parametrize(
    ("name", "model", "objective"),
    [
        ("policy", "model", ["--discount", "0.9"]),
        ("policy_stochastic", "model", ["--discount", "0.9"]),
        ("policy_staged", "model", ["--horizon", "9"]),
        ("policy_controller", "pomdp", []),
    ],
)
def test_a_policys_table_is_worth_as_much_as_its_archive(name, model, objective, capsys):
    def value(policy):
        files = [str(FILES / f"{model}.banach"), str(FILES / policy)]
        assert run(["evaluate", *files, *objective, "--json"]) == 0
        return json.loads(capsys.readouterr().out)["start"]["value"]

    assert value(f"{name}.csv") == pytest.approx(value(f"{name}.banach"), rel=1e-9)


def test_a_solutions_table_serves_as_its_policy():
    saved, table = (FILES / f"solution_discounted.{ending}" for ending in ("banach", "csv"))
    solution = banach.load(saved)
    priced = banach.evaluate(solution.model, pd.read_csv(table), solution.objective)
    assert priced.values == pytest.approx(solution.values, rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_run_goes_on_as_it_would_have(name):
    further = cases.resumed(name, banach.load(FILES / name))
    assert further.steps == CONTENTS[name]["steps"] + cases.MORE_STEPS
    # Networks compute in float32, and the order of their sums differs between processors.
    rel = 1e-3 if hasattr(further, "agent") else 1e-12
    assert_holds(cases.learned(further), CONTENTS[f"{name}, resumed"], rel)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if "computed" in name else [])
        for name in cases.CHECKPOINTS
    ],
)
def test_a_solve_goes_on_from_its_checkpoint(name, tmp_path):
    if "computed" in name and sys.version_info[:2] != (3, 11):
        pytest.skip("A checkpoint knows a computed model by its bytecode, here Python 3.11's.")
    build, objective = cases.CHECKPOINTS[name]
    model = build()
    exact = banach.solve(model.store() if "computed" in name else model, objective)
    for moment in ("early", "late", "done"):
        path = shutil.copy(FILES / f"{name}_{moment}.checkpoint", tmp_path)
        resumed = banach.solve(model, objective, checkpoint=path)
        assert resumed.converged
        assert resumed.values == pytest.approx(exact.values, rel=1e-6, abs=0)
        assert np.all((resumed.lower <= exact.upper) & (exact.lower <= resumed.upper))
        followed = banach.evaluate(model, resumed.policy, objective)
        assert followed.values == pytest.approx(exact.values, rel=2e-6, abs=0)
