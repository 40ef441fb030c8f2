"""The Bellman operator of a model whose rows are stored."""

import math
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from banach.kernels.arrays import Floats, Indices, Mask
from banach.kernels.bellman import search, structure
from banach.kernels.bounds import stored as certificate
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.linalg.graph import Components, Graph
from banach.models.build.distributions import entries_of, offsets
from banach.models.computed.checking import ModelStats
from banach.models.dynamics import Dynamics
from banach.models.policies import Policy
from banach.planning.bellman.pairs import Pairs
from banach.planning.bellman.protocol import Estimate, Iterate, Pay, Span
from banach.planning.bellman.vectors import HostVectors
from banach.planning.bounds.rewards import stats_of

_NOTHING = np.empty(0)
# Reading every pair is quicker than choosing among them, unless the model has so many entries,
# in all and for each state, and no more than this share of its pairs contend.
_SCREENED_ENTRIES, _SCREENED_PER_STATE, _CONTENDING = 50_000, 32, 0.55
_PIECE = 1 << 22  # entries


class SparseOperator(Pairs):
    """A `BellmanOperator` on threads, whose code for an action is its pair. It also has the graph.

    `stop_probability` is `1 - discount`. Given apart, it can be smaller than float64 can subtract
    from 1. The dynamics may be those of a run of a larger model's states, from `first` on.
    """

    vectors = HostVectors()
    decode: Callable[..., Any] = Policy

    def __init__(
        self,
        dynamics: Dynamics,
        discount: float,
        stop_probability: float | None = None,
        first: int = 0,
    ) -> None:
        super().__init__(dynamics.first_pair)
        self.dynamics, self.discount = dynamics, discount
        self.stop_probability = 1.0 - discount if stop_probability is None else stop_probability
        self.states = slice(first, first + self.n_states)
        self.entries = len(dynamics.rows.columns)
        self.screenable = self.entries > max(_SCREENED_PER_STATE * self.n_states, _SCREENED_ENTRIES)
        self.cuts = self.cuts_for(self.entries)

    def cuts_for(self, work: int) -> list[int]:
        """States for each thread that the work deserves, with equal shares of the entries."""
        cuts = even_cuts(self.n_states, work)
        if len(cuts) > 2:
            shares = [self.entries * part // (len(cuts) - 1) for part in range(1, len(cuts) - 1)]
            pairs = self.dynamics.rows.starts.searchsorted(np.array(shares, np.uint32))
            cuts[1:-1] = self.dynamics.first_pair.searchsorted(pairs.astype(np.uint32)).tolist()
        return cuts

    def with_rewards(self, rewards: Floats, sizes: Floats | None = None) -> "SparseOperator":
        """The same moves with other rewards. What is known of the graph carries over."""
        other = copy(self)
        other.dynamics = self.dynamics._replace(rewards=rewards, reward_sizes=sizes)
        vars(other).pop("stats", None)
        return other

    def restrict(self, policy: Indices) -> "SparseOperator":
        """Only the pairs that a policy chooses. A state where it has none becomes terminal."""
        return SparseOperator(self.dynamics.restrict(policy), self.discount, self.stop_probability)

    @cached_property
    def stats(self) -> ModelStats:
        return stats_of(self.dynamics)

    @property
    def diameter(self) -> int:
        return 2 * math.isqrt(self.n_states)

    def kernel_arguments(self, rewards: Floats | None = None) -> tuple[Any, ...]:
        """The model as kernels take it: with its own rewards, or with others that are exact."""
        first_pair, rows, own, sizes = self.dynamics
        paid = (own, own if sizes is None else sizes) if rewards is None else (rewards, rewards)
        return first_pair, *rows, *paid, self.discount, self.stop_probability

    def iterate(self, values: Floats, policy: Indices) -> Iterate:
        """With room for the residuals. A good `policy` lets a screened pass read fewer rows."""
        return Iterate(values, values, policy, np.empty(self.n_states), np.empty(self.n_states))

    def residual_bounds(
        self, iterate: Iterate, *, paid: bool = True, optimistic: bool = False
    ) -> Span:
        model, values = self.kernel_arguments(), iterate.values
        if len(values) != self.n_states:
            iterate = Iterate(values, *(vector[self.states] for vector in iterate[1:]))
        plain = optimistic or not (paid and self.screenable)
        if not plain and self.worth_screening(self.dynamics.rewards, values)[0]:
            extent = Span(float(values.min()), float(values.max()))
            if math.isfinite(extent.width):
                kernel, screen = certificate.bound_residuals_screened, (*extent, *self.scratch)
                return Span.over(in_parallel(kernel, self.cuts, *model, *iterate, *screen))
        arguments = iterate.arguments(float(paid), optimistic)
        return Span.over(in_parallel(certificate.bound_residuals, self.cuts, *model, *arguments))

    def apply_policy(self, iterate: Iterate, out: Floats, stride: float, pay: Pay) -> Span:
        cuts = even_cuts(self.n_states, self.entries * self.n_states // (self.stats.pairs or 1))
        own = (vector[self.states] for vector in (iterate.values, iterate.policy, out))
        arguments = *self.kernel_arguments()[1:], iterate.values, *own, *pay, stride
        return Span.over(in_parallel(search.apply_policy, cuts, *arguments))

    def mark_reached(self, shift: int, marks: Mask) -> None:
        """Mark each block of `2**shift` states whose values a sweep may read."""
        for first in range(0, self.entries, _PIECE):
            marks[self.dynamics.rows.columns[first : first + _PIECE] >> shift] = True

    def worth_screening(
        self, q: Floats, values: Floats, previous: Floats = _NOTHING
    ) -> tuple[bool, float]:
        """Whether most pairs would still lose if their `q` under the previous values gained the
        most that any value has risen; and that rise."""
        rise, share = search.share_contending(self.first_pair, q, self.discount, values, previous)
        return share < _CONTENDING, rise

    def advantages(
        self, values: Floats, rewards: Floats | None = None, anchors: Floats | None = None
    ) -> Estimate:
        """Under the model's own rewards, or under others that are exact."""
        pairs = self.dynamics.rows.height
        found = Estimate(np.empty(pairs), np.empty(pairs))
        arguments = *self.kernel_arguments(rewards), values, values if anchors is None else anchors
        in_parallel(certificate.fill_advantages, self.cuts, *arguments, *found)
        return found

    def q(self, values: Floats, *, paid: bool = True) -> Estimate:
        """Each pair's reward plus its discounted expected next value."""
        rewards = None if paid else np.zeros_like(self.dynamics.rewards)
        return self.advantages(values, rewards, np.zeros(self.n_states))

    @cached_property
    def has_terminal(self) -> bool:
        return bool(self.terminal.any())

    @cached_property
    def graph(self) -> Graph:
        """Every move that some action allows."""
        rows = self.dynamics.rows
        return Graph(rows.starts[self.dynamics.first_pair], rows.columns)

    @cached_property
    def reverse_graph(self) -> Graph:
        return self.graph.reverse()

    @cached_property
    def entering(self) -> Graph:
        """For each state, the pairs that may lead to it."""
        return Graph(*self.dynamics.rows[:2]).reverse(self.n_states)

    @cached_property
    def owners(self) -> Indices:
        return self.dynamics.pair_states()

    @cached_property
    def components(self) -> Components:
        return self.graph.components()

    def has_short_cycles_only(self) -> bool:
        """Quick to say no."""
        if (found := self.graph.small_components()) is not None:
            self.components = found
        return found is not None

    @cached_property
    def scratch(self) -> tuple[Indices, Indices]:
        pairs = self.dynamics.rows.height
        return np.empty(pairs, np.uint32), np.empty(pairs, np.uint32)

    def may_reach(self, states: Mask) -> Mask:
        """The pairs that can lead to one of these states."""
        starts, columns, _ = self.dynamics.rows
        return np.logical_or.reduceat(states[columns], starts[:-1].view(np.int32))

    def drop_leaving(self, labels: Indices, active: Mask) -> Mask:
        """Make inactive each pair that may lead to another label. Returns their states."""
        first_pair, (starts, columns, _), *_ = self.dynamics
        hurt = np.empty(self.n_states, np.bool_)
        model = first_pair, starts, columns
        in_parallel(structure.drop_leaving, self.cuts, *model, labels, active, hurt)
        return hurt

    def part(self, states: Indices, inside: Mask | None = None) -> tuple[Indices, Dynamics]:
        """The pairs that keep to these states, or those `inside`, and the model that they make.

        No row may lead to two states that are listed out of order.
        """
        first_pair, rows, rewards, sizes = self.dynamics
        pairs = entries_of(first_pair, states)
        if inside is None:
            inside, labels = np.zeros(rows.height, np.bool_), np.zeros(self.n_states, np.uint32)
            inside[pairs], labels[states] = True, 1
            self.drop_leaving(labels, inside)
        kept = inside[pairs]
        if len(states) == self.n_states and kept.all() and (states[1:] > states[:-1]).all():
            return pairs, self.dynamics
        places = np.empty(self.n_states, np.uint32)
        places[states] = np.arange(len(states))
        first_pair, pairs = offsets(kept)[offsets(np.diff(first_pair)[states])], pairs[kept]
        rows = rows.take(pairs)
        rows = rows._replace(columns=places[rows.columns])
        return pairs, Dynamics(
            first_pair, rows, rewards[pairs], None if sizes is None else sizes[pairs]
        )
