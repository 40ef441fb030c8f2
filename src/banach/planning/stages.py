"""The choices open at each stage of a finite horizon: all of them, or a given policy's."""

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.models.mdp import MDP
from banach.models.objectives import FiniteHorizon
from banach.models.policies.induced import induced
from banach.models.policies.policy import Policy, StagedPolicy, StochasticPolicy
from banach.planning.arguments import finite_values
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.horizon import Stages


def stages_of(
    model: MDP, policy: Policy | StochasticPolicy | StagedPolicy | None, objective: FiniteHorizon
) -> Stages:
    final = finite_values(model, objective.final_values, "final values", default=0.0)
    _, _, rewards, sizes = model.dynamics
    mixed = min(rewards.min(), final.min()) < 0 < max(rewards.max(), final.max())
    rest = final, sizes is None and not mixed
    if not isinstance(policy, StagedPolicy):
        operator = SparseOperator(
            model.dynamics if policy is None else induced(policy), objective.discount
        )
        return Stages(objective.horizon, lambda _: operator, 1, *rest)

    require_stages(policy, objective)
    last: tuple[Floats, SparseOperator] | None = None

    def operator_at(steps_left: int) -> SparseOperator:
        nonlocal last
        rule = policy.at(steps_left)
        chances = rule.pair_probabilities()
        if last is None or not np.array_equal(chances, last[0]):
            last = chances, SparseOperator(induced(rule), objective.discount)
        return last[1]

    return Stages(objective.horizon, operator_at, policy.same_from, *rest)


def require_stages(policy: StagedPolicy, objective: FiniteHorizon) -> None:
    if policy.horizon < objective.horizon:
        raise ModelError(
            f"The policy has rules for {policy.horizon:,} steps, "
            f"but the horizon is {objective.horizon:,}."
        )
