"""A frame holds the library's own numbers, whatever was asked before it."""

import math
from itertools import islice

import numpy as np
import orjson
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import banach
from banach import learn, textbook
from banach.lab.presets import PRESETS
from banach.lab.scene import LAYERS, MOST_STEPS, Grid, Method, Panel, Scene
from banach.lab.solved import SolvedMDP
from banach.lab.studio import ALGORITHMS, Studio

GRID = PRESETS["Four by three"]
MODEL = banach.problems.gridworld()
GOAL = banach.Discounted(0.9)
RANDOM = np.full((len(MODEL.states), 4), 0.25)
LEARNING = {"step_size": 0.3, "seed": 7, "episode_steps": 100}

# Costs, unequal sets of actions, more successors than a backup lists, and a state out of reach.
COSTS = banach.from_pairs(
    [0, 0, 1, 2, 3, 4, 5, 7],
    ["wait", "spread", "wait", "wait", "wait", "wait", "wait", "wait"],
    [np.eye(8)[0], [0, 0.1, 0.1, 0.1, 0.2, 0.2, 0.3, 0], *np.eye(8)[[2, 3, 4, 5, 6, 0]]],
    [1, 2, 3, 1, 4, 1, 5, 9],
    start=0,
    terminal=[6],
    minimize=True,
)


def show(algorithm, step, layer="values", *, studio=None, grid=GRID, discount=0.9, **settings):
    method = Method(algorithm, **{"step_size": 0.3, "exploration": 0.2, "seed": 7} | settings)
    scene = Scene(grid, discount, (Panel(method, step),), layer, 2, selected=0)
    frame = (studio or Studio()).frame(scene, patience=math.inf)
    assert "problem" not in frame, frame
    return frame["panels"][0]


@pytest.mark.slow
def test_an_optimal_policy_loses_nothing_in_a_model_that_is_solved_by_sweeps():
    model = banach.from_step(
        {"stock": range(4), "due": range(2)},
        actions=2,
        step=lambda s, a, d: ((min(max(s[0] - d, 0) + s[1], 3), a), s[0] + 9 * max(d - s[0], 0)),
        events=2,
        minimize=True,
    )
    solved = SolvedMDP(model, 0.95)
    assert solved.loss(solved.policy("optimal")) == 0 < solved.loss(solved.policy("random"))


def text(frame):
    return orjson.dumps(frame, option=orjson.OPT_SERIALIZE_NUMPY)


def test_a_corridor_by_hand():
    corridor = Grid(("S.G",), 0, -0.25)
    values = [
        show("value_iteration", k, grid=corridor, discount=0.5)["numbers"].tolist()
        for k in range(3)
    ]
    assert values == [[0, 0, 0], [-0.25, 0.75, 0], [0.125, 0.75, 0]]
    first = show("value_iteration", 1, grid=corridor, discount=0.5)
    assert first["error"] == pytest.approx(0.375 / math.sqrt(2))
    assert first["loss"] == pytest.approx(0.125 + 0.5)  # it walks into the wall for ever
    assert first["shares"].tolist() == [0, 0, 0, 0, 0, 1, 0, 0]  # no arrow where all tie
    last = show("value_iteration", MOST_STEPS, "occupancy", grid=corridor, discount=0.5)
    assert (last["step"], last["settled"], last["loss"]) == (2, True, 0)
    assert_allclose(last["numbers"], [1, 0.5, 0])


@pytest.mark.parametrize(
    ("algorithm", "steps"),
    [
        ("value_iteration", lambda: textbook.value_iteration(MODEL, GOAL)),
        ("policy_evaluation", lambda: textbook.iterative_evaluation(MODEL, RANDOM, GOAL)),
    ],
)
def test_sweeps_are_the_generators(algorithm, steps):
    for step in islice(steps(), 4):
        frame = show(algorithm, step.number)
        assert_array_equal(frame["numbers"], step.values)
        assert_array_equal(show(algorithm, step.number, "q")["numbers"], step.q.by_pair)
        assert frame["backup"]["result"] == step.values[MODEL.states.index((0, 0))]


def test_policy_iteration_shows_each_half_of_each_round():
    rounds = list(textbook.policy_iteration(MODEL, GOAL, RANDOM))
    for now, after in zip(rounds, [*rounds[1:], rounds[-1]], strict=True):
        evaluated, improved = (show("policy_iteration", 2 * now.number - k) for k in (1, 0))
        assert_array_equal(evaluated["numbers"], now.values)
        assert_array_equal(evaluated["shares"], now.policy.pair_probabilities())
        assert_array_equal(improved["shares"], after.policy.pair_probabilities())
        assert improved["changed"] == sum(
            now.policy[s] != after.policy[s] for s in MODEL.states if MODEL.actions_at(s)
        )
    assert (improved["settled"], improved["changed"]) == (True, 0)


@pytest.mark.parametrize("algorithm", ["q_learning", "sarsa"])
def test_control_and_its_scores_are_the_learners(algorithm):
    how = learn.EpsilonGreedy(0.2)
    run = getattr(learn, algorithm)(MODEL, GOAL, 777, exploration=how, **LEARNING)
    frame = show(algorithm, 777, "q")
    assert_array_equal(frame["numbers"], run.q.by_pair)
    assert frame["episodes"] == run.latest["episodes"]
    assert frame["error"] == pytest.approx(run.latest["value_error"], abs=1e-6)
    assert frame["loss"] == pytest.approx(run.latest["loss"], abs=1e-6)


