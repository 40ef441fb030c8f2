"""Chains from a table with a row per transition."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.formats.tables.headers import Layout
from banach.formats.tables.reader import ENDINGS, read_table
from banach.linalg.rows import Rows
from banach.models.build.boundary import Start, Terminal, start_of, terminal_mask
from banach.models.build.distributions import Wording, grouped
from banach.models.chain import MarkovChain, checked_rows
from banach.models.labels import suggestion

_MOST_SUGGESTED = 5


def is_chain_table(path: Path) -> bool:
    """Whether this is a file with a table of transitions and no actions."""
    if not path.is_file() or path.suffix.lower() not in ENDINGS:
        return False
    return "action" not in read_table(path, Layout(("state", "next_state"), ("action",)))


def from_table(
    source: Any,
    *,
    start: Start = None,
    terminal: Terminal = None,
    columns: Mapping[str, Any] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> MarkovChain:
    """Build a chain from the columns state, next_state and probability.

    The arguments are those of `banach.from_table`. Terminal states absorb, and need no rows.
    """
    layout = Layout(("state", "next_state", "probability"), ("action",), columns or {})
    table = read_table(source, layout, sheet=sheet, encoding=encoding)
    if "action" in table:
        raise ModelError(
            f"There is an action column in {table.source}, so it is a decision process. Read it "
            "with `banach.from_table`, and get a chain from `chains.under(model, policy)`."
        )
    states, (sources, targets) = table.labels("state", "next_state", kind="state")
    weights = table.numbers("probability")
    ended = terminal_mask(states, terminal, table.faults)
    table.faults.refuse()

    declared = ended | (np.bincount(sources, minlength=len(states)) > 0)
    detailed = np.flatnonzero(~declared)[:_MOST_SUGGESTED]

    def dead_end(k: int) -> str:
        known = (states[j] for j in np.flatnonzero(declared).tolist())
        hint = suggestion(states[k], known) if k in detailed and isinstance(states[k], str) else ""
        return (
            f"State {states[k]!r} has no rows{table.place([int(np.argmax(targets == k))])}.{hint} "
            "Give its transitions, or declare it terminal (terminal= or --terminal)."
        )

    table.faults.add_where(~declared, dead_end)
    table.faults.refuse()

    kept, loops = np.flatnonzero(~ended[sources]), np.flatnonzero(ended).astype(np.uint32)
    starts, order = grouped(np.r_[sources[kept], loops], len(states))
    entries = np.arange(starts[-1]) if order is None else order
    successors, chances = np.r_[targets[kept], loops], np.r_[weights[kept], np.ones(len(loops))]
    wording = Wording(
        lambda row: f"state {states[row]!r}",
        place=lambda begin, end: table.place(kept[entries[begin:end]]),
    )
    rows = checked_rows(states, Rows(starts, successors[entries], chances[entries]), wording)
    return MarkovChain.of_rows(states, rows, start_of(states, start, ended))
