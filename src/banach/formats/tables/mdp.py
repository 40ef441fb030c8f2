"""Models from a table with a row per outcome."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.errors import ModelError
from banach.formats.tables.columns import Table
from banach.formats.tables.headers import BY_OUTCOME, BY_PAIR, UNSUPPORTED, Layout
from banach.formats.tables.probabilities import check_rounding, read_start
from banach.formats.tables.reader import read_table
from banach.formats.tables.steps import ENDING_COLUMNS, Steps, group_pairs, read_steps
from banach.formats.tables.writer import check_spellings
from banach.kernels.arrays import NONE, Floats, Indices
from banach.linalg.rows import Rows, owners_of
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import Start, Terminal, has_default_start
from banach.models.build.distributions import any_in_rows, gathered
from banach.models.build.near_duplicates import check_actions, check_states
from banach.models.data import NamedData
from banach.models.mdp import MDP
from banach.models.objectives import stated_discount

if TYPE_CHECKING:
    import pandas as pd

_REQUIRED = ("state", "action", "next_state")
_DATA = (BY_PAIR, BY_OUTCOME)
_ONCE = ("start_probability", "discount_factor")  # need not be repeated on every row
_OPTIONAL = ("probability", "reward", "cost", *ENDING_COLUMNS, *_ONCE)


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

    Optional columns: `terminated` marks outcomes that end the episode, `start_probability` gives
    the chance of starting in the row's state, and `discount_factor` the model's own discount.
    The model's `unused_columns` lists any others.

    Args:
        source: A CSV, TSV, Excel or Parquet file, or a pandas or Polars frame.
        start: A state, or a mapping to probabilities. Default: uniform over non-terminal states.
        minimize: Whether the rewards are costs. A `cost` column implies it.
        terminal: The states that end an episode, or a predicate. Their rows are left out.
        columns: Your headers, where they are not recognised: `{"state": "condition"}`. None
            in place of a header leaves that column out.
        sheet: Which sheet of a workbook, if several hold a table.
        encoding: A text file's encoding, if it is not Unicode.
    """
    layout = Layout(_REQUIRED, _OPTIONAL, columns or {}, refused=UNSUPPORTED, prefixes=_DATA)
    table = read_table(source, layout, sheet=sheet, encoding=encoding)
    payoff = table.payoff()
    minimize, steps = minimize or payoff == "cost", read_steps(table, terminal)
    draft = _draft(table, steps, payoff)
    if not isinstance(source, str | os.PathLike):  # a file may hold a model that has them
        check_states(draft.states)
        check_actions(draft.actions, draft.pair_states, draft.pair_actions)
    if start is None:
        start = read_start(table, steps.sources, len(steps.states))
    discounts, _ = table.by_group("discount_factor", np.zeros(len(table), np.uint32), "model")
    model = assemble(draft, start=start, minimize=minimize, terminal=steps.ended)
    discount = stated_discount(discounts.item()) if len(discounts) else None
    return replace(model, discount=discount, unused_columns=table.unused)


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
    draft = Draft(
        steps.states,
        steps.actions,
        steps.sources[firsts],
        steps.choices[firsts],
        Rows(starts, successors, weights),
        rewards,
        by_outcome=True,
        if_empty="To forbid the action, remove its rows.",
        place=partial(table.place_of, order),
        faults=table.faults,
        data=_data(table, steps, starts, order),
    )
    check_rounding(table, starts, order, weights, draft.subject, ~steps.ended[draft.pair_states])
    return draft


def _data(table: Table, steps: Steps, starts: Indices, order: Indices | None) -> NamedData:
    by_pair, by_outcome = {}, {}
    for header in (role for role in table.columns if role.startswith(_DATA)):
        values = table.numbers(header, steps.declares)[slice(None) if order is None else order]
        if header.startswith(BY_OUTCOME):
            by_outcome[header.removeprefix(BY_OUTCOME)] = values
        else:
            by_pair[header.removeprefix(BY_PAIR)] = firsts = values[starts[:-1]]
            if len(other := np.flatnonzero(np.abs(values - firsts[owners_of(starts)]) > 0)):
                place = table.place_of(order, other[0], other[0] + 1)
                table.faults.add(f"{header} must be the same in all the rows of a pair{place}.")
    return NamedData(by_pair, by_outcome)


def _probabilities(table: Table, steps: Steps, starts: Indices) -> Floats:
    if "probability" in table:
        return table.numbers("probability", steps.declares)
    if (np.diff(starts) == 1).all() and not table.unused:
        return np.ones(len(table))  # one outcome each, and no column that might say otherwise
    raise ModelError(
        f"{table.lacks('probability')} If the rows are logged steps, use `from_logs` or "
        "`banach fit`."
    )


def to_table(model: MDP) -> "pd.DataFrame":
    """The model's outcomes, with the columns that `from_table` needs to rebuild all of it."""
    import pandas as pd

    check_spellings(model.states, "state")
    check_spellings(model.actions, "action")
    frame, ended = model.to_frame(), model.dynamics.terminal()
    rows = model.outcome_rows
    for name, values in model.data.by_pair.items():
        frame[BY_PAIR + name] = values[owners_of(rows.starts)]
    for name, values in model.data.by_outcome.items():
        frame[BY_OUTCOME + name] = values
    if ended.any():
        frame["terminated"] = ended[rows.columns]
    if not has_default_start(model):
        starters = np.flatnonzero((model.start > 0) & ~ended)
        chances = np.full(len(frame), np.nan)
        chances[rows.starts[model.dynamics.first_pair[starters]]] = model.start[starters]
        frame["start_probability"] = chances
    if model.discount is not None:
        frame.loc[0, "discount_factor"] = model.discount
    unsaid = ended & ((np.bincount(rows.columns, minlength=len(ended)) == 0) | (model.start > 0))
    if not unsaid.any():
        return frame
    extra = np.flatnonzero(unsaid)
    declared = pd.DataFrame({"state": model.states.take(extra), "terminated": True})
    if "start_probability" in frame:
        declared["start_probability"] = model.start[extra]
    frame = frame.astype({"action": object, "next_state": object})  # or gaps would make floats
    return pd.concat([frame, declared], ignore_index=True)
