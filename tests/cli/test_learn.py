import pytest

RIVER = "riverswim", "--discount", 0.9


def test_a_run_resumes_from_its_file(cli):
    assert "Wrote run.banach" in cli("learn", *RIVER, "--steps", 600, "-o", "run.banach").out
    resumed = cli("learn", "run.banach", "--steps", 400, "--json").json()
    assert resumed["states"] == cli("learn", *RIVER, "--steps", 1000, "--json").json()["states"]
    assert "Drop --seed" in cli("learn", "run.banach", "--seed", 1).complaint()


def test_an_environment_is_given_again_to_resume(cli):
    cli("learn", "Blackjack-v1", "--total", "--steps", 50, "-o", "run.banach")
    assert "--env" in cli("learn", "run.banach").complaint()
    again = cli("learn", "run.banach", "--env", "Blackjack-v1", "--steps", 50, "--json")
    assert again.json()["steps"] == 100


def test_compare_has_a_row_for_each_learner(cli):
    names = "sarsa,epsilon=0", "q-learning,epsilon=1"
    chosen = "--learner", names[0], "--learner", names[1]
    rows = cli("compare", "bandit", "--discount", 0, "--steps", 9000, *chosen, "--json").json()
    assert tuple(row["learner"] for row in rows["learners"]) == names
    assert rows["learners"][1]["regret"] == pytest.approx(0.3 * 9000, rel=0.02)


def test_a_simulated_log_can_be_fitted(cli):
    cli("solve", *RIVER, "-o", "best.csv")
    cli("simulate", "riverswim", "--policy", "best.csv", "--steps", 500, "-o", "log.csv")
    assert cli("fit", "log.csv", "--json").json()["steps"] == 500
    assert "td, 1 run" in cli("learn", *RIVER, "--policy", "best.csv", "--steps", 99).out


@pytest.mark.parametrize(
    ("learner", "words"),
    [("sarza", "Did you mean 'sarsa'"), ("td", "--policy"), ("sarsa,alpha=1", "no setting")],
)
def test_a_wrong_learner_is_refused(cli, learner, words):
    assert words in cli("learn", *RIVER, "--learner", learner).complaint()
