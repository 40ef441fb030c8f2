"""A rule for each stage of a horizon, stored by how each differs from the one before."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Indices

_BLOCK = 2**18  # choices compressed together


class Schedule(Sequence[Indices]):
    """`schedule[k - 1]` holds the pairs chosen with k steps left.

    From stage `recorded` on, the last rule recorded repeats.
    """

    def __init__(self, first_pair: Indices, horizon: int) -> None:
        self._first_pair, self._horizon = first_pair, horizon
        n_states = len(first_pair) - 1
        self._type = np.min_scalar_type(np.diff(first_pair).max())
        self._stages = min(horizon, max(8, _BLOCK // n_states))
        self._open = np.empty((self._stages, n_states), self._type)
        self._closed: list[bytes] = []
        self._last_read: tuple[int, NDArray[Any]] = (-1, self._open)
        self.recorded = 0

    def append(self, slots: Indices) -> None:
        """Record a rule as each pair's place within its state."""
        if self.recorded and self.recorded % self._stages == 0:
            self._open[1:] ^= self._open[:-1]
            self._closed.append(zlib.compress(self._open.data, level=1))
        self._open[self.recorded % self._stages] = slots
        self.recorded += 1

    def __len__(self) -> int:
        return self._horizon

    def __getitem__(self, stage: Any) -> Any:
        number, row = divmod(min(range(self._horizon)[stage], self.recorded - 1), self._stages)
        read, block = self._last_read
        if number == len(self._closed):
            block = self._open
        elif number != read:
            changes = np.frombuffer(zlib.decompress(self._closed[number]), self._type)
            block = np.bitwise_xor.accumulate(changes.reshape(self._open.shape))
            self._last_read = number, block
        first, following = self._first_pair[:-1], self._first_pair[1:]
        return np.where(first < following, first + block[row], np.uint32(NONE))
