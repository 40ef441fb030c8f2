"""Give each rank of a communicator its share of a stored model's rows."""

import os
import shutil
import tempfile
import weakref
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from banach.errors import ModelError
from banach.formats.archive.container import Record, refusing_damage, write_archive
from banach.formats.archive.models import SavedModel, pack_mdp
from banach.formats.archive.parts import ArrayOnDisk, OpenArchive
from banach.formats.registry import is_archive
from banach.kernels.runtime.mpi import Communicator, joined
from banach.models.build.boundary import Start, Terminal
from banach.models.build.modify import restate_outline
from banach.models.labels import Labels
from banach.models.logged import check_new_sense
from banach.models.mdp import MDP
from banach.models.memory import require_memory
from banach.models.split import Outline, SplitMDP, balanced_cuts, out_of_reach, share_of


class _ModelOnDisk(SavedModel):
    """A saved model whose rows and rewards are read only when they are asked for."""

    def __init__(self, archive: OpenArchive, record: Record) -> None:
        super().__init__(record, ArrayOnDisk.whole)
        self.name = archive.name
        self.arrays: list[ArrayOnDisk] = [self.starts, self.rewards, self.columns, self.weights]
        self.arrays += self.data.by_outcome.values()  # type: ignore[arg-type]

    def verify(self, communicator: Communicator, begin: int, end: int) -> None:
        """Each rank adds its own part of each array to that array's checksum."""
        pairs, entries = self.extents(begin, end)
        starts = slice(pairs.start, pairs.stop + (communicator.rank == communicator.size - 1))

        def carry_on(before: list[int]) -> list[int]:
            extents = chain([starts, entries if self.by_outcome else pairs], repeat(entries))
            parts = zip(self.arrays, extents, before, strict=False)
            return [array.checksum(part.start, part.stop, crc) for array, part, crc in parts]

        found = communicator.relay(carry_on, [array.opening for array in self.arrays])
        for array, checksum in zip(self.arrays, found, strict=True):
            array.verify(checksum)

    def bytes_for(self, begin: int, end: int) -> int:
        """The most memory that reading these states takes."""
        pairs, entries = (int(part.stop - part.start) for part in self.extents(begin, end))
        return (32 if self.by_outcome else 12) * entries + 40 * pairs

    def read(self, begin: int, end: int) -> MDP:
        with refusing_damage(self.name):
            return super().read(begin, end)


def load_split(path: Path, comm: Any, start: Start, minimize: bool, terminal: Terminal) -> SplitMDP:
    with joined(comm) as communicator:
        assert communicator is not None
        if (model := load_share(path, communicator, start, minimize, terminal)) is None:
            raise ModelError(
                f"Only an MDP in a .banach file can be read in shares, and {path.name} is not one. "
                "Save it as one with `banach convert`, or leave out comm= to load it whole."
            )
    return model


def load_share(
    path: Path,
    communicator: Communicator,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
) -> SplitMDP | None:
    """Each rank reads its own rows, and no others. None if this is not a saved `MDP`."""
    if not is_archive(path):
        return None
    archive = OpenArchive(path)
    kind, record = archive.contents()
    if kind != "mdp":
        return None
    with refusing_damage(archive.name):
        saved = _ModelOnDisk(archive, record)
        cuts = balanced_cuts(saved.first_pair, saved.starts, communicator.size)
        own = cuts[communicator.rank : communicator.rank + 2]
        needed = saved.bytes_for(*own)
    mark = [array.closing for array in saved.arrays]
    if any(other != mark for other in communicator.collect(mark)):
        raise ModelError(f"The ranks find different models in {path}. Give them all one file.")
    require_memory(
        needed * communicator.neighbours,
        f"Reading this machine's share of {archive.name}",
        "Spread the ranks over more machines.",
    )
    communicator.compare()  # nobody takes memory until all have seen what is free
    with refusing_damage(archive.name):
        saved.verify(communicator, *own)
    if minimize and not saved.outline.minimize:
        check_new_sense(saved.data)
    saved.outline = restate_outline(saved.outline, start, minimize or None, terminal)
    return SplitMDP(saved.outline, communicator, cuts, saved.read(*own).dynamics, saved.read)


def deal(model: MDP | None, communicator: Communicator) -> SplitMDP:
    """Split a model that only rank 0 has. There it moves to a temporary file.

    Only rank 0 keeps the labels, which need not be of a kind that can be sent.
    """
    others, cuts, read = range(1, communicator.size), [0], out_of_reach
    if model is not None:
        cuts = balanced_cuts(
            model.dynamics.first_pair, model.dynamics.rows.starts, communicator.size
        )
        outline = Outline.of(model)
        numbered = {
            "states": Labels(range(len(model.states)), "state"),
            "actions": Labels(range(len(model.actions)), "action"),
        }
        saved = _set_aside(pack_mdp(model) | numbered)
        saved.outline, read = outline, saved.read
        share = saved.read(*cuts[:2]).dynamics  # a view would keep all the rows alive
    sent = communicator.send(lambda: (outline._replace(**numbered), cuts), 0, others)  # type: ignore[arg-type]
    if sent is not None:
        outline, cuts = sent
    for rank in others:
        make = partial(share_of, model and model.dynamics, *cuts[rank : rank + 2])  # type: ignore[arg-type]
        if (received := communicator.send(make, 0, [rank])) is not None:
            share = received
    return SplitMDP(outline, communicator, cuts, share, read)


def _set_aside(record: Record) -> _ModelOnDisk:
    folder = tempfile.mkdtemp(prefix="banach-")
    try:
        write_archive(path := os.path.join(folder, "model.banach"), "mdp", record)
        archive = OpenArchive(path)
    finally:  # an open file outlives its name, except on Windows
        shutil.rmtree(folder, ignore_errors=True)
    weakref.finalize(archive, shutil.rmtree, folder, ignore_errors=True)
    return _ModelOnDisk(archive, archive.contents()[1])
