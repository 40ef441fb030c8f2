"""Small random POMDPs in exact fractions, and their values by plain enumeration."""

from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

import banach


class Exact(NamedTuple):
    moves: np.ndarray  # [action, state, next state]
    sights: np.ndarray  # [action, next state, observation]
    rewards: np.ndarray  # [action, state, next state, observation]
    start: np.ndarray
    terminal: list
    minimize: bool

    def model(self):
        shape = self.moves.shape
        hidden = banach.from_arrays(
            self.moves.astype(float),
            np.zeros((shape[1], shape[0])),
            "ass",
            start=self.start.astype(float),
            terminal=self.terminal,
            minimize=self.minimize,
        )
        return banach.POMDP(
            hidden, self.sights.astype(float), rewards=lambda s, a, t, o: self.rewards[a, s, t, o]
        )

    def optimum(self, horizon, discount=1, final=None):
        """Over every action and observation in turn. Beliefs are left unnormalised."""
        live = np.array([s not in self.terminal for s in range(len(self.start))])
        paid = (self.moves[..., None] * self.sights[:, None] * self.rewards).sum(axis=(2, 3))
        discount, best = Fraction(discount), min if self.minimize else max

        @cache
        def value(weights, left):
            belief = np.array(weights) * live
            if not belief.any() or (left == 0 and final is None):
                return Fraction(0)
            if left == 0:
                return belief @ np.array(final, object)
            return best(
                belief @ paid[a]
                + discount * sum(value(tuple((belief @ moves) * o), left - 1) for o in sights.T)
                for a, (moves, sights) in enumerate(zip(self.moves, self.sights, strict=True))
            )

        return value(tuple(self.start), horizon)


def random_pomdp(seed):
    """Dense or sparse, perhaps with costs and a terminal state. Its chances are not dyadic."""
    rng = np.random.default_rng(seed)
    states, actions, seen = rng.integers(2, 6), rng.integers(2, 4), rng.integers(1, 4)
    density = rng.choice([0.2, 0.5, 1.0])

    def rows(*shape):
        weights = rng.integers(1, 8, shape) * (rng.random(shape) < density)
        np.put_along_axis(weights, rng.integers(shape[-1], size=(*shape[:-1], 1)), 3, -1)
        return np.vectorize(Fraction)(
            weights.astype(object), weights.sum(-1, keepdims=True).astype(object)
        )

    by_observation = seen if seed % 3 == 0 else 1
    rewards = rng.integers(-9, 10, (actions, states, states, by_observation)).repeat(
        seen // by_observation, axis=3
    )
    parts = rows(actions, states, states), rows(actions, states, seen), rewards.astype(object)
    return Exact(*parts, rows(states), [0] * bool(seed % 4 == 1 and states > 2), seed % 5 == 2)
