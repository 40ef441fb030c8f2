import pytest

import banach
from banach import ModelError, chains, information

TIGER = banach.problems.tiger()
RIVER = banach.problems.riverswim(length=2)


@pytest.mark.parametrize(
    "analyse",
    [
        banach.MarkovChain,
        chains.stationary,
        information.entropy_rate,
        information.empowerment,
        lambda model: chains.under(model, "listen"),
        lambda model: chains.marginals(model, "listen", 2),
        lambda model: information.policy_entropy(model, "listen"),
    ],
)
def test_an_analysis_of_a_pomdp_points_to_its_mdp(analyse):
    with pytest.raises(ModelError, match=r"[.`]mdp"):
        analyse(TIGER)


def test_a_solution_in_place_of_its_policy():
    solution = banach.solve(RIVER, banach.Discounted(0.5))
    with pytest.raises(ModelError, match="Pass its `policy`"):
        chains.under(RIVER, solution)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: banach.MarkovChain([[1]], 1), "names must be a list"),
        (lambda: banach.from_table(RIVER.to_frame(), columns=["state"]), "must map our names"),
        (lambda: chains.episode_log_probability(RIVER, "left", [0], 1), "must be a sequence"),
    ],
)
def test_an_argument_of_the_wrong_shape(call, words):
    with pytest.raises(ModelError, match=words):
        call()


@pytest.mark.parametrize(
    ("policy", "objective", "table"),
    [
        ("left", banach.Discounted(0.5), {"state": [0, 1], "action": ["left", "left"]}),
        (
            [[0.25, 0.75], [1, 0]],
            banach.Discounted(0.5),
            {
                "state": [0, 0, 1],
                "action": ["left", "right", "left"],
                "probability": [0.25, 0.75, 1],
            },
        ),
        (
            None,
            banach.FiniteHorizon(2),
            {
                "steps_left": [2, 2, 1, 1],
                "state": [0, 1, 0, 1],
                "action": ["right", "right", "left", "right"],
            },
        ),
    ],
)
def test_a_policy_as_a_frame(policy, objective, table):
    found = (
        banach.solve(RIVER, objective)
        if policy is None
        else banach.evaluate(RIVER, policy, objective)
    )
    frame = found.policy.to_frame()
    assert frame.to_dict("list") == table
    assert banach.evaluate(RIVER, frame, objective).values == pytest.approx(found.values)


def test_a_pomdp_as_a_frame():
    assert TIGER.to_frame().iloc[1].tolist() == [
        *("tiger-left", "listen", "tiger-left", "hear-right"),
        *(pytest.approx(0.15), -1),
    ]
    bet = banach.from_function(0, ["bet"], lambda *_: [(0.5, 0, 2), (0.5, 0, 4)], minimize=True)
    frame = banach.POMDP(bet, [[0.25, 0.75]]).to_frame()
    assert frame["probability"].tolist() == [0.125, 0.375] * 2
    assert frame["cost"].tolist() == [2, 2, 4, 4]
    frame = banach.POMDP(bet, [[0.25, 0.75]], rewards=lambda *case: 7 + case[3]).to_frame()
    assert frame[["observation", "probability", "cost"]].values.tolist() == [
        [0, 0.25, 7],
        [1, 0.75, 8],
    ]
