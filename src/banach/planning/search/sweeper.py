"""Gauss-Seidel sweeps, which carry value a long way in one pass if the order is right."""

import numpy as np

from banach.kernels import bellman
from banach.kernels.arrays import Floats
from banach.linalg.graph import Components
from banach.planning.operator import Operator



def outward_order(operator: Operator, promise: Floats) -> Components:
    """Components sinks first, so that one sweep solves a model without cycles; and within each,
    states by their distance from the most promising ones."""
    components = operator.components
    if components.number > 0.99 * operator.n_states:
        return components
    promise = np.where(operator.terminal, -np.inf, promise)
    seeds = np.flatnonzero(promise == promise.max()).astype(np.uint32)
    nearest = operator.reverse_graph.breadth_first(seeds)
    if len(nearest) < operator.n_states:
        promise[nearest] = np.nan
        rest = np.flatnonzero(~np.isnan(promise))
        rest = rest[np.argsort(-promise[rest], kind="stable")].astype(np.uint32)
        nearest = operator.reverse_graph.breadth_first(np.append(seeds, rest), len(seeds))
    return components.regroup(nearest)


def sweep(
    operator: Operator, order: Components, rewards: Floats, values: Floats, slack: Floats
) -> None:
    """One sweep of each large component. A small one is swept until it has settled."""
    layout = order.order, order.labels, operator.dynamics.first_pair, *operator.dynamics.rows
    small = max(operator.n_states // 64, 16)
    bellman.relax(*layout, rewards, operator.discount, operator.leak, values, small, slack)


def first_estimate(operator: Operator, order: Components, rewards: Floats, values: Floats) -> None:
    """Start afresh, as Dijkstra's algorithm would: each state looks only at earlier ones."""
    values[:] = np.where(operator.terminal, 0.0, np.nan)
    sweep(operator, order, rewards, values, np.zeros_like(values))
