from pathlib import Path

import pytest


@pytest.fixture
def price(cli):
    Path("model.csv").write_text(
        "state,action,next_state,probability,reward\na,rest,a,1,1\na,work,a,1,3\n"
    )

    def call(name, policy, *options):
        Path(name).write_text(policy)
        return cli("evaluate", "model.csv", name, "--discount", 0.5, *options)

    return call


@pytest.mark.parametrize(
    ("name", "policy", "value"),
    [
        ("rule.csv", "state,action\na,rest\n", 2),
        ("rule.csv", "state,action,probability\na,rest,0.25\na,work,0.75\n", 5),
        ("rule.py", "policy = {'a': 'work'}", 6),
        ("rule.py", "def policy(state):\n    print('thinking')\n    return 'rest'", 2),
    ],
)
def test_a_rule_is_priced_against_the_best(price, name, policy, value):
    answer = price(name, policy, "--json", "-o", "out.csv").json()
    assert answer["start"]["value"] == pytest.approx(value)
    assert 6 - value <= answer["loss"] <= 6 - value + 1e-4


def test_the_summary_speaks_of_the_policy(price):
    out = price("rule.csv", "state,action,probability\na,rest,0.25\na,work,0.75\n").out
    assert "the policy's true value" in out
    assert "No policy beats this one by more than 1" in out
    assert "rest 25%, work 75%" in out
    assert "Loss" not in price("rule.csv", "state,action\na,rest\n", "--no-loss").out


@pytest.mark.parametrize("name", ["best.csv", "best.xlsx", "best.banach"])
def test_a_written_policy_reads_back(cli, name):
    best = cli("solve", "gridworld", "--discount", 0.9, "--json", "-o", name).json()
    priced = cli("evaluate", "gridworld", name, "--discount", 0.9, "--json").json()
    assert priced["start"]["value"] == pytest.approx(best["start"]["value"], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "policy", "message"),
    [
        ("rule.csv", "state,action\na,sleep\n", "'sleep'"),
        ("rule.py", "rule = {}", "variable named `policy`"),
        ("rule.py", "def policy(state):\n    return 1 / 0", "rule.py, line 2: ZeroDivisionError"),
    ],
)
def test_a_bad_rule_gets_one_message(price, name, policy, message):
    assert message in price(name, policy).complaint()
