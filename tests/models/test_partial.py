"""A policy needs an action only where it can get to, and is never priced by a stand-in."""

import pickle

import numpy as np
import pandas as pd
import pytest

import banach
from banach import Discounted, FiniteHorizon, ModelError, Total, chains
from banach.models.computed.policy import sure_policy
from banach.models.policies.coerce import as_policy

# From home, "stay" never leaves. The lane leads to the wood, whose first action loops with the bog.
MOVES = {
    "home": {"stay": (1, "home"), "go": (0, "lane")},
    "lane": {"on": (5, "wood"), "back": (2, "home")},
    "wood": {"wade": (1, "bog"), "out": (0, "gone")},
    "bog": {"wade": (-1, "wood"), "out": (0, "gone")},
    "gone": {},
}
GIVEN = {"home": "stay", "lane": "on"}


@pytest.fixture(scope="module")
def model():
    def outcomes(state, action):
        reward, successor = MOVES[state][action]
        return [(1, successor, reward)]

    return banach.from_function("home", MOVES.get, outcomes)


def matrix(row):
    return [[1, 0, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0], [row] * 6, [row] * 6, [0] * 6]


FORMS = [
    GIVEN,
    GIVEN.get,
    GIVEN.__getitem__,
    lambda state: GIVEN.get(state, "stay"),
    GIVEN | {"wood": None, "bog": "fly", "end": None},
    {"home": {"stay": 1}, "lane": {"on": 1}, "wood": {"out": 0}, "bog": {}},
    pd.Series(GIVEN),
    pd.DataFrame({"state": [*GIVEN, "end"], "action": [*GIVEN.values(), None]}),
    ["stay", "on", None, None, None],
    matrix(0),
    matrix(np.nan),
]


@pytest.mark.parametrize("given", FORMS)
def test_every_form_may_leave_out_what_it_never_reaches(model, given):
    policy = as_policy(model, given)
    assert model.states == list(MOVES)
    assert policy.unspecified.tolist() == [False, True, True, True, False]
    assert not policy["wood"]
    assert policy.to_frame().state.tolist() == ["home", "lane"]
    for method in ("auto", "linear_evaluation", "iterative_evaluation"):
        values = banach.evaluate(model, given, Discounted(0.5), method=method).values
        assert values == pytest.approx([2, np.nan, np.nan, np.nan, 0], nan_ok=True)
    assert set(banach.simulate(model, given, 5).state) == {"home"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"home": "go", "lane": "on"}, "no action for state 'wood'"),
        ({"home": "go", "lane": "on"}.__getitem__, "no action for state 'wood'"),
        ({"home": {"go": 1e-9, "stay": 1 - 1e-9}}, "no action for state 'lane'"),
        ({"home": "go", "lane": "stay"}, "'stay' in state 'lane', where it is not allowed"),
    ],
)
def test_a_state_that_is_reached_needs_an_action(model, given, message):
    with pytest.raises(ModelError, match=message) as refusal:
        banach.evaluate(model, given, Discounted(0.5))
    assert "bog" not in str(refusal.value)


def test_only_a_failed_look_up_means_no_action(model):
    with pytest.raises(StopIteration):
        as_policy(model, lambda state: next(a for a in MOVES[state] if a == "stay"))


def test_a_stand_in_cannot_spoil_a_total():
    moves = MOVES | {"home": {"stay": (3, "gone"), "go": (0, "lane")}}
    model = banach.from_function("home", moves.get, lambda s, a: [(1, *moves[s][a][::-1])])
    for objective in (Total(), Total(must_end=True)):
        solution = banach.evaluate(model, {"home": "stay"}, objective)
        assert (solution.start.value, solution.loops) == (pytest.approx(3), ())


