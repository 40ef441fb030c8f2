"""A solve's progress on disk, so that it can go on after being killed."""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from banach.errors import ModelError
from banach.formats.archive.container import Record, read_archive, write_archive
from banach.kernels.runtime.mpi import Communicator

EVERY = 60.0
"""Seconds between checkpoints, by default."""

_KIND = "checkpoint"


class NoCheckpoint:
    def load(self) -> Record | None:
        """What was saved, if anything."""
        return None

    def save(self, progress: Callable[[], Record], now: bool = False) -> None:
        """If it is time to."""


class Checkpoint(NoCheckpoint):
    """One file, replaced atomically. `problem` has a fingerprint for each part of the request."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        every: float,
        problem: dict[str, str],
        communicator: Communicator | None,
    ) -> None:
        self.path, self._every, self._problem = Path(path), every, problem
        self._agree: Callable[[bool], bool] = communicator.agree if communicator else bool
        self._writes = communicator is None or communicator.leads
        self._last = time.perf_counter()
        if self.path.is_dir():
            raise ModelError(f"The checkpoint {self.path} is a folder. Name a file in it.")
        if not self.path.parent.is_dir():
            raise ModelError(f"Cannot write {self.path}: there is no folder {self.path.parent}.")

    def load(self) -> Record | None:
        """A file that is anything else is refused, and left alone."""
        if self._writes:
            for folder in self.path.resolve().parent.glob(".banach-*"):
                if (folder / self.path.name).exists():  # half written when a solve was killed
                    shutil.rmtree(folder, ignore_errors=True)
        if not self._agree(self.path.exists() and self.path.stat().st_size > 0):
            return None
        kind, record = read_archive(self.path, lambda *found: found)
        advice = "Give the checkpoint another name, or delete the file to start afresh."
        if kind != _KIND:
            raise ModelError(f"{self.path} holds a saved {kind}, not a checkpoint. {advice}")
        for part, mark in self._problem.items():
            if (saved := record["problem"].get(part)) != mark:
                detail = f": {saved}" if part == "objective" else ""
                raise ModelError(
                    f"{self.path} is a checkpoint for another {part}{detail}. {advice}"
                )
        progress: Record = record["progress"]
        return progress

    def save(self, progress: Callable[[], Record], now: bool = False) -> None:
        if now or self._agree(time.perf_counter() - self._last >= self._every):
            record = {"problem": self._problem, "progress": progress()}
            if self._writes:
                write_archive(self.path, _KIND, record)
            self._last = time.perf_counter()
