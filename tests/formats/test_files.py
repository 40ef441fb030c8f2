import pytest

import banach
from banach import ModelError

CHAIN = banach.MarkovChain([[0.9, 0.1], [0.5, 0.5]], ["sun", "rain"])


@pytest.mark.parametrize("name", ["chain.csv", "chain.banach"])
def test_a_saved_chain_opens_from_any_start(tmp_path, name):
    banach.save(CHAIN, tmp_path / name)
    assert banach.load(tmp_path / name).to_frame().equals(CHAIN.to_frame())
    assert banach.load(tmp_path / name, start="rain").start.tolist() == [0, 1]
    with pytest.raises(ModelError):
        banach.load(tmp_path / name, minimize=True)


def test_a_model_with_a_misspelt_action_column_is_no_chain(tmp_path):
    (tmp_path / "model.csv").write_text("state,acton,next_state,probability,reward\na,go,a,1,2\n")
    with pytest.raises(ModelError, match="Did you mean 'acton'"):
        banach.load(tmp_path / "model.csv")


def test_a_file_that_cannot_hold_the_thing_names_those_that_can(tmp_path):
    tiger = banach.problems.tiger()
    for thing, name, advice in (
        (CHAIN, "chain.mdp", r"\.parquet or \.banach"),
        (tiger, "tiger.csv", r"as \.pomdp or \.banach"),
        (tiger, "tiger.mdp", r"as \.pomdp or \.banach"),
        (tiger.mdp, "doors.pg", r"\.mdp or \.banach"),
    ):
        with pytest.raises(ModelError, match=f"{advice}, and not as {name}"):
            banach.save(thing, tmp_path / name)
    assert not list(tmp_path.iterdir())
    with pytest.raises(ModelError, match="written for other programs"):
        banach.load(tmp_path / "policy.alpha")


def test_a_path_that_is_none():
    with pytest.raises(ModelError, match="path, not a NoneType"):
        banach.load(None)
    with pytest.raises(ModelError, match="path comes second"):
        banach.save("chain.csv", CHAIN)
