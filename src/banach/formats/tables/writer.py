"""Writing a table so that its labels stay text, and read back as they were."""

import csv
import io
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.errors import ModelError
from banach.formats.atomic import replacing
from banach.formats.registry import TABLE
from banach.formats.tables.cells import MOST_SHEET_COLUMNS, PLAIN_INTEGER, guard

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 1 << 17  # between chances for Ctrl-C
_MOST_SHEET_ROWS = 1_048_575
_MOST_CELL_CHARACTERS = 32_767


def check_writable(path: str | os.PathLike[str]) -> str:
    """The path's ending, if a table can be written there. No ending means CSV."""
    ending = Path(path).suffix.lower() or ".csv"
    if ending not in TABLE.endings:
        raise ModelError(
            f"A table cannot be written as {Path(path).name}. "
            f"End the name in {', '.join(TABLE.endings[:-1])} or {TABLE.endings[-1]}."
        )
    return ending


def write_table(frame: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    """Replace a .csv, .tsv, .xlsx or .parquet file with the frame's columns, atomically."""
    ending = check_writable(path)
    check_spellings(frame.columns.tolist(), "column")
    rows, columns = frame.shape
    if ending == ".xlsx" and (rows > _MOST_SHEET_ROWS or columns > MOST_SHEET_COLUMNS):
        raise ModelError(
            f"A sheet holds {_MOST_SHEET_ROWS:,} rows and {MOST_SHEET_COLUMNS:,} columns, and "
            f"this table has {rows:,} rows and {columns:,} columns. Write .csv or .parquet."
        )
    with replacing(path) as draft:
        if ending == ".parquet":
            _write_parquet(frame, draft)
        elif ending == ".xlsx":
            _write_workbook(frame, draft)
        else:
            _write_delimited(frame, draft, "\t" if ending == ".tsv" else ",")


def check_spellings(labels: Sequence[Any], kind: str) -> None:
    """Refuse labels that a table would merge or lose."""
    if set(map(type, labels)) == {int}:
        return
    if len(spelt := Counter(map(str, labels))) < len(labels):
        raise ModelError(
            f"Two {kind} labels are spelt alike, as {spelt.most_common(1)[0][0]}, so a table would "
            "merge them. Rename one, or save as .banach."
        )
    if any(label is None or label != label for label in labels):
        raise ModelError(
            f"One {kind} is called None or NaN, which a table writes as an empty cell. "
            "Rename it, or save as .banach."
        )


def _spelt(labels: list[Any], protect: Callable[[str], str] | None) -> list[int] | list[str]:
    """Labels as integers, if all are that and fit in 64 bits, and otherwise as text."""
    whole = [type(label) is int or isinstance(label, np.integer) for label in labels]
    if all(whole) and all(abs(int(label)) < 2**63 for label in labels):
        return list(map(int, labels))
    texts = list(map(str, labels))
    if protect is None:
        return texts
    if not any(whole) and all(map(PLAIN_INTEGER.fullmatch, texts)):
        return [f"'{text}" for text in texts]  # or they would come back as integers
    return [text if plain else protect(text) for text, plain in zip(texts, whole, strict=True)]


def _as_arrow(frame: "pd.DataFrame", protect: Callable[[str], str] | None) -> tuple[Any, str]:
    """An Arrow table, and all the distinct text in it."""
    import pyarrow as pa

    columns, texts = {}, list[str]()
    for name, column in frame.items():
        if column.dtype.kind in "iufb":
            columns[str(name)] = pa.array(column, from_pandas=True)
            continue
        codes, found = column.factorize()
        check_spellings(labels := found.tolist(), str(name))
        cells = _spelt(labels, protect)
        texts += [cell for cell in cells if isinstance(cell, str)]
        columns[str(name)] = pa.array(cells).take(pa.array(codes, mask=codes < 0))
    return pa.table(columns), "".join(texts)


def _write_delimited(frame: "pd.DataFrame", path: Path, separator: str) -> None:
    from pyarrow import csv as arrow_csv

    table, text = _as_arrow(frame, guard)
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(
        map(guard, table.column_names)
    )
    # A spreadsheet may split on any separator, and find a formula in the second half.
    quoting = "needed" if any(mark in text for mark in ',;\t"\r\n') else "none"
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style=quoting
    )
    with path.open("wb") as file:
        plain = text.isascii() and header.getvalue().isascii()
        file.write(header.getvalue().encode("utf-8" if plain else "utf-8-sig"))  # Excel needs it
        for batch in table.to_batches(_ROWS_AT_ONCE):
            arrow_csv.write_csv(batch, file, options)


def _write_parquet(frame: "pd.DataFrame", path: Path) -> None:
    from pyarrow import parquet

    with path.open("wb") as file:
        parquet.write_table(_as_arrow(frame, None)[0], file)


class _AllDigits(float):
    """XlsxWriter formats numbers to 16 digits, which could move a bound past the truth."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def _write_workbook(frame: "pd.DataFrame", path: Path) -> None:
    import xlsxwriter

    table, _ = _as_arrow(frame, partial(guard, typed=True))
    packed = io.BytesIO()  # XlsxWriter would hide a full disk behind an error of its own
    with xlsxwriter.Workbook(packed, {"in_memory": True, "use_zip64": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for k, (name, cells) in enumerate(table.to_pydict().items()):
            for row, cell in enumerate([name, *cells]):
                _write_cell(sheet, row, k, cell)
    path.write_bytes(packed.getbuffer())


def _write_cell(sheet: Any, row: int, column: int, cell: Any) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int) and abs(cell) < 10**15:
        sheet.write_number(row, column, cell)
    elif isinstance(cell, float) and math.isfinite(cell):
        sheet.write_number(row, column, _AllDigits(cell))
    elif cell is not None:
        if len((text := str(cell)).encode("utf-16-le")) > 2 * _MOST_CELL_CHARACTERS:
            raise ModelError(f"The label {text[:40]!r}... is too long for a sheet. Write .csv.")
        sheet.write_string(row, column, text)
