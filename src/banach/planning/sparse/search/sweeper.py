"""Gauss-Seidel sweeps, which carry value a long way in one pass if the order is right."""

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.bellman import search as bellman
from banach.kernels.linalg.graph import invert
from banach.linalg.graph import Components
from banach.models.build.distributions import entries_of
from banach.planning.bellman.sparse import SparseOperator

_PASSES = 6  # the sweeps of all the cycles together may cost this many passes over the model
_PLENTY, _MOST = 30, 200


class Sweeper:
    """Takes components sinks first, so that one sweep solves a model without cycles.

    Within a component that flows one way, states come against the flow. Within any other, they
    come by their distance from the most promising states.
    """

    def __init__(self, operator: SparseOperator, rewards: Floats, values: Floats | None) -> None:
        """`values` say which states are promising, if a search has found any yet."""
        self._operator, components = operator, operator.components
        self._labels = components.labels[components.order]
        cyclic = operator.n_states - components.number
        self._sweeps = 1
        self.one_way = _flows_one_way(operator, components, self._labels)
        if self.one_way:
            self._sweeps = min(_PASSES * operator.n_states // max(cyclic, 1), _MOST)
        else:
            promise = _promise(operator, rewards) if values is None else values
            components = components.regroup(_nearest_first(operator, promise))
        self._order = components.order

    def sweep(self, rewards: Floats, values: Floats, slack: Floats, rising: bool = False) -> None:
        """Costs a few passes at most. If `rising`, no value is lowered."""
        # Where too few are allowed to settle the cycles, policy iteration does it for less.
        sweeps = self._sweeps if self._sweeps >= _PLENTY else min(self._sweeps, 2)
        self._relax(rewards, values, sweeps, 0.0 if rising else -np.inf, slack, np.empty(0))

    def estimate(self, rewards: Floats, values: Floats) -> None:
        """Start afresh, as Dijkstra's algorithm would: each state looks only at earlier ones.

        Only this extrapolates. Later on, an overshoot could undo each step of policy iteration.
        """
        values[:] = np.where(self._operator.terminal, 0.0, np.nan)
        slack, moves = np.zeros(len(values)), np.empty(len(values))
        self._relax(rewards, values, self._sweeps, -np.inf, slack, moves)

    def _relax(
        self,
        rewards: Floats,
        values: Floats,
        sweeps: int,
        least_move: float,
        slack: Floats,
        moves: Floats,
    ) -> None:
        operator, (first_pair, rows, *_) = self._operator, self._operator.dynamics
        model = first_pair, *rows, rewards, operator.discount, operator.stop_probability
        manner = sweeps, self.one_way, least_move, slack, moves
        bellman.relax(self._order, self._labels, *model, values, *manner)


def _flows_one_way(operator: SparseOperator, components: Components, labels: Indices) -> bool:
    """Whether, in a sample of the states on cycles, few edges lead to later states."""
    places = np.flatnonzero(labels[1:] == labels[:-1])
    if not len(places):
        return True
    rank = np.empty_like(labels)
    invert(components.order, rank)
    sample = components.order[places[:: len(places) // 200 + 1]]
    starts, targets = operator.graph
    own = np.repeat(rank[sample], starts[sample + 1] - starts[sample])
    return bool(5 * np.count_nonzero(rank[targets[entries_of(starts, sample)]] > own) < len(own))


def _promise(operator: SparseOperator, rewards: Floats) -> Floats:
    """What each state would be worth if every step that did not end came back to it."""
    if not operator.has_terminal:
        return operator.best(rewards)[1]
    ends = operator.stop_probability + operator.q(operator.terminal.astype(float), paid=False).value
    worth = operator.best(np.where(ends > 0, rewards / ends, -np.inf))[1]
    return np.where(operator.terminal, -np.inf, worth)


def _nearest_first(operator: SparseOperator, promise: Floats) -> Indices:
    seeds = np.flatnonzero(promise == promise.max()).astype(np.uint32)
    nearest = operator.reverse_graph.breadth_first(seeds)
    if len(nearest) == operator.n_states:
        return nearest
    missed = np.ones(operator.n_states, np.bool_)
    missed[nearest] = False
    rest = np.flatnonzero(missed).astype(np.uint32)
    rest = rest[np.argsort(-promise[rest], kind="stable")]
    return operator.reverse_graph.breadth_first(np.append(seeds, rest), len(seeds))
