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


def policy_table(policy: Rule | StagedPolicy) -> "pd.DataFrame":
    """A row for each action that may be taken, in the form that `read_policy` reads."""
    import pandas as pd

    model, staged = policy.model, isinstance(policy, StagedPolicy)
    horizon = policy.horizon if isinstance(policy, StagedPolicy) else 1
    if staged and horizon * len(model.states) > MAX_ROWS:
        raise ModelError(f"The policy's stages make over {MAX_ROWS:,} rows. Save it as .banach.")
    pairs, chances, mixed = [], [], False
    for steps_left in range(horizon, 0, -1):
        rule = policy.at(steps_left) if isinstance(policy, StagedPolicy) else policy
        shares, mixed = rule.pair_probabilities(), mixed or not isinstance(rule, Policy)
        pairs.append(np.flatnonzero(shares))
        chances.append(shares[pairs[-1]])
    columns: dict[str, Any] = {}
    if staged:
        columns["steps_left"] = np.repeat(np.arange(horizon, 0, -1), list(map(len, pairs)))
    taken = np.concatenate(pairs)
    columns["state"] = model.states.take(model.dynamics.pair_states()[taken])
    columns["action"] = model.actions.take(model.pair_actions[taken])
    if mixed:
        columns["probability"] = np.concatenate(chances)
    return pd.DataFrame(columns)
