import numpy as np
import pytest
from chain_cases import FORK, random_circulation, random_matrix, random_model

import banach
from banach import ModelError, chains
from banach.linalg import systems
from banach.models.policies.coerce import as_policy


@pytest.mark.parametrize("steps", [0, 1, 2, 7, 1001])
def test_distribution_is_a_power_of_the_matrix(steps):
    matrix = random_matrix(np.random.default_rng(steps), 7, 0.1)
    expected = np.linalg.matrix_power(matrix, steps)[3]
    np.testing.assert_allclose(chains.distribution(matrix, steps, 3), expected, atol=1e-13)


def test_astronomically_many_steps():
    assert chains.distribution(FORK, 10**30 + 1, 0).tolist() == [0, 0.25, 0.75, 0]
    slow = chains.distribution([[1, 1e-20], [3e-20, 1]], 10**19, 0)
    assert slow[1] == pytest.approx(0.25 * -np.expm1(-0.4), rel=1e-12)
    matrix, law = random_circulation(3500)
    assert np.abs(chains.distribution(matrix, 10**12, 0) - law).sum() < 1e-9


def test_occupancy_at_the_ends_of_the_range():
    assert chains.occupancy(FORK, 0, 0).tolist() == [1, 0, 0, 0]
    assert chains.occupancy(FORK, 1, {0: 1}).tolist() == [1, np.inf, np.inf, np.inf]
    assert chains.occupancy([[0.75, 0.25], [0, 1]], 1, 0)[0] == 4
    np.testing.assert_allclose(chains.occupancy(FORK, 0.5, 2, normalize=True), [0, 0, 2 / 3, 1 / 3])


def test_occupancy_by_iteration(monkeypatch):
    matrix, _ = random_circulation(1500)
    expected = chains.occupancy(matrix, 0.9999, 0, normalize=True)
    monkeypatch.setattr(systems, "plan_elimination", lambda *_: None)
    assert np.abs(chains.occupancy(matrix, 0.9999, 0, normalize=True) - expected).sum() < 1e-9


def plain_chain(model, chances):
    """The policy's matrix and rewards, with nothing in the rows of terminal states."""
    shares = np.zeros((len(model.states), len(model.pairs)))
    for pair, (state, action) in enumerate(model.pairs):
        shares[state, pair] = chances[state, action]
    return shares @ model.transitions, shares @ model.rewards


@pytest.mark.parametrize("seed", range(12))
def test_visits_times_rewards_are_the_policys_value(seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng, terminal=[2] * (seed % 2), minimize=seed % 3 == 0)
    policy = rng.dirichlet(np.ones(3), 6) if seed % 4 < 2 else np.eye(3)[rng.integers(3, size=6)]
    matrix, rewards = plain_chain(model, policy)
    value = pytest.approx(model.start @ np.linalg.solve(np.eye(6) - 0.9 * matrix, rewards))
    assert chains.pair_occupancy(model, policy, banach.Discounted(0.9)) @ model.rewards == value
    for pairs in (False, True):
        chain = chains.under(model, policy, pairs=pairs)
        assert chains.occupancy(chain, 0.9) @ chain.rewards == value
    total = sum(model.start @ np.linalg.matrix_power(matrix, k) @ rewards for k in range(5))
    assert (chains.marginals(model, policy, 5) @ model.rewards).sum() == pytest.approx(total)


def farm():
    def outcomes(state, action):
        yield (1, "rich", 0) if action == "invest" else (1, state, 3 if state == "rich" else 1)

    options = {"poor": ["harvest", "invest"], "rich": ["harvest"]}
    model = banach.from_function("poor", options.get, outcomes)
    rules = [as_policy(model, {"poor": act}) for act in ("harvest", "invest")]
    return model, banach.StagedPolicy(model, rules)


def test_a_staged_policy_is_followed_stage_by_stage():
    model, policy = farm()
    table = chains.marginals(model, policy)
    assert table.at(0, ("poor", "invest")) == table.at(1, ("rich", "harvest")) == 1
    assert (table @ model.rewards).sum() == 3
    episode = ["poor", "rich", "rich"], ["invest", "harvest"]
    assert chains.episode_log_probability(model, policy, *episode) == 0
    with pytest.raises(ModelError, match="covers 2 steps"):
        chains.marginals(model, policy, 3)
    with pytest.raises(ModelError, match=r"policy\.at"):
        chains.under(model, policy)


def test_a_chain_over_pairs_names_them():
    model = random_model(np.random.default_rng(0), size=3, actions=2, terminal=[1])
    chain = chains.under(model, 0, pairs=True)
    assert chain.states == [(0, 0), (0, 1), (2, 0), (2, 1), (1, None)]
    assert chain.start.tolist() == [0.5, 0, 0.5, 0, 0]


@pytest.mark.parametrize(
    "call",
    [
        lambda: chains.distribution(FORK, -1),
        lambda: chains.distribution(FORK, 1.5),
        lambda: chains.distribution(FORK, 1, start=9),
        lambda: chains.occupancy(FORK, 1.1),
        lambda: chains.occupancy(FORK, float("nan")),
        lambda: chains.stationary(farm()[0]),
        lambda: chains.marginals(farm()[0], "harvest"),
        lambda: chains.marginals(farm()[0], "harvest", 10**10),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(ModelError):
        call()
