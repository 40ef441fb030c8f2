"""Write a file whole or not at all."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_scratch_folders: set[str] = set()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, and move the result over `path` if the block succeeds.

    The draft has the same name as `path`, for writers that go by the ending. An existing file
    keeps its permissions, and a link stays a link. A device or pipe is written directly.
    """
    given = Path(path)
    if given.is_dir():
        raise _error(errno.EISDIR, given)
    if given.exists():
        if not given.is_file():
            yield given
            return
        if not os.access(given, os.W_OK):  # a rename would get round the file's protection
            raise _error(errno.EACCES, given)
    target = Path(os.path.realpath(given))
    try:
        # Beside the target, since a rename cannot cross file systems; private while unfinished.
        folder = tempfile.mkdtemp(prefix=".banach-", dir=target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(given)) from None
    try:
        _scratch_folders.add(folder)
        draft = Path(folder, given.name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _scratch_folders.discard(folder)


def discard_drafts() -> None:
    """Remove unfinished files, for a process that is about to end without unwinding."""
    for folder in list(_scratch_folders):
        shutil.rmtree(folder, ignore_errors=True)


def _error(code: int, path: Path) -> OSError:
    return OSError(code, os.strerror(code), str(path))
