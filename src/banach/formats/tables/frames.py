"""Tables that are already typed: pandas and Polars frames, Arrow tables and Parquet files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.formats.tables.columns import Cells, Column, Table
from banach.formats.tables.headers import NUMERIC, Layout
from banach.models.build.matrices import is_pandas


def read_frame(frame: Any, layout: Layout) -> Table:
    if isinstance(frame, Mapping | list):
        import pandas as pd

        try:
            frame = pd.DataFrame(frame)
        except (TypeError, ValueError) as error:
            raise ModelError(f"These are not the columns or rows of a table: {error}") from None
    if is_pandas(frame, "DataFrame"):
        return _read_pandas(frame, layout)
    if callable(getattr(type(frame), "collect", None)):  # a lazy Polars frame
        frame = frame.collect()
    if not hasattr(frame, "__arrow_c_stream__"):
        raise ModelError(f"Give a file's path or a data frame, not a {type(frame).__name__}.")
    import pyarrow as pa

    table = pa.RecordBatchReader.from_stream(frame).read_all()
    found = layout.locate(table.column_names, "the table")
    columns = {role: arrow_column(table.column(k), role) for role, k in found.items()}
    return Table("the table", table.column_names, layout, columns, range(table.num_rows))


def read_parquet(path: Path, layout: Layout) -> Table:
    import pyarrow as pa
    from pyarrow import parquet

    with path.open("rb") as file:
        try:
            reader = parquet.ParquetFile(file)
            header = reader.schema_arrow.names
            found = layout.locate(header, path.name)
            table = reader.read([header[k] for k in found.values()])
        except (pa.ArrowException, OSError) as error:
            raise ModelError(f"{path.name} is damaged, or is not a Parquet file: {error}") from None
    columns = {role: arrow_column(table.column(header[k]), role) for role, k in found.items()}
    return Table(path.name, header, layout, columns, range(1, table.num_rows + 1))


def _read_pandas(frame: Any, layout: Layout) -> Table:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    header = [*frame.columns, *levels]
    columns = {
        role: _pandas_column(
            frame.iloc[:, k] if k < frame.shape[1] else frame.index.get_level_values(header[k]),
            role,
        )
        for role, k in layout.locate(header, "the table").items()
    }
    numbered = frame.index.dtype.kind in "iu" and frame.index.is_unique
    lines = frame.index if numbered else range(len(frame))
    return Table("the table", header, layout, columns, lines)


def _pandas_column(series: Any, role: str) -> Column:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return np.asarray(series).view()
    try:
        codes, values = series.factorize()
    except TypeError:
        return _nested(series.tolist(), role)
    return Cells([None, *values.tolist()], (codes + 1).astype(np.uint32))  # -1 marks a gap


def _nested(cells: list[Any], role: str) -> Cells:
    """Lists and arrays, as frames store coordinates, become tuples."""

    def frozen(cell: Any) -> Any:
        if isinstance(cell, dict):
            cell = list(cell.values())
        if isinstance(cell, np.ndarray):
            cell = cell.tolist()
        return tuple(map(frozen, cell)) if isinstance(cell, list) else cell

    try:
        return Cells.of([None if cell != cell else cell for cell in map(frozen, cells)])
    except TypeError as error:
        raise ModelError(f"The {role} column must hold numbers, text or tuples: {error}.") from None


def arrow_column(column: Any, role: str) -> Column:
    import pyarrow as pa

    kind = column.type
    numeric = pa.types.is_floating(kind) or pa.types.is_integer(kind)
    if pa.types.is_dictionary(kind):
        values = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        column = column.cast(pa.dictionary(pa.int32(), values)).cast(values)
    elif pa.types.is_string_view(kind):
        column = column.cast(pa.large_string())
    elif pa.types.is_nested(kind) or pa.types.is_null(kind):
        return _nested(column.to_pylist(), role)
    elif numeric and (not column.null_count or role in NUMERIC):
        return _joined(column.chunks)
    encoded = column.dictionary_encode("encode" if column.null_count else "mask")
    if not encoded.num_chunks:
        return Cells([], np.empty(0, np.uint32))
    values = encoded.chunks[-1].dictionary.to_pylist()  # the chunks share one dictionary
    codes = _joined([chunk.indices for chunk in encoded.chunks])
    return Cells([None if value != value else value for value in values], codes.view(np.uint32))


def _joined(chunks: list[Any]) -> NDArray[Any]:
    """Arrow arrays of numbers as one NumPy array of our own, with NaN for nulls."""
    # DLPack, where it applies, does not make Arrow import pandas.
    parts = [
        c.to_numpy(zero_copy_only=False) if c.null_count else np.from_dlpack(c) for c in chunks
    ]
    return np.concatenate(parts) if parts else np.empty(0)
