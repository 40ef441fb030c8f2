from pathlib import Path

import pandas as pd
import pytest

import banach

FORK = "state,next_state,probability\na,b,0.25\na,c,0.75\nb,b,1\nc,d,1\nd,c,1\n"
MACHINE = """state,action,next_state,probability,cost
good,run,good,0.75,0
good,run,worn,0.25,0
worn,run,worn,1,9
worn,fix,good,1,5
"""


@pytest.fixture(autouse=True)
def files(cli):
    Path("fork.csv").write_text(FORK)
    Path("machine.csv").write_text(MACHINE)


def column(report, name):
    return [row[name] for row in report["states"]]


def test_a_chain_as_json(cli):
    extras = "--steps", 2, "--target", "d", "--discount", 0.5
    report = cli("analyze", "fork.csv", "--start", "a", "--json", *extras).json()
    assert report["recurrent_classes"] == [
        {"states": ["b"], "period": 1, "probability": 0.25},
        {"states": ["c", "d"], "period": 2, "probability": 0.75},
    ]
    assert (report["ergodic"], report["period"], report["mixing_time"]) == (False, 2, "inf")
    assert column(report, "class") == [None, "b", "c", "c"]
    assert column(report, "long_run") == [0, 0.25, 0.375, 0.375]
    assert column(report, "after_steps") == [0, 0.25, 0, 0.75]
    assert column(report, "hitting_time") == ["inf", "inf", 1, 0]
    assert column(report, "occupancy") == pytest.approx([1, 0.25, 0.5, 0.25])


def test_a_chain_in_words_and_to_a_file(cli):
    out = cli("analyze", "fork.csv", "--start", "a", "--rows", 2, "-o", "out.csv").out
    assert "2 recurrent classes, 1 transient state, period 2" in out
    assert "{c, d}: period 2, reached from the start with probability 0.75" in out
    assert "2 more states" in out
    assert pd.read_csv("out.csv")["long_run"].tolist() == [0, 0.25, 0.375, 0.375]


def test_a_model_under_its_best_policy(cli):
    report = cli("analyze", "machine.csv", "--discount", 0.9, "--empowerment", 1, "--json").json()
    assert column(report, "action") == ["run", "fix"]
    assert column(report, "stationary") == pytest.approx([0.8, 0.2])
    assert column(report, "empowerment") == pytest.approx([0, 1])
    assert (report["long_run_reward"], report["spectral_gap"]) == pytest.approx((1, 0.75))


def test_a_model_under_a_given_policy(cli):
    Path("rule.csv").write_text("state,action,probability\nworn,run,0.5\nworn,fix,0.5\n")
    report = cli("analyze", "machine.csv", "--policy", "rule.csv", "--json").json()
    assert column(report, "stationary") == pytest.approx([2 / 3, 1 / 3])
    assert column(report, "action_information") == pytest.approx([0, 1])
    assert "Cost       2.33333 a step" in cli("analyze", "machine.csv", "--policy", "rule.csv").out


def test_the_best_policy_for_the_average_and_the_total(cli):
    report = cli("analyze", "machine.csv", "--average", "--json").json()
    assert (column(report, "action"), report["long_run_reward"]) == (["run", "fix"], 1)
    report = cli("analyze", "machine.csv", "--total", "--terminal", "worn", "--json").json()
    assert column(report, "action") == ["run", None]
    assert column(report, "absorption_time") == [4, 0]


def test_a_saved_chain_from_another_start(cli):
    banach.save(banach.chains.from_table("fork.csv"), "fork.banach")
    report = cli("analyze", "fork.banach", "--start", "a", "--json").json()
    assert column(report, "long_run") == [0, 0.25, 0.375, 0.375]


def test_a_chain_from_python(cli):
    Path("coin.py").write_text("import banach\nmodel = banach.MarkovChain([[0.5, 0.5]] * 2)")
    assert cli("analyze", "coin.py", "--start", 1, "--json").json()["entropy_rate"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["machine.csv"], "--policy"),
        (["fork.csv", "--average"], "is a chain"),
        (["fork.csv", "--must-end"], "is a chain"),
        (["fork.csv", "--target", "z"], "Target state 'z'"),
        (["fork.csv", "--start", "z"], "'z'"),
        (["machine.csv", "--discount", 0.9, "--empowerment", 5000], "fewer steps"),
    ],
)
def test_refusals(cli, arguments, message):
    assert message in cli("analyze", *arguments).complaint()