def test_a_horizon_limits_what_is_reached(model):
    walk = {"home": "go", "lane": "on"}
    for method in ("auto", "sweeps"):
        values = banach.evaluate(model, walk, FiniteHorizon(2), method=method).values
        assert values == pytest.approx([5, np.nan, np.nan, np.nan, 0], nan_ok=True)
    assert as_policy(model, walk, 2).unspecified.tolist() == [False, True, True, True, False]
    assert as_policy(model, walk, 1).unspecified.tolist() == [False, False, True, True, False]
    with pytest.raises(ModelError, match="no action for state 'wood'"):
        as_policy(model, as_policy(model, walk, 2), 3)


def test_each_stage_needs_only_the_states_reached_by_then(model, tmp_path):
    rows = [(3, "home", "go"), (2, "lane", "on"), (1, "wood", "wade")]
    frame = pd.DataFrame(rows, columns=["steps_left", "state", "action"])
    assert banach.evaluate(model, frame, FiniteHorizon(3)).start.value == pytest.approx(6)
    assert (
        as_policy(model, frame).to_frame().equals(frame.astype({"state": object, "action": object}))
    )
    banach.save(banach.evaluate(model, frame, FiniteHorizon(3)), tmp_path / "solution.banach")
    assert banach.load(tmp_path / "solution.banach").policy.to_frame().values.tolist() == [
        list(row) for row in rows
    ]
    with pytest.raises(ModelError, match=r"With 1 steps left: .* no action for state 'wood'"):
        as_policy(model, frame.replace("wood", "bog"))
    with pytest.raises(ModelError, match=r"With 2 steps left: .* no action for state 'home'"):
        as_policy(model, frame, 2)


def test_gaps_beyond_a_shorter_horizon_leave_no_value_open(model, tmp_path):
    last = [(1, "home", "stay"), (1, "lane", "on"), (1, "wood", "wade"), (1, "bog", "wade")]
    frame = pd.DataFrame([(2, "home", "go"), *last], columns=["steps_left", "state", "action"])
    policy = as_policy(model, frame)
    banach.save(policy, tmp_path / "policy.banach")
    loaded = banach.load(tmp_path / "policy.banach")
    for given in (policy, loaded):
        assert banach.evaluate(given.model, given, FiniteHorizon(1)).values == pytest.approx(
            [1, 5, 1, -1, 0]
        )
        assert not given.unspecified.flags.writeable


def test_a_result_for_another_models_stages_can_be_pickled(model):
    plan = banach.solve(pickle.loads(pickle.dumps(model)), FiniteHorizon(3)).policy
    priced = pickle.loads(pickle.dumps(banach.evaluate(model, plan, FiniteHorizon(3))))
    assert [priced.policy.at(k)["home"] for k in (1, 2)] == ["stay", "go"]
    assert priced.start.value == pytest.approx(6)


def test_the_open_states_are_those_whose_value_depends_on_the_missing_actions():
    rng = np.random.default_rng(0)
    for _ in range(20):
        moves = np.eye(8)[rng.integers(8, size=(8, 2))]
        moves[0, 0] = np.eye(8)[0]
        model = banach.from_arrays(moves, rng.random((8, 2)), start=0)
        given = {0: 0} | {state: int(rng.integers(2)) for state in range(1, 6)}
        for objective in (Discounted(0.9), FiniteHorizon(2)):
            low, high = (
                banach.evaluate(model, given | {6: a, 7: a}, objective).values for a in (0, 1)
            )
            expected = np.where(np.abs(low - high) > 1e-9, np.nan, low)
            values = banach.evaluate(model, given, objective).values
            assert values == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("objective", [Discounted(0.5), FiniteHorizon(3), banach.Average()])
def test_nor_is_a_stand_in_behind_any_q(model, objective):
    q = banach.evaluate(model, GIVEN, objective).q
    assert np.isnan([q["home", "go"], q["lane", "on"], q["wood", "wade"]]).all()
    assert np.isfinite(q["home", "stay"])


def test_the_textbooks_methods_need_every_state(model):
    with pytest.raises(ModelError, match="no action for state 'wood'"):
        banach.textbook.linear_evaluation(model, GIVEN, Discounted(0.5))


