"""The wanted columns of a table, from any kind of file or frame."""

import mmap
import os
import traceback
from pathlib import Path
from typing import Any

from banach.errors import ModelError
from banach.formats.tables.columns import Table
from banach.formats.tables.delimited import LARGE, Data, read_delimited
from banach.formats.tables.frames import read_frame, read_parquet
from banach.formats.tables.headers import Layout
from banach.formats.tables.workbook import read_workbook

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_ENDINGS = (".parquet", ".pq")


def read_table(
    source: Any, layout: Layout, *, sheet: str | None = None, encoding: str | None = None
) -> Table:
    """Read a path, an open text file, or a frame."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.suffix.lower() in WORKBOOK_ENDINGS:
            return read_workbook(path, layout, sheet)
        if path.suffix.lower() in PARQUET_ENDINGS:
            return read_parquet(path, layout)
        try:
            return read_delimited(_contents(path), path.name, layout, encoding)
        except ModelError as error:
            traceback.clear_frames(error.__traceback__)  # or a kept error keeps the file mapped
            error.__context__ = None
            raise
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
