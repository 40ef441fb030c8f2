import ast
import random
from fractions import Fraction
from pathlib import Path

import contract
import numpy as np
import pytest

import banach
from banach.models.policies.stage_rules import StageRules
from banach.planning.bellman.select import block_operator, operator_for
from banach.planning.bellman.sparse import SparseOperator


@pytest.mark.slow
def test_stored_and_computed_rows_keep_the_contract():
    contract.check(operator_for)


@pytest.mark.slow
def test_q_of_a_run_of_states():
    values = np.arange(contract.STATES) / 3
    exact = contract.exact_q(values, Fraction(1, 2))
    for model in contract.models():
        operator, actions = block_operator(model, 0.5, 2, 5)
        pairs = [(state, action) for state in (2, 3, 4) for action in exact[state]]
        assert actions.tolist() == [action for _, action in pairs]
        for (state, action), q, error in zip(pairs, *operator.q(values), strict=True):
            assert abs(Fraction(q) - exact[state][action]) <= error < 1e-13


def test_screening_changes_no_result(monkeypatch):
    monkeypatch.setattr(SparseOperator, "worth_screening", lambda *_: (True, 0.0))
    for seed in range(40):
        rng = np.random.default_rng(seed)
        chances = (
            rng.random((20, 6, 20)) * (rng.random((20, 6, 20)) < rng.choice([0.2, 1]))
            + np.eye(20)[0]
        )
        chances[:, 3] = chances[:, 1]  # exact ties
        rewards = rng.integers(0, 3, (20, 6)) * rng.choice([1e-16, 1, 100]) + rng.choice([0, 1])
        model = banach.from_arrays(chances / chances.sum(2, keepdims=True), rewards)
        values, found = rng.normal(size=20) * rng.choice([0, 1e-3, 1]) + rng.choice([0, 1e6]), []
        for screenable in (False, True):
            operator = SparseOperator(model.dynamics, 0.9)
            operator.screenable = screenable
            iterate = operator.iterate(values, rng.integers(0, 120, 20, np.uint32))
            found.append((operator.residual_bounds(iterate), *(x.tolist() for x in iterate[2:])))
        assert found[0] == found[1]


@pytest.mark.parametrize("n_actions", [1, 127, 128, 40_000])
def test_stage_rules_give_back_what_was_put_in(n_actions, monkeypatch):
    monkeypatch.setattr("banach.models.policies.stage_rules._BLOCK", 0)
    rng, first = np.random.default_rng(n_actions), np.array([0, 250, 2**31, 2**32 - 50_000])
    given = [(first + rng.choice([0, n_actions - 1], 4)).astype(np.uint32) for _ in range(60)]
    rules, resumed = StageRules(10**9, n_actions), StageRules(10**9, n_actions)
    for stage, rule in enumerate(given):
        rules.append(stage, rule)
    resumed.restore(rules.record())
    for stage in [*random.Random(0).sample(range(60), 60), 10**9 - 1]:
        assert rules[stage].tolist() == resumed[stage].tolist() == given[min(stage, 59)].tolist()


def test_an_unknown_subclass_of_an_objective_is_refused(harvest):
    class Soft(banach.Discounted):
        pass

    for ask in (
        lambda: banach.solve(harvest, Soft(0.9)),
        lambda: banach.evaluate(harvest, "harvest", Soft(0.9)),
        lambda: banach.certify(harvest, [0, 0], Soft(0.9)),
        lambda: banach.solve(banach.problems.tiger(), Soft(0.9)),
        lambda: banach.learn.q_learning(harvest, Soft(0.9), steps=1),
    ):
        with pytest.raises(banach.ModelError, match="no method for the subclass Soft"):
            ask()


@pytest.mark.slow
def test_allowances_for_rounding_stay_in_the_bounds_folders():
    root = Path(banach.__file__).parent
    for path in root.rglob("*.py"):
        if not {"bounds", "beliefs", "pomdp"} & set(path.relative_to(root).parts):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.ImportFrom) and "bounds.rounding" in (node.module or ""):
                    assert not {"UNIT", "STORED"} & {name.name for name in node.names}, path
