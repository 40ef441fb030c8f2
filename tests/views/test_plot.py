import warnings
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgba
from matplotlib.quiver import Quiver

import banach
from banach import plot
from banach.analysis.chains.shares import visits
from banach.cli import run
from banach.views.plot import style
from banach.views.sheets import endings

D = banach.Discounted(0.9)
ODD = ["$5 to $10", r"$\nosuch{$", "_hidden"]


@pytest.fixture(autouse=True)
def _closing_figures():
    yield
    pyplot.close("all")


def ring(labels):
    after = dict(zip(labels, [*labels[1:], labels[0]], strict=True))
    return banach.from_function(labels[0], lambda s: [s], lambda s, _: [(1, after[s], 1)])


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_the_textbook_grid_has_its_values_and_arrows():
    before = dict(matplotlib.rcParams)
    ax = plot.values(banach.solve(banach.problems.gridworld(), banach.Total()))
    written = {text.get_text(): np.round(text.get_position()).tolist() for text in ax.texts}
    assert (written["0.705"], written["0.918"], written["0.388"]) == ([0, 2], [2, 0], [3, 2])
    [arrows] = [x for x in ax.collections if isinstance(x, Quiver)]
    ways = dict(
        zip(map(tuple, arrows.XY.round()), np.sign([arrows.U, arrows.V]).T.tolist(), strict=True)
    )
    assert (len(ways), ways[0, 2], ways[0, 0], ways[3, 2]) == (9, [0, -1], [1, 0], [-1, 0])
    assert dict(matplotlib.rcParams) | {"backend": ""} == before | {"backend": ""}


def test_a_tie_under_the_total_still_shows_the_way_to_the_goal():
    corridor = banach.problems.gridworld("S.G", slip=0, step_reward=0)
    ax = plot.values(banach.solve(corridor, banach.Total()))
    [arrows] = [x for x in ax.collections if isinstance(x, Quiver)]
    assert np.sign(arrows.U).tolist() == [1, 1]


def test_a_map_has_each_states_action_in_its_legend_colour():
    states = [(a, b, c) for a in range(4) for b in range(3) for c in "xy"]
    model = banach.from_function(
        dict.fromkeys(states, 1 / 24),
        lambda _: ["buy", "wait"],
        lambda s, action: [(1, s, (action == "buy") == (s[0] < s[1] or s[2] == "y"))],
    )
    solution = banach.solve(model, D)
    ax = plot.policy_map(solution, 0, 1, where={2: "x"})
    legend = ax.get_legend()
    key = {
        t.get_text(): h.get_facecolor()
        for t, h in zip(legend.texts, legend.legend_handles, strict=True)
    }
    image = ax.images[0].get_array()
    for a, b, _ in states:
        assert np.allclose(image[2 - b, a], to_rgba(key["buy" if a < b else "wait"]), atol=0.01)
    assert len(plot.policy_map(solution, 0, 1).collections[-1].get_offsets()) == 9  # the mixed
    with pytest.raises(banach.ModelError, match="no state variable 'stock'"):
        plot.policy_map(solution, "stock")


@pytest.mark.parametrize("draw", [plot.graph, plot.stationary, plot.policy_map])
def test_labels_stay_text_on_the_users_own_axes(draw, tmp_path):
    ax = pyplot.subplots()[1]
    assert draw(banach.solve(ring(ODD), D), ax=ax) is ax
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(tmp_path / "plot.svg")
    assert set(ODD) <= set(ET.parse(tmp_path / "plot.svg").getroot().itertext())


def test_bounds_hold_the_optimum_and_close():
    ax = plot.bounds(banach.problems.riverswim(), D)
    lower, upper, optimum = (np.asarray(line.get_ydata()) for line in ax.lines)
    assert (lower <= optimum[0] + 1e-9).all()
    assert (upper >= optimum[0] - 1e-9).all()
    assert upper[-1] - lower[-1] < 2e-6 * optimum[0] < upper[0] - lower[0]


@pytest.mark.parametrize("discount", [1, 0.9])
@pytest.mark.parametrize("name", ["machine_replacement", "gridworld"])
def test_bounds_under_a_horizon_hold_at_every_step_and_meet(name, discount):
    model = getattr(banach.problems, name)()
    best = banach.solve(model, banach.FiniteHorizon(12, discount=discount, final_values=3.0))
    lower, upper = (line.get_ydata()[1:] for line in plot.bounds(best).lines[:2])
    assert lower.max() - 1e-9 <= best.start.value <= upper.min() + 1e-9
    assert (len(lower), lower[-1] == upper[-1], lower[0] < upper[0]) == (12, True, True)
    with pytest.raises(banach.ModelError, match="a step proves nothing"):
        plot.bounds(model, banach.Total())


