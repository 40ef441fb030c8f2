"""Policies from files."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.formats.archive.container import read_archive
from banach.formats.archive.models import unpack_policy
from banach.formats.registry import is_archive
from banach.formats.tables.columns import Table
from banach.formats.tables.headers import Layout
from banach.formats.tables.probabilities import check_rounding
from banach.formats.tables.reader import read_table
from banach.formats.tables.steps import run_starts
from banach.kernels.arrays import NONE, Floats, Indices
from banach.models.labels import Labels
from banach.models.mdp import MDP
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.coerce import as_policy, from_columns

_LAYOUT = Layout(("state", "action"), ("probability", "steps_left"), foreign=("next_state",))


def read_policy(
    model: MDP,
    path: str | os.PathLike[str],
    columns: Mapping[str, Any] | None = None,
    encoding: str | None = None,
) -> Rule | StagedPolicy:
    """Read a saved policy or solution, or a table of state, action, [probability], [steps_left].

    `columns` and `encoding` are those of the model's table, which the policy's may share.
    """
    if is_archive(path):
        saved = read_archive(path, lambda _, record: "policy" in record and unpack_policy(record))
        if saved is False:
            raise ModelError(f"{Path(path).name} holds no policy or solution.")
        return as_policy(model, saved)
    table = read_table(path, replace(_LAYOUT, aliases=columns or {}), encoding=encoding)
    states, (sources,) = table.labels("state", kind="state")
    actions, (choices,) = table.labels("action", kind="action", allow_empty=True)
    idle = choices == NONE
    chances = table.numbers("probability", optional=idle) if "probability" in table else None
    steps_left = table.numbers("steps_left") if "steps_left" in table else None
    if chances is not None:
        _check_mixtures(table, states, sources, chances, steps_left)
    table.faults.refuse()
    taken = [*actions, None], np.minimum(choices, len(actions))
    return from_columns(model, (states, sources), taken, chances, steps_left)


def _check_mixtures(
    table: Table, states: Labels, sources: Indices, chances: Floats, steps_left: Floats | None
) -> None:
    keys: list[Any] = [sources] if steps_left is None else [sources, steps_left]
    order = np.lexsort(keys).astype(np.uint32)
    starts, weights = run_starts(*(key[order] for key in keys)), chances[order]
    owners = sources[order[starts[:-1]]]
    check_rounding(table, starts, order, weights, lambda k: f"state {states[owners[k]]!r}")
    chances[order] = weights
