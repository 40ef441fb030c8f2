"""Where a policy's decisions are made, counted as its objective counts them."""

from typing import Any, Literal, NamedTuple

import numpy as np

from banach.analysis.chains.limits import long_run
from banach.analysis.chains.policies import induced_chain
from banach.analysis.chains.steps import occupancy
from banach.kernels.arrays import Floats
from banach.models.arguments import stationary_policy
from banach.models.mdp import MDP
from banach.models.objectives import Objective
from banach.models.policies import StagedPolicy
from banach.models.policies.coerce import as_policy

_MOST_STEPS, _MOST_WORK = 20_000, 10**9


class Visits(NamedTuple):
    weights: Floats
    """Expected visits to each state, or under "long run" their rate. None to a terminal state."""
    basis: Literal["discounted", "horizon", "episode", "long run"]
    steps: int | None = None
    """Under "horizon", the decisions followed, which fall short of a very long one."""

    @property
    def shares(self) -> Floats:
        """The weights as fractions of their sum."""
        return self.weights / (self.weights.sum() or 1.0)


def visits(model: MDP, policy: Any, objective: Objective) -> Visits:
    """From the model's start. Without a discount: over an episode if it surely ends, and
    otherwise in the long run."""
    rule, going = as_policy(model, policy, objective.horizon), ~model.ended
    if objective.horizon:
        weights, steps = _over_horizon(model, rule, objective.horizon, objective.discount)
        return Visits(weights * going, "horizon", steps)
    chain = induced_chain(stationary_policy(model, rule))
    if not objective.undiscounted:
        return Visits(np.asarray(occupancy(chain, objective.discount)) * going, "discounted")
    lasting = np.asarray(long_run(chain)) * going
    if lasting.any():
        return Visits(lasting, "long run")
    counts = np.asarray(occupancy(chain, 1))
    return Visits(np.where(going & np.isfinite(counts), counts, 0.0), "episode")


def _over_horizon(model: MDP, policy: Any, horizon: int, discount: float) -> tuple[Floats, int]:
    now, total = model.start, np.zeros(len(model.states))
    staged, work, backward = isinstance(policy, StagedPolicy), 0, None
    for step in range(horizon):
        left = horizon - step
        if backward is None or (staged and left < policy.same_from):
            rows = induced_chain(policy.at(left) if staged else policy).rows
            backward, work = rows.to_scipy(len(now)).T, work + 4 * len(rows.columns)
        total += now
        now, work = discount * np.asarray(backward @ now), work + backward.nnz
        if not now.any():
            break
        if step + 1 == _MOST_STEPS or work > _MOST_WORK:
            return total, step + 1
    return total, horizon
