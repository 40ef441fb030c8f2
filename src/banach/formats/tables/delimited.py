"""Delimited text. Arrow reads large regular files; the `csv` module reads all others."""

import codecs
import csv
import io
import mmap
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from banach.errors import ModelError
from banach.formats.tables.cells import decimal_marks
from banach.formats.tables.columns import Cells, Column, Table
from banach.formats.tables.frames import arrow_column
from banach.formats.tables.headers import NUMERIC, Layout
from banach.formats.tables.labels import MOST_TEXT, label_columns

HEADER_WITHIN = 100
"""How many rows are searched for the header."""

LARGE = 1 << 20
"""Bytes from which Arrow repays its import."""

_SEPARATORS = ",;\t| "
_HEAD = 1 << 18
_SAMPLE = 1 << 23  # bytes that show the encoding; looking at all would take longer than parsing
# Not the Central European or Baltic code pages: beside them, chardet misreads "año" and "città".
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "cp949", "gb18030", "big5"),
)


Data: TypeAlias = bytes | mmap.mmap


class _Header(NamedTuple):
    separator: str
    names: list[str]
    line: int
    below: list[list[str]]
    """Some of the rows that follow."""


def read_delimited(data: Data, source: str, layout: Layout, encoding: str | None) -> Table:
    try:
        return _read(as_utf8(data, encoding), source, layout)
    except UnicodeError as error:
        raise ModelError(
            f"{source} cannot be read as text ({error}). Save it as CSV in UTF-8."
        ) from None


def as_utf8(data: Data, encoding: str | None) -> Data:
    if encoding is None:
        import chardet

        sample = data[: _SAMPLE + 1]
        guess = chardet.detect(sample, max_bytes=_SAMPLE, include_encodings=_ENCODINGS)
        encoding = guess["encoding"]
    if encoding is None or str(encoding).lower() in ("ascii", "utf-8", "utf-8-sig"):
        return data
    try:
        return str(data, encoding).encode()
    except (LookupError, TypeError):
        raise ModelError(f"There is no text encoding {encoding!r}.") from None


def _read(data: Data, source: str, layout: Layout) -> Table:
    head = codecs.getincrementaldecoder("utf-8")().decode(data[:_HEAD])
    header = _find_header(head.lstrip("\ufeff"), source, layout)
    found = layout.locate(header.names, source)
    read = _read_regular(data, header, found) if len(data) >= LARGE else None
    columns, lines = read or _read_any(data, header, found, source)
    # Semicolons are what spreadsheets write where 1.234 means over a thousand.
    point = header.separator != ";"
    return Table(source, header.names, columns, lines, "line", True, point_is_decimal=point)


