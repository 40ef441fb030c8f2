"""Results as strict JSON: every digit kept, infinities as strings."""

import math
import sys
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import orjson

from banach.formats.tables.unused import take_unused_columns
from banach.lazy import pd

_ROWS_AT_ONCE = 20_000  # bounds the memory, and the wait for Ctrl-C


def plain(value: Any) -> Any:
    """A number, label or nest of them in JSON's own types. Other labels become their text."""
    if value is None or type(value) is bool or (type(value) is str and value.isascii()):
        return value
    if type(value) is int or isinstance(value, Integral):
        whole = int(value)
        return whole if abs(whole) < 2**63 else orjson.Fragment(str(whole))
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, Real):
        if math.isfinite(value):
            return float(value)
        return None if math.isnan(value) else str(float(value))
    if type(value).__module__ == "numpy":
        return plain(value.tolist())
    return str(value).encode(errors="backslashreplace").decode()  # a lone surrogate has no UTF-8


def print_json(fields: Mapping[str, Any], **tables: "pd.DataFrame") -> None:
    """Print one object: the fields, then each table as a list with an object per row."""
    if unused := [header for headers in take_unused_columns().values() for header in headers]:
        fields = {**fields, "unused_columns": unused}
    sys.stdout.flush()
    sys.stdout.buffer.writelines(_pieces(fields, tables))


def _pieces(fields: Mapping[str, Any], tables: Mapping[str, "pd.DataFrame"]) -> Iterator[bytes]:
    yield orjson.dumps(plain(fields))[:-1]
    for position, (name, frame) in enumerate(tables.items()):
        yield (b"," if fields or position else b"") + orjson.dumps(name) + b":["
        names = [str(column) for column in frame.columns]
        for begin in range(0, len(frame), _ROWS_AT_ONCE):
            part = frame.iloc[begin : begin + _ROWS_AT_ONCE]
            rows = zip(*(_plain_column(column) for _, column in part.items()), strict=True)
            records = [dict(zip(names, row, strict=False)) for row in rows]
            yield (b"," if begin else b"") + orjson.dumps(records)[1:-1]
        yield b"]"
    yield b"}\n"


def _plain_column(column: "pd.Series[Any]") -> list[Any]:
    if column.dtype.kind in "iubf" and not column.hasnans and not column.abs().eq(math.inf).any():
        return column.tolist()
    items = column.astype(object).where(column.notna(), None).tolist()
    return list(map(plain, items))
