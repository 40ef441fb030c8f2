"""Delimited text. Arrow reads large regular files; the `csv` module reads all others."""

import codecs
import csv
import io
import mmap
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from banach.errors import ModelError
from banach.formats.tables.cells import SheetError, decimal_marks
from banach.formats.tables.columns import Cells, Column, Table
from banach.formats.tables.frames import arrow_column
from banach.formats.tables.headers import HEADER_WITHIN, NUMERIC, Layout, WrongHeader
from banach.kernels.arrays import Indices
from banach.kernels.runtime.threads import thread_count
from banach.kernels.tables import follow_quotes

LARGE = 1 << 20
"""Bytes from which Arrow repays its import."""

_SEPARATORS = ",;\t| "
_HEAD = 1 << 18
_UNDECODED = re.compile("[\udc80-\udcff]")
_SURE = 0.5
"""The confidence from which chardet is believed. Unicode and long CJK text reach it. A table's few
words do not tell one Windows code page from another."""
_LIKE_ASCII = ("utf-7", "hz")  # they would give a meaning to labels such as ~{ab~}
_MOST_DIGITS = 9  # of a label that is read as an array's integer
_NAME_THE_ENCODING = (
    'Save it as CSV in UTF-8, or name its encoding, as in encoding="cp1252" or --set '
    "encoding=cp1252. Windows uses cp1252 for Western Europe, cp1250 for Central Europe and cp1251 "
    "for Cyrillic."
)

Data: TypeAlias = bytes | mmap.mmap


class _Header(NamedTuple):
    separator: str
    names: list[str]
    above: int
    """How many lines come before it."""
    line: int
    """Its last line."""
    below: list[list[str]]
    """Some of the rows that follow."""


def read_delimited(data: Data, source: str, layout: Layout, encoding: str | None) -> Table:
    try:
        data = as_utf8(data, encoding)
    except UnicodeError as error:
        raise ModelError(
            f"{source} cannot be read as text ({error}). {_NAME_THE_ENCODING}"
        ) from None
    header = _find_header(str(data[:_HEAD], "utf-8-sig", "replace"), source, layout)
    found = layout.locate(header.names, source)
    breaks, spaced = _quoted_breaks(data, header, source)
    columns = None
    if len(data) >= LARGE and not spaced and header.separator != " ":
        columns = _read_regular(data, header, found, len(breaks) > 0)
    lines: Any
    if columns:
        first = next(iter(columns.values()))
        count = len(first.codes if isinstance(first, Cells) else first)
        lines = range(header.above + 2, header.above + 2 + count)
        if len(breaks):
            lines = np.arange(lines.start, lines.stop) + breaks.searchsorted(np.arange(count) + 1)
    else:
        columns, lines = _read_any(data, header, found, source)
    for column in columns.values():
        if isinstance(column, Cells) and not SheetError.TEXTS.isdisjoint(column.values):
            column.values[:] = [
                SheetError(x) if x in SheetError.TEXTS else x for x in column.values
            ]
    # Semicolons are what spreadsheets write where 1.234 means over a thousand.
    point = header.separator != ";"
    return Table(source, header.names, layout, columns, lines, "line", True, point_is_decimal=point)


def as_utf8(data: Data, encoding: str | None) -> Data:
    """Text in an encoding that is neither named nor plain to see is left as it is."""
    if encoding is None:
        import chardet

        guess = chardet.detect(data[:_HEAD], exclude_encodings=_LIKE_ASCII)
        encoding = guess["encoding"] if guess["confidence"] >= _SURE else None
    unchanged = encoding is None or str(encoding).lower() in ("ascii", "utf-8", "utf-8-sig")
    if unchanged or data[:3] == codecs.BOM_UTF8:
        return data
    try:
        return str(data, str(encoding)).encode()
    except LookupError:
        raise ModelError(f"There is no text encoding {encoding!r}.") from None


