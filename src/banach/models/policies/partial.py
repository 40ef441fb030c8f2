"""Policies that leave some states without an action, which is fine unless they get there."""

from copy import copy
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.models.build.distributions import any_in_rows
from banach.models.build.faults import Faults, InvalidModel
from banach.models.labels import Labels
from banach.models.mdp import MDP
from banach.models.numbers import read_only
from banach.models.policies import Policy, Rule, StagedPolicy, StochasticPolicy

AnyPolicy = TypeVar("AnyPolicy", bound=Policy | StochasticPolicy | StagedPolicy)


class Gaps(NamedTuple):
    """The states without an action, and what was given in vain for some of them."""

    omitted: Mask
    states: NDArray[np.integer] = np.empty(0, np.uint32)
    actions: NDArray[Any] = np.empty(0)
    chances: Floats | None = None

    def fault(self, model: MDP, position: int) -> str:
        state, entries = model.states[position], np.flatnonzero(self.states == position)
        options = f"Choose from {Labels(model.actions_at(state), 'action')}."
        if not len(entries):
            return f"The policy has no action for state {state!r}. {options}"
        step = f"action {self.actions.item(entries[0])!r} in state {state!r}"
        if self.chances is not None and np.isnan(self.chances[entries[0]]):
            return f"The policy's probability of {step} is not a finite number."
        return f"The policy takes {step}, where it is not allowed. {options}"


def checked(
    policy: AnyPolicy, horizon: int | None = None, start: Floats | None = None
) -> AnyPolicy:
    """The policy with its `unspecified` states. Refuses it if episodes may begin in one."""
    unspecified: Mask | None
    if isinstance(policy, StagedPolicy):
        horizon = min(horizon or policy.horizon, policy.horizon)
    elif policy.gaps is None:
        return policy
    elif horizon is None:
        unspecified = policy.successors().reverse().reached(policy.gaps.omitted)
    if horizon is not None:
        unspecified = unspecified_within(policy, horizon)
    if unspecified is None:
        if policy.unspecified is None:
            return policy
        unspecified = np.zeros_like(policy.unspecified)  # its gaps lie beyond this horizon
    first = (policy.model.start if start is None else start) > 0
    if (unspecified & first).any():
        _refuse(policy, first, horizon)
    policy = copy(policy)
    policy.unspecified, policy.checked_steps = read_only(unspecified), horizon
    return policy


def unspecified_within(policy: Rule | StagedPolicy, horizon: int) -> Mask | None:
    """Backward induction: a value is open if the action is, or a value that it may lead to."""
    staged = policy if isinstance(policy, StagedPolicy) else StagedPolicy(policy.model, [policy])
    found: Mask | None = None
    for steps_left in range(1, horizon + 1):
        if steps_left <= staged.same_from:
            rule, graph = staged.at(steps_left), None
        later, found = found, None if rule.gaps is None else rule.gaps.omitted.copy()
        if later is not None:
            graph = graph or rule.successors()
            onward = any_in_rows(graph.starts, later[graph.targets])
            found = onward if found is None else onward | found
        if steps_left >= staged.same_from and np.array_equal(found, later):  # type: ignore[arg-type]
            break
    return found


def _refuse(policy: Rule | StagedPolicy, reached: Mask, horizon: int | None) -> NoReturn:
    """Name the states without an action that episodes get to first."""
    if not isinstance(policy, StagedPolicy):
        graph = policy.successors()
        raise _refusal(policy, graph.breadth_first(np.flatnonzero(reached).astype(np.uint32)))
    steps_left = horizon or policy.horizon
    while (rule := policy.at(steps_left)).gaps is None or not (reached & rule.gaps.omitted).any():
        starts, targets = rule.successors()
        reached = np.bincount(targets[np.repeat(reached, np.diff(starts))], None, len(reached)) > 0
        steps_left -= 1
    raise ModelError(f"With {steps_left} steps left: {_refusal(rule, np.flatnonzero(reached))}")


def _refusal(rule: Rule, reached: NDArray[np.integer]) -> InvalidModel:
    gaps, faults = rule.gaps, Faults()
    assert gaps is not None
    faults.add_where(gaps.omitted[reached], lambda k: gaps.fault(rule.model, int(reached[k])))
    return InvalidModel(faults)
