"""The planner's answers, in the shapes that learners need: to be maximised, a row per stage.

Under a horizon, row k is for k + 1 steps left. Other objectives have one row.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError, NotConverged
from banach.kernels.arrays import Floats, Mask
from banach.models.build.distributions import offsets
from banach.models.dynamics import Dynamics
from banach.models.labels import Labels
from banach.models.mdp import MDP
from banach.models.objectives import Objective
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.induced import induced
from banach.planning.api import evaluate, solve
from banach.planning.arguments import final_values
from banach.planning.bellman.select import by_stage, stored_operator
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.solution import Solution

_ENTRIES_AT_ONCE = 1 << 21


def _solved(model: MDP, objective: Objective, policy: object = None) -> Solution:
    """A score needs no proof of its last digits."""
    try:
        return solve(model, objective) if policy is None else evaluate(model, policy, objective)
    except NotConverged as failure:
        best: Solution = failure.solution
        return best


def optimal_q(model: MDP, objective: Objective) -> Floats:
    """Stages x pairs."""
    if objective.horizon is None:
        return model.sign * _solved(model, objective).q.by_pair[None]
    operator = SparseOperator(model.dynamics, objective.discount)
    values = final_values(model, objective)
    q = np.empty((objective.horizon, len(model.pair_actions)))
    for stage in q:
        stage[:] = operator.q(values)[0]
        values = operator.best(stage)[1]
    return q


def policy_values(model: MDP, policy: Rule | StagedPolicy, objective: Objective) -> Floats:
    """Stages x states."""
    if objective.horizon is None:
        return model.sign * _solved(model, objective, policy).values[None]
    operator_at = by_stage(policy, partial(stored_operator, model, objective.discount))
    values = [final_values(model, objective)]
    for steps_left in range(1, objective.horizon + 1):
        operator = operator_at(steps_left)
        values.append(operator.best(operator.q(values[-1])[0])[1])
    return np.array(values[1:])


def reachable(model: MDP, policy: Rule | StagedPolicy | None, objective: Objective) -> Mask:
    """Stages x states: where a decision can come up, under the policy or under any."""
    if objective.horizon is None:
        assert not isinstance(policy, StagedPolicy)
        operator = SparseOperator(model.dynamics if policy is None else induced(policy), 1.0)
        return (operator.graph.reached(model.start > 0) & ~operator.terminal)[None]
    operator_at = by_stage(policy, partial(stored_operator, model, objective.discount))
    found = np.zeros((objective.horizon, len(model.states)), bool)
    found[-1] = model.start > 0
    for stage in range(objective.horizon - 1, 0, -1):
        starts, targets = operator_at(stage + 1).graph
        found[stage - 1, targets[np.repeat(found[stage], np.diff(starts))]] = True
    return found & ~model.ended


def start_value(model: MDP, values: Floats) -> Floats:
    """The mean over the start, along the last axis."""
    possible = model.start > 0
    with np.errstate(invalid="ignore"):  # both infinities
        means: Floats = (values[..., possible] * model.start[possible]).sum(axis=-1)
    return means


def value_of(policy: Rule | StagedPolicy, objective: Objective) -> float:
    """At the start. NaN if the policy has no total."""
    try:
        return policy.model.sign * _solved(policy.model, objective, policy).start.value
    except ModelError:
        return np.nan


def start_values(model: MDP, slots: NDArray[np.integer], objective: Objective) -> Floats:
    """The worth of many policies. `slots[policy, stage, state]` counts along the state's pairs."""
    size = max(1, _ENTRIES_AT_ONCE // len(model.dynamics.rows.columns))
    batches = (slots[k : k + size] for k in range(0, len(slots), size))
    return np.concatenate([start_value(model, _values(model, b, objective)) for b in batches])


def _values(model: MDP, slots: NDArray[np.integer], objective: Objective) -> Floats:
    """Policies x states, with every step left."""
    first_pair, rows, rewards, _ = model.dynamics
    live = ~model.ended
    if objective.horizon:
        moves = rows.to_scipy(len(live))
        values = np.tile(final_values(model, objective), (len(slots), 1))
        for stage in range(objective.horizon):
            q = rewards + objective.discount * (moves @ values.T).T
            pairs = (first_pair[:-1] + slots[:, stage])[:, live]
            values[:, live] = np.take_along_axis(q, pairs, axis=1)
        return values
    try:
        together = _side_by_side(model, (first_pair[:-1] + slots[:, 0])[:, live])
        return _solved(together, objective).values.reshape(len(slots), -1)
    except ModelError:  # some policy has no total
        if len(slots) == 1:
            return np.full((1, len(live)), np.nan)
        return np.vstack([_values(model, half, objective) for half in np.array_split(slots, 2)])


def _side_by_side(model: MDP, pairs: NDArray[np.integer]) -> MDP:
    """A copy of the states for each policy, since one large solve beats many small ones."""
    _, rows, rewards, sizes = model.dynamics
    copies, n_states, chosen = len(pairs), len(model.states), pairs.astype(np.uint32).ravel()
    taken = rows.take(chosen)
    entries = np.diff(taken.starts[:: pairs.shape[1]])
    taken.columns[:] += np.repeat(np.arange(copies, dtype=np.uint32) * np.uint32(n_states), entries)
    first_pair = offsets(np.tile(~model.ended, copies))
    kept = rewards[chosen], None if sizes is None else sizes[chosen]
    states, start = Labels(range(copies * n_states), "state"), np.tile(model.start / copies, copies)
    dynamics = Dynamics(first_pair, taken, *kept)
    return MDP(states, model.actions, start, False, dynamics, model.pair_actions[chosen])
