"""Policies as tables."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.errors import ModelError
from banach.formats.archive import ARCHIVE_ENDINGS, read_archive
from banach.formats.archive_models import unpack_policy
from banach.formats.table_names import Layout
from banach.formats.table_reader import read_table
from banach.kernels.arrays import NONE
from banach.models.given import Rule, as_policy, from_columns
from banach.models.mdp import MDP
from banach.models.policy import Policy, StagedPolicy

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 50_000_000

_LAYOUT = Layout(("state", "action"), ("probability", "steps_left"))


def read_policy(model: MDP, path: str | os.PathLike[str]) -> Rule | StagedPolicy:
    """Read a saved policy or solution, or a table of state, action, [probability], [steps_left]."""
    if Path(path).suffix.lower() in ARCHIVE_ENDINGS:
        saved = read_archive(path, lambda _, record: "policy" in record and unpack_policy(record))
        if saved is False:
            raise ModelError(f"{Path(path).name} holds no policy or solution.")
        return as_policy(model, saved)
    table = read_table(path, _LAYOUT)
    states, (sources,) = table.labels("state", kind="state")
    actions, (choices,) = table.labels("action", kind="action", allow_empty=True)
    idle = choices == NONE
    chances = table.numbers("probability", optional=idle) if "probability" in table else None
    steps_left = table.numbers("steps_left") if "steps_left" in table else None
    table.faults.refuse()
    taken = [*actions, None], np.minimum(choices, len(actions))
    return from_columns(model, (states, sources), taken, chances, steps_left)


def check_stage_rows(model: MDP, horizon: int) -> None:
    """Refuse a table of stages that would be too large."""
    rows = horizon * int((~model.ended).sum())
    if rows > MAX_ROWS:
        raise ModelError(
            f"Listing every stage would take {rows:,} rows, and the limit is {MAX_ROWS:,}. "
            "A .banach file holds any number of stages."
        )


def policy_table(policy: Rule | StagedPolicy) -> "pd.DataFrame":
    """A row for each action that may be taken, in the form that `read_policy` reads."""
    import pandas as pd

    model = policy.model
    staged = policy if isinstance(policy, StagedPolicy) else StagedPolicy(model, [policy])
    if staged is policy:
        check_stage_rows(model, staged.horizon)
    pairs, chances, mixed = [], [], False
    for rule in map(staged.at, range(staged.same_from, 0, -1)):
        shares, mixed = rule.pair_probabilities(), mixed or not isinstance(rule, Policy)
        pairs.append(np.flatnonzero(shares))
        chances.append(shares[pairs[-1]])

    def every_stage(parts: list[Any]) -> Any:
        return np.concatenate([np.tile(parts[0], staged.horizon - staged.same_from), *parts])

    columns: dict[str, Any] = {}
    if staged is policy:
        lengths = every_stage([[len(part)] for part in pairs])
        columns["steps_left"] = np.repeat(np.arange(staged.horizon, 0, -1), lengths)
    taken = every_stage(pairs)
    columns["state"] = model.states.take(model.pair_states()[taken])
    columns["action"] = model.actions.take(model.pair_actions[taken])
    if mixed:
        columns["probability"] = every_stage(chances)
    return pd.DataFrame({name: pd.Series(x, dtype=x.dtype) for name, x in columns.items()})
