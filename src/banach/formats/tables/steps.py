"""What tables of transitions and logs have in common: rows that lead from a pair to a state."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.formats.tables.columns import Table
from banach.formats.tables.headers import ignoring, is_name_for
from banach.kernels.arrays import NONE, Indices, Mask
from banach.models.build.assemble import pair_keys
from banach.models.build.boundary import Terminal, terminal_mask
from banach.models.build.distributions import grouped
from banach.models.build.matrices import check_size
from banach.models.labels import Labels

ENDING_COLUMNS = ("terminated", "done", "truncated")


class Steps(NamedTuple):
    """Each row's state, action and successor, which are NONE where a cell was empty."""

    states: Labels
    actions: Labels
    sources: Indices
    choices: Indices
    successors: Indices
    ended: Mask
    """The states that are terminal, by the `terminated` column or as the caller says."""
    declares: Mask
    """The rows that only say that their state is terminal."""


def read_steps(table: Table, terminal: Terminal) -> Steps:
    check_size(len(table), "rows")
    states, (sources, successors) = table.labels(
        "state", "next_state", kind="state", allow_empty=True
    )
    actions, (choices,) = table.labels("action", kind="action", allow_empty=True)
    stops = terminations(table.names, table.flags, len(table))
    declares = stops & (choices == NONE) & (successors == NONE)
    table.require_labels(state=sources == NONE, action=(choices == NONE) & ~declares)
    table.require("next_state", (successors == NONE) & ~stops)

    def among(*columns: Indices) -> Mask:
        found = np.zeros(len(states), bool)
        for column in columns:
            found[column[column != NONE]] = True
        return found

    ended = among(sources[declares])
    if (stops := stops & ~declares).any():
        # A state that is only ever entered to stop is terminal. Other stops lead to a new one.
        ended |= among(successors[stops]) & ~among(sources, successors[~stops])
        astray = stops & ~np.append(ended, False)[np.minimum(successors, len(states))]
        if astray.any():
            successors[astray] = len(states)
            states, ended = with_label(states, "end"), np.append(ended, True)
    ended |= terminal_mask(states, terminal, table.faults)
    return Steps(states, actions, sources, choices, successors, ended, declares)


def terminations(headers: Mapping[str, Any], flags: Callable[[str], Mask], count: int) -> Mask:
    """The steps that end the task, as opposed to those that a time limit cuts off.

    `headers` has the user's name for each of the `ENDING_COLUMNS` that is there.
    """
    role = next((role for role in ("terminated", "done") if role in headers), None)
    if role is None:
        return np.zeros(count, bool)
    stops, header = flags(role), headers[role]
    is_done = role == "done" or is_name_for("done", header)
    if "truncated" not in headers or (not is_done and "terminat" in str(header).casefold()):
        return stops
    cut = flags("truncated")
    if not stops[cut].any():
        return stops
    if stops[cut].all():
        if is_done:
            return stops & ~cut
        share, remedy = "every row", f'pass columns={{"done": "{header}"}} or --set done={header}'
    elif is_done:
        share, remedy = "only some of the rows", "make it true on all of them"
    else:
        return stops
    raise ModelError(
        f"{header!r} is true on {share} where {headers['truncated']!r} is. If it marks time "
        f"limits too, {remedy}. If the task really ends wherever it is true, "
        f"{ignoring('truncated')}."
    )


def with_label(labels: Labels, name: str) -> Labels:
    """The labels and one more, whose name is changed if it is taken."""
    while name in labels:
        name += "_"
    return Labels([*labels, name], labels.kind)


def group_pairs(steps: Steps) -> tuple[Indices, Indices | None]:
    """Offsets of each pair's rows, and the order that brings them together: None if they are.

    Rows that only declare a state terminal are left out.
    """
    sources, choices, order = steps.sources, steps.choices, None
    if steps.declares.any():
        order = np.flatnonzero(~steps.declares).astype(np.uint32)
        sources, choices = sources[order], choices[order]
    starts = run_starts(sources, choices)
    if len(starts) - 1 <= len(steps.states) * len(steps.actions):
        keys = pair_keys(sources[starts[:-1]], choices[starts[:-1]])
        if (keys[1:] > keys[:-1]).all():  # already in order, as most tables are
            return starts, order
    if (room := len(steps.states) * len(steps.actions)) <= min(4 * len(sources), 2**31):
        bounds, ranked = grouped(sources * np.uint32(len(steps.actions)) + choices, room)
        starts = bounds[np.append(bounds[1:] > bounds[:-1], True)]
    else:
        ranked = np.argsort(pair_keys(sources, choices), kind="stable").astype(np.uint32)
        starts = run_starts(sources[ranked], choices[ranked])
    if order is None or ranked is None:
        return starts, order if ranked is None else ranked
    return starts, order[ranked]


def run_starts(*columns: NDArray[Any]) -> Indices:
    """Offsets of the runs of rows that are equal in every column."""
    changes = np.zeros(len(columns[0]) + 1, bool)
    changes[[0, -1]] = True
    for column in columns:
        changes[1:-1] |= column[1:] != column[:-1]
    return np.flatnonzero(changes).astype(np.uint32)