def test_chains_leave_out_the_open_states(model):
    given = {"home": "stay", "lane": "back"}
    assert chains.under(model, given).states == ["home", "lane", "gone"]
    assert chains.hitting_times(chains.under(model, given), "home").at("lane") == 1
    over_pairs = chains.under(model, given, pairs=True)
    assert over_pairs.states == [("home", "stay"), ("home", "go"), ("lane", "back"), ("gone", None)]
    assert chains.pair_occupancy(model, given, 0.5, "lane") @ model.rewards == pytest.approx(3)
    assert np.isnan(banach.information.policy_entropy(model, given).at("wood"))
    for ask in (chains.pair_occupancy, chains.marginals):
        with pytest.raises(ModelError, match="no action for state 'wood'"):
            ask(model, given, 1, "wood")


@pytest.mark.parametrize("given", [GIVEN, matrix(0)])
def test_gaps_are_kept_in_files_and_checked_for_another_start(model, given, tmp_path):
    policy = as_policy(model, given)
    banach.save(policy, tmp_path / "policy.banach")
    for copy in (banach.load(tmp_path / "policy.banach"), pickle.loads(pickle.dumps(policy))):
        assert dict(copy) == dict(policy)
        assert copy.unspecified.tolist() == policy.unspecified.tolist()
    banach.save(model, tmp_path / "model.banach")
    with pytest.raises(ModelError, match="no action for state 'wood'"):
        as_policy(banach.load(tmp_path / "model.banach", start="lane"), policy)


@pytest.mark.slow
def test_a_computed_model_stores_no_rows_to_find_them():
    def step(place, move):
        return max(place - move, 0), 1.0

    model = banach.from_step(6, [1, 2, 3], step, allowed=lambda s, a: a <= 2 or s > 4, start=2)
    for given in ({0: 1, 2: 2, 4: 1}, {0: 1, 1: 3, 2: 2, 3: "x", 4: 1}.__getitem__):
        policy = sure_policy(model, given)
        assert policy.unspecified.tolist() == [False, True, False, True, True, True]
        assert np.asarray(policy).tolist() == [1, None, 2, None, 1, None]
        values = banach.evaluate(model, given, Discounted(0.5)).values
        assert values == pytest.approx([2, np.nan, 2, np.nan, np.nan, np.nan], nan_ok=True)
    with pytest.raises(ModelError, match="action 3 in state 1, where it is not allowed"):
        sure_policy(model, {1: 3, 2: 1})
    with pytest.raises(ModelError, match="gives state 2 more than once"):
        sure_policy(model, {0: 1, 2: 2, "2": 1})
    table = sure_policy(model, pd.DataFrame({"state": [0, 2], "action": [1, 2]}))
    table.choices[:] = 0
    assert table[2] == 2
    assert "_stored" not in vars(model)


@pytest.mark.parametrize("names", [None, "abc", [1, 2, 3]])
def test_a_policy_learned_through_gymnasium_serves_the_model(names):
    moves, rewards = np.eye(3)[[[0, 1], [1, 2], [2, 0]]], [[0, 1], [2, 0], [0, 1]]
    labels = {"state_names": names, "action_names": names and names[:2]}
    model, goal = banach.from_arrays(moves, rewards, **labels), Discounted(0.5)
    run = banach.learn.q_learning(banach.to_gymnasium(model), goal, 2000, progress=False)
    assert banach.evaluate(model, run.policy, goal).values == pytest.approx([3, 4, 2.5])


def test_numbers_that_may_be_labels_or_positions_are_refused():
    model = banach.from_arrays(np.ones((2, 3, 2)) / 2, [1, 2], state_names=[1, 0])
    learned = banach.solve(banach.from_gymnasium(banach.to_gymnasium(model)), Discounted(0.5))
    with pytest.raises(ModelError, match="labels or their positions"):
        banach.evaluate(model, learned.policy, Discounted(0.5))
