"""Anything that can be a table, to and from a file."""

from pathlib import Path
from typing import Any

from banach.formats.registry import kind_of
from banach.formats.tables import chain, mdp
from banach.formats.tables.headers import WrongHeader
from banach.formats.tables.writer import write_table
from banach.models.build.boundary import Start, Terminal


def read(path: Path, start: Start, minimize: bool, terminal: Terminal, **reading: Any) -> Any:
    try:
        return mdp.from_table(path, start=start, minimize=minimize, terminal=terminal, **reading)
    except WrongHeader:  # asking first would read every model twice
        # A table with rewards is a model that lacks its action column, and not a chain.
        if minimize or not chain.is_chain_table(path, ("action", "reward", "cost"), **reading):
            raise
    return chain.from_table(path, start=start, terminal=terminal, **reading)


def write(thing: Any, path: Path) -> None:
    whole: Any = {"mdp": mdp, "chain": chain}.get(kind_of(thing))
    write_table((whole.to_table(thing) if whole else thing.to_frame()).rename(columns=str), path)
