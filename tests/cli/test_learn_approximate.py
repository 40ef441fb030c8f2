import pytest

import banach
from banach import learn

POLE = "CartPole-v1", "--discount", 0.9, "--learner", "actor-critic,policy=linear,batch=64"


def test_an_agent_resumes_from_its_file(cli):
    cli("learn", *POLE, "--steps", 600, "-o", "run.banach")
    resumed = cli("learn", "run.banach", "--env", "CartPole-v1", "--steps", 400, "--json").json()
    whole = cli("learn", *POLE, "--steps", 1000, "--json").json()
    assert resumed["history"][-1]["episodes"] == whole["history"][-1]["episodes"] > 0
    assert "not a table" in cli("learn", *POLE, "--policy-output", "policy.csv").complaint()


@pytest.mark.slow
def test_learners_of_both_kinds_share_a_table(cli):
    names = "q-learning", "cross-entropy", "reinforce,baseline=constant", "fitted-q"
    chosen = [word for name in names for word in ("--learner", name)]
    command = "compare", "bandit", "--horizon", 1, "--steps", 5000, "--runs", 2, *chosen
    losses = [row["loss"] for row in cli(*command, "--json").json()["learners"]]
    assert 0 < losses.pop(2) < 0.05  # its policy is still random
    assert losses == pytest.approx([0] * 3, abs=1e-9)
    assert "policy must be one of" in cli(*command, "--learner", "fitted-q,policy=x").complaint()


def test_an_id_learns_as_it_does_in_python(cli):
    learner = "actor-critic,policy=tiles,stack=1,low=-2:-3:-0.2:-3,high=3,batch=64"
    cli("learn", *POLE[:-1], learner, "--steps", 300, "-o", "run.banach")
    cli("learn", "run.banach", "--env", "CartPole-v1", "-o", "run.banach")
    tiles = learn.Linear(learn.TileCoding(low=[-2, -3, -0.2, -3], high=3))
    run = learn.actor_critic("CartPole-v1", banach.Discounted(0.9), 600, policy=tiles, batch=64)
    assert (banach.load("run.banach").agent.parameters == run.agent.parameters).all()
    assert "to go with stack" in cli("learn", *POLE[:-1], "reinforce,stack=2").complaint()


def test_a_log_is_fitted_for_as_long_as_its_discount_needs(cli):
    cli("simulate", "riverswim", "--steps", 500, "-o", "log.csv")
    cli("fit", "log.csv", "-o", "log.banach")
    run = cli("learn", "log.banach", "--discount", 0.5, "--learner", "fitted-q", "--json").json()
    assert (run["steps"], run["history"][-1]["value_error"]) == (32, pytest.approx(0, abs=1e-4))
