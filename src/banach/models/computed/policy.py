"""Policies for a computed model, read without storing its rows."""

from contextlib import suppress
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Indices
from banach.linalg.graph import Graph
from banach.models.build.distributions import offsets
from banach.models.computed.model import ComputedMDP
from banach.models.labels import Label, Labels
from banach.models.memory import require_memory
from banach.models.policies import Policy, StagedPolicy
from banach.models.policies.coerce import Entries, matches, read, refuse_repeated_states
from banach.models.policies.partial import Gaps, checked


class ComputedPolicy(Policy):
    """A `Policy` kept as each state's position in `model.actions`, or `NONE`."""

    model: ComputedMDP

    def __init__(self, model: ComputedMDP, choices: Indices) -> None:
        self.model, self._choices = model, choices

    @property
    def choices(self) -> Indices:
        """A fresh array of those positions."""
        return self._choices.copy()

    def __getitem__(self, state: Label) -> Label:
        choice = self._choices[position := self._position(state)]
        return None if choice == NONE or self._omits(position) else self.model.actions[choice]

    def positions(self, states: NDArray[np.integer]) -> Indices:
        return self._choices.take(states)

    @cached_property
    def _pairs(self) -> Indices:  # type: ignore[override]
        owners = self.model.pair_states()
        taken = np.flatnonzero(self.model.pair_actions == self._choices[owners])
        pairs = np.full(len(self._choices), NONE, np.uint32)
        pairs[owners[taken]] = taken
        return pairs

    def successors(self) -> Graph:
        model, acting, events = self.model, self.acting(), self.model.definition.n_events
        task, advice = "Finding where this policy leads", "Give it an action in every state."
        require_memory(12 * events * int(acting.sum()), task, advice)
        lengths, targets = np.zeros(len(acting), np.uint32), []
        for begin, end in model.blocks():
            states = (begin + np.flatnonzero(acting[begin:end])).astype(np.uint32)
            rows = model.rows_of(states, self._choices[states])[0]
            lengths[states] = np.diff(rows.starts)
            targets.append(rows.columns)
        return Graph(offsets(lengths), np.concatenate(targets))


class _Mixed(Exception):
    """The policy is not one sure action for each state."""


def sure_policy(
    model: ComputedMDP, policy: Any, horizon: int | None = None
) -> ComputedPolicy | StagedPolicy | None:
    """As `as_policy`, with a `ComputedPolicy` for each rule; None if that takes stored rows."""
    if isinstance(policy, ComputedPolicy) and policy.model is model:
        return checked(policy, horizon)
    rules = (
        map(policy.at, range(1, policy.same_from + 1)) if isinstance(policy, StagedPolicy) else ()
    )
    if all(isinstance(rule, Policy) for rule in rules):
        with suppress(_Mixed):
            sure = checked(read(model, policy, partial(_sure_rule, model)), horizon)
            return cast(ComputedPolicy | StagedPolicy, sure)
    return None


def _sure_rule(model: ComputedMDP, entries: Entries) -> ComputedPolicy:
    """A state without an allowed action gets its first as a stand-in."""
    if entries.chances is not None:
        raise _Mixed
    states, names, codes, *_ = entries
    if (states[1:] <= states[:-1]).any():
        refuse_repeated_states(model, states)
    choices = np.full(len(model.states), NONE, np.uint32)
    choices[states] = matches(model.actions, names)[codes]
    asked, omitted = np.zeros((2, len(choices)), bool)
    asked[states] = np.array([name is not None for name in names], bool)[codes]
    for begin, end in model.blocks():
        allowed, own = model.allowed_in(begin, end), choices[begin:end]
        known = own != NONE
        unusable = np.flatnonzero(~(known & allowed[np.arange(len(own)), own * known]))
        counts, there = allowed[unusable].sum(axis=1), begin + unusable
        omitted[there] = np.where(asked[there], counts > 0, counts > 1)
        choices[there] = np.where(counts > 0, allowed[unusable].argmax(axis=1), NONE)
    rule = ComputedPolicy(model, choices)
    if omitted.any():
        invalid = (omitted & asked)[states]
        rule.gaps = Gaps(omitted, states[invalid], Labels(names, "action").take(codes[invalid]))
    return rule
