"""The wanted columns of a table, from any kind of file or frame."""

import mmap
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from banach.errors import ModelError
from banach.formats.tables.columns import Cells, Column, Table
from banach.formats.tables.delimited import HEADER_WITHIN, LARGE, Data, read_delimited
from banach.formats.tables.frames import read_frame, read_parquet
from banach.formats.tables.headers import Layout

TEXT_ENDINGS = (".csv", ".tsv", ".tab", ".txt")
WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_ENDINGS = (".parquet", ".pq")
ENDINGS = TEXT_ENDINGS + WORKBOOK_ENDINGS + PARQUET_ENDINGS


def read_table(
    source: Any, layout: Layout, *, sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Read a path, an open text file, or a frame."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.suffix.lower() in WORKBOOK_ENDINGS:
            return _read_workbook(path, layout, sheet)
        if path.suffix.lower() in PARQUET_ENDINGS:
            return read_parquet(path, layout)
        return read_delimited(_contents(path), path.name, layout, encoding)
    if callable(getattr(type(source), "read", None)):
        data = source.read()
        if isinstance(data, str):
            data, encoding = data.encode(), "utf-8"
        return read_delimited(data, "the file", layout, encoding)
    return read_frame(source, layout)


def _contents(path: Path) -> Data:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size < LARGE:
            return file.read()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _grid(book: Any, name: str) -> list[list[Any]]:
    """A sheet's cells. A cell merged down several rows counts for each of them."""
    from python_calamine import MergedCellsNotSupported

    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            for row in grid[top + 1 : bottom + 1]:
                row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _read_workbook(path: Path, layout: Layout, sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    with path.open("rb") as file:
        try:
            book = CalamineWorkbook.from_filelike(file)
            if sheet is not None and sheet not in book.sheet_names:
                raise ModelError(f"{path.name} has no sheet {sheet!r}, only {book.sheet_names}.")
            grids = {
                name: _grid(book, name) for name in (book.sheet_names if sheet is None else [sheet])
            }
        except CalamineError as error:
            raise ModelError(
                f"{path.name} is damaged, locked with a password, or not a workbook: {error}"
            ) from None
    headers = {
        name: k
        for name, grid in grids.items()
        for k in reversed(range(min(len(grid), HEADER_WITHIN)))
        if not layout.missing(grid[k])
    }
    if not headers:
        heads = (row for grid in grids.values() for row in grid[:HEADER_WITHIN])
        raise layout.not_found(heads, path.name)
    other_kind = Layout(layout.foreign, aliases=layout.aliases)
    headers = {
        name: k for name, k in headers.items() if other_kind.missing(grids[name][k])
    } or headers
    if len(headers) > 1:
        naming = "" if layout.foreign else ", or name it with `sheet=` or --set sheet=NAME"
        raise ModelError(
            f"{path.name} has a table on each of the sheets {list(headers)}. "
            f"Save the one you want on its own{naming}."
        )
    [(name, top)] = headers.items()
    header, *rows = grids[name][top:]
    columns: dict[str, Column] = {
        role: Cells.of([row[k] for row in rows])
        for role, k in layout.locate(header, path.name).items()
    }
    return Table(path.name, header, columns, range(top + 2, top + 2 + len(rows)), written=True)
