import pickle

import numpy as np
import pytest

import banach
from banach.formats.policy import read_policy


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    transitions, costs = random.dirichlet(np.ones(4), (4, 3)), random.normal(size=(4, 3, 4))
    names = {"state_names": ["=a", "007", (1, 2), "end"], "action_names": [5, 6, 7]}
    return banach.from_arrays(transitions, costs, terminal="end", minimize=True, **names)


OBJECTIVES = [
    banach.Discounted(0.9),
    banach.FiniteHorizon(5, 0.9, final_values=lambda state: 9.0 * (state == "007")),
    banach.Total(),
    banach.Average(),
]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("policy", [None, np.full((4, 3), 1 / 3)])
def test_a_solution_comes_back_whole(model, objective, policy, tmp_path):
    solution = (
        banach.solve(model, objective)
        if policy is None
        else banach.evaluate(model, policy, objective)
    )
    banach.save(solution, tmp_path / "solution.banach")
    back = pickle.loads(pickle.dumps(banach.load(tmp_path / "solution.banach")))
    assert back.to_frame().equals(solution.to_frame())
    assert back.model.to_frame().equals(model.to_frame())
    assert (back.start, back.loss, back.method) == (solution.start, solution.loss, solution.method)
    assert back.q.by_pair.tolist() == solution.q.by_pair.tolist()
    again = banach.evaluate(back.model, back.policy, back.objective)
    assert again.values == pytest.approx(solution.values, rel=1e-5, abs=1e-9)


def test_infinite_values_and_their_loops(tmp_path):
    solution = banach.solve(banach.from_arrays([[[1]]], [1]), banach.Total())
    banach.save(solution, tmp_path / "solution.banach")
    back = banach.load(tmp_path / "solution.banach")
    assert back.values.tolist() == [np.inf]
    assert back.loops == solution.loops != ()


def test_a_very_long_horizon_saves_only_the_stages_that_differ(model, tmp_path):
    solution = banach.solve(model, banach.FiniteHorizon(10**9, 0.5))
    banach.save(solution.policy, tmp_path / "policy.banach")
    back = read_policy(model, tmp_path / "policy.banach")
    for steps_left in (1, 2, 10**9):
        assert dict(back.at(steps_left)) == dict(solution.policy.at(steps_left))


@pytest.mark.parametrize("ending", [".csv", ".xlsx", ".parquet", ".banach"])
def test_a_saved_solution_reads_back_as_a_policy(model, ending, tmp_path):
    solution = banach.solve(model, banach.Discounted(0.9))
    banach.save(solution, tmp_path / f"solution{ending}")
    assert dict(read_policy(model, tmp_path / f"solution{ending}")) == dict(solution.policy)
