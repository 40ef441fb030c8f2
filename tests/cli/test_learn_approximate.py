import pytest

POLE = "CartPole-v1", "--discount", 0.9, "--learner", "actor-critic,policy=linear,batch=64"


def test_an_agent_resumes_from_its_file(cli):
    cli("learn", *POLE, "--steps", 600, "-o", "run.banach")
    resumed = cli("learn", "run.banach", "--env", "CartPole-v1", "--steps", 400, "--json").json()
    whole = cli("learn", *POLE, "--steps", 1000, "--json").json()
    assert resumed["history"][-1]["episodes"] == whole["history"][-1]["episodes"] > 0
    assert "not a table" in cli("learn", *POLE, "--policy-output", "policy.csv").complaint()


def test_learners_of_both_kinds_share_a_table(cli):
    names = "q-learning", "cross-entropy", "reinforce,baseline=constant", "fitted-q"
    chosen = [word for name in names for word in ("--learner", name)]
    command = "compare", "bandit", "--horizon", 1, "--steps", 5000, "--runs", 2, *chosen
    losses = [row["loss"] for row in cli(*command, "--json").json()["learners"]]
    assert losses == pytest.approx([0] * 4, abs=1e-9)
    assert "policy must be one of" in cli(*command, "--learner", "fitted-q,policy=x").complaint()
