"""A Cassandra file's T, O and R statements: the last write wins, and wildcards stay as such."""

from array import array
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Integers
from banach.linalg.rows import Rows
from banach.models.build.distributions import offsets

ANY = -1
IDENTITY, RESET = np.inf, -np.inf
"""Stand for a whole row, in place of a probability. A file's own numbers are finite."""

MAX_ENTRIES = 100_000_000


class TooLarge(Exception):
    """Carries the number of entries, and the token of the statement that makes the most."""


class Statements:
    """Writes to an array that is never built. A write's token says when and where it was made."""

    def __init__(self, *shape: int) -> None:
        self.shape = shape
        self._cells, self._values, self._tokens = array("q"), array("d"), array("q")

    def write(self, cell: Sequence[int], value: float, token: int) -> None:
        self._cells.extend(cell)
        self._values.append(value)
        self._tokens.append(token)

    def write_block(self, prefix: Sequence[int], values: Floats, token: int) -> None:
        """A row or a matrix, whose numbers follow the token."""
        rest = self.shape[len(prefix) :]
        self.write([*prefix, *[ANY] * len(rest)], 0.0, token)
        given = np.flatnonzero(values)
        cells = np.empty((len(given), len(self.shape)), np.int64)
        cells[:, : len(prefix)] = prefix
        cells[:, len(prefix) :] = np.column_stack(np.unravel_index(given, rest))
        self._cells.frombytes(cells.tobytes())
        self._values.frombytes(values[given].tobytes())
        self._tokens.frombytes((given.astype(np.int64) + token + 1).tobytes())

    @cached_property
    def _writes(self) -> tuple[Integers, Floats, Integers]:
        """With one more at the end, which stands for no write at all."""
        cells = np.array(self._cells, np.int64).reshape(-1, len(self.shape))
        return cells, np.append(self._values, 0.0), np.append(np.array(self._tokens, np.int64), -1)

    @cached_property
    def _patterns(self) -> list[tuple[list[int], Integers, Integers]]:
        """For each placing of wildcards: the axes named, their keys, and the last write to each."""
        cells = self._writes[0]
        kinds, found = (cells != ANY) @ (1 << np.arange(len(self.shape))), []
        for kind in np.unique(kinds).tolist():
            axes = [axis for axis in range(len(self.shape)) if kind >> axis & 1]
            writes = np.flatnonzero(kinds == kind)[::-1]
            keys, last = np.unique(self._keys(list(cells[writes].T), axes), return_index=True)
            found.append((axes, keys, writes[last]))
        return found

    def _keys(self, cells: Sequence[NDArray[np.integer]], axes: list[int]) -> Integers:
        keys = np.zeros(len(cells[0]), np.int64)
        for axis in axes:
            keys = keys * self.shape[axis] + cells[axis]
        return keys

    def names(self, axis: int) -> bool:
        """Whether any write tells positions on this axis apart."""
        return any(axis in axes for axes, _, _ in self._patterns)

    def _last(self, *cells: NDArray[np.integer]) -> Integers:
        """The last write that covers each cell, or each whole row if the last axis is left out."""
        last = np.full(len(cells[0]), -1)
        for axes, keys, writes in self._patterns:
            if not axes or axes[-1] < len(cells):
                wanted = self._keys(cells, axes)
                near = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
                last = np.maximum(last, np.where(keys[near] == wanted, writes[near], -1))
        return last

    def values(self, *cells: NDArray[np.integer]) -> Floats:
        return self._writes[1][self._last(*cells)]

    def rows(self, start: Floats) -> tuple[Rows, Integers]:
        """The nonzeros of T or O, a row for each action and state, with the token of each."""
        (_, values, tokens), (n_actions, n_states, width) = self._writes, self.shape
        every = np.arange(n_actions * n_states)
        bases = self._last(every // n_states, every % n_states)
        fills, support = values[bases], np.flatnonzero(start)
        lengths = np.select(
            [fills == 0, fills == IDENTITY, fills == RESET], [0, 1, len(support)], width
        )
        _check(lengths, tokens[bases])
        plain = every[np.isfinite(fills) & (fills != 0)]
        diagonal = every[fills == IDENTITY]
        parts = [
            diagonal * width + diagonal % n_states,
            (every[fills == RESET, None] * width + support).ravel(),
            (plain[:, None] * width + np.arange(width if len(plain) else 0)).ravel(),
            *self._named_cells(),
        ]
        keys = np.sort(np.concatenate(parts))
        row, columns = np.divmod(keys[np.diff(keys, prepend=-1) > 0], width)
        last = self._last(row // n_states, row % n_states, columns)
        weights = values[last]
        same, reset = weights == IDENTITY, weights == RESET
        weights[same] = columns[same] == row[same] % n_states
        weights[reset] = start[columns[reset]]
        kept = weights != 0
        starts = offsets(np.bincount(row[kept], minlength=len(every)))
        return Rows(starts, columns[kept].astype(np.uint32), weights[kept]), tokens[last[kept]]

    def _named_cells(self) -> list[Integers]:
        """The cells of the nonzero writes that name a column."""
        (cells, values, tokens), (n_actions, n_states, width) = self._writes, self.shape
        parts = []
        for axes, _, writes in self._patterns:
            if 2 in axes and len(writes := writes[values[writes] != 0]):
                actions = np.arange(1 if 0 in axes else n_actions) * n_states
                spread = (actions[:, None] + np.arange(1 if 1 in axes else n_states)).ravel()
                _check(np.full(len(writes), len(spread)), tokens[writes])
                first = self._keys(list(np.maximum(cells[writes], 0).T), [0, 1, 2])
                parts.append((first[:, None] + spread * width).ravel())
        return parts


def _check(lengths: Integers, tokens: Integers) -> None:
    if (total := int(lengths.sum())) > MAX_ENTRIES:
        raise TooLarge(total, int(tokens[lengths.argmax()]))
