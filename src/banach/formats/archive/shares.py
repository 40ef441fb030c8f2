"""Give each rank of a team its share of a stored model's rows."""

import os
import shutil
import tempfile
import weakref
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.formats.archive.container import (
    ARCHIVE_ENDINGS,
    Record,
    refusing_damage,
    vector,
    write_archive,
)
from banach.formats.archive.models import offsets_in, pack_mdp
from banach.formats.archive.parts import ArrayOnDisk, OpenArchive
from banach.kernels.arrays import Indices
from banach.kernels.runtime.mpi import Communicator, joined
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import (
    Start,
    Terminal,
    start_distribution,
    start_of,
    terminal_mask,
)
from banach.models.build.distributions import offsets
from banach.models.build.faults import Faults
from banach.models.labels import Labels
from banach.models.mdp import MDP
from banach.models.memory import require_memory
from banach.models.objectives import stated_discount
from banach.models.split import Outline, SplitMDP, balanced_cuts, no_share, out_of_reach, share_of


class _SavedModel:
    """What `pack_mdp` wrote, with the rows and rewards still on disk."""

    def __init__(self, archive: OpenArchive, record: Record) -> None:
        self.name, self.by_outcome = archive.name, record["by_outcome"]
        self.logged = record["counts"] is not None
        states, actions, rows = record["states"], record["actions"], record["rows"]
        small = {name: record[name].whole() for name in ("start", "first_pair", "pair_actions")}
        self.pair_actions: Indices = vector(small, "pair_actions", np.uint32)
        if self.pair_actions.max() >= len(actions):
            raise ValueError("an action is out of range")
        pairs = len(self.pair_actions)
        self.first_pair = offsets_in(small, "first_pair", len(states), pairs)
        self.starts: ArrayOnDisk = vector(rows, "starts", np.uint32, pairs + 1)
        self.columns: ArrayOnDisk = vector(rows, "columns", np.uint32)
        entries = len(self.columns)
        self.weights: ArrayOnDisk = vector(rows, "weights", np.float64, entries)
        self.rewards: ArrayOnDisk = vector(
            record, "rewards", np.float64, entries if self.by_outcome else pairs
        )
        if (self.starts[0], self.starts[-1]) != (0, entries):
            raise ValueError("its starts do not fit the arrays that they index")
        start, discount = vector(small, "start", np.float64, len(states)), record["discount"]
        start_of(states, start)
        discount = None if discount is None else stated_discount(discount)
        plain = states, actions, start, bool(record["minimize"]), discount
        self.outline = Outline(*plain, self.first_pair, self.pair_actions)

    def restate(self, start: Start, minimize: bool, terminal: Terminal) -> None:
        """As `restating.restate` does for a whole model."""
        old, faults = self.outline, Faults()
        if minimize and not old.minimize and self.logged:
            raise ModelError(
                f"{self.name} was fitted to a log. Change its sense in one process, with "
                "`banach convert --minimize`, and solve the new file."
            )
        choices = np.diff(self.first_pair)
        ended = (choices == 0) | terminal_mask(old.states, terminal, faults)
        if ended.all():
            faults.add("There is nothing to decide: no state has an action.")
        new = old._replace(minimize=old.minimize or minimize)
        default = start_distribution(old.states, None, choices == 0, faults)
        if start is not None or np.array_equal(old.start, default):
            new = new._replace(start=start_distribution(old.states, start, ended, faults))
        faults.refuse()
        if terminal is not None:
            kept = self.pair_actions[np.repeat(~ended, choices)]
            new = new._replace(first_pair=offsets(choices * ~ended), pair_actions=kept)
        self.outline = new

    def verify(self, team: Communicator, begin: int, end: int) -> None:
        """Each rank adds its own part of each array to that array's checksum."""
        arrays = self.starts, self.columns, self.weights, self.rewards
        (low, high), *others = self._extents(begin, end)
        extents = (low, high + (team.rank == team.size - 1)), *others

        def carry_on(before: list[int]) -> list[int]:
            parts = zip(arrays, extents, before, strict=True)
            return [array.checksum(*extent, crc) for array, extent, crc in parts]

        found = team.relay(carry_on, [array.opening for array in arrays])
        for array, checksum in zip(arrays, found, strict=True):
            array.verify(checksum)

    def bytes_for(self, begin: int, end: int) -> int:
        """The most memory that reading these states takes."""
        (low, high), (first, last), *_ = self._extents(begin, end)
        return (32 if self.by_outcome else 12) * (last - first) + 40 * (high - low)

    def _extents(self, begin: int, end: int) -> list[tuple[int, int]]:
        """In the starts, the columns, the weights and the rewards."""
        low, high = pairs = int(self.first_pair[begin]), int(self.first_pair[end])
        entries = int(self.starts[low]), int(self.starts[high])
        if not entries[0] <= entries[1] <= len(self.columns):
            raise ValueError("its starts do not fit the arrays that they index")
        return [pairs, entries, entries, entries if self.by_outcome else pairs]

    def read(self, begin: int, end: int) -> MDP:
        """The model in which only these states have actions. Its rows are validated afresh."""
        states, actions, start, minimize, discount, first_pair, _ = self.outline
        ended = np.ones(len(states), bool)
        ended[begin:end] = np.diff(first_pair[begin : end + 1]) == 0
        if ended.all():
            return MDP(
                states, actions, start, minimize, no_share(len(states)), self.pair_actions[:0]
            )
        with refusing_damage(self.name):
            (low, high), entries, _, paid = self._extents(begin, end)
            columns, weights = self.columns[slice(*entries)], self.weights[slice(*entries)]
            shifted = {"starts": self.starts[low : high + 1] - np.uint32(entries[0])}
            rows = Rows(offsets_in(shifted, "starts", high - low, len(columns)), columns, weights)
            choices = np.diff(self.first_pair[begin : end + 1])
            owners = np.repeat(np.arange(begin, end, dtype=np.uint32), choices)
            pairs = owners, self.pair_actions[low:high], rows, self.rewards[slice(*paid)]
            draft = Draft(states, actions, *pairs, self.by_outcome, stored=True)
            model = assemble(draft, minimize=minimize, terminal=ended, keep_action_order=True)
        return replace(model, start=start, discount=discount)


