"""A table's columns, read as labels, numbers or flags, whatever they were stored in."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.formats.tables.cells import (
    PLAIN_INTEGER,
    Ambiguous,
    SheetError,
    are_plain_texts,
    decimal_marks,
    read_label,
    read_number,
)
from banach.formats.tables.headers import NUMERIC, Layout, listing, renaming
from banach.formats.tables.unused import note_unused_columns
from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.models.build.distributions import gathered
from banach.models.build.faults import Faults
from banach.models.labels import Labels, in_order, numbering, suggestion

_FLAGS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "x", "wahr", "vrai"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "", "none", "falsch", "faux"], False),
}


class Cells(NamedTuple):
    """A column as its distinct values, with None for an empty cell, and each row's position."""

    values: list[Any]
    codes: Indices

    @classmethod
    def of(cls, column: Sequence[Any]) -> "Cells":
        positions = numbering()
        codes = np.fromiter(map(positions.__getitem__, column), np.uint32, len(column))
        return cls(list(positions), codes)


Column = Cells | NDArray[Any]
"""An array holds numbers, with NaN for an empty cell. Unless it is a view, it is handed on
uncopied, so read it once."""


def _cells(column: Column) -> Cells:
    if isinstance(column, Cells):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return Cells([None if x != x else x for x in values.tolist()], codes.astype(np.uint32))


def _empty(column: Column) -> Mask:
    if not isinstance(column, Cells):
        return np.isnan(column) if column.dtype.kind == "f" else np.zeros(len(column), bool)
    return np.array(list(map(_is_blank, column.values)), bool).take(column.codes)


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


