from pathlib import Path

import pytest

import banach

LOG = "s,a,r,sp\n" + "a,work,1,a\na,work,3,a\n" * 50 + "a,rest,0,a\n" * 20 + "a,leave,-1,away\n"


@pytest.fixture(autouse=True)
def log(cli):
    Path("log.csv").write_text(LOG)


def test_counts_and_coverage(cli):
    out = cli("fit", "log.csv", "-o", "m.banach").out
    for words in ("121 steps", "3 pairs, 50.0%", "valued at the worst: away"):
        assert words in out
    assert banach.load("m.banach").counts.tolist() == [100, 20, 1, 0]


def test_the_solvers_bounds_are_apart_from_the_sampling_error(cli):
    found = cli("fit", "log.csv", "--discount", 0.5, "--json", "--policy-output", "p.csv").json()
    assert [found["start"][end] for end in ("lower", "upper")] == pytest.approx([4, 4])
    held_out = found["held_out"]
    assert 2.5 < held_out["lower"] < 3.9 < 4.1 < held_out["upper"] < 5.5
    assert (held_out["chosen_on"], held_out["scored_on"]) == (61, 60)
    assert "a,work" in Path("p.csv").read_text()
    assert "95% confidence interval" in cli("fit", "log.csv", "--discount", 0.5).out


def test_the_log_is_never_overwritten(cli):
    assert "would destroy it" in cli("fit", "log.csv", "-o", "log.csv").complaint()
    assert Path("log.csv").read_text() == LOG


def test_a_refusal_writes_nothing(cli, tmp_path):
    (tmp_path / "steps.csv").write_text("s,a,r,sp\n" + "a,x,1,a\n" * 4)
    command = ("fit", "steps.csv", "--discount", 0.9, "-o", "out.csv")
    assert "name the same file" in cli(*command, "--policy-output", "./out.csv").complaint()
    assert "confidence" in cli(*command, "--confidence", 95).complaint()
    assert not (tmp_path / "out.csv").exists()
