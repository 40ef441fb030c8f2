"""Large columns of Arrow strings as integers or as distinct texts.

Arrow's own casts would read 007 as 7, and its dictionary encoding takes longer than its parsing.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from banach.formats.tables.columns import Cells, Column
from banach.kernels.arrays import NONE, Indices
from banach.kernels.distributions import gather
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.kernels.texts import Bytes, number_texts, read_integers

_Piece: TypeAlias = tuple[Indices, Bytes, Indices]

MOST_TEXT = 2**32 - 1
"""Bytes of distinct labels that 32-bit offsets can hold."""


def label_columns(columns: list[Any]) -> list[Column]:
    """Arrays if all cells are small plain integers; otherwise cells that share their values."""
    numbers = [np.empty(len(column), np.uint32) for column in columns]
    pieces = [piece for pair in zip(columns, numbers, strict=True) for piece in _pieces(*pair)]
    cuts = even_cuts(len(pieces), len(columns[0]))
    pieces = [piece for turn in range(len(cuts) - 1) for piece in pieces[turn :: len(cuts) - 1]]

    def integers(begin: int, end: int) -> bool:
        return all(read_integers(*piece) for piece in pieces[begin:end])

    def texts(begin: int, end: int) -> _Dictionary:
        known = _Dictionary(pieces)
        for piece in pieces[begin:end]:
            known.number(*piece)
        return known

    if all(in_parallel(integers, cuts)):
        return list(numbers)
    known, *others = in_parallel(texts, cuts)
    for other, (begin, end) in zip(others, pairwise(cuts[1:]), strict=True):
        renumbered = known.absorb(other)
        for _, _, codes in pieces[begin:end]:
            gather(0, len(codes), renumbered, codes, codes)
    values = known.values()
    return [Cells(values, codes) for codes in numbers]


def _pieces(column: Any, numbers: Indices) -> Iterator[_Piece]:
    done = 0
    for chunk in filter(len, column.chunks):
        _, bounds, text = chunk.buffers()
        starts = np.frombuffer(bounds, np.uint32, len(chunk) + 1, 4 * chunk.offset)
        yield (
            starts,
            np.frombuffer(text or bytearray(), np.uint8),
            numbers[done : done + len(chunk)],
        )
        done += len(chunk)


class _Dictionary:
    def __init__(self, pieces: list[_Piece]) -> None:
        most_texts = sum(len(numbers) for _, _, numbers in pieces)
        most_bytes = sum(len(text) for _, text, _ in pieces)
        # Pages that are never written to cost no memory.
        self._starts, self._text = (
            np.zeros(most_texts + 1, np.uint32),
            np.empty(most_bytes, np.uint8),
        )
        self._slots, self._count = np.empty(0, np.uint32), 0
        self._seed = hash("labels") & NONE  # differs by process, so no file is always slow

    def number(self, starts: Indices, text: Bytes, numbers: Indices) -> None:
        if len(self._slots) < (wanted := 2 * (self._count + len(numbers))):
            self._slots = np.full(1 << wanted.bit_length(), NONE, np.uint32)
            old, self._count = np.empty(self._count, np.uint32), 0
            self._add(self._starts, self._text, old)  # each text is rewritten onto itself
        self._add(starts, text, numbers)

    def absorb(self, other: "_Dictionary") -> Indices:
        """Add another's texts, and return the numbers that they have here."""
        numbers = np.empty(other._count, np.uint32)
        self.number(other._starts, other._text, numbers)
        return numbers

    def _add(self, starts: Indices, text: Bytes, numbers: Indices) -> None:
        table = self._seed, self._slots, self._starts, self._text, self._count
        self._count = number_texts(starts, text, numbers, *table)

    def values(self) -> list[str]:
        import pyarrow as pa

        bounds = pa.py_buffer(self._starts[: self._count + 1].astype(np.int64))
        texts = pa.LargeStringArray.from_buffers(self._count, bounds, pa.py_buffer(self._text))
        return list(texts.to_pylist())