@dataclass
class Table:
    """The wanted columns by their standard names. Bad cells are added to `faults`."""

    source: str
    """What to call it in a message."""
    header: list[Any]
    layout: Layout
    columns: dict[str, Column]
    lines: Sequence[int] | NDArray[np.integer]
    """Each row's number as the user sees it."""
    unit: str = "row"
    written: bool = False
    """Whether labels are text that a person may have typed, rather than typed values."""
    point_is_decimal: bool = True
    """Whether 1.234 is a little over 1 when no other cell shows the decimal mark."""
    faults: Faults = field(default_factory=Faults)

    def __post_init__(self) -> None:
        found = self.layout.locate(self.header, self.source)
        self.names = {role: self.header[k] for role, k in found.items()}
        """The user's header for each column."""
        used = {role: k for role, k in found.items() if role not in self.layout.inspected}
        others = (str(name).strip() for k, name in enumerate(self.header) if k not in used.values())
        self.unused = tuple(filter(None, others))
        note_unused_columns(self.source, self.unused)
        self._drop_empty_rows()
        for role in used:
            column = self.columns[role]
            if isinstance(column, Cells) and SheetError in set(map(type, column.values)):
                errors = enumerate(column.values)
                self._report(
                    role, column, {k: x.problem for k, x in errors if type(x) is SheetError}
                )
        self.faults.refuse()

    def _drop_empty_rows(self) -> None:
        blank = np.ones(len(self), bool)
        for column in sorted(self.columns.values(), key=lambda part: isinstance(part, Cells)):
            if blank.any():
                blank &= _empty(column)
        if blank.any():
            self.columns = {role: _rows(part, ~blank) for role, part in self.columns.items()}
            self.lines = np.asarray(self.lines)[~blank]
        if not len(self):
            raise ModelError(f"There are no rows below the header of {self.source}.")

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def place(self, rows: Sequence[int] | NDArray[np.integer]) -> str:
        """Names some rows, with a leading space: " (lines 4 and 5)"."""
        shown = [str(self.lines[row]) for row in rows[:6]]
        if len(rows) > 6:
            shown.append(f"{len(rows) - 6:,} more")
        if len(shown) < 2:
            return f" ({self.unit} {shown[0]})" if shown else ""
        return f" ({self.unit}s {', '.join(shown[:-1])} and {shown[-1]})"

    def place_of(self, order: Indices | None, begin: int, end: int) -> str:
        """Names a run of the rows, once they are put in this order."""
        return self.place(range(begin, end) if order is None else order[begin:end])

    def at(self, row: int) -> str:
        return f"{self.unit.capitalize()} {self.lines[row]} of {self.source}"

    def _report(self, role: str, column: Cells, problems: dict[int, str]) -> None:
        """Add a fault for each row that holds one of these values."""

        def describe(row: int) -> str:
            code = int(column.codes[row])
            return f"{self.at(row)}: the {role} {str(column.values[code])[:60]!r} {problems[code]}."

        if problems:
            self.faults.add_where(np.isin(column.codes, list(problems)), describe)

    def require(self, role: str, empty: Mask) -> None:
        """Report the rows whose cell is empty."""
        self.faults.add_where(
            empty, lambda row: f"{self.at(row)} has no {role}. Fill it in, or remove the row."
        )

    def require_labels(self, **empty: Mask) -> None:
        """Refuse rows that do not say whose they are, at once: any sum without them is false."""
        roles = [role for role, rows in empty.items() if rows.any()]
        if not roles:
            return
        rows = np.flatnonzero(np.logical_or.reduce(list(empty.values())))
        first = next(role for role in roles if empty[role][rows[0]])
        lacking = f"{self.at(rows[0])} has no {first}"
        if len(rows) > 1:
            lacking += f", and more rows have no {' or no '.join(roles)}{self.place(rows[1:])}"
        self.faults.add(
            f"{lacking}. An empty cell does not repeat the one above: "
            "fill it in, or remove the row."
        )
        self.faults.refuse()

    def labels(
        self, *roles: str, kind: str, allow_empty: bool = False
    ) -> tuple[Labels, list[Indices]]:
        """One set of labels for these columns, and each row's position in it: NONE if empty.

        Integers are sorted. Other labels are in the order first seen, row by row.
        """
        columns = [self.columns[role] for role in roles]
        if (numbered := _small_integers(columns, kind)) is not None:
            return numbered
        parts = [_cells(column) for column in columns]
        found, renamed = _merged(parts, self.written)
        order = _first_seen(parts, renamed, len(found))
        places = np.arange(len(order), dtype=np.uint32)
        labels, (places,) = in_order(found[order].tolist(), kind, places)
        ranks = np.full(len(found), NONE, np.uint32)
        ranks[order] = places
        codes = [
            gathered(ranks[numbers], part.codes)
            for part, numbers in zip(parts, renamed, strict=True)
        ]
        if not allow_empty:
            self.require_labels(**{role: x == NONE for role, x in zip(roles, codes, strict=True)})
        return labels, codes

    @cached_property
    def _marks(self) -> set[str]:
        columns = (part for role, part in self.columns.items() if role in NUMERIC)
        return decimal_marks(x for part in columns if isinstance(part, Cells) for x in part.values)

    def numbers(self, role: str, optional: Mask | bool = False) -> Floats:
        """The column, with NaN for each bad cell. Only `optional` rows may be empty."""
        column, required = self.columns[role], ~np.asarray(optional)
        if not isinstance(column, Cells):
            result = column.astype(np.float64, copy=not column.flags.owndata)
            self.faults.add_where(
                np.isnan(result) & required,
                lambda row: f"{self.at(row)}: the {role} is empty or NaN. Give a number.",
            )
            return result
        mark = next(iter(self._marks)) if len(self._marks) == 1 else None
        parsed, problems = np.full(len(column.values), np.nan), {}
        for k, cell in enumerate(column.values):
            try:
                parsed[k] = self._number(cell, mark)
            except Ambiguous:
                problems[k] = (
                    "is ambiguous: its mark may be decimal or may group thousands. "
                    "Remove the mark, or add a 0 at the end if it is decimal"
                )
            except (TypeError, ValueError, OverflowError):
                if isinstance(cell, datetime.date):
                    problems[k] = "is a date. To type a fraction in a spreadsheet, write =1/3"
        unread = np.isnan(parsed) & ~np.array(list(map(_is_blank, column.values)))
        otherwise = "is not a number. Write it like 0.25, 1/4 or 25%"
        self.require(role, _empty(column) & required)
        self._report(
            role, column, dict.fromkeys(np.flatnonzero(unread).tolist(), otherwise) | problems
        )
        return parsed.take(column.codes)

    def _number(self, cell: Any, mark: str | None) -> float:
        if not isinstance(cell, str):
            return float(cell)
        if not self._marks and self.point_is_decimal and "," not in cell:
            mark = "."
        return read_number(cell, mark)

    def by_group(self, role: str, groups: Indices, owner: str) -> tuple[Floats, Indices]:
        """A number that a group of rows gives once, or repeats; and the row that first gives it."""
        if role not in self:
            return np.empty(0), np.empty(0, np.uint32)
        given = self.numbers(role, optional=True)
        rows = np.flatnonzero(~np.isnan(given)).astype(np.uint32)
        _, firsts, which = np.unique(groups[rows], return_index=True, return_inverse=True)
        self.faults.add_where(
            given[rows] != given[rows[firsts]][which],
            lambda k: (
                f"{self.at(rows[k])} gives its {owner} a second {role}. "
                f"Give it once, or the same on each of the {owner}'s rows."
            ),
        )
        return given[rows[firsts]], rows[firsts]

    def flags(self, role: str) -> Mask:
        """A true-or-false column. An empty cell is false."""
        values, codes = _cells(self.columns[role])
        read = [_FLAGS.get(str(value).strip().casefold()) for value in values]
        name = self.names[role]
        self.faults.add_where(
            np.array([flag is None for flag in read])[codes],
            lambda k: f"{self.at(k)}: {name} must be true or false, not {values[codes[k]]!r}.",
        )
        return np.array([bool(flag) for flag in read]).take(codes)

    def lacks(self, *roles: str) -> str:
        """Says that none of these columns is there, and what to do."""
        header = [name for name in self.header if str(name).strip()]
        return (
            f"There is no {' or '.join(map(repr, roles))} column in {self.source}, which has "
            f"{listing(header)}.{suggestion(roles[0], header)} Add or rename one."
            f"{renaming(roles[-1])}"
        )

    def payoff(self) -> str:
        """Which of "reward" and "cost" the table has."""
        present = [role for role in ("reward", "cost") if role in self]
        if len(present) == 2:
            raise ModelError(
                f"There is both a reward and a cost column in {self.source}. "
                "Combine them into one, such as the reward minus the cost."
            )
        if not present:
            raise ModelError(self.lacks("reward", "cost"))
        return present[0]


