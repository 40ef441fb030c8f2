"""A decision process as index arrays: what solvers read."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.linalg.rows import Rows, owners_of


class Dynamics(NamedTuple):
    """One row per allowed (state, action) pair, grouped by state. A terminal state has none.

    The certificates rely on these promises, where u = 2**-53:

    - the columns of a row ascend strictly;
    - each weight is within 16 u, relatively, of the exact normalised probability;
    - each reward is within 16 u times its size of the exact expected reward.

    The arrays are writeable only so that kernels compile once. Nothing may write to them.
    """

    first_pair: Indices
    """State s owns the pairs from `first_pair[s]` up to `first_pair[s + 1]`."""
    rows: Rows
    rewards: Floats
    """Expected reward of each pair, to be maximised: costs are negated."""
    reward_sizes: Floats | None = None
    """Expected absolute reward of each pair. None means `abs(rewards)`: no outcomes cancel."""

    @property
    def n_states(self) -> int:
        return len(self.first_pair) - 1

    def terminal(self) -> Mask:
        ended: Mask = self.first_pair[1:] == self.first_pair[:-1]
        return ended

    def pair_states(self) -> Indices:
        """The state that owns each pair."""
        return owners_of(self.first_pair, np.uint32)

    def sizes(self) -> Floats:
        return np.abs(self.rewards) if self.reward_sizes is None else self.reward_sizes

    def of_states(self, begin: int, end: int) -> "Dynamics":
        """Only the pairs of a run of states. The entries are not copied, and keep their columns."""
        first_pair, (starts, columns, weights), rewards, sizes = self
        low, high = first_pair[begin], first_pair[end]
        entries, pairs = slice(starts[low], starts[high]), slice(low, high)
        rows = Rows(starts[low : high + 1] - starts[low], columns[entries], weights[entries])
        own = None if sizes is None else sizes[pairs]
        return Dynamics(first_pair[begin : end + 1] - low, rows, rewards[pairs], own)

    def checksums(self, before: tuple[int, ...] = ()) -> tuple[int, ...]:
        """They carry on from those of the states `before`, however those were split."""
        first_pair, (starts, columns, weights), rewards, _ = self
        arrays: list[Any] = [np.diff(first_pair), np.diff(starts), columns, weights, rewards]
        return tuple(map(zlib.crc32, arrays, before or [0] * len(arrays)))

    def restrict(self, policy: Indices) -> "Dynamics":
        """Only the pair that a policy chooses in each state, or none where it has `NONE`."""
        pairs, sizes = policy[policy != NONE], self.reward_sizes
        first_pair = np.append(False, policy != NONE).cumsum(dtype=np.uint32)
        kept = self.rows.take(pairs), self.rewards[pairs], None if sizes is None else sizes[pairs]
        return Dynamics(first_pair, *kept)
