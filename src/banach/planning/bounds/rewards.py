"""What is sure about rewards that were rounded when they were stored."""

import math

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.bounds.rounding import STORED, TINY, UNIT
from banach.models.computed.checking import ModelStats
from banach.models.dynamics import Dynamics

_PIECE = 1 << 16  # pairs


def stats_of(dynamics: Dynamics) -> ModelStats:
    _, rows, rewards, sizes = dynamics
    least, greatest, best = 0.0, 0.0, -math.inf
    for piece in (slice(k, k + _PIECE) for k in range(0, len(rewards), _PIECE)):
        own, size = rewards[piece], np.abs(rewards[piece]) if sizes is None else sizes[piece]
        least, greatest = min(least, (own - size).min()), max(greatest, (own + size).max())
        best = max(best, (own + (STORED + 6 * UNIT) * size).max())
    counts = int(np.count_nonzero(dynamics.terminal())), len(rewards), len(rows.columns)
    return ModelStats(*counts, float(least), float(greatest), float(best))


def reward_bounds(dynamics: Dynamics) -> tuple[Floats, Floats]:
    """The least and the most that each pair's exact reward can be."""
    sizes = dynamics.sizes()
    errors = (STORED + 4 * UNIT) * sizes + TINY * (sizes > 0)
    return dynamics.rewards - errors, dynamics.rewards + errors


def with_fair_bets_free(dynamics: Dynamics) -> tuple[Floats, Floats | None]:
    """The rewards and their sizes, where one within rounding of zero counts as zero."""
    _, _, rewards, sizes = dynamics
    assert sizes is not None
    paying = np.abs(rewards) > STORED * sizes
    rewards, sizes = np.where(paying, rewards, 0.0), np.where(paying, sizes, 0.0)
    return rewards, sizes if (sizes != np.abs(rewards)).any() else None


def sizes_allowing(rewards: Floats, errors: Floats) -> Floats:
    """Sizes under which every certificate holds for rewards that are off by up to the errors."""
    return np.abs(rewards) + errors / STORED
