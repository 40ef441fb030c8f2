"""Advantages over computed rows, with a bound on their error. docs/bounds.md derives it."""

import math
from typing import TYPE_CHECKING, Any

from banach.kernels.arrays import NONE, Floats
from banach.kernels.bounds.rounding import TINY, UNIT
from banach.kernels.runtime.jit import helper

if TYPE_CHECKING:
    from banach.kernels.computed.backups import Jit, Process


def bounded_backups(process: "Process", jit: "Jit", minus: Any) -> tuple[Any, Any]:
    """`advantage` and `bound`, for one model. Rewards count `pay` times: its sign, or 0."""
    _, n_actions, n_events, normalised, _, encode, _, ended, allowed, weight, step = process
    per_size = (2.002 * n_events + 24) * UNIT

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
        error = per_size * size + 8 * UNIT * abs(lost)
        if moves != 0 or (here != 0 and discount < 1):  # a sum of exact zeros has no error
            error += TINY
        return minus(change, lost), error

    advantage = jit(_advantage, reorder=True)

    def bound(
        state: Any, values: Floats, here: float, held: int, discount: float, pay: float, side: float
    ) -> tuple[int, float, float]:
        """A greedy action, with `below <= T_action v - here` and `T v - here <= above`.

        Unless `held` is NONE, it is the only action; `n_actions` leaves none. A state without one
        chooses NONE, and it and a state worth -inf have no residual. A `side` of -1 swaps `below`
        and `above`.
        """
        chosen, below, above = NONE, -math.inf, -math.inf
        if not ended(state):
            first, last = (0, n_actions) if held == NONE else (held, min(held + 1, n_actions))
            for action in range(first, last):
                if allowed(state, action):
                    middle, error = advantage(state, action, values, here, discount, pay)
                    error *= side
                    if chosen == NONE or middle - error > below:
                        chosen, below = action, middle - error
                    above = max(above, middle + error)
        if chosen == NONE or here == -math.inf:
            return chosen, 0.0, 0.0
        return chosen, below, above

    return advantage, jit(bound)


@helper
def mean_at_most(gain: float, loss: float, weight: float, n_events: int) -> float:
    """A pair's expected reward, from the weighted sums of its gains and of its losses."""
    return (gain - loss + (2 * n_events + 24) * (UNIT * (gain + loss) + TINY)) / weight
