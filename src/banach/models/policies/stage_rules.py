"""A rule for each stage of a horizon, stored by how each differs from the one before."""

import zlib
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.models.memory import require_memory

_BLOCK, _LEAST_RULES = 1 << 18, 8  # choices that are compressed together, and rules at least
_BETWEEN_CHECKS = 1 << 26  # bytes
_FINISHING = 56  # bytes a state, for the bounds at the end of a solve


class StageRules(Sequence[NDArray[Any]]):
    """`rules[k - 1]` is the rule with k steps left: a code for each state, or a chance per pair.

    A state's codes lie within `n_actions` of each other, so beside the first rule their low bits
    are enough.
    """

    def __init__(self, horizon: int, n_actions: int) -> None:
        self._horizon, self._n_actions = horizon, n_actions
        self.firsts: list[int] = []
        """The stages at which the rule changes."""
        self._closed: list[bytes] = []
        self._open: list[bytes] = []
        self._unchecked = 0
        self._block_read: tuple[int, NDArray[Any]] = -1, np.empty(0)
        self._rule_read: tuple[int, NDArray[Any]] = -1, np.empty(0)

    @property
    def same_from(self) -> int:
        """From this many steps left on, the last rule repeats."""
        return self.firsts[-1] + 1

    def append(self, stage: int, rule: NDArray[Any]) -> None:
        """The rule from this stage on."""
        if not self.firsts:
            self._begin(rule.copy())
        low = rule.view(self._bits).astype(self._low).tobytes()
        if self._open and low == self._open[-1]:
            return
        if len(self._open) == self._per_block:
            self._close(stage)
        self.firsts.append(stage)
        self._open.append(low)

    def _begin(self, first: NDArray[Any]) -> None:
        self._first, self._bits = first, np.dtype(f"u{first.itemsize}")
        enough = np.min_scalar_type(min(2 * self._n_actions, np.iinfo(self._bits).max))
        self._low = enough if first.dtype.kind == "u" else self._bits
        self._per_block = max(_LEAST_RULES, _BLOCK // len(first))

    def _close(self, stage: int) -> None:
        block = np.frombuffer(bytearray().join(self._open), self._low).reshape(-1, len(self._first))
        self._open = []
        block[1:] ^= block[:-1]
        self._closed.append(zlib.compress(block.data, level=1))
        self._unchecked += len(self._closed[-1])
        if self._unchecked > _BETWEEN_CHECKS:  # how well rules compress is not known beforehand
            self._unchecked = 0
            require_memory(
                _BETWEEN_CHECKS + _FINISHING * len(self._first),
                f"Going on past step {stage + 1:,} of {self._horizon:,}, with a rule for each,",
                "Shorten the horizon, or use a discount.",
            )

    def __len__(self) -> int:
        return self._horizon

    def __getitem__(self, stage: Any) -> Any:
        """Stages in a row that share a rule give the same array."""
        number = bisect_right(self.firsts, range(self._horizon)[stage]) - 1
        read, rule = self._rule_read
        if number != read:
            first = self._first.view(self._bits)
            wrapped = self._low_bits(number) - first.astype(self._low)
            offsets = wrapped.view(f"i{self._low.itemsize}")
            rule = (first + offsets.astype(self._bits)).view(self._first.dtype)
            self._rule_read = number, rule
        return rule

    def _low_bits(self, number: int) -> NDArray[Any]:
        wanted, row = divmod(number, self._per_block)
        if wanted == len(self._closed):
            return np.frombuffer(self._open[row], self._low)
        read, block = self._block_read
        if wanted != read:
            changes = np.frombuffer(zlib.decompress(self._closed[wanted]), self._low)
            block = np.bitwise_xor.accumulate(changes.reshape(self._per_block, -1))
            self._block_read = wanted, block
        found: NDArray[Any] = block[row]
        return found

    def record(self) -> dict[str, Any]:
        """For a checkpoint, as arrays."""
        parts = self._closed + self._open
        return {
            "first": self._first if self.firsts else None,
            "firsts": np.array(self.firsts, np.int64),
            "closed": len(self._closed),
            "lengths": np.array([len(part) for part in parts], np.int64),
            "parts": np.frombuffer(b"".join(parts), np.uint8),
        }

    def restore(self, record: dict[str, Any]) -> None:
        """From what `record` gave."""
        if record["first"] is not None:
            self._begin(record["first"])
            parts = [
                x.tobytes() for x in np.split(record["parts"], record["lengths"].cumsum()[:-1])
            ]
            self.firsts, closed = record["firsts"].tolist(), record["closed"]
            self._closed, self._open = parts[:closed], parts[closed:]
