"""Write a file whole or not at all."""

import errno
import glob
import os
import shutil
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_drafts: set[Path] = set()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, and move the result over `path` if the block succeeds.

    The draft's name has no ending. An existing file keeps its owner, group and permissions as far
    as is allowed, and a link stays a link. A device or pipe is written directly.
    """
    given = Path(path)
    try:
        if given.is_dir():
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if given.exists() and not os.access(given, os.W_OK):  # a rename would get round that
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if given.exists() and not given.is_file():
            yield given
        else:
            yield from _through_draft(Path(os.path.realpath(given)))
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, os.strerror(error.errno), str(given)) from None


def _through_draft(target: Path) -> Iterator[Path]:
    """The draft is beside the target, since a rename cannot cross file systems."""
    prefix = f".banach-{socket.gethostname()}-"
    named = target.with_name(f"{prefix}{os.getpid()}-{os.urandom(4).hex()}")
    mode = 0o600 if target.exists() else 0o666
    _drafts.add(named)
    try:
        descriptor = _open_unnamed(target.parent, mode)
        if descriptor is None:
            _remove_abandoned(target.parent, prefix)
            draft, descriptor = named, os.open(named, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        else:
            draft = Path(f"/proc/self/fd/{descriptor}")
        with open(descriptor, "rb+") as file:
            yield draft
            os.fsync(file.fileno())
            if draft != named:  # given a descriptor, Python calls linkat, which follows the link
                os.link(draft, named, src_dir_fd=descriptor)
        if target.exists():
            _copy_access(target, named)
        named.replace(target)
    finally:
        with suppress(OSError):
            named.unlink()
        _drafts.discard(named)


def _open_unnamed(folder: Path, mode: int) -> int | None:
    """A file that vanishes if the process is killed, on a system that has such."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    return None


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """Remove the drafts of this computer's processes that were killed."""
    import psutil

    for draft in folder.glob(f"{glob.escape(prefix)}*-{'[0-9a-f]' * 8}"):
        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(draft.name.removeprefix(prefix).rpartition("-")[0])):
                draft.unlink()


def _copy_access(old: Path, new: Path) -> None:
    before = old.stat()
    _change_owner(new, -1, before.st_gid)
    shutil.copystat(old, new)  # with any access control list
    os.utime(new)
    if new.stat().st_gid != before.st_gid:  # another group gets only what everyone had
        mode = stat.S_IMODE(before.st_mode)
        new.chmod((mode & ~stat.S_IRWXG) | (mode & stat.S_IRWXO) << 3)
    _change_owner(new, before.st_uid, -1)


def _change_owner(path: Path, user: int, group: int) -> None:
    with suppress(OSError, AttributeError):  # not allowed, or on Windows
        os.chown(path, user, group)


def discard_drafts() -> None:
    """Remove unfinished files, for a process that is about to end without unwinding."""
    for draft in list(_drafts):
        with suppress(OSError):
            draft.unlink()