@pytest.mark.parametrize(
    ("step", "ends", "pits"),
    [
        (-1, [-1], [False]),  # a shortest path
        (0, [1, 0], [False, True]),  # FrozenLake's goal and hole
        (-0.04, [0.96, -1.04], [False, True]),
        (-0.04, [-1.04], [True]),
        (0, [1, 10], [False, False]),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_goal_is_told_from_a_pit(step, ends, pits, sign):
    exits, paid = range(len(ends)), dict(enumerate(ends)) | {"hall": step}
    model = banach.from_function(
        "hall", list(paid), lambda _, a: [(1, a, sign * paid[a])], terminal=exits, minimize=sign < 0
    )
    assert [endings(model)[1][model.states.index(k)] for k in exits] == pits


def test_a_terminal_state_does_not_dilute_the_mean_of_its_cell():
    states = [(a, b, c) for a in range(3) for b in range(3) for c in range(2)]
    model = banach.from_function(
        dict.fromkeys(states, 1 / 18),
        ["stay"],
        lambda s, _: [(1, s, 1)],
        terminal=[(0, 0, 1), (2, 2, 0)],
    )
    assert set(texts(plot.values(banach.solve(model, D)))) == {
        "10",
        "Each cell is a mean over its states.",
    }


def test_a_picture_explains_its_dots_and_its_gaps():
    ways = {"left": -1, "right": 1, "dig": 0}
    field = banach.from_function(
        (0, 0), list(ways), lambda s, a: [(1, (0, (s[1] + ways[a]) % 5), (s[1], a) == (2, "dig"))]
    )
    assert "At a dot, the action is dig." in texts(plot.values(banach.solve(field, D)))
    line = plot.by_state(ring(range(5)), [1, 2, np.inf, 4, 5])
    assert texts(line) == ["Infinite in 1 state, off the scale."]


def test_a_script_that_the_usual_font_lacks_takes_one_that_has_it(monkeypatch, tmp_path):
    monkeypatch.setattr(style, "_FALLBACKS", ("No such font", "STIXGeneral"))  # Matplotlib's own
    with warnings.catch_warnings(action="error"):
        for ax in (None, pyplot.subplots()[1]):
            plot.policy_map(banach.solve(ring(["の", "b"]), D), ax=ax).figure.savefig(
                tmp_path / "a"
            )


def test_a_pomdp_is_sent_to_the_plots_that_suit_it():
    solution = banach.solve(banach.problems.tiger(), D)
    for draw in (plot.values, plot.graph, plot.occupancy, plot.stationary, plot.policy_map):
        with pytest.raises(banach.ModelError, match="alpha_vectors"):
            draw(solution)


def test_curves_to_draw_are_finer_and_leave_the_table_alone():
    def table(**more):
        found = banach.learn.compare(banach.problems.gridworld(), D, "sarsa", 1003, runs=2, **more)
        return found.drop(columns="seconds")

    curves = {}
    assert table(on_run=curves.__setitem__).equals(table())
    assert len(plot.learning(curves).lines[0].get_xdata()) == 52


def test_a_learning_curve_of_costs_comes_down_to_the_optimum():
    learned = banach.learn.q_learning(banach.problems.machine_replacement(), D, steps=500, runs=3)
    ax = plot.learning(learned)
    curve, optimum = (line.get_ydata() for line in ax.lines)
    assert np.allclose(curve, learned.exact + learned.history["loss"])
    assert (optimum[0], len(ax.collections)) == (learned.exact, 1)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].min() >= learned.exact
    own = plot.occupancy(banach.evaluate(learned.policy.model, learned.policy, D))
    assert plot.occupancy(learned).dataLim.bounds == own.dataLim.bounds
    assert np.array_equal(plot.regret(learned).lines[0].get_ydata(), learned.history["regret"])


def test_amounts_are_the_closed_forms():
    cycle = banach.solve(ring(["a", "b"]), banach.Discounted(0.5))
    assert np.allclose([bar.get_width() for bar in plot.occupancy(cycle).patches], [2 / 3, 1 / 3])
    assert np.allclose(visits(cycle.model, cycle.policy, banach.FiniteHorizon(3)).weights, [2, 1])
    assert texts(plot.stationary([[0.9, 0.1], [0.3, 0.7]])) == ["75%", "25%"]
    room = banach.problems.gridworld(".../.../...", slip=0)
    assert sorted(texts(plot.empowerment(room))) == ["1.58"] * 4 + ["2"] * 5


def test_alpha_vectors_have_the_policys_value_as_their_envelope():
    solution = banach.solve(banach.problems.tiger(), D)
    ax = plot.alpha_vectors(solution)
    ends = np.array([line.get_ydata() for line in ax.lines if len(line.get_xdata()) == 2])
    assert ends.mean(axis=1).max() == pytest.approx(solution.policy.value())
    assert len(ax.get_legend().texts) == 3


def test_a_graph_that_could_not_be_read_is_refused():
    with pytest.raises(banach.ModelError, match="up to 40 states"):
        plot.graph(ring(range(41)))


@pytest.mark.parametrize(
    "command",
    [
        "solve machine_replacement --horizon 5",
        "analyze riverswim --average",
        "learn riverswim --discount 0.9 --steps 100",
        "compare riverswim --discount 0.9 --steps 100 --runs 2",
        "simulate riverswim --steps 9",
    ],
)
def test_a_command_draws_its_result(command, tmp_path, capsys):
    assert run([*command.split(), "--plot", str(tmp_path / "plot.bmp")]) == 2
    assert not capsys.readouterr().out
    assert run([*command.split(), "--plot", str(tmp_path / "plot.svg")]) == 0
    assert ET.parse(tmp_path / "plot.svg").getroot().tag.endswith("svg")


def test_states_that_a_policy_leaves_out_are_not_drawn_as_endings():
    model = banach.problems.gridworld("S.G/...", slip=0)
    own = banach.evaluate(model, {(0, 0): "right", (0, 1): "right"}, D)
    assert [x.get_text() for x in plot.values(own).texts].count("end\n0.96") == 1
    assert sum(x.get_text() in ("+", "no action") for x in plot.values(own).texts) == 0
    assert [x.get_text() for x in plot.graph(own).texts].count("no action") == 3
    assert plot.policy_map(own).get_legend().texts[-1].get_text() == "(terminal) or (no action)"
    assert "0.824" in [x.get_text() for x in plot.by_state(own, own.values).texts]
