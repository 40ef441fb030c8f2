"""One versioned file for anything that is made of arrays, labels and plain values.

It is a ZIP of `banach.json` and `.npy` arrays, so damage fails a checksum and nothing is pickled.
"""

import json
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np
from numpy.lib import format as npy

from banach.errors import ModelError
from banach.formats.archive.labels import labels_from_json, labels_to_json
from banach.formats.atomic import replacing
from banach.formats.registry import KINDS, imported, kind_of
from banach.models.labels import Labels

VERSION = 1

Record: TypeAlias = dict[str, Any]
"""Names for arrays, `Labels`, numbers, text, None, and lists and records of them."""

Result = TypeVar("Result")
_ArrayReader: TypeAlias = Callable[[zipfile.ZipFile, str], Any]

_CONTENTS = "banach.json"
_PIECE = 1 << 24  # bytes read at a time
_MOST_COMPRESSED = 1000  # about the best ratio that deflate reaches


def read(path: Path) -> Any:
    """Whatever the file holds."""

    def unpack(kind: str, record: Record) -> Any:
        if kind not in KINDS:
            raise _newer(path.name, f"holds a {kind!r}, which this one does not know")
        return imported(f"{KINDS[kind].module}:unpack_{kind}")(record)

    return read_archive(path, unpack)


def write(thing: Any, path: Path, labels_as_text: bool) -> None:
    kind = kind_of(thing)
    write_archive(path, kind, imported(f"{KINDS[kind].module}:pack_{kind}")(thing), labels_as_text)


def write_archive(
    path: str | os.PathLike[str], kind: str, record: Record, labels_as_text: bool = False
) -> None:
    """Replace the file atomically. The same record always gives the same bytes."""
    arrays: list[Any] = []

    def encoded(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {"$array": f"{len(arrays) - 1}.npy"}
        if isinstance(value, Labels):
            return {"$labels": labels_to_json(value, labels_as_text)}
        if isinstance(value, dict):
            return {name: encoded(part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return [encoded(part) for part in value]
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": str(value)}
        return value.item() if isinstance(value, np.generic) else value

    contents = json.dumps({"version": VERSION, "kind": kind, "record": encoded(record)})
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_CONTENTS), contents)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, np.ascontiguousarray(array), (1, 0), allow_pickle=False)


def read_archive(path: str | os.PathLike[str], build: Callable[[str, Record], Result]) -> Result:
    """`build(kind, record)`. If it finds the record amiss, the file is refused as damaged."""
    name = Path(path).name
    with Path(path).open("rb") as file, refusing_damage(name):
        return build(*read_contents(file, name, _read_array))


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except Unreadable:
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
        *(ValueError, LookupError, TypeError, ArithmeticError, AttributeError),
    ) as error:
        raise Unreadable(
            f"{name} is damaged, or was not saved by Banach ({error}). "
            "Restore it from a copy, or save it again."
        ) from error


class Unreadable(ModelError):
    """A file that this release cannot open."""


def _newer(name: str, what: str) -> Unreadable:
    return Unreadable(f"{name} was saved by a newer Banach: it {what}. Upgrade Banach to open it.")


def read_contents(file: IO[bytes], name: str, array: _ArrayReader) -> tuple[str, Record]:
    """The kind and the record, in which `array(archive, member)` stands for each array."""
    archive = zipfile.ZipFile(file)  # it owns nothing: the caller closes the file
    if _CONTENTS not in archive.namelist():
        raise ValueError(f"it has no {_CONTENTS}; for plain arrays, use from_arrays")
    stated = sum(member.file_size for member in archive.infolist())
    if stated > _MOST_COMPRESSED * os.fstat(file.fileno()).st_size:
        raise ValueError("it claims to hold far more than it can")
    contents = json.loads(archive.read(_CONTENTS))
    if (version := contents["version"]) > VERSION:
        raise _newer(name, f"has format version {version}, and this one reads up to {VERSION}")

    def decoded(value: Any) -> Any:
        match value:
            case {"$array": member}:
                return array(archive, member)
            case {"$labels": labels}:
                return labels_from_json(labels)
            case {"$float": text}:
                return float(text)
            case dict():
                return {key: decoded(part) for key, part in value.items()}
            case list():
                return [decoded(part) for part in value]
        return value

    return contents["kind"], decoded(contents["record"])


def array_header(stream: IO[bytes], size: int) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and type that a member of this size states, checked."""
    npy.read_magic(stream)
    try:
        shape, by_column, dtype = npy.read_array_header_1_0(stream)
    except (SyntaxError, tokenize.TokenError) as error:
        raise ValueError("an array's header is garbled") from error
    stated = stream.tell() + math.prod(shape) * dtype.itemsize
    if by_column or dtype.kind not in "biuf" or stated != size:
        raise ValueError("an array does not match its header")
    return shape, dtype


def _read_array(archive: zipfile.ZipFile, member: str) -> Any:
    """Unlike `np.load`, checks the stated shape before allocating, and reads to the checksum."""
    with archive.open(member) as stream:
        array = np.empty(*array_header(stream, archive.getinfo(member).file_size))
        raw = array.reshape(-1).view(np.uint8)
        for begin in range(0, len(raw), _PIECE):
            raw[begin : begin + _PIECE] = np.frombuffer(stream.read(_PIECE), np.uint8)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def vector(record: Record, name: str, dtype: type | None, length: int | None = None) -> Any:
    """A record's one-dimensional array, checked. With no `dtype`, any will do."""
    array = record[name]
    (size,) = array.shape
    if array.dtype != (dtype or array.dtype) or length not in (None, size):
        raise ValueError(f"its {name} has the wrong type or size")
    return array
