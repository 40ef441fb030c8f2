"""Tables for pages."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from banach.views.text import shortened

LONGEST_LABEL, LONGEST_SENTENCE = 200, 1000
_WORDS = ("state", "action", "second best", "your action", "best action", "next state")


class Table(NamedTuple):
    header: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]

    @classmethod
    def of(cls, columns: Mapping[str, Sequence[Any]], words: Sequence[str] = _WORDS) -> "Table":
        """All columns hold numbers, already written out, but those named in `words`."""
        cells = [[shortened(cell, LONGEST_LABEL) for cell in part] for part in columns.values()]
        numeric = [name not in words for name in columns]
        return cls(list(columns), numeric, list(zip(*cells, strict=True)))
