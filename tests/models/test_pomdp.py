import pickle

import numpy as np
import pytest
from scipy import sparse

import banach
from banach import POMDP, ModelError
from banach.problems import rock_sample, tiger


@pytest.fixture(scope="module")
def door():
    """Pushing opens the door with chance 1/2, and nothing shuts it."""
    moves = [[[1, 0], [0, 1]], [[0.5, 0.5], [0, 1]]]
    names = {"state_names": ["shut", "open"], "action_names": ["wait", "push"]}
    return banach.from_arrays(moves, [0, 1], "ass", start="shut", **names)


def test_bayes_rule():
    model, left = tiger(), ("listen", "hear-left")
    beliefs = model.filter([left, left, ("open-right", "hear-left")])
    assert beliefs[:, 0] == pytest.approx([0.5, 0.85, 0.85**2 / (0.85**2 + 0.15**2), 0.5])
    assert model.update({"tiger-left": 0.15, "tiger-right": 0.85}, *left) == pytest.approx(
        [0.5] * 2
    )
    assert model.observation_probabilities("tiger-right", "listen") == pytest.approx([0.15, 0.85])


def test_an_impossible_observation_is_named(door):
    model = POMDP(door, np.eye(2), observation_names=["dark", "light"])
    words = r"step 2 .*'light' is impossible after action 'wait' from the belief \{'shut': 1\}"
    with pytest.raises(ModelError, match=words):
        model.filter([("push", "dark"), ("wait", "light")])
    with pytest.raises(ModelError, match="Did you mean 'light'"):
        model.update("shut", "push", "ligt")
    with pytest.raises(ModelError, match=r"the belief sum to 0\.7"):
        model.update([0.5, 0.2], "push", "dark")


def test_every_form_gives_the_same_model(door):
    matrix = np.array([[0.75, 0.25], [0.0, 1.0]])
    forms = [
        matrix,
        [matrix, matrix],
        [sparse.csr_array(matrix)] * 2,
        sparse.coo_array(matrix),
        lambda _, state: {0: 0.75, 1: 0.25} if state == "shut" else {1: 1},
        lambda _, state: [(0.125, 1), (0.75, 0), (0.125, 1)] if state == "shut" else [(1, 1)],
    ]
    for form in forms:
        model = pickle.loads(pickle.dumps(POMDP(door, form)))
        assert model.update("shut", "push", 1) == pytest.approx([0.2, 0.8])


def test_rewards_that_depend_on_the_observation():
    hidden = banach.from_arrays([[[1.0]]], [0.0])
    model = POMDP(hidden, [[0.25, 0.75]], rewards=lambda s, a, t, o: 8 * (o == 0), discount=0.5)
    assert banach.solve(model).start.value == pytest.approx(4)
    log = banach.simulate(model, episodes=50, episode_steps=2)
    assert log["reward"].equals(8.0 * (log["observation"] == 0))


@pytest.mark.parametrize(
    ("observe", "message"),
    [
        ([[0.5, 0.4], [0, 1]], "action 'wait' leads to state 'shut' sum to 0.9"),
        ([[1.5, -0.5], [0, 1]], "negative"),
        (np.ones((3, 2, 1)), r"shape \(3, 2, 1\)"),
        (lambda a, s: "dark", r"observe\('wait', 'shut'\) must give"),
        (lambda a, s: [("dark", 1.0)], "must give"),
        (lambda a, s: [], "sum to 0"),
    ],
)
def test_faulty_observations(door, observe, message):
    with pytest.raises(ModelError, match=message):
        POMDP(door, observe)


def test_every_state_must_allow_every_action():
    hidden = banach.from_function(0, lambda s: ["a", "b"][: 2 - s], lambda s, a: [(1, 1, 0)])
    with pytest.raises(ModelError, match="State 1 does not allow action 'b'"):
        POMDP(hidden, [[1.0], [1.0]])


def test_the_standard_rock_sample():
    model = rock_sample()
    assert (len(model.states), len(model.actions), model.discount) == (12_545, 13, 0.95)
    good = model.observation_probabilities((0, 3, "GBBBBBBB"), "check-0")[0]
    assert good == pytest.approx((1 + 2 ** (-np.hypot(2, 3) / 20)) / 2)
    cases = {
        ((2, 0, "GBBBBBBG"), "sample"): ((2, 0, "BBBBBBBG"), 10),
        ((2, 0, "BBBBBBBG"), "sample"): ((2, 0, "BBBBBBBG"), -10),
        ((0, 0, "GBBBBBBG"), "sample"): ("end", -100),
        ((0, 0, "GBBBBBBG"), "west"): ("end", -100),
        ((6, 0, "GBBBBBBG"), "east"): ("end", 10),
        ((6, 0, "GBBBBBBG"), "north"): ((6, 1, "GBBBBBBG"), 0),
    }
    for (state, action), (to, reward) in cases.items():
        assert model.states[model.update(state, action, "good").argmax()] == to
        assert model.mdp.rewards[model.mdp.pair(state, action)] == reward
