import inspect
import math

import numpy as np
import pytest
from scipy import stats

import banach
from banach import Average, Discounted, FiniteHorizon, ModelError, Total, problems, solve


def value(model, objective):
    return solve(model, objective, tolerance=1e-8).start.value


def test_gridworld_matches_the_textbook_four_by_three_world():
    solution = solve(problems.gridworld(), Total())
    values = [solution.values[solution.model.states.index((2, column))] for column in range(4)]
    assert values == pytest.approx([0.705, 0.655, 0.611, 0.388], abs=5e-4)
    assert [solution.policy[2, column] for column in range(4)] == ["up", "left", "left", "left"]


@pytest.mark.parametrize(
    "layout",
    [
        "S#G/.X./...",
        ["S#G", ".X.", "..."],
        "\n    S#G\n    .X.\n    ...\n    ",
        "S#G \r\n.X.\r\n...",
    ],
)
def test_a_map_in_any_form_is_walked_round_its_walls_and_pits(layout):
    model = problems.gridworld(layout, slip=0, step_reward=-1, goal_reward=10, pit_reward=-50)
    assert value(model, FiniteHorizon(9)) == pytest.approx(10 - 6)


def test_a_random_goal_costs_the_mean_distance():
    model = problems.gridworld("S../.X.", slip=0, step_reward=-1, pit_reward=-9, random_goal=True)
    assert value(model, FiniteHorizon(9)) == pytest.approx(1 - (1 + 2 + 1 + 3) / 4)
    assert model.actions_at(((0, 2), (0, 2))) == []


@pytest.mark.parametrize(
    ("layout", "chase", "expected"),
    [
        ("Po.o#G", 0.5, -3 + 20 + 100),  # the ghost is walled in
        ("PGo", 0.5, -1 - 100),  # it is in the way
        ("o.P/##G", 1, -2 + 10 + 100),  # one step ahead is enough
        ("P.o/#G#", 0, -1 - 100),  # its only move is onto the one way through
    ],
)
def test_pacman_by_hand(layout, chase, expected):
    model = problems.pacman(layout, chase=chase)
    heading = "left" if layout[0] == "o" else "right"
    result = banach.evaluate(model, lambda state: heading, FiniteHorizon(9))
    assert result.start.value == pytest.approx(expected)


def test_the_ghost_mixes_chasing_and_wandering():
    model = problems.pacman("oP.G.", chase=0.5)
    waited = model.dynamics.rows.to_scipy(len(model.states)).toarray()
    row = waited[model.pair(model.states[0], "up")]
    assert {model.states[k][1]: row[k] for k in np.flatnonzero(row)} == {(0, 2): 0.75, (0, 4): 0.25}


def test_treatment_timing_matches_its_recursion():
    later, threshold = 12 * 0.7, 9
    for grade in range(8, -1, -1):
        severity = grade / 9
        alive = 1 - 0.3 * severity**2
        wait = alive * (1 - severity / 2 + 0.3 * later) / (1 - 0.7 * alive)
        treat = 12 * (1 - 0.1 * (1 + 2 * severity))
        later, threshold = max(wait, treat), grade if treat > wait else threshold
    solution = solve(problems.treatment_timing(), Total())
    assert solution.start.value == pytest.approx(later)
    assert 0 < threshold < 9
    assert [solution.policy[g] == "treat" for g in range(10)] == [g >= threshold for g in range(10)]


@pytest.mark.parametrize(
    ("win", "gain", "loss"), [(0.55, 0.2, 0.2), (0.5, 1.0, 0.5), (0.6, 0.5, 0.5)]
)
def test_without_costs_the_portfolio_is_kellys(win, gain, loss):
    kelly = win / loss - (1 - win) / gain
    growth = win * math.log(1 + kelly * gain) + (1 - win) * math.log(1 - kelly * loss)
    model = problems.portfolio(win=win, gain=gain, loss=loss, cost=0)
    solution = solve(model, Discounted(0.9))
    assert list(solution.policy.values()) == pytest.approx([kelly] * 51)
    assert solution.values == pytest.approx(10 * growth)


