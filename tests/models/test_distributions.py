"""The promises of `Dynamics`, against exact arithmetic."""

from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import banach
from banach.models.build import distributions
from banach.models.policies.coerce import as_policy
from banach.models.policies.induced import induced

U = Fraction(1, 2**53)


def random_outcomes(random, n_states):
    """Repeats, zeros, tiny weights, sums a little off 1, and rewards that cancel."""
    size = int(random.choice([1, 2, 5, 40]))
    weights = random.random(size) ** random.choice([1, 30]) * (random.random(size) < 0.8)
    weights[0] += 1e-3
    weights *= (1 + random.choice([0, 9e-6, -9e-6])) / weights.sum()
    rewards = random.normal(size=size) * 10.0 ** random.integers(-8, 8, size)
    if random.random() < 0.3:
        rewards[:] = 0.1
    successors = random.integers(n_states, size=size)
    return list(zip(weights.tolist(), successors.tolist(), rewards.tolist(), strict=True))


def exact(outcomes):
    total = sum(Fraction(p) for p, _, _ in outcomes)
    return [(Fraction(p) / total, successor, Fraction(r)) for p, successor, r in outcomes if p]


def assert_promises(dynamics, pair, outcomes, sign):
    chances = defaultdict(Fraction)
    for p, successor, _ in outcomes:
        chances[successor] += p
    starts, columns, weights = dynamics.rows
    span = slice(starts[pair], starts[pair + 1])
    assert columns[span].tolist() == sorted(chances)
    for column, weight in zip(columns[span].tolist(), weights[span].tolist(), strict=True):
        assert abs(Fraction(weight) - chances[column]) <= 16 * U * chances[column]
    mean, size = sum(p * r for p, _, r in outcomes), sum(p * abs(r) for p, _, r in outcomes)
    assert abs(Fraction(sign * dynamics.rewards[pair]) - mean) <= 16 * U * size
    assert abs(Fraction(dynamics.sizes()[pair]) - size) <= 16 * U * size


@pytest.mark.parametrize("seed", range(20))
def test_models_and_their_policies_keep_the_promises(seed, monkeypatch):
    monkeypatch.setattr(distributions, "_BATCH", 50)
    random, n = np.random.default_rng(seed), 6
    table = {(s, a): random_outcomes(random, n) for s in range(n - 1) for a in range(3)}
    model = banach.from_function(
        dict.fromkeys(range(n), 1 / n),
        range(3),
        lambda s, a: table[s, a],
        terminal=[n - 1],
        minimize=seed % 2 == 1,
    )
    for pair, key in enumerate(model.pairs):
        assert_promises(model.dynamics, pair, exact(table[key]), model.sign)
        if len({r for _, _, r in table[key]}) == 1:
            assert model.rewards[pair] == table[key][0][2]

    shares = random.dirichlet(np.ones(3), n) * (1 + 5e-6)
    mixed, pure = induced(as_policy(model, shares)), induced(as_policy(model, [2] * n))
    assert mixed.first_pair.tolist() == pure.first_pair.tolist() == [0, 1, 2, 3, 4, 5, 5]
    for s in range(n - 1):
        row = [Fraction(share) for share in shares[s].tolist()]
        blend = [(row[a] / sum(row) * p, t, r) for a in range(3) for p, t, r in exact(table[s, a])]
        assert_promises(mixed, s, blend, model.sign)
        assert_promises(pure, s, exact(table[s, 2]), model.sign)


@pytest.mark.parametrize("layout", ["csr", "coo"])
def test_accuracy_does_not_fall_with_the_length_of_a_row(layout):
    n = 2_000_000  # a plain sum of these is off by thousands of u
    weights = np.append(np.full(n, 0.7 / n), [0.300004, 1.0])
    columns = np.append(np.zeros(n, int), [1, 1])
    matrix = sparse.csr_array((weights, columns, [0, n + 1, n + 2]), shape=(2, 2))
    model = banach.from_pairs([0, 1], [0, 0], matrix.asformat(layout), [0, 0])
    truth = n * Fraction(0.7 / n) / (n * Fraction(0.7 / n) + Fraction(0.300004))
    assert abs(Fraction(model.transitions[0, 0]) - truth) <= 3 * U * truth


def test_users_see_their_own_numbers():
    rows = [[0.7, 0.2, 0.1], [1.0, 5e-324, 0], [1 / 3] * 3]
    model = banach.from_pairs(range(3), [0] * 3, rows, [0.1, 0.2, 0.3])
    assert model.transitions.toarray().tolist() == rows
    assert model.transitions.nnz == 8
    assert model.outcomes is None
    assert model.dynamics.reward_sizes is None


def test_a_fair_bet_keeps_its_size_and_shares_its_rows():
    model = banach.from_arrays([[[0.3, 0.7]], [[0, 1]]], [[[7, -3]], [[0, 0]]])
    assert model.dynamics.reward_sizes[0] == pytest.approx(4.2)
    assert model.outcomes.rewards.tolist() == [7, -3, 0]
    assert model.outcomes.rows.weights is model.dynamics.rows.weights


def test_a_mix_keeps_an_outcome_whose_chance_underflows():
    model = banach.from_arrays([[[1, 1e-200], [1, 0]], [[0, 1]] * 2], np.zeros(2), "sas")
    dynamics = induced(as_policy(model, [[1e-200, 1], [1, 0]]))
    assert dynamics.rows.columns.tolist() == [0, 1, 1]
    assert (dynamics.rows.weights > 0).all()


def test_long_shuffled_rows_are_sorted_with_their_rewards():
    order = np.random.default_rng(0).permutation(3000).tolist()
    model = banach.from_function(
        0, lambda s: "x" * (s == 0), lambda s, a: [(1 / 3000, t, 2 * t) for t in order]
    )
    assert model.outcomes.rows.columns.tolist() == list(range(3000))
    assert model.outcomes.rewards.tolist() == list(range(0, 6000, 2))