@pytest.mark.parametrize("policy", ["random", "optimal"])
def test_td_is_scored_against_the_policy_that_it_follows(policy):
    followed = RANDOM if policy == "random" else banach.solve(MODEL, GOAL).policy
    run, frame = learn.td(MODEL, followed, GOAL, 500, **LEARNING), show("td", 500, policy=policy)
    assert_array_equal(frame["numbers"], run.values)
    assert frame["error"] == pytest.approx(run.latest["value_error"], abs=1e-6)
    assert frame["true_start"] == pytest.approx(run.exact, abs=1e-6)


def test_reinforce_shows_the_exact_values_of_the_learners_policy():
    run = learn.reinforce(MODEL, GOAL, 400, lanes=1, entropy=0.2, **LEARNING)
    logits = run.agent.parameters[: RANDOM.size].reshape(RANDOM.shape)
    exact, frame = learn.policy_gradient(MODEL, GOAL, logits), show("reinforce", 400)
    assert np.ptp(frame["shares"]) > 0.3
    assert_allclose(frame["shares"], exact.policy.pair_probabilities(), rtol=1e-6)
    assert frame["start"] == pytest.approx(exact.value, abs=1e-6)


@pytest.mark.parametrize("algorithm", ["td", "q_learning", "sarsa"])
@pytest.mark.parametrize("model", [None, COSTS, banach.problems.riverswim()])
def test_every_update_shown_adds_up(algorithm, model):
    studio, grid = Studio(model), None if model else GRID
    for step in range(12, 121, 12):  # past an ending, or a time limit
        moves = show(algorithm, step, studio=studio, grid=grid)["moves"]
        assert len(moves) == 12
        for move in moves:
            before, ahead, after = move["update"].values()
            assert after == pytest.approx(before + 0.3 * (move["reward"] + 0.9 * ahead - before))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_backup_adds_up_in_the_models_own_sign(algorithm):
    backup = show(algorithm, 3, studio=Studio(COSTS), grid=None)["backup"]
    wait, spread = rows = backup["rows"]
    assert (wait["reward"], spread["reward"], spread["others"]) == (1, 2, 2)
    for row in rows:
        ahead = sum(term["chance"] * term["value"] for term in row["terms"]) + row["rest"]
        assert row["q"] == pytest.approx(row["reward"] + 0.9 * ahead)
    mean, best = sum(row["share"] * row["q"] for row in rows), min(row["q"] for row in rows)
    assert backup["result"] == pytest.approx(mean if backup["averaged"] else best)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.slow
def test_rewinding_gives_the_frame_of_a_fresh_run(algorithm):
    studio = Studio()
    far = {"reinforce": 1100, "value_iteration": 9, "policy_iteration": 3}.get(algorithm, 70_000)
    for step in (far, far - 1, 2, 0, 1, far - 2):
        wound, fresh = show(algorithm, step, studio=studio), show(algorithm, step)
        assert dict(wound["curve"]).items() <= dict(fresh["curve"]).items()
        unknown = dict.fromkeys(("curve", "limit"))
        assert text(wound | unknown) == text(fresh | unknown)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.slow
def test_with_no_time_a_panel_is_behind_and_still_gets_there(algorithm):
    method = Method(algorithm, step_size=0.3, exploration=0.2, seed=7)
    studio, scene = Studio(), Scene(GRID, 0.9, (Panel(method, 40),))
    frames = [studio.frame(scene, patience=0)["panels"][0] for _ in range(40)]
    assert (frames[0]["behind"], frames[-1]["behind"]) == (True, False)
    assert_array_equal(frames[-1]["numbers"], show(algorithm, 40)["numbers"])


def test_the_layers_are_the_analyses():
    best = banach.solve(MODEL, GOAL)
    visits = banach.chains.occupancy(banach.chains.under(MODEL, best.policy), GOAL)
    live = ~MODEL.dynamics.terminal()
    assert_allclose(show("value_iteration", MOST_STEPS, "occupancy")["numbers"], visits * live)
    bits = banach.information.empowerment(MODEL, 2)
    assert_allclose(show("td", 0, "empowerment")["numbers"], bits, atol=0.004)
    assert_allclose(show("q_learning", 0, "error")["numbers"], np.abs(best.values), atol=1e-6)


@pytest.mark.parametrize(
    ("grid", "discount"),
    [(Grid(("S",), 1, 0), 0.999), (Grid(("..", "#G"), 0, 0), 0), (Grid(("S#G",), 0.5, -1), 0.5)],
)
def test_odd_worlds_have_finite_frames(grid, discount):
    studio = Studio()
    for algorithm in ALGORITHMS:
        for layer in LAYERS:
            frame = show(algorithm, 30, layer, studio=studio, grid=grid, discount=discount)
            assert np.isfinite([*frame["numbers"], frame["error"], frame["loss"] or 0]).all()


def test_a_scene_that_cannot_be_drawn_says_why():
    panels = (Panel(Method("td"), 1),)
    walled = Scene(Grid(("#G",), 0, 0), 0.9, panels)
    assert "nowhere to stand" in Studio().frame(walled)["problem"]
    assert "has a grid if" in Studio(COSTS).frame(walled)["problem"]
    assert "has a grid if" in Studio().frame(Scene(None, 0.9, panels))["problem"]


def test_a_graphs_flows_are_the_policys_chain():
    studio = Studio(COSTS)
    flows = show("policy_evaluation", 1, studio=studio, grid=None)["flows"]
    edges = dict(zip(map(tuple, studio.setup()["graph"]["edges"].tolist()), flows, strict=True))
    assert (edges[0, 0], edges[0, 6], edges[7, 0]) == pytest.approx((0.5, 0.15, 1))