def _records(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(head: str, source: str, layout: Layout) -> _Header:
    """The separator is the one that splits some line into the wanted names."""
    lines = list(islice(io.StringIO(head, newline=""), 2 * HEADER_WITHIN))
    tried = []
    for above in range(min(len(lines), HEADER_WITHIN)):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                reader = _records(lines[above:], separator)
                names: list[str] = next(reader, [])
                if not layout.missing(names):
                    header = _Header(separator, names, above, above + reader.line_num, [])
                    with suppress(csv.Error):
                        header.below.extend(_records(lines[header.line : -1], separator))
                    return header
                if separator != " ":
                    tried.append([name.strip() for name in names])
    error = layout.not_found(tried, source)
    if "\ufffd" in "".join(lines):
        raise WrongHeader(f"Some of {source} cannot be read as text. {_NAME_THE_ENCODING}\n{error}")
    raise error


def _after(data: Data, lines: int) -> int:
    """Where the text begins once so many lines have ended."""
    ends = [end.end() for end in islice(re.finditer(rb"\r\n?|\n|\Z", data), lines)]
    return ends[-1] if ends else len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0


def _quoted_breaks(data: Data, header: _Header, source: str) -> tuple[Indices, bool]:
    """The row of each line break within quotes, and whether a space comes before any quote.

    Both parsers would let a quote that is left open swallow rows in silence.
    """
    begin = _after(data, header.above)
    breaks = np.empty(0, np.uint32)
    if (last := data.rfind(b'"', begin)) < 0:
        return breaks, False
    text, separator = np.frombuffer(data, np.uint8)[begin : last + 2], ord(header.separator)
    count, unclosed, spaced = follow_quotes(text, separator, breaks)
    if unclosed >= 0:
        line = header.above + 1 + unclosed
        raise ModelError(f"Line {line} of {source} opens a quote that is never closed.")
    if count:
        follow_quotes(text, separator, breaks := np.empty(count, np.uint32))
    return breaks, spaced


def _read_any(
    data: Data, header: _Header, found: dict[str, int], source: str
) -> tuple[dict[str, Column], list[int]]:
    # Bytes that are not UTF-8 do no harm in a title or a note.
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", "surrogateescape", newline="")
    reader = _records(islice(text, header.line, None), header.separator)
    width = max(k for k, name in enumerate(header.names) if name.strip()) + 1
    cells: dict[int, list[str]] = {k: [] for k in found.values()}
    line, lines = header.line + 1, []
    try:
        for row in reader:
            if len(row) > width and any(cell.strip() for cell in row[width:]):
                raise ModelError(
                    f"Line {line} of {source} has {len(row)} cells, but the header has {width}. "
                    f"Put quotes around any label or number that contains {header.separator!r}."
                )
            if len(row) != 1 or not row[0].startswith("```"):
                lines.append(line)
                for k, column in cells.items():
                    column.append(row[k] if k < len(row) else "")
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise ModelError(f"Line {line} of {source} cannot be read: {error}.") from None
    columns = {role: Cells.of(cells[k]) for role, k in found.items()}
    for role, (values, codes) in columns.items():
        if _UNDECODED.search("".join(values)):
            code = next(k for k, cell in enumerate(values) if _UNDECODED.search(cell))
            shown = _UNDECODED.sub("?", values[code][:60])
            raise ModelError(
                f"Line {lines[np.argmax(codes == code)]} of {source}: the {role} {shown!r} is not "
                f"UTF-8, and could be in several encodings. {_NAME_THE_ENCODING}"
            )
    return dict(columns), lines


def _read_regular(
    data: Data, header: _Header, found: dict[str, int], multiline: bool
) -> dict[str, Column] | None:
    """The columns, or None if the file has anything that `_read_any` must judge."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    tail = data[-4096:]
    end = len(data) - len(tail) + len(tail.rstrip(b"\r\n"))
    body = pa.py_buffer(data)[_after(data, header.line) : end]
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
                    delimiter=header.separator,
                    newlines_in_values=multiline,
                    ignore_empty_lines=False,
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
            return _converted({role: table[name] for name, role in wanted.items()})
    return None


def _converted(given: dict[str, Any]) -> dict[str, Column]:
    """States and next states are encoded together, so that each name is read only once."""
    import pyarrow as pa

    states = [role for role in given if role in ("state", "next_state")]
    groups = [states] if states else []
    groups += [[role] for role in given if role not in states]

    def convert(roles: list[str]) -> list[Column]:
        parts = [given[role] for role in roles]
        if parts[0].type != "string":
            return [arrow_column(parts[0], roles[0])]
        with suppress(ValueError):
            return [_plain_integers(part) for part in parts]
        joined = pa.chunked_array([chunk for part in parts for chunk in part.chunks])
        values, codes = arrow_column(joined, roles[0])
        return [Cells(values, part) for part in np.split(codes, len(parts))]

    with ThreadPoolExecutor(thread_count()) as pool:
        columns = dict(zip(chain(*groups), chain(*pool.map(convert, groups)), strict=True))
    return {role: columns[role] for role in given}


def _plain_integers(texts: Any) -> Column:
    """The numbers, or a ValueError if any is not just its digits. Arrow reads 007 and 0x7 as 7."""
    from pyarrow import compute

    texts[:1].cast("uint32")  # Arrow is slow to refuse many cells
    numbers = np.asarray(arrow_column(texts.cast("uint32"), ""))
    longest = len(str(numbers.max()))
    digits = len(numbers) + sum(np.count_nonzero(numbers >= 10**k) for k in range(1, longest))
    if longest > _MOST_DIGITS or digits != compute.sum(compute.binary_length(texts)).as_py():
        raise ValueError
    return numbers
