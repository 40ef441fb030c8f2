"""Which file endings there are, what each can hold, and who reads and writes it.

Code is named here and imported when it is first needed. A file chooses among these names, and can
name no other code.
"""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from banach.errors import ModelError


class Kind(NamedTuple):
    """A kind of thing that can be saved."""

    classes: tuple[str, ...]
    module: str
    """It has `pack_<kind>(thing) -> Record` and `unpack_<kind>(record)`."""


KINDS = {
    "mdp": Kind(("MDP",), "formats.archive.models"),
    "chain": Kind(("MarkovChain",), "formats.archive.models"),
    "policy": Kind(("Policy", "StochasticPolicy", "StagedPolicy"), "formats.archive.models"),
    "solution": Kind(("Solution",), "planning.stored"),
    "pomdp": Kind(("POMDP",), "formats.archive.pomdp"),
    "belief_policy": Kind(("AlphaPolicy", "Controller"), "planning.beliefs.stored"),
    "belief_solution": Kind(("BeliefSolution",), "planning.beliefs.stored"),
    "tabular_run": Kind(("TabularRun",), "learn.tabular.stored"),
    "approximate_run": Kind(("ApproximateRun",), "learn.approximate.stored"),
}


class Format(NamedTuple):
    endings: tuple[str, ...]
    reader: str | None
    """`reader(path, **options)`."""
    options: tuple[str, ...] = ()
    """Those of `load` that the reader takes."""
    writer: str | None = None
    """`writer(thing, path)`. The archive's also takes `labels_as_text`."""
    kinds: tuple[str, ...] = ()
    """What can be written."""


ARCHIVE = Format(
    (".banach", ".npz"),
    reader="formats.archive.container:read",
    writer="formats.archive.container:write",
    kinds=tuple(KINDS),
)
TABLE = Format(
    (".csv", ".tsv", ".xlsx", ".parquet"),
    reader="formats.tables.files:read",
    options=("start", "minimize", "terminal", "columns", "sheet", "encoding"),
    writer="formats.tables.files:write",
    kinds=tuple(kind for kind in KINDS if kind != "pomdp"),
)
_CASSANDRA = Format(
    (".pomdp",),
    reader="formats.cassandra.reader:read_cassandra",
    options=("encoding",),
    writer="formats.cassandra.writer:write_cassandra",
    kinds=("mdp", "pomdp"),
)
FORMATS = (
    TABLE,
    TABLE._replace(endings=(".tab", ".txt", ".xlsm", ".xlsb", ".xls", ".ods", ".pq"), kinds=()),
    _CASSANDRA,
    _CASSANDRA._replace(endings=(".mdp",), kinds=("mdp",)),
    _CASSANDRA._replace(endings=(".pomdp.gz", ".mdp.gz"), kinds=()),
    Format(
        (".alpha", ".pg", ".dot"),
        reader=None,
        writer="formats.cassandra.policies:export_policy",
        kinds=("belief_policy", "belief_solution"),
    ),
    ARCHIVE,
)


def format_of(path: str | os.PathLike[str] | None) -> Format | None:
    name = "" if path is None else Path(path).name.lower()
    return next((each for each in FORMATS if name.endswith(each.endings)), None)


def is_archive(path: str | os.PathLike[str] | None) -> bool:
    return format_of(path) is ARCHIVE


def is_table(path: str | os.PathLike[str]) -> bool:
    return (found := format_of(path)) is not None and found.reader == TABLE.reader


def endings_for(kind: str) -> tuple[str, ...]:
    """Those of the files that it can be saved as."""
    return tuple(ending for each in FORMATS if kind in each.kinds for ending in each.endings)


def kind_of(thing: object) -> str:
    for base in type(thing).__mro__:
        for name, kind in KINDS.items():
            if base.__name__ in kind.classes and base.__module__.startswith("banach."):
                return name
    hint = " The path comes second." if isinstance(thing, str | os.PathLike) else ""
    raise ModelError(
        f"Save a model, a chain, a policy or a solution, not a {type(thing).__name__}.{hint}"
    )


def imported(name: str) -> Any:
    """The function that one of the tables names."""
    return resolve_name(f"banach.{name}")
