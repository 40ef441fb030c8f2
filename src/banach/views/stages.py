"""Every stage's rule of a finite-horizon policy."""

from itertools import pairwise
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Indices
from banach.models.mdp import MDP
from banach.models.policy import Policy, StagedPolicy
from banach.views import text

MAX_ROWS = 50_000_000


def check_size(model: MDP, horizon: int) -> None:
    """Refuse a table of stages that is too large, before any work is done."""
    rows = horizon * int((~model.dynamics.terminal()).sum())
    if rows > MAX_ROWS:
        raise ModelError(
            f"Listing every stage would take {rows:,} rows, and the limit is {MAX_ROWS:,}. "
            "In Python, solution.policy.at(steps_left) gives one stage at a time."
        )


def _actions(policy: StagedPolicy, states: NDArray[np.intp]) -> Indices:
    """A row per stage, from the first decision to the last, and a column per state."""
    chosen = np.empty((policy.horizon, len(states)), np.uint32)
    for stage in range(policy.horizon):
        rule = cast(Policy, policy.at(policy.horizon - stage))
        chosen[stage] = policy.model.pair_actions[rule.pairs[states]]
    return chosen


def stages_frame(policy: StagedPolicy) -> pd.DataFrame:
    """A row per stage and state that is not terminal: steps_left, state, action."""
    model = policy.model
    states = np.flatnonzero(~model.dynamics.terminal())
    columns = {
        "steps_left": np.repeat(np.arange(policy.horizon, 0, -1), len(states)),
        "state": np.tile(model.states.take(states), policy.horizon),
        "action": model.actions.take(_actions(policy, states).ravel()),
    }
    return pd.DataFrame({name: pd.Series(x, dtype=x.dtype) for name, x in columns.items()})


def stages_table(policy: StagedPolicy, most_rows: int) -> str:
    """A row for each run of stages over which a state's action stays the same."""
    model, rows = policy.model, []
    states = np.flatnonzero(~model.dynamics.terminal())[: most_rows + 1]
    for state, actions in zip(states.tolist(), _actions(policy, states).T, strict=True):
        cuts = [0, *(np.flatnonzero(np.diff(actions)) + 1).tolist(), policy.horizon]
        for begin, end in pairwise(cuts[: most_rows + 2]):
            most, least = policy.horizon - begin, policy.horizon - end + 1
            steps = f"{most} to {least}" if most > least else str(most)
            rows.append((model.states[state], steps, model.actions[int(actions[begin])]))
    table = text.table(("state", "steps left", "action"), rows[:most_rows], ())
    return table + "\n... and more. Use --rows, --json or -o FILE." * (len(rows) > most_rows)
