"""An archive's arrays left on disk, to be read a part at a time."""

import os
import struct
import threading
import weakref
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.formats.archive.container import (
    Record,
    Unreadable,
    array_header,
    read_contents,
    refusing_damage,
)

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of a name and an extra field
_PIECE = 1 << 20


class OpenArchive:
    """It keeps the file open, so a file that is later saved under the same name is not mixed in."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self._file, self._lock = Path(path).name, Path(path).open("rb"), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def contents(self) -> tuple[str, Record]:
        """Its kind and its record, in which each array is an `ArrayOnDisk`."""
        with refusing_damage(self.name):
            return read_contents(self._file, self.name, self._locate)

    def fill(self, array: NDArray[Any], offset: int) -> NDArray[Any]:
        with self._lock:
            self._file.seek(offset)
            if self._file.readinto(array.view(np.uint8).data) != array.nbytes:
                raise EOFError("it ends too soon")
        return array

    def _locate(self, archive: zipfile.ZipFile, member: str) -> "ArrayOnDisk":
        info = archive.getinfo(member)
        if info.compress_type != zipfile.ZIP_STORED:
            raise Unreadable(
                f"{self.name} has been compressed, so it cannot be read in parts. "
                "Save it again with `banach convert`."
            )
        with archive.open(member) as stream:
            shape, dtype = array_header(stream, info.file_size)
            skipped = stream.tell()
        self._file.seek(info.header_offset)
        self._file.seek(sum(_LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
        opening = zlib.crc32(self._file.read(skipped))
        return ArrayOnDisk(self, self._file.tell(), shape, dtype, opening, info.CRC)


@dataclass(frozen=True)
class ArrayOnDisk:
    """Indexing reads from the file, and checks nothing. The checksum of all the items, in order
    and carried on from `opening`, must be `closing`."""

    archive: OpenArchive
    offset: int
    shape: tuple[int, ...]
    saved_dtype: np.dtype[Any]
    opening: int
    closing: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.saved_dtype.newbyteorder("=")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: int | slice) -> Any:
        run = range(len(self))[key]
        if isinstance(run, int):
            return self[run : run + 1][0]
        return self._raw(run.start, run.stop).astype(self.dtype, copy=False)

    def checksum(self, begin: int, end: int, before: int) -> int:
        for first in range(begin, end, _PIECE):
            before = zlib.crc32(self._raw(first, min(first + _PIECE, end)).data, before)
        return before

    def whole(self) -> NDArray[Any]:
        """All of it, checked."""
        self.verify(self.checksum(0, len(self), self.opening))
        array: NDArray[Any] = self[:]
        return array

    def verify(self, checksum: int) -> None:
        if checksum != self.closing:
            raise ValueError("an array fails its checksum")

    def _raw(self, begin: int, end: int) -> NDArray[Any]:
        offset = self.offset + begin * self.saved_dtype.itemsize
        return self.archive.fill(np.empty(end - begin, self.saved_dtype), offset)
