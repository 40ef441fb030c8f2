"""Models from a table with a row per outcome."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.errors import ModelError
from banach.formats.tables.columns import Table
from banach.formats.tables.headers import Layout, listing, renaming
from banach.formats.tables.reader import read_table
from banach.formats.tables.steps import Steps, group_pairs, read_steps
from banach.kernels.arrays import NONE, Floats, Indices
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import Start, Terminal, has_default_start, terminal_mask
from banach.models.build.distributions import any_in_rows, gathered
from banach.models.labels import Label, suggestion
from banach.models.mdp import MDP

if TYPE_CHECKING:
    import pandas as pd

_REQUIRED = ("state", "action", "next_state")
_OPTIONAL = ("probability", "reward", "cost", "terminated", "start_probability")


def from_table(
    source: Any,
    *,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
    columns: Mapping[str, Any] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> MDP:
    """Build a model from the columns state, action, next_state, probability, and reward or cost.

    Optional columns: `terminated` marks outcomes that end the episode, and `start_probability`
    gives the chance of starting in the row's state.

    Args:
        source: A CSV, TSV, Excel or Parquet file, or a pandas or Polars frame.
        start: A state, or a mapping to probabilities. Default: uniform over non-terminal states.
        minimize: Whether the rewards are costs. A `cost` column implies it.
        terminal: The states that end an episode, or a predicate. Their rows are left out.
        columns: Your headers, where they are not recognised: `{"state": "condition"}`.
        sheet: Which sheet of a workbook, if several hold a table.
        encoding: A text file's encoding, in place of detecting it.
    """
    layout = Layout(_REQUIRED, _OPTIONAL, columns or {})
    table = read_table(source, layout, sheet=sheet, encoding=encoding)
    payoff = table.payoff()
    steps = read_steps(table)
    draft = _draft(table, steps, payoff)
    if start is None and "start_probability" in table:
        start = _start(table, steps)
    ended = steps.ended | terminal_mask(steps.states, terminal, table.faults)
    return assemble(draft, start=start, minimize=minimize or payoff == "cost", terminal=ended)


def _draft(table: Table, steps: Steps, payoff: str) -> Draft:
    starts, order = group_pairs(steps)
    weights = _probabilities(table, steps, starts)
    rewards, successors = table.numbers(payoff, steps.declares), steps.successors
    firsts = starts[:-1]
    if order is not None:
        weights, rewards, successors = (gathered(x, order) for x in (weights, rewards, successors))
        firsts = order[firsts]
    if len(table.faults):
        # Stand-ins for the cells just reported, so that checking goes on without repeating them.
        spoilt = any_in_rows(starts, np.isnan(weights) | (successors == NONE))
        weights[np.repeat(spoilt, np.diff(starts))] = 0
        weights[starts[:-1][spoilt]] = 1
        successors[successors == NONE] = 0
        rewards[np.isnan(rewards)] = 0
        if not len(steps.states):
            table.faults.refuse()
    return Draft(
        steps.states,
        steps.actions,
        steps.sources[firsts],
        steps.choices[firsts],
        Rows(starts, successors, weights),
        rewards,
        by_outcome=True,
        if_empty="To forbid the action, remove its rows.",
        place=lambda begin, end: table.place(
            range(begin, end) if order is None else order[begin:end]
        ),
        faults=table.faults,
    )


def _probabilities(table: Table, steps: Steps, starts: Indices) -> Floats:
    if "probability" in table:
        return table.numbers("probability", steps.declares)
    header = [name for name in table.header if str(name).strip()]
    if (np.diff(starts) == 1).all() and len(header) == len(table.columns):
        return np.ones(len(table))  # one outcome each, and no column that might say otherwise
    raise ModelError(
        f"There is no 'probability' column in {table.source}, which has {listing(header)}."
        f"{suggestion('probability', header)} Add or rename one.{renaming('probability')} "
        "If the rows are logged steps, use `from_logs` or `banach fit`."
    )


def _start(table: Table, steps: Steps) -> dict[Label, float] | None:
    given = table.numbers("start_probability", optional=True)
    rows = np.flatnonzero(~np.isnan(given) & (steps.sources != NONE))
    chances: dict[Label, float] = {}
    for row, state in zip(
        rows.tolist(), steps.states.take(steps.sources[rows]).tolist(), strict=True
    ):
        if chances.setdefault(state, given[row]) != given[row]:
            table.faults.add(
                f"{table.at(row)} gives state {state!r} a second start_probability. "
                "Give it once, or the same on each of the state's rows."
            )
    return chances or None


def to_table(model: MDP) -> "pd.DataFrame":
    """The model's outcomes, with the columns that `from_table` needs to rebuild all of it."""
    import pandas as pd

    frame, ended = model.to_frame(), model.dynamics.terminal()
    rows = model.dynamics.rows if model.outcomes is None else model.outcomes.rows
    if ended.any():
        frame["terminated"] = ended[rows.columns]
    if not has_default_start(model):
        starters = np.flatnonzero((model.start > 0) & ~ended)
        chances = np.full(len(frame), np.nan)
        chances[rows.starts[model.dynamics.first_pair[starters]]] = model.start[starters]
        frame["start_probability"] = chances
    unsaid = ended & ((np.bincount(rows.columns, minlength=len(ended)) == 0) | (model.start > 0))
    if not unsaid.any():
        return frame
    extra = np.flatnonzero(unsaid)
    declared = pd.DataFrame({"state": model.states.take(extra), "terminated": True})
    if "start_probability" in frame:
        declared["start_probability"] = model.start[extra]
    frame = frame.astype({"action": object, "next_state": object})  # or gaps would make floats
    return pd.concat([frame, declared], ignore_index=True)
