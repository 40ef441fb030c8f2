"""Every command, met with every kind of MODEL, gives a result or one plain message."""

from pathlib import Path

import pytest

import banach

TABLE = "state,action,next_state,probability,reward\na,go,b,1,1\nb,go,a,1,3\n"
CHAIN = "state,next_state,probability\na,b,1\nb,b,1\n"
HALF = banach.Discounted(0.5)


@pytest.fixture
def model(cli):
    Path("model.csv").write_text(TABLE)
    Path("chain.csv").write_text(CHAIN)
    Path("rule.py").write_text("policy = lambda state: 'go'")
    return banach.load("model.csv", start="a")


@pytest.mark.parametrize(
    "command",
    [
        "solve {} --discount 0.5",
        "evaluate {} rule.py --discount 0.5",
        "report {} --discount 0.5 --policy rule.py",
        "learn {} --discount 0.5 --policy rule.py",
        "compare {} --discount 0.5",
        "simulate {} --steps 1",
        "analyze {} --discount 0.5",
        "check {}",
        "lab {} --no-browser",
    ],
)
def test_a_wrong_kind_is_named_with_the_command_that_takes_it(cli, model, command):
    solution = banach.solve(model, HALF)
    banach.save(solution, "solution.banach")
    banach.save(solution.policy, "policy.banach")
    banach.save(banach.learn.q_learning(model, HALF, 0), "run.banach")
    for name, words, taken_by in [
        ("chain.csv", "a Markov chain", ["analyze", "check"]),
        ("solution.banach", "a solution", ["report"]),
        ("policy.banach", "a policy", []),
        ("run.banach", "a learner's run", ["learn"]),
    ]:
        if command.split()[0] not in taken_by:
            message = cli(*command.format(name).split()).complaint()
            assert f"{name} gives {words}, and this command needs a decision process" in message
            assert f"`banach {[*taken_by, 'evaluate'][0]}" in message


def test_every_command_uses_the_discount_that_a_model_carries(cli, model):
    cli("convert", "model.csv", "half.banach", "--discount", 0.5, "--start", "a")
    exact = pytest.approx((1 + 3 / 2) / (1 - 1 / 4))
    assert cli("learn", "half.banach", "--steps", 1, "--json").json()["exact"] == exact
    assert cli("compare", "half.banach", "--steps", 1, "--json").json()["exact"] == exact
    assert "discounted by 0.5" in cli("analyze", "half.banach").out


@pytest.mark.parametrize(
    "command", ["simulate --steps 1", "learn --discount 0.5", "compare --discount 0.5"]
)
def test_a_fault_in_a_policys_function_is_reported_with_its_line(cli, model, command):
    Path("rule.py").write_text("def policy(state):\n    return 1 / 0")
    message = cli(*command.split(), "model.csv", "--policy", "rule.py").complaint()
    assert "rule.py, line 2: ZeroDivisionError" in message


def test_analyze_does_not_write_over_its_input(cli, model):
    assert "is an input" in cli("analyze", "chain.csv", "-o", "chain.csv").complaint()
    assert Path("chain.csv").read_text() == CHAIN


@pytest.mark.parametrize(
    ("name", "words"),
    [("run", "must end in .csv, "), ("run.mdp", "must end in"), ("folder.csv", "it is a folder")],
)
def test_an_output_that_would_fail_is_refused_before_the_work(cli, model, name, words):
    Path("folder.csv").mkdir()
    endless = "learn", "model.csv", "--discount", 0.5, "--steps", 10**15
    assert words in cli(*endless, "-o", name).complaint()


def test_a_fitted_model_is_saved_in_any_format_for_models(cli):
    Path("log.csv").write_text("state,action,reward,next_state\n" + "a,go,2,a\n" * 2)
    assert cli("fit", "log.csv", "-o", "fitted.mdp").status == 0
    assert banach.load("fitted.mdp").rewards.tolist() == [2]


def test_a_chain_is_checked(cli, model):
    assert cli("check", "chain.csv", "--json").json()["never_entered"] == ["a"]
    assert cli("check", "chain.csv", "--start", "b", "--json").json()["unreachable"] == ["a"]
    Path("chain.csv").write_text(CHAIN.replace("a,b,1", "a,b,0.5"))
    result = cli("check", "chain.csv")
    assert (result.status, result.out.splitlines()[-1]) == (2, "1 fault.")


@pytest.mark.parametrize("option", ["--checkpoint x", "--checkpoint-every 1", "--device cuda"])
def test_a_pomdp_ignores_no_option(cli, option):
    assert "is for MDPs" in cli("solve", "tiger", "--discount", 0.5, *option.split()).complaint()