def load_split(path: Path, comm: Any, start: Start, minimize: bool, terminal: Terminal) -> SplitMDP:
    with joined(comm) as team:
        assert team is not None
        if (model := load_share(path, team, start, minimize, terminal)) is None:
            raise ModelError(
                f"Only an MDP in a .banach file can be read in shares, and {path.name} is not one. "
                "Save it as one with `banach convert`, or leave out comm= to load it whole."
            )
    return model


def load_share(
    path: Path,
    team: Communicator,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
) -> SplitMDP | None:
    """Each rank reads its own rows, and no others. None if this is not a saved `MDP`."""
    if path.suffix.lower() not in ARCHIVE_ENDINGS:
        return None
    archive = OpenArchive(path)
    kind, record = archive.contents()
    if kind != "mdp":
        return None
    with refusing_damage(archive.name):
        saved = _SavedModel(archive, record)
        cuts = balanced_cuts(saved.first_pair, saved.starts, team.size)  # type: ignore[arg-type]
        own = cuts[team.rank : team.rank + 2]
        needed = saved.bytes_for(*own)
    mark = [array.closing for array in (saved.starts, saved.columns, saved.weights, saved.rewards)]
    if any(other != mark for other in team.collect(mark)):
        raise ModelError(f"The ranks find different models in {path}. Give them all one file.")
    require_memory(
        needed * team.neighbours,
        f"Reading this machine's share of {archive.name}",
        "Spread the ranks over more machines.",
    )
    team.compare()  # nobody takes memory until all have seen what is free
    with refusing_damage(archive.name):
        saved.verify(team, *own)
    saved.restate(start, minimize, terminal)
    return SplitMDP(saved.outline, team, cuts, saved.read(*own).dynamics, saved.read)


def deal(model: MDP | None, team: Communicator) -> SplitMDP:
    """Split a model that only rank 0 has. There it moves to a temporary file.

    Only rank 0 keeps the labels, which need not be of a kind that can be sent.
    """
    others, cuts, read = range(1, team.size), [0], out_of_reach
    if model is not None:
        cuts = balanced_cuts(model.dynamics.first_pair, model.dynamics.rows.starts, team.size)
        outline = Outline.of(model)
        numbered = {
            "states": Labels(range(len(model.states)), "state"),
            "actions": Labels(range(len(model.actions)), "action"),
        }
        saved = _set_aside(pack_mdp(model) | numbered)
        saved.outline, read = outline, saved.read
        share = saved.read(*cuts[:2]).dynamics  # a view would keep all the rows alive
    sent = team.send(lambda: (outline._replace(**numbered), cuts), 0, others)  # type: ignore[arg-type]
    if sent is not None:
        outline, cuts = sent
    for rank in others:
        make = partial(share_of, model and model.dynamics, *cuts[rank : rank + 2])  # type: ignore[arg-type]
        if (received := team.send(make, 0, [rank])) is not None:
            share = received
    return SplitMDP(outline, team, cuts, share, read)


def _set_aside(record: Record) -> _SavedModel:
    folder = tempfile.mkdtemp(prefix="banach-")
    try:
        write_archive(path := os.path.join(folder, "model.banach"), "mdp", record)
        archive = OpenArchive(path)
    finally:  # an open file outlives its name, except on Windows
        shutil.rmtree(folder, ignore_errors=True)
    weakref.finalize(archive, shutil.rmtree, folder, ignore_errors=True)
    return _SavedModel(archive, archive.contents()[1])
