from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import banach
from banach import ModelError
from banach.models.policies.coerce import as_policy, as_values
from banach.models.pomdp.controller import as_controller

OFFERED = {"good": ["run", "fix"], "worn": ["fix", "run"], "broken": ["sell"], "sold": []}
NEXT = {"good": "worn", "worn": "broken", "broken": "sold"}
RULE = {"good": "run", "worn": "fix", "broken": "sell", "sold": None}
MIX = {"good": {"run": 0.25, "fix": 0.75}, "worn": {"fix": 1}, "broken": {"sell": 1}, "sold": {}}
MATRIX = [[0.25, 0.75, 0], [0, 1, 0], [0, 0, 1], [0.2, 0.2, 0.2]]


def machine(start):
    return banach.from_function(start, OFFERED.get, lambda s, a: [(1, NEXT[s], 1)])


@pytest.fixture(scope="module")
def model():
    return machine("good")


@pytest.mark.parametrize(
    "given",
    [
        RULE,
        {"worn": "fix", "good": "run"},
        defaultdict(lambda: "sell", good="run", worn="fix"),
        pd.Series(RULE),
        RULE.get,
        list(RULE.values()),
        np.array(["run", "fix", "sell", "run"]),
        pd.DataFrame({"state": list(RULE), "action": list(RULE.values())}),
        pd.DataFrame({"action": RULE}),
    ],
)
def test_deterministic_forms(model, given):
    policy = as_policy(model, given)
    assert isinstance(policy, banach.Policy)
    assert dict(policy) == RULE


@pytest.mark.parametrize(
    "given",
    [
        MIX,
        {"good": pd.Series(MIX["good"]), "worn": "fix"},
        MIX.get,
        MATRIX,
        np.array(MATRIX),
        sparse.coo_array(MATRIX),
        pd.DataFrame(MATRIX, index=list(RULE), columns=["run", "fix", "sell"]),
        pd.DataFrame(
            [(s, a, p) for s in MIX for a, p in MIX[s].items()],
            columns=["state", "action", "probability"],
        ),
    ],
)
def test_stochastic_forms(model, given):
    assert dict(as_policy(model, given)) == MIX


def test_policies_carry_over_by_label(model):
    other = machine({"broken": 0.2, "worn": 0.4, "good": 0.4})
    assert other.states != model.states
    rules = [as_policy(other, RULE), as_policy(other, MIX)]
    staged = as_policy(model, banach.StagedPolicy(other, rules))
    assert staged.at(1).model is model
    assert [dict(staged.at(k)) for k in (1, 2)] == [RULE, MIX]


def test_stages_from_a_frame(model):
    rows = [(2, "good", "fix"), (2, "worn", "run"), (1, "good", "run"), (1, "worn", "fix")]
    frame = pd.DataFrame(rows, columns=["steps_left", "state", "action"])
    policy = as_policy(model, frame)
    assert (policy["good"], policy.at(1)["good"]) == ("fix", "run")
    with pytest.raises(ModelError, match=r"With 1 steps left: .* no action for state 'worn'"):
        as_policy(model, frame[:3])
    with pytest.raises(ModelError, match="every value from 1"):
        as_policy(model, frame[:2])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (RULE | {"wron": "fix"}, "Did you mean 'worn'"),
        (RULE | {"good": "sell"}, r"'sell' in state 'good'.*Choose from \['run', 'fix'\]"),
        ({"good": "run"}, "no action for state 'worn'"),
        (MIX | {"good": {"run": 0.5}}, "in state 'good' sum to 0.5"),
        (MIX | {"good": {"run": 1.5, "fix": -0.5}}, "'fix' for .* 'good' is negative"),
        (MIX | {"good": {"run": np.nan}}, "not a finite number"),
        (["run"], "1 entries"),
        (np.eye(3), r"\(4, 3\)"),
        (np.full((4, 3), 1 / 3), "not allowed"),
        (pd.DataFrame({"state": ["good", "good", "worn"], "action": "run"}), "more than once"),
        ("rnu", "Did you mean 'run'"),
    ],
)
def test_bad_policies_are_named(model, given, message):
    with pytest.raises(ModelError, match=message):
        as_policy(model, given)


def test_values(model):
    array, named = np.array([1.0, 2, np.inf, 0]), {"worn": 2, "good": 1, "broken": np.inf}
    for given in (array, named, pd.Series(named), named.__getitem__):
        values = as_values(model, given, "values")
        assert values.tolist() == array.tolist()
        assert not np.shares_memory(values, array)
    assert as_values(model, {"worn": 2}, "values", default=7).tolist() == [7, 2, 7, 0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"good": 1, "broken": 1}, "leave out state 'worn'"),
        ({"god": 1}, "Did you mean 'good'"),
        ([1, np.nan, 3, 0], "NaN or None for state 'worn'"),
        ([1, 2], "has 4 states"),
    ],
)
def test_bad_values_are_named(model, given, message):
    with pytest.raises(ModelError, match=message):
        as_values(model, given, "final values")


def test_a_policy_as_an_array_holds_what_it_does(model):
    sure, mixed = as_policy(model, RULE), as_policy(model, MIX)
    assert np.asarray(sure).tolist() == list(RULE.values())
    assert np.asarray(mixed).tolist() == [*MATRIX[:3], [0, 0, 0]]
    assert np.array(banach.StagedPolicy(model, [mixed, sure])).tolist() == list(RULE.values())
    assert [as_policy(model, np.asarray(policy)) for policy in (sure, mixed)] == [sure, mixed]
    numbered = banach.from_arrays(np.ones((3, 2, 3)) / 3, [[0, 1], [1, 0], [0, 1]])
    actions = np.asarray(banach.solve(numbered, banach.Discounted(0.5)).policy)
    assert (actions.tolist(), actions.dtype.kind) == ([1, 0, 1], "i")


def test_a_policy_never_changes(model):
    pairs, chances = as_policy(model, RULE).pairs, as_policy(model, MIX).pair_probabilities()
    sure, mixed = banach.Policy(model, pairs), banach.StochasticPolicy(model, chances)
    staged = banach.StagedPolicy(model, rules := [sure, mixed])
    for array in (pairs, chances, sure.pairs, mixed.pair_probabilities(), np.asarray(mixed)):
        array[:] = 1
    rules.reverse()
    assert (dict(staged.at(1)), dict(staged.at(2))) == (RULE, MIX)


def test_a_policy_that_is_not_by_state_is_no_array():
    tiger = banach.problems.tiger()
    for policy in (banach.baselines.qmdp(tiger).policy, as_controller(tiger, tiger.actions[0])):
        with pytest.raises(ModelError, match="no array"):
            np.asarray(policy)
