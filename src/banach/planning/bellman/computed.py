"""The Bellman operator of a model whose rows are computed, on this machine's cores."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from banach.kernels.arrays import Floats, Indices, Mask
from banach.kernels.computed import loops
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.models.build.distributions import offsets
from banach.models.computed.checking import ModelStats
from banach.models.computed.model import ComputedMDP
from banach.models.computed.policy import ComputedPolicy
from banach.planning.bellman.protocol import Estimate, Iterate, Pay, Span
from banach.planning.bellman.vectors import HostVectors

ANY_ACTION = np.empty(0, np.uint32)


class ComputedOperator:
    """A `BellmanOperator` for a run of the states. An action's code is its place in the model's.

    Given `choices`, each state has only that action. One past the last makes it terminal.
    """

    vectors = HostVectors()
    decode: Callable[..., Any] = ComputedPolicy

    def __init__(
        self, model: ComputedMDP, discount: float, states: slice, choices: Indices = ANY_ACTION
    ) -> None:
        self.model, self.discount, self.states, self._choices = model, discount, states, choices
        self.n_states, self.diameter = len(model.states), sum(model.states.shape)
        self._run = states.start, states.stop
        # It checks every outcome, so it must come before a sweep, which trusts each next state.
        self.stats: ModelStats = model.survey
        if len(choices):
            pairs = int(np.count_nonzero(choices < len(model.actions)))
            self.stats = self.stats._replace(pairs=pairs, terminal=self.n_states - pairs)

    def residual_bounds(
        self, iterate: Iterate, *, paid: bool = True, optimistic: bool = False
    ) -> Span:
        model = self.model
        manner = self._choices, self.discount, *iterate.arguments(model.sign * paid, optimistic)
        kernel = model.kernel(loops.bound_residuals)
        return Span.over(list(model.over_states(kernel, *self._run, *manner)))

    def apply_policy(self, iterate: Iterate, out: Floats, stride: float, pay: Pay) -> Span:
        model, vectors = self.model, (iterate.values, iterate.policy, out)
        arguments = self.discount, *vectors, model.sign * pay.rewards, pay.sizes, stride
        kernel, width = model.kernel(loops.apply_policy), model.definition.n_events
        return Span.over(list(model.over_states(kernel, *self._run, *arguments, width=width)))

    def mark_reached(self, shift: int, marks: Mask) -> None:
        """Mark each block of `2**shift` states whose values a sweep may read."""
        kernel = self.model.kernel(loops.mark_reached)
        list(self.model.over_states(kernel, *self._run, shift, marks))

    @cached_property
    def _pairs(self) -> tuple[Indices, Indices, Indices]:
        allowed = self.model.allowed_in(*self._run)
        owners, actions = (places.astype(np.uint32) for places in np.nonzero(allowed))
        return offsets(allowed.sum(axis=1)), owners + np.uint32(self.states.start), actions

    @property
    def first_pair(self) -> Indices:
        return self._pairs[0]

    @property
    def actions(self) -> Indices:
        """Each pair's place in the model's actions."""
        return self._pairs[2]

    def q(self, values: Floats, *, paid: bool = True) -> Estimate:
        """Each pair's reward plus its discounted expected next value."""
        model, (_, states, actions) = self.model, self._pairs
        found = Estimate(np.empty(len(states)), np.empty(len(states)))
        cuts = even_cuts(len(states), len(states) * model.definition.n_events)
        arguments = states, actions, values, self.discount, model.sign * paid
        in_parallel(model.kernel(loops.fill_q), cuts, *arguments, *found)
        return found
