"""Large columns of Arrow strings as integers or as distinct texts.

Arrow's own casts would read 007 as 7, and its dictionary encoding takes longer than its parsing.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from banach.formats.table_columns import Cells, Column
from banach.kernels.arrays import NONE, Indices
from banach.kernels.texts import Bytes, number_texts, read_integers

MOST_TEXT = 2**32 - 1
"""Bytes of distinct labels that 32-bit offsets can hold."""


def label_columns(columns: list[Any]) -> list[Column]:
    """Arrays if all cells are small plain integers; otherwise cells that share their values."""
    numbers = [np.empty(len(column), np.uint32) for column in columns]
    pieces = [piece for pair in zip(columns, numbers, strict=True) for piece in _pieces(*pair)]
    if all(read_integers(*piece) for piece in pieces):
        return list(numbers)
    known = _Dictionary(len(columns[0]) * len(columns), sum(len(text) for _, text, _ in pieces))
    for piece in pieces:
        known.number(*piece)
    values = known.values()
    return [Cells(values, codes) for codes in numbers]


def _pieces(column: Any, numbers: Indices) -> Iterator[tuple[Indices, Bytes, Indices]]:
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
    def __init__(self, most_texts: int, most_bytes: int) -> None:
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

    def _add(self, starts: Indices, text: Bytes, numbers: Indices) -> None:
        table = self._seed, self._slots, self._starts, self._text, self._count
        self._count = number_texts(starts, text, numbers, *table)

    def values(self) -> list[str]:
        import pyarrow as pa

        bounds = pa.py_buffer(self._starts[: self._count + 1].astype(np.int64))
        texts = pa.LargeStringArray.from_buffers(self._count, bounds, pa.py_buffer(self._text))
        return list(texts.to_pylist())
