"""Tables in spreadsheet workbooks."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from banach.errors import ModelError
from banach.formats.tables.cells import MOST_SHEET_COLUMNS, SheetError
from banach.formats.tables.columns import Cells, Column, Table
from banach.formats.tables.headers import HEADER_WITHIN, Layout

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_workbook(path: Path, layout: Layout, sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    with path.open("rb") as file:
        try:
            book = CalamineWorkbook.from_filelike(file)
            if sheet is not None and sheet not in book.sheet_names:
                raise ModelError(f"{path.name} has no sheet {sheet!r}, only {book.sheet_names}.")
            names = book.sheet_names if sheet is None else [sheet]
            sheets = {name: _read_sheet(book, name) for name in names}
            name, top = _find_header({name: x[0] for name, x in sheets.items()}, layout, path.name)
            grid, merged = sheets[name]
            for row, column, shown in _cells_without_values(file, name):
                grid += [[] for _ in range(row + 1 - len(grid))]
                grid[row] += [""] * (len(grid[top]) - len(grid[row]))
                grid[row][column : column + 1] = [SheetError(shown)]
        except (CalamineError, ElementTree.ParseError, zipfile.BadZipFile) as error:
            raise ModelError(
                f"{path.name} is damaged, locked with a password, or not a workbook: {error}"
            ) from None
    for (first, left), (last, _) in merged:  # a cell merged down counts for each of its rows
        for cells in grid[first + 1 : last + 1]:
            cells[left : left + 1] = grid[first][left : left + 1]
    header, *rows = grid[top:]
    columns: dict[str, Column] = {}
    for role, k in layout.locate(header, path.name).items():
        cells = [row[k] if row else "" for row in rows]
        columns[role] = Cells.of([SheetError(x) if type(x) is CellError else x for x in cells])
    lines = range(top + 2, top + 2 + len(rows))
    return Table(path.name, header, layout, columns, lines, written=True)


def _read_sheet(book: Any, name: str) -> tuple[list[list[Any]], list[Any]]:
    """A sheet's cells, and the corners of its merged ranges."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet.to_python(skip_empty_area=False, preserve_errors=True), merged


def _find_header(grids: dict[str, list[list[Any]]], layout: Layout, source: str) -> tuple[str, int]:
    """The one sheet that has the table, and the row of its header."""
    headers = {
        name: k
        for name, grid in grids.items()
        for k in reversed(range(min(len(grid), HEADER_WITHIN)))
        if not layout.missing(grid[k])
    }
    if not headers:
        heads = (row for grid in grids.values() for row in grid[:HEADER_WITHIN])
        raise layout.not_found(heads, source)
    other_kind = Layout(layout.foreign, aliases=layout.aliases)
    headers = {
        name: k for name, k in headers.items() if other_kind.missing(grids[name][k])
    } or headers
    if len(headers) > 1:
        naming = "" if layout.foreign else ", or name it with `sheet=` or --set sheet=NAME"
        raise ModelError(
            f"{source} has a table on each of the sheets {list(headers)}. "
            f"Save the one you want on its own{naming}."
        )
    return headers.popitem()


def _cells_without_values(file: IO[bytes], sheet: str) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of each cell that calamine would wrongly give as empty or 0."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if "xl/workbook.xml" in archive.namelist():
                yield from _xlsx_uncalculated(archive, sheet)
            elif "content.xml" in archive.namelist():
                yield from _ods_without_values(archive.read("content.xml"), sheet)


def _xlsx_uncalculated(archive: zipfile.ZipFile, sheet: str) -> Iterator[tuple[int, int, str]]:
    """A program that cannot calculate stores no result; or 0, and asks the next to calculate."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    entry = next(x for x in book.iterfind(".//{*}sheet") if x.get("name") == sheet)
    key = next(value for name, value in entry.items() if name.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    ending = target.lower().lstrip("./")
    content = archive.read(next(x for x in archive.namelist() if x.lower().endswith(ending)))
    if b"f>" not in content:  # no formula's closing tag
        return
    stale = any(
        x.get("fullCalcOnLoad") in ("1", "true") or x.get("calcOnSave") in ("0", "false")
        for x in book.iterfind("{*}calcPr")
    )
    from xlsxwriter.utility import xl_cell_to_rowcol

    row = -1
    for _, cells in ElementTree.iterparse(io.BytesIO(content)):
        if not cells.tag.endswith("}row"):
            continue
        row, column = int(cells.get("r", row + 2)) - 1, -1
        for cell in cells:
            column = xl_cell_to_rowcol(cell.get("r"))[1] if "r" in cell.attrib else column + 1
            formula, result = cell.findtext("{*}f"), cell.findtext("{*}v")
            no_number = cell.get("t", "n") == "n" and (not result or (stale and result == "0"))
            if formula is not None and (result is None or no_number):
                yield row, column, f"={formula or '...'}"  # a copied formula has no text
        cells.clear()


def _ods_without_values(content: bytes, sheet: str) -> Iterator[tuple[int, int, str]]:
    """Errors, whose stored value is 0 or empty text, and formulas with no result."""
    if b":formula=" not in content and b'value-type="error"' not in content:
        return
    tables = ElementTree.fromstring(content).iter(f"{_TABLE}table")
    table = next(x for x in tables if x.get(f"{_TABLE}name") == sheet)
    row = 0
    for cells in table.iter(f"{_TABLE}table-row"):
        column = 0
        for cell in cells:
            formula, shown = cell.get(f"{_TABLE}formula"), cell.findtext("{*}p")
            first, column = column, column + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            kinds = [value for key, value in cell.items() if key.endswith("}value-type")]
            if formula and shown is None and not kinds:
                shown = "=" + formula.partition("=")[2]
            elif "error" not in kinds and not (formula and shown in SheetError.TEXTS):
                continue
            for k in range(first, min(column, MOST_SHEET_COLUMNS)):
                yield row, k, shown or "#N/A"
        row += int(cells.get(f"{_TABLE}number-rows-repeated", 1))
