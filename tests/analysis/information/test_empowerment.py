import math
from itertools import product

import numpy as np
import pytest
from chain_cases import random_model
from scipy import stats
from scipy.special import rel_entr

import banach
from banach import ModelError, information


def channel(rows):
    """A model whose state 0 has these rows as actions, and leads only to terminal states."""
    rows = np.pad(np.asarray(rows, float), ((0, 0), (1, 0)))
    zeros = np.zeros(len(rows), int)
    return banach.from_pairs(zeros, range(len(rows)), rows, zeros, terminal=lambda s: s > 0)


def plain_bounds(rows):
    """Bounds on the capacity from the textbook iteration."""
    shares = np.full(len(rows), 1 / len(rows))
    for _ in range(1000):
        divergences = rel_entr(rows, shares @ rows).sum(axis=1)
        lower, shares = shares @ divergences, shares * np.exp(divergences) + 1e-200
        shares /= shares.sum()
    return lower / math.log(2), divergences.max() / math.log(2)


def test_a_sure_action_and_a_coin():
    model = channel([[1, 0], [0.5, 0.5]])
    uniform = {0: {0: 0.5, 1: 0.5}}
    assert information.action_information(model, uniform)[0] == pytest.approx(0.311278, abs=1e-6)
    np.testing.assert_allclose(information.empowerment(model), [0.321928, 0, 0], atol=1e-6)
    assert information.empowerment(model, 5, tolerance=1e-12)[0] == pytest.approx(
        math.log2(1.25), abs=1e-12
    )


@pytest.mark.parametrize(
    ("rows", "bits"),
    [
        ([[0.9, 0.1], [0.1, 0.9]], 1 - stats.entropy([0.9, 0.1], base=2)),
        ([[0.7, 0.3, 0], [0, 0.3, 0.7]], 0.7),
        ([[1, 0], [0, 1], [0.5, 0.5], [1, 0], [1 - 1e-6, 1e-6], [1, 1e-300]], 1),
        ([[0.3, 0.7], [0.3, 0.7]], 0),
        ([[1, 0], [1 - 1e-4, 1e-4]], math.log2(1 + 1e-4 * (1 - 1e-4) ** (1e4 - 1))),
        (np.eye(300), math.log2(300)),
    ],
)
def test_closed_forms(rows, bits):
    assert -1e-12 < bits - information.empowerment(channel(rows))[0] <= 1e-6


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_against_enumerating_every_sequence(steps):
    model = random_model(np.random.default_rng(steps), size=5, terminal=[4])
    moves = np.concatenate([model.transitions.toarray().reshape(4, 3, 5), [[np.eye(5)[4]] * 3]])
    plans = product(moves.transpose(1, 0, 2), repeat=steps)
    ends = np.array([np.linalg.multi_dot([np.eye(5), *plan]) for plan in plans])
    for state, bits in enumerate(information.empowerment(model, steps)):
        lower, upper = plain_bounds(ends[:, state])
        assert lower - 1e-6 <= bits <= upper + 1e-12


def corridor():
    def actions(state):
        return [step for step in (-1, 1) if 0 <= state + step < 50]

    return banach.from_function(0, actions, lambda state, step: [(1, state + step, 0)])


def test_a_deterministic_world_counts_the_states_within_reach():
    found = information.empowerment(corridor(), 12, states=[0, 25])
    assert found.to_dict() == pytest.approx({0: math.log2(7), 25: math.log2(13)}, abs=1e-6)


@pytest.mark.parametrize(("steps", "message"), [(40, "too many"), (10**9, "limited"), (0, "steps")])
def test_too_many_steps_are_refused(steps, message):
    with pytest.raises(ModelError, match=message):
        information.empowerment(corridor(), steps)