def test_with_costs_the_portfolio_is_left_alone_inside_a_band():
    policy = solve(problems.portfolio(), Discounted(0.99)).policy
    low, high = policy[0.0], policy[1.0]
    assert 0 < low < 0.5 < high < 1
    assert all(target == min(max(held, low), high) for held, target in policy.items())


def test_with_no_order_cost_inventory_is_a_newsvendor():
    shortage, surplus = 8 - 4, 0.5 + (1 - 0.95) * 4
    level = stats.poisson.ppf(shortage / (shortage + surplus), 4)
    policy = solve(problems.inventory(order_cost=0), Discounted(0.95)).policy
    assert dict(policy) == {stock: max(level - stock, 0) for stock in range(21)}


def test_machine_replacement_matches_the_best_renewal_cycle():
    # Replacing on reaching a level: each lower level lasts 1 / wear periods on average.
    best = min((25 + sum(range(level)) / 0.3) / (level / 0.3) for level in range(1, 10))
    assert value(problems.machine_replacement(), Average()) == pytest.approx(best)


def test_queue_control_matches_the_best_finite_queue():
    def profit_rate(room):
        shares = 0.9 ** np.arange(room + 1)
        shares /= shares.sum()
        return 20 * 0.9 * (1 - shares[-1]) - shares @ np.arange(room + 1)

    best = max(map(profit_rate, range(21)))
    assert value(problems.queue_control(), Average()) * 1.9 == pytest.approx(best)


def test_riverswim_pays_only_the_patient():
    shares = np.array([1, 3, 9, 27, 81, 81 * 0.3 / 0.7])
    assert value(problems.riverswim(), Average()) == pytest.approx(3000 * shares[-1] / shares.sum())
    assert value(problems.riverswim(), FiniteHorizon(5)) == pytest.approx(25)


def test_a_bandit_keeps_its_random_rewards():
    model = problems.bandit([0.3, 0.6])
    assert value(model, FiniteHorizon(10)) == pytest.approx(6)
    assert model.outcomes.rewards.tolist() == [1, 0, 1, 0]


def test_a_bayesian_bandit_sticks_with_a_winner():
    model = problems.bayesian_bandit(pulls=2)
    assert value(model, FiniteHorizon(5)) == pytest.approx(1 / 2 + (2 / 3 + 1 / 2) / 2)


def test_a_random_model_depends_on_its_seed_alone():
    first, again, other = (problems.random_mdp(states=30, seed=seed) for seed in (1, 1, 2))
    assert (len(first.states), len(first.pair_actions)) == (30, 120)
    assert np.diff(first.dynamics.rows.starts).max() == 5
    assert np.array_equal(first.dynamics.rows.weights, again.dynamics.rows.weights)
    assert not np.array_equal(first.dynamics.rewards, other.dynamics.rewards)


PARAMETERS = [
    (name, parameter)
    for name in problems.__all__
    for parameter in inspect.signature(getattr(problems, name)).parameters
]


@pytest.mark.parametrize("wrong", ["many", None, math.nan])
def test_every_parameter_is_checked_by_name(wrong):
    for name, parameter in PARAMETERS:
        with pytest.raises(ModelError, match=parameter):
            getattr(problems, name)(**{parameter: wrong})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: problems.gridworld(slip=1.5), "slip must be from 0 to 1"),
        (lambda: problems.gridworld("S.\n.?"), r"'\?' in row 1, column 1"),
        (lambda: problems.gridworld(["." * 50] * 50, random_goal=True), "more than 2,000,000"),
        (lambda: problems.pacman("P.G"), "at least one pip"),
        (lambda: problems.bandit([0.5, 2]), r"chances\[1\]"),
        (lambda: problems.bayesian_bandit(arms=9, pulls=99), "more than 2,000,000"),
        (lambda: problems.random_mdp(states=10**8), "at most 200,000,000"),
    ],
)
def test_impossible_problems_are_refused(build, message):
    with pytest.raises(ModelError, match=message):
        build()