def _rows(column: Column, kept: Mask) -> Column:
    return Cells(column.values, column.codes[kept]) if isinstance(column, Cells) else column[kept]


def _merged(parts: list[Cells], written: bool) -> tuple[NDArray[Any], list[Indices]]:
    """None and then the distinct labels; and for each column, its values' positions among them."""
    lists = {id(part.values): part.values for part in parts}  # columns may share one
    if len(lists) == 1 and are_plain_texts(parts[0].values):
        found = np.array([None, *parts[0].values], object)
        return found, [np.arange(1, len(found), dtype=np.uint32)] * len(parts)
    names = (_written_names if written else _typed_names)(list(lists.values()))
    positions = numbering()
    positions[None]
    numbers = {
        key: np.fromiter(map(positions.__getitem__, x), np.uint32, len(x))
        for key, x in zip(lists, names, strict=True)
    }
    return np.fromiter(positions, object), [numbers[id(part.values)] for part in parts]


def _first_seen(parts: list[Cells], renamed: list[Indices], count: int) -> NDArray[np.intp]:
    """The labels that occur, but for number 0, in the order that reading row by row meets them."""
    never = np.int64(NONE) * len(parts)
    places = np.full(count, never)
    for k, (part, numbers) in enumerate(zip(parts, renamed, strict=True)):
        firsts = np.full(len(numbers), NONE, np.uint32)
        np.minimum.at(firsts, part.codes, np.arange(len(part.codes), dtype=np.uint32))
        np.minimum.at(places, numbers, firsts.astype(np.int64) * len(parts) + k)
    places[0] = never
    return np.argsort(places)[: np.count_nonzero(places < never)]


def _small_integers(columns: list[Column], kind: str) -> tuple[Labels, list[Indices]] | None:
    """Number compact integers without hashing or sorting them."""
    arrays = [part for part in columns if not isinstance(part, Cells) and part.dtype.kind in "iu"]
    if len(arrays) < len(columns):
        return None
    low, high = min(int(part.min()) for part in arrays), max(int(part.max()) for part in arrays)
    if high - low > min(4 * len(arrays[0]), 2**31) or high >= 2**63:
        return None
    codes = [part.astype(np.uint32, copy=not part.flags.owndata) for part in arrays]
    used = np.zeros(high - low + 1, bool)
    for part in codes:
        if low:
            part -= np.uint32(low % 2**32)  # modular, like the cast
        if not used.all():
            used[part] = True
    if used.all():
        return Labels(range(low, high + 1), kind), codes
    ranks = np.cumsum(used, dtype=np.uint32) - np.uint32(1)
    return Labels((np.flatnonzero(used) + low).tolist(), kind), [ranks[part] for part in codes]


def _whole(value: Any) -> Any:
    """Spreadsheets, and pandas columns with gaps, keep integers as floats."""
    return (
        int(value) if type(value) is float and value.is_integer() and abs(value) < 2**53 else value
    )


def _written_names(columns: list[list[Any]]) -> list[list[Any]]:
    """Integers if every label is written as a plain integer, and otherwise text."""
    texts = [
        [x.strip() if type(x) is str else "" if x is None else _shown(x) for x in cells]
        for cells in columns
    ]
    if all(not text or PLAIN_INTEGER.fullmatch(text) for cells in texts for text in cells):
        return [[int(text) if text else None for text in cells] for cells in texts]
    return [list(map(read_label, cells)) for cells in texts]


def _shown(value: Any) -> str:
    return str(value).upper() if isinstance(value, bool) else str(_whole(value))


def _typed_names(columns: list[list[Any]]) -> list[list[Any]]:
    """A frame's own values, except where one column has 1 and another has "1" or 1.0."""
    kinds = [set(map(type, cells)) - {type(None)} for cells in columns]
    if {int} in kinds and {float} in kinds:
        whole = [[_whole(x) for x in cells] for cells in columns]
        return whole if all(type(x) is not float for cells in whole for x in cells) else columns
    if {str} in kinds and ({int} in kinds or {float} in kinds):
        texts = {x for cells in columns for x in cells if type(x) is str}
        if any(PLAIN_INTEGER.fullmatch(text) for text in texts):
            return [[x if x is None else _shown(x) for x in cells] for cells in columns]
    return columns
