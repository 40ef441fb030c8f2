"""The user's own names for states and actions."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count, islice
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Indices

Label: TypeAlias = Any
"""Any hashable value."""

END = "end"
"""The terminal state that is added where outcomes, and not states, end an episode."""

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
        try:
            if not isinstance(self._names, range):
                return self._positions.get(label)
            if hasattr(label, "__index__"):
                return self._names.index(label.__index__())
            return self._names.index(int(label)) if label == int(label) else None
        except (TypeError, ValueError, OverflowError):  # not hashable, or not in the range
            return None

    @cached_property
    def _spellings(self) -> dict[str, int | None]:
        found: dict[str, int | None] = {}
        for position, text in enumerate(map(str, self._names)):
            found[text] = None if text in found else position
        return found

    def match(self, label: Label) -> int | None:
        """Like `find`, but text from a file or a command line also finds the label it spells."""
        position = self.find(label)
        if position is None and isinstance(label, str):
            return self._spellings.get(label)
        return position

    def nearest(self, label: Label) -> str:
        """A sentence, with a leading space, that helps with an unknown label; or nothing."""
        if isinstance(self._names, range) and self._names:
            return f" The {self.kind}s run from {self[0]} to {self[-1]}."
        return suggestion(label, self)

    def index(self, value: Label, start: int = 0, stop: int | None = None) -> int:
        """The label's position. An unknown label is a `ModelError` that offers the nearest."""
        position = self.find(value)
        if position is None or position not in range(len(self))[start:stop]:
            raise ModelError(self.unknown(value))
        return position

    def unknown(self, label: Label) -> str:
        """What to tell a user who names a label that is not here."""
        return f"There is no {self.kind} {label!r}.{self.nearest(label)}"

    def take(self, positions: NDArray[np.integer]) -> NDArray[Any]:
        """The labels at many positions: an array of integers where they fit, else of objects."""
        taken: NDArray[Any] = self._array[positions]
        return taken

    @cached_property
    def _array(self) -> NDArray[Any]:
        names = self._names
        if isinstance(names, range) and max(abs(names.start), abs(names.stop)) < 2**31:
            return np.arange(names.start, names.stop, names.step, dtype=np.int64)
        small = all(type(name) is int and abs(name) < 2**63 for name in names)
        return np.fromiter(names, np.int64 if small else object, len(names))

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

    def __reduce__(self) -> tuple[type["Labels"], tuple[Sequence[Label], str]]:
        return Labels, (self._names, self.kind)

    def __repr__(self) -> str:
        shown = ", ".join(repr(name) for name in self._names[:20])
        return f"[{shown}]" if len(self) <= 20 else f"[{shown}, ... {len(self):,} in all]"


def named(names: Iterable[Label] | None, size: int | None, kind: str) -> Labels:
    """The user's names for `size` things, checked; or the numbers from 0."""
    if names is None:
        return Labels(range(size or 0), kind)
    if not isinstance(names, Iterable):
        raise ModelError(f"The {kind} names must be a list, not {names!r}.")
    labels = Labels(names.tolist() if hasattr(names, "tolist") else names, kind)
    if size is not None and len(labels) != size:
        raise ModelError(f"There are {size:,} {kind}s, but {len(labels):,} {kind} names.")
    try:
        distinct = len(set(labels))
    except TypeError as error:
        raise ModelError(f"The {kind} names must be hashable, such as tuples: {error}.") from None
    if distinct < len(labels):
        raise ModelError(f"Two {kind}s are named {Counter(labels).most_common(1)[0][0]!r}.")
    return labels


def numbering() -> dict[Label, int]:
    """A dictionary that gives each new key the next number."""
    return defaultdict(count().__next__)


def in_order(found: list[Label], kind: str, *codes: Indices) -> tuple[Labels, list[Indices]]:
    """Labels for distinct values, sorted if all are integers, with `codes` renumbered to match."""
    if not found or not all(
        issubclass(sort, np.integer) or sort is int for sort in set(map(type, found))
    ):
        return Labels(found, kind), list(codes)
    try:
        values = np.array(found, np.int64)
    except OverflowError:
        values = np.array([int(value) for value in found], object)
    renumbered = list(codes)
    if (values[1:] < values[:-1]).any():
        order = np.argsort(values)
        values, ranks = values[order], np.empty(len(order), np.uint32)
        ranks[order] = np.arange(len(order))
        renumbered = [ranks[part] for part in codes]
    whole = range(int(values[0]), int(values[-1]) + 1)
    gapless = whole.stop - whole.start == len(values)
    return Labels(whole if gapless else values.tolist(), kind), renumbered


def encode(column: Sequence[Label], kind: str) -> tuple[Labels, Indices]:
    """The distinct labels of a column, and each entry's position among them."""
    numbers = numbering()
    try:
        codes = np.fromiter(map(numbers.__getitem__, column), np.uint32, len(column))
    except TypeError as error:
        raise ModelError(f"The {kind}s must be hashable, such as tuples: {error}.") from None
    labels, (codes,) = in_order(list(numbers), kind, codes)
    return labels, codes
