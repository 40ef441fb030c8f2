"""The moves that a run has seen, gathered from its trail now and then."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats
from banach.kernels.learning.layout import CELL, REWARD, SUCCESSOR
from banach.learn.tabular.memory import RunArrays


@dataclass(frozen=True)
class SeenMoves:
    """What one run has seen. Rewards are to be maximised, and lie from `low` to `high`."""

    low: float = 0.0
    high: float = 0.0
    due: int = 0
    """The step at which to look at it again."""
    moves: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """Each move that was seen, as pair x states + successor."""
    moments: Floats = field(default_factory=lambda: np.zeros((3, 0)))
    """For each move: its count, and the sums of its rewards and of their squares."""


def with_trail(evidence: SeenMoves, memory: RunArrays, run: int) -> SeenMoves:
    trail = memory.trails[run, : memory.lanes["filled"][run]]
    pairs, rewards = trail[:, CELL].astype(np.int64) % memory.n_pairs, trail[:, REWARD]
    fresh = pairs * len(memory.finals) + trail[:, SUCCESSOR].astype(np.int64)
    moves, which = np.unique(np.append(evidence.moves, fresh), return_inverse=True)
    terms = np.hstack([evidence.moments, [np.ones(len(trail)), rewards, rewards**2]])
    return SeenMoves(
        float(rewards.min(initial=evidence.low)),
        float(rewards.max(initial=evidence.high)),
        evidence.due,
        moves,
        np.array([np.bincount(which, row, len(moves)) for row in terms], np.float64),
    )
