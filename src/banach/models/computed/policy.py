"""Policies and values for a computed model, read without storing its rows."""

from collections.abc import Iterable, Sized
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Indices
from banach.models.build.boundary import is_mapping
from banach.models.build.matrices import is_pandas, is_sparse
from banach.models.computed.model import ComputedMDP
from banach.models.labels import Label, Labels
from banach.models.policies.coerce import known_states
from banach.models.policies.policy import Policy, StagedPolicy, StochasticPolicy


class ComputedPolicy(Policy):
    """A `Policy` kept as each state's position in `model.actions`, or `NONE`."""

    model: ComputedMDP

    def __init__(self, model: ComputedMDP, choices: Indices) -> None:
        self.model, self.choices = model, choices

    def __getitem__(self, state: Label) -> Label:
        choice = self.choices[self._position(state)]
        return None if choice == NONE else self.model.actions[choice]

    def positions(self, states: NDArray[np.integer]) -> Indices:
        return self.choices.take(states)

    @cached_property
    def pairs(self) -> Indices:  # type: ignore[override]
        owners = self.model.dynamics.pair_states()
        taken = np.flatnonzero(self.model.pair_actions == self.choices[owners])
        pairs = np.full(len(self.choices), NONE, np.uint32)
        pairs[owners[taken]] = taken
        return pairs


class _Mixed(Exception):
    """The policy is not one sure action for each state."""


def sure_choices(model: ComputedMDP, policy: Any) -> Indices | None:
    """Each state's action, checked; or None for a form that only stored rows can read."""
    if isinstance(policy, ComputedPolicy) and policy.model is model:
        return policy.choices
    if isinstance(policy, StochasticPolicy | StagedPolicy):
        return None
    if is_pandas(policy, "DataFrame") or is_sparse(policy) or getattr(policy, "ndim", 1) > 1:
        return None
    with suppress(_Mixed):
        return _checked(model, _read(model, policy))
    return None


def _read(model: ComputedMDP, policy: Any) -> Indices:
    choices = np.full(len(model.states), NONE, np.uint32)
    labels = model.states, model.actions
    if isinstance(policy, ComputedPolicy) and (policy.model.states, policy.model.actions) == labels:
        return policy.choices.copy()
    if is_mapping(policy) and not hasattr(policy, "__missing__"):
        places = known_states(model, list(policy.keys()))
        choices[places] = _positions(model, places, [action for _, action in policy.items()])
    elif callable(policy):
        for begin, end in model.blocks():
            live = begin + np.flatnonzero(~model.ended[begin:end])
            taken = list(map(policy, model.states.take(live).tolist()))
            choices[live] = _positions(model, live, taken)
    elif (
        isinstance(policy, str)
        or not isinstance(policy, Iterable)
        or (isinstance(policy, tuple) and policy in model.actions)
    ):
        choices[:] = model.actions.index(policy)
    elif isinstance(policy, Sized) and not is_mapping(policy) and len(policy) == len(choices):
        listed = policy if isinstance(policy, np.ndarray) else list(policy)
        for begin, end in model.blocks():
            choices[begin:end] = _positions(model, np.arange(begin, end), listed[begin:end])
    else:
        raise _Mixed
    return choices


def _positions(model: ComputedMDP, places: Any, taken: Any) -> Indices:
    taken = taken.tolist() if isinstance(taken, np.ndarray) else taken
    try:
        found = {action: model.actions.match(action) for action in set(taken)}
    except TypeError:
        raise _Mixed from None
    codes = {action: NONE if code is None else code for action, code in found.items()}
    positions = np.fromiter(map(codes.__getitem__, taken), np.uint32, len(taken))
    for k in np.flatnonzero((positions == NONE) & ~model.ended[places]).tolist():
        if isinstance(taken[k], tuple):  # a row of probabilities
            raise _Mixed
        if taken[k] is not None:
            raise _refusal(model, int(places[k]), taken[k])
    return positions


def _checked(model: ComputedMDP, choices: Indices) -> Indices:
    for begin, end in model.blocks():
        marks, own = model.allowed_in(begin, end), choices[begin:end]
        counts = marks.sum(axis=1)
        forced = (own == NONE) & (counts == 1)
        own[forced], own[counts == 0] = marks[forced].argmax(axis=1), NONE
        sound = (own != NONE) & marks[np.arange(len(own)), np.where(own == NONE, 0, own)]
        if (wrong := ~sound & (counts > 0)).any():
            k = int(wrong.argmax())
            raise _refusal(model, begin + k, None if own[k] == NONE else model.actions[own[k]])
    return choices


def _refusal(model: ComputedMDP, position: int, action: Label) -> ModelError:
    state = model.states[position]
    options = f"Choose from {Labels(model.actions_at(state), 'action')}."
    if action is None:
        return ModelError(f"The policy has no action for state {state!r}. {options}")
    return ModelError(
        f"The policy takes action {action!r} in state {state!r}, where it is not allowed. {options}"
    )
