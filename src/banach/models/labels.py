"""The user's own names for states and actions."""

import difflib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias, overload

from banach.errors import ModelError

Label: TypeAlias = Any
"""Any hashable value."""

_MOST_COMPARED = 20_000  # keeps a suggestion quick on a large model


def suggestion(label: Label, known: Iterable[Label]) -> str:
    """A sentence, with a leading space, that offers the nearest known label; or nothing."""
    spellings = {str(name).casefold(): name for name in islice(known, _MOST_COMPARED)}
    close = difflib.get_close_matches(str(label).casefold(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


class Labels(Sequence[Label]):
    """An immutable sequence of distinct labels, with constant-time look-up."""

    def __init__(self, names: Iterable[Label], kind: str) -> None:
        self._names: Sequence[Label] = names if isinstance(names, range) else tuple(names)
        self.kind = kind

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self._names)}

    def find(self, label: Label) -> int | None:
        """The label's position, or None."""
        if isinstance(self._names, range) and hasattr(label, "__index__"):
            try:
                return self._names.index(label.__index__())
            except (TypeError, ValueError):
                return None
        return self._positions.get(label) if isinstance(label, Hashable) else None

    def index(self, value: Label, start: int = 0, stop: int | None = None) -> int:
        """The label's position. An unknown label is a `ModelError` that offers the nearest."""
        position = self.find(value)
        if position is None or position not in range(len(self))[start:stop]:
            raise ModelError(self.unknown(value))
        return position

    def unknown(self, label: Label) -> str:
        """What to tell a user who names a label that is not here."""
        return f"There is no {self.kind} {label!r}.{suggestion(label, self)}"

    @overload
    def __getitem__(self, position: int) -> Label: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[Label]: ...
    def __getitem__(self, position: int | slice) -> Label:
        return self._names[position]

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[Label]:
        return iter(self._names)

    def __contains__(self, label: object) -> bool:
        return self.find(label) is not None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels | list | tuple | range):
            return NotImplemented
        return self is other or (len(self) == len(other) and tuple(self) == tuple(other))

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        shown = ", ".join(repr(name) for name in self._names[:20])
        return f"[{shown}]" if len(self) <= 20 else f"[{shown}, ... {len(self):,} in all]"
