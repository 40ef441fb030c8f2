"""Policies for a computed model, read without storing its rows."""

from collections.abc import Iterable, Sized
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Indices
from banach.kernels.computed import loops
from banach.linalg.graph import Graph
from banach.models.build.boundary import is_mapping
from banach.models.build.distributions import offsets
from banach.models.build.matrices import is_pandas, is_sparse
from banach.models.computed.model import ComputedMDP
from banach.models.labels import Label, Labels
from banach.models.memory import require_memory
from banach.models.policies import Policy, StagedPolicy, StochasticPolicy
from banach.models.policies.coerce import converted, forgiving, known_states, labels_in
from banach.models.policies.partial import Gaps, checked


class ComputedPolicy(Policy):
    """A `Policy` kept as each state's position in `model.actions`, or `NONE`."""

    model: ComputedMDP

    def __init__(self, model: ComputedMDP, choices: Indices) -> None:
        self.model, self.choices = model, choices

    def __getitem__(self, state: Label) -> Label:
        choice = self.choices[position := self._position(state)]
        return None if choice == NONE or self._omits(position) else self.model.actions[choice]

    def positions(self, states: NDArray[np.integer]) -> Indices:
        return self.choices.take(states)

    @cached_property
    def _pairs(self) -> Indices:  # type: ignore[override]
        owners = self.model.pair_states()
        taken = np.flatnonzero(self.model.pair_actions == self.choices[owners])
        pairs = np.full(len(self.choices), NONE, np.uint32)
        pairs[owners[taken]] = taken
        return pairs

    def successors(self) -> Graph:
        model, acting, events = self.model, self.acting(), self.model.definition.n_events
        task, advice = "Finding where this policy leads", "Give it an action in every state."
        require_memory(12 * events * int(acting.sum()), task, advice)
        lengths, targets = np.zeros(len(acting), np.uint32), []
        for begin, end in model.blocks():
            states = (begin + np.flatnonzero(acting[begin:end])).astype(np.uint32)
            starts, room = np.zeros(len(states) + 1, np.uint32), len(states) * events
            columns, unused = np.empty(room, np.uint32), np.empty(room)
            fill = model.kernel(loops.fill_rows)
            fill(states, self.choices[states], starts, columns, unused, unused)
            lengths[states] = np.diff(starts)
            targets.append(columns[: starts[-1]])
        return Graph(offsets(lengths), np.concatenate(targets))


class _Mixed(Exception):
    """The policy is not one sure action for each state."""


def sure_policy(
    model: ComputedMDP, policy: Any, horizon: int | None = None
) -> ComputedPolicy | StagedPolicy | None:
    """As `as_policy`, with a `ComputedPolicy` for each rule; None if that takes stored rows."""
    if isinstance(policy, StagedPolicy):
        if all(isinstance(policy.at(k + 1), Policy) for k in range(policy.same_from)):
            return checked(converted(model, policy, partial(_sure_rule, model)), horizon)
    elif not (
        isinstance(policy, StochasticPolicy)
        or is_pandas(policy, "DataFrame")
        or is_sparse(policy)
        or getattr(policy, "ndim", 1) > 1
    ):
        with suppress(_Mixed):
            return checked(_sure_rule(model, policy), horizon)
    return None


def _sure_rule(model: ComputedMDP, policy: Any) -> ComputedPolicy:
    if isinstance(policy, ComputedPolicy) and policy.model is model:
        return policy
    names = list(model.actions)
    choices, omitted = _read(model, policy, names), np.zeros(len(model.states), bool)
    rule, given = ComputedPolicy(model, choices), []
    for begin, end in model.blocks():
        marks, own = model.allowed_in(begin, end), choices[begin:end]
        counts, known = marks.sum(axis=1), own < len(model.actions)
        sound = known & marks[np.arange(len(own)), own * known]
        omitted[begin:end] = ~sound & (counts > (own == NONE))
        given.append(own[omitted[begin:end]])
        own[~sound], own[counts == 0] = marks[~sound].argmax(axis=1), NONE
    if omitted.any():
        vain = (codes := np.concatenate(given)) != NONE
        actions = Labels(names, "action").take(codes[vain])
        rule.gaps = Gaps(omitted, np.flatnonzero(omitted)[vain], actions)
    return rule


def _read(model: ComputedMDP, policy: Any, names: list[Label]) -> Indices:
    """Each state's position in `names`, to which unknown actions are added; or `NONE`."""
    choices, positions = np.full(len(model.states), NONE, np.uint32), partial(_codes, model, names)
    if isinstance(policy, Policy):
        (states, actions), live = labels_in(policy.model, model), np.flatnonzero(policy.acting())
        places = known_states(model, states, needed=policy.acting())[live]
        choices[places] = positions(actions)[policy.positions(live)]
    elif is_mapping(policy := forgiving(policy)) and not hasattr(policy, "__missing__"):
        places = known_states(model, list(policy.keys()))
        choices[places] = positions([action for _, action in policy.items()])
    elif callable(policy):
        for begin, end in model.blocks():
            live = begin + np.flatnonzero(~model.ended[begin:end])
            choices[live] = positions(list(map(policy, model.states.take(live).tolist())))
    elif (
        isinstance(policy, str)
        or not isinstance(policy, Iterable)
        or (isinstance(policy, tuple) and policy in model.actions)
    ):
        choices[:] = model.actions.index(policy)
    elif isinstance(policy, Sized) and not is_mapping(policy) and len(policy) == len(choices):
        listed = policy if isinstance(policy, np.ndarray) else list(policy)
        for begin, end in model.blocks():
            choices[begin:end] = positions(listed[begin:end])
    else:
        raise _Mixed
    return choices


def _codes(model: ComputedMDP, names: list[Label], taken: Any) -> Indices:
    taken = taken.tolist() if isinstance(taken, np.ndarray) else taken
    try:
        codes = {action: model.actions.match(action) for action in set(taken)}
    except TypeError:
        raise _Mixed from None
    for action in [action for action, code in codes.items() if code is None]:
        if isinstance(action, tuple):  # a row of probabilities
            raise _Mixed
        codes[action] = NONE if action is None else len(names)
        names.append(action)
    return np.fromiter(map(codes.__getitem__, taken), np.uint32, len(taken))
