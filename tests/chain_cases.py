"""Chains with known answers."""

from fractions import Fraction

import numpy as np
from scipy import sparse

import banach

FORK = [[0, 0.25, 0.75, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]


def with_stays(moves):
    moves = sparse.csr_array(moves)
    return moves + sparse.diags_array(1 - moves.sum(axis=1))


def birth_death(up, down):
    return with_stays(sparse.diags_array([up, down], offsets=[1, -1]))


def birth_death_law(up, down):
    weights = [Fraction(1)]
    for rise, fall in zip(up, down, strict=True):
        weights.append(weights[-1] * Fraction(rise) / Fraction(fall))
    total = sum(weights)
    return np.array([float(weight / total) for weight in weights])


def two_wells(half, ratio):
    """Rates of a birth-death chain that drifts outwards from its middle."""
    low, high = 0.5 / ratio, 0.5
    return np.r_[[low] * half, [0.125], [high] * half], np.r_[[high] * half, [0.375], [low] * half]


def circulating(cycles, law):
    """A chain with this stationary law: equal flow goes round each row of `cycles`."""
    flows = np.repeat(law[cycles].min(axis=1), cycles.shape[1])
    places = cycles.ravel(), np.roll(cycles, 1, axis=1).ravel()
    moves = sparse.csr_array((flows / law[places[0]], places), shape=(len(law), len(law)))
    return with_stays(moves / (1.01 * moves.sum(axis=1).max()))


def random_circulation(size, seed=0):
    """A chain that is not reversible and too tangled to eliminate cheaply, and its law."""
    rng = np.random.default_rng(seed)
    law = rng.uniform(1, 2, size)
    return circulating(np.array([rng.permutation(size) for _ in range(4)]), law), law / law.sum()


def random_matrix(rng, size, density):
    weights = rng.random((size, size)) * (rng.random((size, size)) < density)
    weights[np.arange(size), rng.integers(size, size=size)] += 0.5
    return weights / weights.sum(axis=1, keepdims=True)


def random_model(rng, size=6, actions=3, **options):
    transitions = np.stack([random_matrix(rng, size, 0.4) for _ in range(actions)])
    return banach.from_arrays(transitions, rng.normal(size=(size, actions)), axes="ass", **options)
