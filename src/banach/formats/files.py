"""Opening and saving by file ending. Nothing in a file is ever run."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from banach.errors import ModelError
from banach.formats.archive.container import (
    ARCHIVE_ENDINGS,
    Record,
    newer,
    read_archive,
    write_archive,
)
from banach.formats.cassandra.policies import EXPORTS, export_policy
from banach.formats.cassandra.reader import CASSANDRA_ENDINGS, is_cassandra, read_cassandra
from banach.formats.cassandra.writer import write_cassandra
from banach.formats.tables import chain as chain_table
from banach.formats.tables.headers import WrongHeader
from banach.formats.tables.mdp import from_table, to_table
from banach.formats.tables.reader import ENDINGS
from banach.formats.tables.writer import WRITABLE, write_table
from banach.models.build.boundary import Start, Terminal
from banach.models.build.modify import restate
from banach.models.chain import MarkovChain
from banach.models.mdp import MDP
from banach.models.pomdp.model import POMDP


class _Kind(NamedTuple):
    classes: tuple[str, ...]
    home: str
    """The module with `pack_<kind>(thing) -> Record` and `unpack_<kind>(record)`."""
    endings: tuple[str, ...] = WRITABLE
    """The files that can hold it, besides an archive."""


# By name, so that a higher layer's module is imported only when its kind is met. A file chooses
# among these and can name no other code.
_KINDS = {
    "mdp": _Kind(("MDP",), "formats.archive.models", WRITABLE + CASSANDRA_ENDINGS),
    "chain": _Kind(("MarkovChain",), "formats.archive.models"),
    "policy": _Kind(("Policy", "StochasticPolicy", "StagedPolicy"), "formats.archive.models"),
    "solution": _Kind(("Solution",), "planning.stored"),
    "pomdp": _Kind(("POMDP",), "formats.archive.pomdp", (".pomdp",)),
    "belief_policy": _Kind(
        ("AlphaPolicy", "Controller"), "planning.beliefs.stored", WRITABLE + EXPORTS
    ),
    "belief_solution": _Kind(("BeliefSolution",), "planning.beliefs.stored", WRITABLE + EXPORTS),
    "tabular_run": _Kind(("TabularRun",), "learn.tabular.stored"),
    "approximate_run": _Kind(("ApproximateRun",), "learn.approximate.stored"),
}


def save(thing: Any, path: str | os.PathLike[str], *, labels_as_text: bool = False) -> None:
    """Save a model, chain, policy, solution or run, replacing the file atomically.

    A .banach file keeps everything. A .csv, .tsv, .xlsx or .parquet file gets a table: a model's
    outcomes, a policy's actions, or a solution's `to_frame()`. A model may go to a .pomdp or
    .mdp file, and a POMDP's policy or solution to .alpha, .pg or .dot.

    `labels_as_text` lets a .banach file hold labels of your own classes, as their `str`.
    """
    kind, path = _kind_of(thing), _as_path(path)
    ending = path.suffix.lower()
    if ending in ARCHIVE_ENDINGS:
        write_archive(path, kind, _handler("pack", kind)(thing), labels_as_text)
    elif ending not in (*WRITABLE, *CASSANDRA_ENDINGS, *EXPORTS):
        raise unknown_ending(path, WRITABLE)
    elif ending not in (fitting := _KINDS[kind].endings):
        raise ModelError(
            f"This {type(thing).__name__} can be saved as {', '.join(fitting)} or .banach, "
            f"and not as {path.name}."
        )
    elif ending in CASSANDRA_ENDINGS:
        write_cassandra(thing, path)
    elif ending in EXPORTS:
        export_policy(getattr(thing, "policy", thing), path)
    else:
        tables: dict[str, Any] = {"mdp": to_table, "chain": chain_table.to_table}
        frame = tables[kind](thing) if kind in tables else thing.to_frame()
        write_table(frame.rename(columns=str), path)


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
    ending = path.suffix.lower()
    reading = {"columns": columns, "sheet": sheet, "encoding": encoding}
    for_table = columns or sheet or (encoding and not is_cassandra(path))
    if for_table and (ending not in ENDINGS or comm is not None):
        raise ModelError("`columns`, `sheet` and `encoding` are for a table, read without `comm`.")
    if comm is not None:
        from banach.formats.archive.shares import load_split

        return load_split(path, comm, start, minimize, terminal)
    if ending in ENDINGS:
        return _load_table(path, start, minimize, terminal, **reading)
    if ending in EXPORTS:
        raise ModelError(
            f"A {ending} file is written for other programs, so {path.name} cannot be opened. "
            "To open a policy again, save it as .banach."
        )
    if ending not in ARCHIVE_ENDINGS and not is_cassandra(path):
        raise unknown_ending(path, ENDINGS)

    def build(kind: str, record: Record) -> Any:
        if kind not in _KINDS:
            raise newer(path.name, f"holds a {kind!r}, which this one does not know")
        return _handler("unpack", kind)(record)

    thing = read_cassandra(path, encoding) if is_cassandra(path) else read_archive(path, build)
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


def _load_table(
    path: Path, start: Start, minimize: bool, terminal: Terminal, **reading: Any
) -> MDP | MarkovChain:
    try:
        return from_table(path, start=start, minimize=minimize, terminal=terminal, **reading)
    except WrongHeader:  # asking first would read every model twice
        # A table with rewards is a model that lacks its action column, and not a chain.
        if minimize or not chain_table.is_chain_table(
            path, ("action", "reward", "cost"), **reading
        ):
            raise
    return chain_table.from_table(path, start=start, terminal=terminal, **reading)


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"Give a file's path, not a {type(path).__name__}.")
    return Path(path).expanduser()


def _kind_of(thing: Any) -> str:
    for base in type(thing).__mro__:
        for name, kind in _KINDS.items():
            if base.__name__ in kind.classes and base.__module__.startswith("banach."):
                return name
    hint = " The path comes second." if isinstance(thing, str | os.PathLike) else ""
    raise ModelError(
        f"Save a model, a chain, a policy or a solution, not a {type(thing).__name__}.{hint}"
    )


def _handler(verb: str, kind: str) -> Any:
    return getattr(import_module(f"banach.{_KINDS[kind].home}"), f"{verb}_{kind}")


def unknown_ending(path: Path, tables: tuple[str, ...]) -> ModelError:
    hint = " Only the command line runs a .py file." if path.suffix == ".py" else ""
    return ModelError(
        f"The ending of {path.name} does not name a format. "
        f"Use .banach, or for a table {', '.join(tables)}. "
        f"A model can also be .pomdp or .mdp, and a POMDP's policy .alpha, .pg or .dot.{hint}"
    )
