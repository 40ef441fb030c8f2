"""Opening and saving by file ending. Nothing in a file is ever run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from banach.errors import ModelError
from banach.formats.registry import (
    ARCHIVE,
    TABLE,
    Format,
    endings_for,
    format_of,
    imported,
    kind_of,
)
from banach.models.build.boundary import Start, Terminal
from banach.models.build.modify import restate
from banach.models.chain import MarkovChain
from banach.models.mdp import MDP
from banach.models.pomdp.model import POMDP


def save(thing: Any, path: str | os.PathLike[str], *, labels_as_text: bool = False) -> None:
    """Save a model, chain, policy, solution or run, replacing the file atomically.

    A .banach file keeps everything. A .csv, .tsv, .xlsx or .parquet file gets a table: a model's
    outcomes, a policy's actions, or a solution's `to_frame()`. A model may go to a .pomdp or
    .mdp file, and a POMDP's policy or solution to .alpha, .pg or .dot.

    `labels_as_text` lets a .banach file hold labels of your own classes, as their `str`.
    """
    kind, path = kind_of(thing), _as_path(path)
    found = _format(path)
    if found.writer is None or kind not in found.kinds:
        others = [ending for ending in endings_for(kind) if ending not in ARCHIVE.endings]
        raise ModelError(
            f"This {type(thing).__name__} can be saved as {', '.join(others)} or .banach, "
            f"and not as {path.name}."
        )
    imported(found.writer)(thing, path, *([labels_as_text] if found is ARCHIVE else []))


def load(
    path: str | os.PathLike[str],
    *,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
    columns: Mapping[str, Any] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    comm: Any = None,
) -> Any:
    """Open whatever a .banach file holds, a .pomdp or .mdp file, or a table.

    A table gives a model, or a chain if it has no actions.
    `start`, `minimize` and `terminal` are as in `from_table`, and also change a saved model.
    `start` changes a saved chain too. `columns` and `sheet` are for tables, `encoding` for text.

    With an mpi4py communicator as `comm`, all its ranks must call this, and each reads only its
    own rows of a .banach model. Pass the same `comm` to `solve`.
    """
    path = _as_path(path)
    reading = {"columns": columns, "sheet": sheet, "encoding": encoding}
    changes = {"start": start, "minimize": minimize, "terminal": terminal}
    found = _format(path)
    if any(x and (name not in found.options or comm is not None) for name, x in reading.items()):
        raise ModelError("`columns`, `sheet` and `encoding` are for a table, read without `comm`.")
    if comm is not None:
        from banach.formats.archive.shares import load_split

        return load_split(path, comm, start, minimize, terminal)
    if found.reader is None:
        raise ModelError(
            f"A {path.suffix.lower()} file is written for other programs, so {path.name} cannot "
            "be opened. To open a policy again, save it as .banach."
        )
    thing = imported(found.reader)(path, **{k: (reading | changes)[k] for k in found.options})
    if "terminal" in found.options:  # a table may not be valid until its terminal states are known
        return thing
    if isinstance(thing, MDP | POMDP):
        return restate(thing, start=start, minimize=minimize or None, terminal=terminal)
    if isinstance(thing, MarkovChain) and not minimize and terminal is None:
        return MarkovChain(thing, start=start)
    if start is not None or minimize or terminal is not None:
        raise ModelError(
            f"{path.name} holds a {type(thing).__name__}. "
            "Only a model's start, sense and terminal states, or a chain's start, can be changed."
        )
    return thing


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"Give a file's path, not a {type(path).__name__}.")
    return Path(path).expanduser()


def _format(path: Path) -> Format:
    if (found := format_of(path)) is None:
        hint = " Only the command line runs a .py file." if path.suffix == ".py" else ""
        raise ModelError(
            f"The ending of {path.name} does not name a format. "
            f"Use .banach, or for a table {', '.join(TABLE.endings)}. "
            f"A model can also be .pomdp or .mdp, and a POMDP's policy .alpha, .pg or .dot.{hint}"
        )
    return found