def _records(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(head: str, source: str, layout: Layout) -> _Header:
    """The separator is the one that splits some line into the wanted names."""
    lines = list(islice(io.StringIO(head, newline=""), 2 * HEADER_WITHIN))
    tried = []
    for number, line in enumerate(lines[:HEADER_WITHIN], start=1):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                names: list[str] = next(_records([line], separator), [])
                if not layout.missing(names):
                    below: list[list[str]] = []
                    with suppress(csv.Error):
                        below.extend(_records(lines[number:-1], separator))
                    return _Header(separator, names, number, below)
                if separator != " ":
                    tried.append([name.strip() for name in names])
    raise layout.not_found(tried, source)


def _read_any(
    data: Data, header: _Header, found: dict[str, int], source: str
) -> tuple[dict[str, Column], Any]:
    cells: dict[int, list[str]] = {k: [] for k in found.values()}
    lines = []
    for line, row in _rows(data, header, source):
        lines.append(line)
        for k, column in cells.items():
            column.append(row[k] if k < len(row) else "")
    return {role: Cells.of(cells[k]) for role, k in found.items()}, lines


def _rows(data: Data, header: _Header, source: str) -> Iterator[tuple[int, list[str]]]:
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    reader = _records(_closing(islice(text, header.line, None)), header.separator)
    width = max(k for k, name in enumerate(header.names) if name.strip()) + 1
    line, row = header.line + 1, ["\0"]
    try:
        for row in reader:
            if row and row[-1].endswith(_END):
                break
            if len(row) > width and any(cell.strip() for cell in row[width:]):
                raise ModelError(
                    f"Line {line} of {source} has {len(row)} cells, but the header has {width}. "
                    f"Put quotes around any label or number that contains {header.separator!r}."
                )
            if len(row) != 1 or not row[0].startswith("```"):
                yield line, row
            line = header.line + reader.line_num + 1
    except csv.Error:
        row = []
    if row != [_END]:
        raise ModelError(
            f"Line {line} of {source} opens a quote that is never closed, or has a cell of over "
            f"{csv.field_size_limit():,} characters."
        )


_END = "\ud800"  # cannot be in decoded text


def _closing(lines: Iterator[str]) -> Iterator[str]:
    """The lines and an end mark, which only a quote left open can swallow."""
    yield from lines
    yield _END


def _read_regular(
    data: Data, header: _Header, found: dict[str, int]
) -> tuple[dict[str, Column], Any] | None:
    """The columns, or None if the file has anything that `_read_any` must judge."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    begin = 0
    for line_end in islice(re.finditer(rb"\r\n?|\n", data), header.line):
        begin = line_end.end()
    quoted = data.find(b'"', begin) >= 0
    if header.separator == " " or (quoted and _quotes_are_loose(data, begin)):
        return None
    tail = data[-4096:]
    body = pa.py_buffer(data)[begin : len(data) - len(tail) + len(tail.rstrip(b"\r\n"))]
    names = [str(k) for k in range(len(header.names))]
    wanted = {str(k): role for role, k in found.items()}
    unnamed = [str(k) for k, name in enumerate(header.names) if not name.strip()]
    trailing = [name for name in unnamed if int(name) > max(found.values())]
    numeric = [k for role, k in found.items() if role in NUMERIC]
    marks = decimal_marks(row[k] for row in header.below for k in numeric if k < len(row))
    mark_is_known = len(marks) == 1 or (not marks and header.separator != ";")
    for number in [pa.float64(), pa.string()] if mark_is_known else [pa.string()]:
        types = {k: number if wanted.get(k) in NUMERIC else pa.string() for k in names}
        with suppress(pa.ArrowInvalid):
            table = arrow_csv.read_csv(
                pa.BufferReader(body),
                arrow_csv.ReadOptions(column_names=names),
                arrow_csv.ParseOptions(
                    delimiter=header.separator, newlines_in_values=quoted, ignore_empty_lines=False
                ),
                arrow_csv.ConvertOptions(
                    column_types=types,
                    null_values=[""],
                    decimal_point=min(marks, default="."),
                    include_columns=[*wanted, *trailing],
                ),
            )
            if any(table[name].unique().to_pylist() != [""] for name in trailing):
                return None
            return _converted(table, wanted), range(header.line + 1, header.line + 1 + len(table))
    return None


def _quotes_are_loose(data: Data, begin: int) -> bool:
    """Whether a quote is left open, or follows a space: Arrow would misread either in silence."""
    raw, quotes = np.frombuffer(data, np.uint8), 0
    for start in range(begin, len(raw), _HEAD):
        marks = raw[start : start + _HEAD] == ord('"')
        quotes += int(np.count_nonzero(marks))
        if (marks & (raw[start - 1 : start - 1 + len(marks)] == ord(" "))).any():
            return True
    return quotes % 2 == 1


def _converted(table: Any, wanted: dict[str, str]) -> dict[str, Column]:
    given = {role: table[name] for name, role in wanted.items()}
    states = [role for role in given if role in ("state", "next_state")]
    columns: dict[str, Column] = {}
    for roles in [[role] for role in given if role not in states] + [states] * bool(states):
        parts = [given[role] for role in roles]
        if parts[0].type == "string" and sum(part.nbytes for part in parts) <= MOST_TEXT:
            columns.update(zip(roles, label_columns(parts), strict=True))
        else:
            columns.update(zip(roles, map(arrow_column, parts, roles), strict=True))
    return {role: columns[role] for role in given}
