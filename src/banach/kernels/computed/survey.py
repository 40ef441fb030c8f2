"""The pass that checks every outcome. These are templates, like those in `loops`."""

import math
from typing import Any

from banach.kernels.arrays import Floats
from banach.kernels.bounds.computed import mean_at_most
from banach.kernels.bounds.rounding import LARGEST, TINY
from banach.kernels.casts import at, signed
from banach.kernels.distributions import ROUNDED_ZERO, SUM_TOLERANCE

n_actions = n_events = 0
normalised = False
decode: Any = None
encode: Any = None
inside: Any = None
ended: Any = None
allowed: Any = None
weight: Any = None
step: Any = None


def survey(
    begin: int, end: int, sign: float, place: Floats
) -> tuple[bool, int, int, int, float, float, float]:
    """Check every outcome. `place[0]` is the state reached, for a fault or an exception.

    Returns whether all is well; the numbers of terminal states, pairs and outcomes; the extremes
    of a pair's expected loss and gain, taken apart; and a bound on the greatest expected reward.
    """
    terminal = pairs = outcomes = 0
    gains = losses = 0.0
    best = -math.inf
    for position in range(begin, end):
        place[0] = position
        state, before = decode(at(position)), pairs
        for action in range(0 if ended(state) else n_actions):
            if not allowed(state, action):
                continue
            total = gain = loss = 0.0
            faults = 0
            for event in range(n_events):
                chance = weight(state, action, event)
                if normalised or not ROUNDED_ZERO <= chance <= 0:
                    successor, reward = step(state, action, event)
                    faults += (not inside(successor)) | (not abs(reward) < LARGEST) | (chance < 0)
                    paid = sign * reward
                    total += chance
                    gain += chance * paid + TINY if paid > 0 else 0.0
                    loss += TINY - chance * paid if paid < 0 else 0.0
                    outcomes += 1
            if faults or not abs(total - 1) <= SUM_TOLERANCE:
                return False, 0, 0, 0, 0.0, 0.0, 0.0
            pairs += 1
            gains, losses = max(gains, gain), max(losses, loss)
            best = max(best, mean_at_most(gain, loss, total, n_events))
        terminal += pairs == before
    return True, terminal, pairs, outcomes, -losses, gains, best


def outcome_at(position: int, action: int, event: int) -> tuple[int, float, float]:
    """The next position, or -1 for none; the probability; and the reward."""
    state = decode(at(position))
    if ended(state) or not allowed(state, action):
        return -1, 0.0, 0.0
    chance = weight(state, action, event)
    if not chance > 0:
        return -1, 0.0, 0.0
    successor, reward = step(state, action, event)
    return signed(encode(successor)) if inside(successor) else -1, chance, 1.0 * reward
