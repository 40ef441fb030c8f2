"""Policies from tables."""

from typing import Any

import numpy as np

from banach.formats.table_names import Layout
from banach.formats.table_reader import read_table
from banach.kernels.arrays import NONE
from banach.models.given import from_columns
from banach.models.mdp import MDP
from banach.models.policy import Policy, StagedPolicy, StochasticPolicy

_LAYOUT = Layout(("state", "action"), ("probability", "steps_left"))


def read_policy(model: MDP, source: Any) -> Policy | StochasticPolicy | StagedPolicy:
    """Read the columns state and action, and optionally probability and steps_left."""
    table = read_table(source, _LAYOUT)
    states, (sources,) = table.labels("state", kind="state")
    actions, (choices,) = table.labels("action", kind="action", allow_empty=True)
    idle = choices == NONE
    chances = table.numbers("probability", optional=idle) if "probability" in table else None
    steps_left = table.numbers("steps_left") if "steps_left" in table else None
    table.faults.refuse()
    taken = [*actions, None], np.minimum(choices, len(actions))
    return from_columns(model, (states, sources), taken, chances, steps_left)
