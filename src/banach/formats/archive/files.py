"""Anything that can be saved, to and from a `.banach` file."""

from pathlib import Path
from typing import Any

from banach.formats.archive.container import Record, newer, read_archive, write_archive
from banach.formats.registry import KINDS, imported, kind_of


def read(path: Path) -> Any:
    def unpack(kind: str, record: Record) -> Any:
        if kind not in KINDS:
            raise newer(path.name, f"holds a {kind!r}, which this one does not know")
        return imported(f"{KINDS[kind].module}:unpack_{kind}")(record)

    return read_archive(path, unpack)


def write(thing: Any, path: Path, labels_as_text: bool) -> None:
    kind = kind_of(thing)
    write_archive(path, kind, imported(f"{KINDS[kind].module}:pack_{kind}")(thing), labels_as_text)
