"""The Bellman operator of a model whose rows are stored."""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Indices, Mask
from banach.kernels.bellman import search as bellman
from banach.kernels.bellman import structure
from banach.kernels.bounds import stored as certificate
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.linalg.graph import Components, Graph
from banach.models.build.distributions import entries_of, offsets
from banach.models.dynamics import Dynamics

_NOTHING = np.empty(0)


class Residuals(NamedTuple):
    """`below <= T_choice v - v` and `T v - v <= above`, whatever the rounding."""

    below: Floats
    above: Floats


class Shaped(NamedTuple):
    """Each pair's advantage under some values, and a bound on its error."""

    advantages: Floats
    errors: Floats


class SparseOperator:
    """Threaded passes over all pairs. Values are 0 in terminal states, here and in every caller.

    `leak` is `1 - discount`. Given apart, it can be smaller than float64 can subtract from 1.
    """

    def __init__(self, dynamics: Dynamics, discount: float, leak: float | None = None) -> None:
        self.dynamics = dynamics
        self.discount = discount
        self.stop_probability = 1.0 - discount if leak is None else leak
        self.n_states = dynamics.n_states
        self.entries = len(dynamics.rows.columns)
        self.screenable = self.entries > max(32 * self.n_states, 50_000)
        """Otherwise reading every pair is quicker than choosing among them."""
        self.cuts = self.cuts_for(self.entries)
        self._structure = (dynamics.first_pair, *dynamics.rows)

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
        return other

    def restrict(self, policy: Indices) -> "SparseOperator":
        """Only the pairs that a policy chooses. A state where it has none becomes terminal."""
        return SparseOperator(self.dynamics.restrict(policy), self.discount, self.stop_probability)

    @property
    def _sizes(self) -> Floats:
        """Kernels take the absolute value."""
        _, _, rewards, sizes = self.dynamics
        return rewards if sizes is None else sizes

    @cached_property
    def terminal(self) -> Mask:
        return self.dynamics.terminal()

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

    def per_pair(self, by_state: Floats) -> Floats:
        return np.repeat(by_state, np.diff(self.dynamics.first_pair))

    def best(self, q: Floats) -> tuple[Indices, Floats]:
        """Each state's first pair of highest `q`, and that `q`; `NONE` and 0 if it is terminal."""
        choice, top = np.empty(self.n_states, np.uint32), np.empty(self.n_states)
        cuts = even_cuts(self.n_states, len(q) // 2)
        in_parallel(bellman.best_pairs, cuts, self.dynamics.first_pair, q, choice, top)
        return choice, top

    def worth_screening(
        self, q: Floats, values: Floats, previous: Floats = _NOTHING
    ) -> tuple[bool, float]:
        """Whether most pairs would still lose if their `q` under the previous values gained the
        most that any value has risen; and that rise."""
        first_pair = self.dynamics.first_pair
        rise, share = bellman.share_contending(first_pair, q, self.discount, values, previous)
        return share < 0.55, rise

    def residuals(
        self, values: Floats, choice: Indices, anchors: Floats | None = None
    ) -> Residuals:
        """Bounds on `T v - v`, or `T v - anchors`. `choice` comes in allowed and leaves greedy."""
        below, above = np.empty(self.n_states), np.empty(self.n_states)
        model = (
            *self._structure,
            self.dynamics.rewards,
            self._sizes,
            self.discount,
            self.stop_probability,
        )
        arguments = *model, values, values if anchors is None else anchors, choice, below, above
        if self.screenable and self.worth_screening(self.dynamics.rewards, values)[0]:
            screen = float(values.max()), *self.scratch
            in_parallel(certificate.bound_residuals_screened, self.cuts, *arguments, *screen)
        else:
            in_parallel(certificate.bound_residuals, self.cuts, *arguments)
        return Residuals(below, above)

    def advantages(
        self, values: Floats, rewards: Floats | None = None, anchors: Floats | None = None
    ) -> Shaped:
        """The advantages under the model's own rewards, or under others that are exact."""
        paid = (self.dynamics.rewards, self._sizes) if rewards is None else (rewards, rewards)
        shaped = Shaped(np.empty_like(paid[0]), np.empty_like(paid[0]))
        model = *self._structure, *paid, self.discount, self.stop_probability
        in_parallel(
            certificate.shape,
            self.cuts,
            *model,
            values,
            values if anchors is None else anchors,
            *shaped,
        )
        return shaped

    def q(self, values: Floats, rewards: Floats | None = None) -> Shaped:
        """Each pair's reward plus its discounted expected next value, and the error in that."""
        return self.advantages(values, rewards, np.zeros_like(values))

    def onward(self, values: Floats) -> Floats:
        """An upper bound on each pair's discounted expected next value."""
        expected, errors = self.q(values, np.zeros_like(self.dynamics.rewards))
        return expected + errors

    def chosen(self, by_pair: Floats, policy: Indices) -> Floats:
        """The entry of each state's chosen pair, or 0 if it is terminal."""
        return np.where(self.terminal, 0.0, by_pair.take(policy, mode="clip"))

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
