import json

import pytest


def test_convert_check_solve_and_evaluate(cli, tmp_path):
    model, graph, saved = (str(tmp_path / name) for name in ("t.pomdp", "g.csv", "s.banach"))
    assert cli("convert", "tiger", model, "--discount", "0.75").status == 0
    assert "No faults in POMDP(2 states" in cli("check", model).out
    result = json.loads(cli("solve", model, "--json", "-o", saved).out)
    assert result["start"]["value"] == pytest.approx(1.93344, abs=1e-5)
    assert (result["converged"], result["action"], "states" in result) == (True, "listen", False)
    assert cli("evaluate", model, saved, "-o", graph).status == 0
    priced = json.loads(cli("evaluate", model, graph, "--json").out)
    assert priced["start"]["value"] == pytest.approx(1.93344, abs=1e-5)
    assert priced["loss"] < 1e-4
    assert "hear-" in cli("simulate", model, "--policy", saved, "--steps", "3").out


def test_a_memoryless_policy_from_a_table(cli, tmp_path):
    (tmp_path / "p.csv").write_text(
        "observation,action\n,open-left\nhear-left,listen\nhear-right,listen\n"
    )
    result = json.loads(
        cli("evaluate", "tiger", str(tmp_path / "p.csv"), "--horizon", "3", "--json").out
    )
    assert result["start"]["value"] == pytest.approx(-45 - 0.95 - 0.95**2)


def test_a_result_cut_short_says_so_first(cli):
    assert cli("solve", "tiger", "--time-limit", "1e-9").out.startswith("NOT CONVERGED")


def test_an_mdp_files_discount_is_the_default(cli, tmp_path):
    (tmp_path / "m.mdp").write_text("discount: 0.5 states: 1 actions: 1 T: 0 identity R: 0:0:0 1")
    result = json.loads(cli("solve", str(tmp_path / "m.mdp"), "--json").out)
    assert result["start"]["value"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("solve tiger --set discount=1", "--horizon 20"),
        ("solve tiger --total", "cannot be solved under Total"),
        ("solve tiger -o policy.txt", ".alpha, .pg, .dot"),
        ("solve tiger --horizon 3 --stages", "--stages is for an MDP"),
    ],
)
def test_refusals(cli, words, message):
    assert message in cli(*words.split()).err


@pytest.mark.parametrize(("flags", "value"), [((), -1.95), (("--discount", "1"), -2)])
def test_a_horizon_keeps_the_models_own_discount(cli, flags, value):
    result = json.loads(cli("solve", "tiger", "--horizon", "2", "--json", *flags).out)
    assert result["start"]["value"] == pytest.approx(value)


def test_learn_resume_and_price_what_was_learned(cli, tmp_path):
    run, table = str(tmp_path / "run.banach"), str(tmp_path / "p.csv")
    saving = "-o", run, "--policy-output", table
    assert cli("learn", "tiger", "--discount", "0.5", "--steps", "3000", *saving).status == 0
    priced = json.loads(cli("evaluate", "tiger", table, "--json").out)
    assert priced["start"]["value"] == pytest.approx(-20)  # without memory, it only listens
    assert "3,010 steps" in cli("learn", run, "--env", "tiger", "--steps", "10").out
    assert "listen" in cli("simulate", "tiger", "--policy", run, "--steps", "3").out


def test_an_exact_zero_is_shown_as_zero(cli, tmp_path):
    text = "discount: 0.9 states: 1 actions: 2 observations: 1 T:* identity O:* uniform R:1:*:* -1"
    (tmp_path / "m.pomdp").write_text(text)
    shown = cli("solve", str(tmp_path / "m.pomdp")).out
    assert "0 at the start, apart from rounding" in shown
    assert "e-" not in shown.split("Start")[1]
