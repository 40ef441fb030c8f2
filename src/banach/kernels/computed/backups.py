"""The work on one state, for rows that are computed.

These are plain functions of scalars, tuples and arrays that allocate nothing, so `numba.njit` and
`numba.cuda.jit` can both compile them.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from banach.kernels.arrays import NONE, Floats
from banach.kernels.bounds import rounding
from banach.kernels.bounds.computed import bounded_backups


class Jit(Protocol):
    """Makes a function that compiled code can call. With `reorder`, its sums may vectorise."""

    def __call__(self, function: Callable[..., Any], /, reorder: bool = False) -> Any: ...


class Process(NamedTuple):
    """A model as compiled functions. Actions and events are positions; `state` is decoded."""

    n_states: int
    n_actions: int
    n_events: int
    normalised: bool
    """Whether the weights are known to be positive, and each within 3 u of its exact share."""
    decode: Callable[[int], Any]
    encode: Callable[[Any], int]
    inside: Callable[[Any], bool]
    ended: Callable[[Any], bool]
    allowed: Callable[[Any, int], bool]
    weight: Callable[[Any, int, int], float]
    step: Callable[[Any, int, int], tuple[Any, float]]
    """The next state, and the reward in the user's sign."""


class Backups(NamedTuple):
    advantage: Callable[[Any, int, Floats, float, float, float], tuple[float, float]]
    bound: Callable[[Any, Floats, float, int, float, float, float], tuple[int, float, float]]
    follow: Callable[[int, Floats, int, float, float, float], float]
    draw: Callable[[Any, int, float], tuple[int, float]]


def backups(process: Process, jit: Jit) -> Backups:
    """Each takes the values of all states. Rewards count `pay` times: the model's sign, or 0."""
    _, _, n_events, normalised, decode, encode, *_, weight, step = process
    minus = jit(rounding.minus)

    def follow(
        position: int, values: Floats, action: int, discount: float, pay: float, sizes: float
    ) -> float:
        """Roughly `T_action v - v`. Absolute rewards are added `sizes` times."""
        here = values[position]
        if action == NONE or here == -math.inf:
            return 0.0
        state, total, change = decode(position), 0.0, 0.0
        for event in range(n_events):
            chance = weight(state, action, event)
            if normalised or chance > 0:
                successor, reward = step(state, action, event)
                move = minus(values[encode(successor)], here)
                total += chance
                change += chance * (pay * reward + sizes * abs(reward) + discount * move)
        residual: float = (change if normalised else change / total) - (1 - discount) * here
        return residual

    def draw(state: Any, action: int, uniform: float) -> tuple[int, float]:
        """The next position and the reward, for a random number in [0, 1)."""
        total, chosen = 0.0, 0
        for event in range(0 if normalised else n_events):
            total += weight(state, action, event)
        uniform *= 1.0 if normalised else total
        for event in range(n_events):
            chance = weight(state, action, event)
            if chance > 0:
                chosen = event
                uniform -= chance
                if uniform < 0:
                    break
        successor, reward = step(state, action, chosen)
        return encode(successor), reward

    return Backups(*bounded_backups(process, jit, minus), jit(follow, reorder=True), jit(draw))
