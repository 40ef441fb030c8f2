"""Picking the operator for a model. Nothing else in the planner asks how a model is stored."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Indices, Mask
from banach.kernels.runtime.mpi import Communicator
from banach.models.computed.model import ComputedMDP
from banach.models.computed.policy import ComputedPolicy, sure_policy
from banach.models.dynamics import Dynamics
from banach.models.mdp import MDP
from banach.models.policies import Policy, Rule, StagedPolicy
from banach.models.policies.coerce import as_policy
from banach.models.policies.induced import induced
from banach.models.split import SplitMDP, balanced_cuts
from banach.planning.bellman.computed import ComputedOperator
from banach.planning.bellman.mpi import share_computed, share_stored
from banach.planning.bellman.protocol import BellmanOperator
from banach.planning.bellman.sparse import SparseOperator

Operator = TypeVar("Operator")


def operator_for(
    model: MDP,
    discount: float,
    rule: Rule | None = None,
    device: str = "cpu",
    communicator: Communicator | None = None,
    vector_bytes: int = 0,
) -> BellmanOperator:
    """The operator of a model or, on this process's CPU, of the process that a rule leaves."""
    everywhere = slice(0, len(model.states))
    if isinstance(rule, ComputedPolicy):
        choices, unreached = rule.choices, _unreached(rule)
        if unreached is not None:
            choices = np.where(unreached, np.uint32(len(model.actions)), choices)
        return ComputedOperator(rule.model, discount, everywhere, choices)
    if rule is not None:
        return stored_operator(model, discount, rule)
    if device == "cuda":
        from banach.planning.bellman import cuda

        if isinstance(model, ComputedMDP):
            return cuda.CudaComputedOperator(
                ComputedOperator(model, discount, everywhere), vector_bytes
            )
        return cuda.CudaSparseOperator(stored_operator(model, discount), vector_bytes)
    if isinstance(model, ComputedMDP):
        if communicator is None:
            return ComputedOperator(model, discount, everywhere)
        return share_computed(model, discount, communicator)
    if communicator is None:
        return stored_operator(model, discount)
    if not isinstance(model, SplitMDP):
        cuts = balanced_cuts(model.first_pair, model.dynamics.rows.starts, communicator.size)
    elif (model.rank, len(cuts := model.cuts) - 1) != (communicator.rank, communicator.size):
        raise ModelError("This model was split over other ranks. Load it with this comm.")
    begin, end = cuts[communicator.rank : communicator.rank + 2]
    local = SparseOperator(model.dynamics_of(begin, end), discount, first=begin)
    return share_stored(local, cuts, communicator)


def block_operator(
    model: MDP, discount: float, begin: int, end: int
) -> tuple[SparseOperator | ComputedOperator, Indices]:
    """The operator of a run of states on this process's CPU, and the action of each pair."""
    if isinstance(model, ComputedMDP):
        computed = ComputedOperator(model, discount, slice(begin, end))
        return computed, computed.actions
    stored = SparseOperator(model.dynamics_of(begin, end), discount, first=begin)
    return stored, model.pair_actions[model.first_pair[begin] : model.first_pair[end]]


def stored_operator(model: MDP, discount: float, rule: Rule | None = None) -> SparseOperator:
    """It stores the rows of a model that has none."""
    dynamics = model.store().dynamics if rule is None else _where_valued(rule, induced(rule))
    return SparseOperator(dynamics, discount)


def chain_of(rule: Rule) -> Dynamics:
    """The rows that a rule chooses, without holding any others."""
    if isinstance(rule, ComputedPolicy):
        live = np.flatnonzero(~rule.model.ended).astype(np.uint32)
        return _where_valued(rule, rule.model.with_pairs(live, rule.positions(live)).dynamics)
    if isinstance(rule.model, SplitMDP) and isinstance(rule, Policy):
        return _where_valued(rule, rule.model.restrict(rule.pairs))
    return _where_valued(rule, induced(rule))


def _where_valued(rule: Rule, chain: Dynamics) -> Dynamics:
    if (unreached := _unreached(rule)) is None:
        return chain
    ended = unreached | chain.terminal()
    return chain.restrict(np.where(ended, np.uint32(NONE), chain.first_pair[:-1]))


def _unreached(rule: Rule) -> Mask | None:
    """States to make terminal: no other leads to them, and a stand-in's loops there are none of the
    user's making. Under a horizon they stay, since they may count with fewer steps left."""
    return None if rule.checked_steps else rule.unspecified


def rule_for(model: MDP, policy: Any, horizon: int | None) -> Rule | StagedPolicy:
    """A user's policy, read without storing the model's rows if that can be done."""
    sure = sure_policy(model, policy, horizon) if isinstance(model, ComputedMDP) else None
    return as_policy(model, policy, horizon) if sure is None else sure


def stores_rows(model: MDP, policy: Rule | StagedPolicy | None) -> bool:
    """Whether following a policy takes rows that the model would otherwise compute."""
    if policy is None or not isinstance(model, ComputedMDP):
        return False
    rule = policy.at(1) if isinstance(policy, StagedPolicy) else policy
    return not isinstance(rule, ComputedPolicy)


def by_stage(
    policy: Rule | StagedPolicy | None, make: Callable[[Rule | None], Operator]
) -> Callable[[int], Operator]:
    """From the steps left to the operator for that stage. It is made anew as the rule changes."""
    last: tuple[Rule | None, Operator] | None = None

    def operator_at(steps_left: int) -> Operator:
        nonlocal last
        rule = (
            policy.at(min(steps_left, policy.same_from))
            if isinstance(policy, StagedPolicy)
            else policy
        )
        if last is None or rule is not last[0]:
            last = rule, make(rule)
        return last[1]

    return operator_at
