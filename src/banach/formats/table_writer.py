"""Writing a table so that its labels stay text, and read back as they were."""

import csv
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.errors import ModelError
from banach.formats.atomic import replacing
from banach.formats.table_text import PLAIN_INTEGER, guard

if TYPE_CHECKING:
    import pandas as pd

WRITABLE = (".csv", ".tsv", ".xlsx", ".parquet")

_MOST_SHEET_ROWS = 1_048_575
_MOST_CELL_CHARACTERS = 32_767


def check_writable(path: str | os.PathLike[str]) -> str:
    """The path's ending, if a table can be written there. No ending means CSV."""
    ending = Path(path).suffix.lower() or ".csv"
    if ending not in WRITABLE:
        raise ModelError(
            f"A table cannot be written as {Path(path).name}. "
            f"End the name in {', '.join(WRITABLE[:-1])} or {WRITABLE[-1]}."
        )
    return ending


def write_table(frame: "pd.DataFrame", path: str | os.PathLike[str]) -> None:
    """Replace a .csv, .tsv, .xlsx or .parquet file with the frame's columns, atomically."""
    ending = check_writable(path)
    if ending == ".xlsx" and len(frame) > _MOST_SHEET_ROWS:
        raise ModelError(
            f"A sheet holds {_MOST_SHEET_ROWS:,} rows, and this table has {len(frame):,}. "
            "Write .csv or .parquet."
        )
    with replacing(path) as draft:
        if ending == ".parquet":
            _write_parquet(frame, draft)
        elif ending == ".xlsx":
            _write_workbook(frame, draft)
        else:
            _write_delimited(frame, draft, "\t" if ending == ".tsv" else ",")


def _is_integer(label: Any) -> bool:
    return isinstance(label, int | np.integer) and not isinstance(label, bool)


def _spelt(column: "pd.Series[Any]", protect: Callable[[str], str] | None) -> Any:
    """The column with each label as an integer or as text, and None where it is empty."""
    if column.dtype.kind in "iufb":
        return column
    codes, found = column.factorize()
    labels: list[Any] = found.tolist()
    cells = [int(label) if _is_integer(label) else str(label) for label in labels]
    if len(set(map(str, cells))) < len(cells):
        raise ModelError(
            f"Two labels in the {column.name} column are spelt alike, such as 1 and '1', so a "
            "table would merge them. Rename one, or save as .banach."
        )
    if protect is None:
        cells = cells if all(map(_is_integer, cells)) else list(map(str, cells))
    elif all(isinstance(cell, str) and PLAIN_INTEGER.fullmatch(cell) for cell in cells):
        cells = [f"'{cell}" for cell in cells]  # or they would come back as integers
    else:
        cells = [protect(cell) if isinstance(cell, str) else cell for cell in cells]
    return np.array([*cells, None], object)[codes]


def _write_delimited(frame: "pd.DataFrame", path: Path, separator: str) -> None:
    import pandas as pd

    columns = {guard(str(name)): _spelt(column, guard) for name, column in frame.items()}
    texts = [x for part in columns.values() if part.dtype == object for x in set(part)]
    texts = [x for x in [*columns, *texts] if isinstance(x, str)]
    # A spreadsheet may split on either of these too, and find a formula in the second half.
    risky = any(";" in text or "\t" in text or "\r" in text for text in texts)
    pd.DataFrame(columns).to_csv(
        path,
        sep=separator,
        index=False,
        quoting=csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL,
        encoding="utf-8" if all(map(str.isascii, texts)) else "utf-8-sig",  # Excel needs the mark
    )


def _write_parquet(frame: "pd.DataFrame", path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    def array(cells: Any) -> Any:
        try:
            return pa.array(cells, from_pandas=True)
        except OverflowError:  # integers beyond 64 bits
            return pa.array([None if cell is None else str(cell) for cell in cells])

    columns = {str(name): array(_spelt(column, None)) for name, column in frame.items()}
    parquet.write_table(pa.table(columns), path)


class _AllDigits(float):
    """XlsxWriter formats numbers to 16 digits, which could move a bound past the truth."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def _write_workbook(frame: "pd.DataFrame", path: Path) -> None:
    import xlsxwriter

    columns = [
        _spelt(column, lambda label: guard(label, typed=True)).tolist()
        for _, column in frame.items()
    ]
    with path.open("wb") as file, xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for k, (name, cells) in enumerate(zip(frame.columns, columns, strict=True)):
            for row, cell in enumerate([str(name), *cells]):
                _write_cell(sheet, row, k, cell)


def _write_cell(sheet: Any, row: int, column: int, cell: Any) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int) and abs(cell) < 10**15:
        sheet.write_number(row, column, cell)
    elif isinstance(cell, float) and math.isfinite(cell):
        sheet.write_number(row, column, _AllDigits(cell))
    elif isinstance(cell, str | int) or (isinstance(cell, float) and math.isinf(cell)):
        if len(text := str(cell)) > _MOST_CELL_CHARACTERS:
            raise ModelError(f"The label {text[:40]!r}... is too long for a sheet. Write .csv.")
        sheet.write_string(row, column, text)
