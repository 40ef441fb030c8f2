import banach
from banach import learn


def test_the_last_step_is_told_in_the_users_names_and_sign_and_survives_saving(tmp_path):
    moves = {"a": ("b", 2.0), "b": ("home", 3.0)}
    model = banach.from_function(
        "a", ["go"], lambda s, _: [(1, *moves[s])], terminal=["home"], minimize=True
    )
    run = learn.q_learning(model, banach.Discounted(0.5), steps=0)
    assert run.last_step is None
    assert run.advance().last_step == ("a", "go", 2.0, "b")
    assert run.advance().last_step == ("b", "go", 3.0, "home")
    banach.save(run, tmp_path / "run.banach")
    assert banach.load(tmp_path / "run.banach").last_step == ("b", "go", 3.0, "home")
