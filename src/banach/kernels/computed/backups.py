"""The work on one state, for rows that are computed.

These are plain functions of scalars, tuples and arrays that allocate nothing, so `numba.njit` and
`numba.cuda.jit` can both compile them. docs/bounds.md derives the allowance for rounding.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from banach.kernels.arrays import NONE, Floats
from banach.kernels.bounds.rounding import TINY, UNIT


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
    bound: Callable[[int, Floats, float, int, float, float], tuple[int, float, float]]
    follow: Callable[[int, Floats, int, float, float, float], float]
    draw: Callable[[Any, int, float], tuple[int, float]]


def _minus(a: float, b: float) -> float:
    """A subtraction that the compiler may not merge into the sum around it."""
    return a - b


def backups(process: Process, jit: Jit) -> Backups:
    """Each takes the values of all states. Rewards count `pay` times: the model's sign, or 0."""
    _, n_actions, n_events, normalised, decode, encode, _, ended, allowed, weight, step = process
    minus = jit(_minus)
    rounding = (2.002 * n_events + 24) * UNIT

    def _advantage(
        state: Any, action: int, values: Floats, here: float, discount: float, pay: float
    ) -> tuple[float, float]:
        """Q minus `here` for one pair, and a bound on its distance from the exact model's."""
        total = change = size = moves = 0.0
        for event in range(n_events):
            chance = weight(state, action, event)
            if normalised or chance > 0:
                successor, reward = step(state, action, event)
                paid, move = pay * reward, minus(values[encode(successor)], here)
                total += chance
                change += chance * (paid + discount * move)
                size += chance * (abs(paid) + discount * abs(move))
                moves += abs(paid) + abs(move)
        if not normalised:
            change /= total
        if change == -math.inf:
            return change, 0.0
        lost = minus(1.0, discount) * here
        error = rounding * size + 8 * UNIT * abs(lost)
        if moves != 0 or (here != 0 and discount < 1):  # a sum of exact zeros has no error
            error += TINY
        return minus(change, lost), error

    advantage = jit(_advantage, reorder=True)

    def bound(
        position: int, values: Floats, here: float, held: int, discount: float, pay: float
    ) -> tuple[int, float, float]:
        """A greedy action, with `below <= T_action v - here` and `T v - here <= above`.

        Unless `held` is NONE, it is the only action. A terminal state chooses NONE, and it and a
        state worth -inf have no residual.
        """
        state = decode(position)
        chosen, below, above = NONE, -math.inf, -math.inf
        if not ended(state):
            first, last = (0, n_actions) if held == NONE else (held, held + 1)
            for action in range(first, last):
                if allowed(state, action):
                    middle, error = advantage(state, action, values, here, discount, pay)
                    if chosen == NONE or middle - error > below:
                        chosen, below = action, middle - error
                    above = max(above, middle + error)
        if chosen == NONE or here == -math.inf:
            return chosen, 0.0, 0.0
        return chosen, below, above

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

    return Backups(advantage, jit(bound), jit(follow, reorder=True), jit(draw))
