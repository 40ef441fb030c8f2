"""Every stage's rule of a finite-horizon policy."""

from itertools import pairwise
from typing import cast

import numpy as np

from banach.models.policies import Policy, StagedPolicy
from banach.views import text


def stages_table(policy: StagedPolicy, most_rows: int) -> str:
    """A row for each run of stages over which a state's action stays the same."""
    model, rows = policy.model, []
    states = np.flatnonzero(~model.ended)[: most_rows + 1]
    stages = range(policy.same_from, 0, -1)  # the first stands for all earlier decisions too
    chosen = np.empty((len(stages), len(states)), np.uint32)
    for row, steps_left in zip(chosen, stages, strict=True):
        row[:] = cast(Policy, policy.at(steps_left)).positions(states)
    for state, actions in zip(states.tolist(), chosen.T, strict=True):
        cuts = [0, *(np.flatnonzero(np.diff(actions))[: most_rows + 1] + 1).tolist(), len(stages)]
        for begin, end in pairwise(cuts):
            most, least = stages[begin] if begin else policy.horizon, stages[end - 1]
            steps = f"{most} to {least}" if most > least else str(most)
            rows.append((model.states[state], steps, model.actions[int(actions[begin])]))
    table = text.table(("state", "steps left", "action"), rows[:most_rows], ())
    return f"{table}\n... and more. Use --rows, --json or -o FILE." if rows[most_rows:] else table
