"""Models estimated from logged steps."""

import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.formats.tables.columns import Table
from banach.formats.tables.headers import Layout
from banach.formats.tables.reader import read_table
from banach.formats.tables.steps import ENDING_COLUMNS, Steps, read_steps, run_starts, with_label
from banach.kernels.arrays import Floats, Indices, Mask
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble, pair_keys
from banach.models.build.boundary import Start, Terminal
from banach.models.build.near_duplicates import check_actions, check_states
from banach.models.data import NamedData
from banach.models.logged import COUNTS, LoggedMDP

NO_DATA = "(no data)"
"""The only action of a state that was never left."""


def from_logs(
    source: Any,
    *,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
    columns: Mapping[str, Any] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> LoggedMDP:
    """Estimate a model from rows of state, action, reward or cost, next_state and `terminated`.

    Probabilities are frequencies, and only logged actions are allowed. A state that is entered,
    but never left and not marked terminated, is listed in `never_left`; it pays the worst logged
    reward for ever, or 0 if that is worse. The start is uniform over the states that were left.
    The arguments are those of `from_table`, and `terminated` is optional. So are `done` and
    `truncated`: a step that is both was cut off by a time limit, and is not terminated.
    """
    layout = Layout(
        ("state", "action", "next_state"),
        ("reward", "cost", *ENDING_COLUMNS),
        columns or {},
        inspected=("probability", "count"),
        refused=("duration",),  # a log's period or rate may be just a note of the time
    )
    table = read_table(source, layout, sheet=sheet, encoding=encoding)
    payoff = table.payoff()
    minimize = minimize or payoff == "cost"
    steps = read_steps(table, terminal)
    rewards = table.numbers(payoff, steps.declares)
    table.faults.add_where(
        np.isinf(rewards),
        lambda row: f"{table.at(row)}: the {payoff} is {rewards[row]}. Give a finite number.",
    )
    table.faults.refuse()
    _refuse_model_table(table, steps)
    ended = steps.ended
    used = ~ended[steps.sources]
    if not used.any():
        raise ModelError(f"Every step in {table.source} starts in a terminal state.")
    if not used.all():
        kept = {name: getattr(steps, name)[used] for name in ("sources", "choices", "successors")}
        steps, rewards = steps._replace(**kept), rewards[used]

    left = np.bincount(steps.sources, minlength=len(ended)) > 0
    unknown = np.flatnonzero(~left & ~ended).astype(np.uint32)
    _refuse_respelt(table, steps, left)
    if len(unknown):
        worst = max(rewards.max(), 0.0) if minimize else min(rewards.min(), 0.0)
        steps = _with_stays(steps, unknown)
        rewards = np.append(rewards, np.full(len(unknown), worst))
    draft, counts = _frequencies(steps, rewards)
    if "count" in table and len(draft.rewards) == len(rewards):  # no step is there twice
        raise ModelError(
            f"The rows of {table.source} seem to be tallies, with a count, and each would be read "
            "as one step. Repeat each row that many times or, if the column means something "
            "else, rename it."
        )
    counts[~left[draft.pair_states]] = 0
    if start is None:
        start = left / np.count_nonzero(left)
    check_states(draft.states)
    check_actions(draft.actions, draft.pair_states, draft.pair_actions)
    draft.data = NamedData({COUNTS: counts})
    model = assemble(draft, start=start, minimize=minimize, terminal=ended)
    return cast(LoggedMDP, replace(model, unused_columns=table.unused))


def _refuse_model_table(table: Table, steps: Steps) -> None:
    """A log may note each action's propensity, but those would not sum to 1 in every pair."""
    if "probability" not in table:
        return
    chances = table.numbers("probability", optional=True)[~steps.declares]
    keys = pair_keys(steps.sources, steps.choices)[~steps.declares]
    sums = np.bincount(np.unique(keys, return_inverse=True)[1], chances)
    if (chances < 1).any() and np.allclose(sums, 1, atol=0.02):
        raise ModelError(
            f"The rows of {table.source} are outcomes with probabilities, not logged steps. "
            "Use `from_table` or `banach solve`."
        )


def _refuse_respelt(table: Table, steps: Steps, left: Mask) -> None:
    """Catch one label written two ways. Unlike a table of outcomes, a log has no sum to show it.

    A state is suspect only if it is never left or never entered, as where pandas writes 2.0 in
    a column with gaps.
    """
    entered = np.zeros_like(left)
    entered[steps.successors] = True
    doubts = [(steps.states, ~(left & entered) & ~steps.ended)]
    doubts += [(steps.actions, np.full(len(steps.actions), table.written))]
    for labels, suspect in doubts:
        if not suspect.any() or not isinstance(labels[0], str):
            continue
        spellings: dict[str, int] = {}
        for k, label in enumerate(labels):
            bare = unicodedata.normalize("NFKC", str(label)).removesuffix(".0").removesuffix(".")
            first = spellings.setdefault(bare.casefold() if len(bare) > 1 else bare, k)
            if first != k and (suspect[k] or suspect[first]):
                raise ModelError(
                    f"The {labels.kind}s of {table.source} include both {labels[first]!r} and "
                    f"{label!r}. Spell them alike or, if they do differ, rename one."
                )


def _with_stays(steps: Steps, states: Indices) -> Steps:
    """One more step for each of these states, which stays there by the action `NO_DATA`."""
    return steps._replace(
        actions=with_label(steps.actions, NO_DATA),
        sources=np.append(steps.sources, states),
        choices=np.append(steps.choices, np.full_like(states, len(steps.actions))),
        successors=np.append(steps.successors, states),
    )


def _frequencies(steps: Steps, rewards: Floats) -> tuple[Draft, NDArray[np.int64]]:
    """A draft with an outcome for each distinct step, sorted; and the steps behind each pair."""
    levels, paid = np.unique(rewards, return_inverse=True)
    keys = steps.sources.astype(np.int64)
    for codes, size in (
        (steps.choices, len(steps.actions)),
        (steps.successors, len(steps.states)),
        (paid, len(levels)),
    ):
        if (int(keys.max()) + 1) * size >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * size + codes
    order = np.argsort(keys)
    outcome_starts = run_starts(keys[order])
    samples = order[outcome_starts[:-1]]
    sources, choices = steps.sources[samples], steps.choices[samples]
    starts = run_starts(sources, choices)
    counts = np.diff(outcome_starts[starts]).astype(np.int64)
    weights = np.diff(outcome_starts) / np.repeat(counts, np.diff(starts))
    rows = Rows(starts, steps.successors[samples], weights)
    pairs = sources[starts[:-1]], choices[starts[:-1]]
    return Draft(steps.states, steps.actions, *pairs, rows, rewards[samples], True), counts
