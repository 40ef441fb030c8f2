"""The moves that a run has seen, gathered from its buffer now and then."""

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

    def including(
        self, moves: NDArray[np.int64], rewards: Floats, repeats: Floats | None = None
    ) -> "SeenMoves":
        """With these steps too, each as often as `repeats` says, or else once."""
        counts = np.ones(len(moves)) if repeats is None else repeats
        distinct, which = np.unique(np.append(self.moves, moves), return_inverse=True)
        terms = np.hstack([self.moments, [counts, counts * rewards, counts * rewards**2]])
        moments = np.array([np.bincount(which, row, len(distinct)) for row in terms], np.float64)
        low, high = float(rewards.min(initial=self.low)), float(rewards.max(initial=self.high))
        return SeenMoves(low, high, self.due, distinct, moments)


def with_buffer(evidence: SeenMoves, memory: RunArrays, run: int) -> SeenMoves:
    buffer = memory.buffers[run, : memory.lanes["filled"][run]]
    pairs, successors = buffer[:, CELL].astype(np.int64), buffer[:, SUCCESSOR].astype(np.int64)
    moves = pairs % memory.n_pairs * len(memory.finals) + successors
    return evidence.including(moves, buffer[:, REWARD])
