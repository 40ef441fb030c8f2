"""Chains from a table with a row per transition."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.errors import ModelError
from banach.formats.registry import is_table
from banach.formats.tables.columns import Table
from banach.formats.tables.headers import UNSUPPORTED, Layout, WrongHeader
from banach.formats.tables.probabilities import check_rounding, read_start
from banach.formats.tables.reader import read_table
from banach.formats.tables.writer import check_spellings
from banach.kernels.arrays import Floats, Indices, Mask
from banach.linalg.rows import Rows, owners_of
from banach.models.build.boundary import Start, Terminal, start_of, terminal_mask
from banach.models.build.distributions import Wording, grouped
from banach.models.chain import MarkovChain, checked_rows
from banach.models.labels import suggestion

if TYPE_CHECKING:
    import pandas as pd

_REQUIRED = ("state", "next_state", "probability")
_OPTIONAL = ("start_probability", "expected_reward")
_MOST_SUGGESTED = 5


def is_chain_table(
    path: Path, lacking: tuple[str, ...], columns: Mapping[str, Any] | None, **reading: Any
) -> bool:
    """Whether this is a file with a table of transitions, and none of the `lacking` columns."""
    if not path.is_file() or not is_table(path):
        return False
    try:
        layout = Layout(_REQUIRED, (*_OPTIONAL, *lacking), columns or {})
        table = read_table(path, layout, **reading)
    except WrongHeader:
        return False
    return not any(role in table for role in lacking)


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
    Optional columns give the `start_probability` and `expected_reward` of the row's state.
    """
    layout = Layout(_REQUIRED, (*_OPTIONAL, "action"), columns or {}, refused=UNSUPPORTED)
    table = read_table(source, layout, sheet=sheet, encoding=encoding)
    if "action" in table:
        raise ModelError(
            f"There is an action column in {table.source}, so it is a decision process. Read it "
            "with `banach.from_table`, and get a chain from `chains.under(model, policy)`."
        )
    states, (sources, targets) = table.labels("state", "next_state", kind="state")
    weights = table.numbers("probability")
    ended = terminal_mask(states, terminal, table.faults)
    if start is None:
        start = read_start(table, sources, len(states))
    rewards = _rewards(table, sources, ended)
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
    successors = np.r_[targets[kept], loops][entries]
    chances = np.r_[weights[kept], np.ones(len(loops))][entries]
    lines = np.r_[kept, np.zeros_like(loops)][entries]  # a terminal state's loop has no fault
    wording = Wording(lambda k: f"state {states[k]!r}", place=partial(table.place_of, lines))
    check_rounding(table, starts, lines, chances, wording.subject)
    rows = checked_rows(states, Rows(starts, successors, chances), wording, table.faults)
    chain = MarkovChain.of_rows(states, rows, start_of(states, start, ended), rewards)
    vars(chain).update(unused_columns=table.unused)
    return chain


def _rewards(table: Table, sources: Indices, ended: Mask) -> Floats | None:
    given, rows = table.by_group("expected_reward", sources, "state")
    if not len(rows):
        return None
    table.require("expected_reward", ~np.isin(sources, sources[rows]) & ~ended[sources])
    return np.where(ended, 0.0, np.bincount(sources[rows], given, len(ended)))


def to_table(chain: MarkovChain) -> "pd.DataFrame":
    """The chain's transitions, with the columns that `from_table` needs to rebuild all of it."""
    check_spellings(chain.states, "state")
    frame, owners = chain.to_frame(), owners_of(chain.rows.starts)
    if np.ptp(chain.start):
        frame["start_probability"] = chain.start[owners]
    if chain.rewards is not None:
        frame["expected_reward"] = chain.rewards[owners]
    return frame
