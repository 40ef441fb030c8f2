"""What can be made sure of, whatever the probabilities are."""

import math
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import NONE, Indices, Mask
from banach.kernels.bellman import structure as kernels
from banach.kernels.linalg.graph import invert
from banach.kernels.runtime.threads import in_parallel
from banach.linalg.graph import Graph
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.budget import Budget


class Classes(NamedTuple):
    """Maximal end components: the largest sets that a policy can keep to and move around in."""

    number: int
    labels: Indices
    """Each state's class, or `NONE`."""
    inside: Mask
    """The pairs that keep to their state's class."""

    @property
    def members(self) -> Mask:
        found: Mask = self.labels != NONE
        return found

    def holding(self, states: Mask) -> Mask:
        """The members of the classes that hold any of these states."""
        found = np.zeros(self.number + 1, np.bool_)
        found[self.labels[states & self.members]] = True
        return found.take(self.labels, mode="clip")


def every_pair(operator: SparseOperator) -> Mask:
    return np.ones(operator.dynamics.rows.height, np.bool_)


def owning(operator: SparseOperator, pairs: Mask) -> Mask:
    """The states that own any of these pairs."""
    found = np.zeros(operator.n_states, np.bool_)
    found[operator.owners[pairs]] = True
    return found


def graph_of(operator: SparseOperator, active: Mask) -> Graph:
    first_pair, (starts, columns, _), *_ = operator.dynamics
    offsets, targets = np.empty_like(first_pair), np.empty_like(columns)
    kernels.active_edges(first_pair, starts, columns, active, offsets, targets)
    return Graph(offsets, targets[: offsets[-1]])


def end_components(operator: SparseOperator, allowed: Mask, budget: Budget) -> Classes:
    """Drop the pairs that may leave their strong component, until none does."""
    active, rounds = allowed.copy(), 0
    while True:
        budget.check()
        members = owning(operator, active)
        if np.count_nonzero(members) < 0.6 * operator.n_states:
            return _among(operator, members, active, budget)
        components = (
            operator.components if active.all() else graph_of(operator, active).components()
        )
        labels, rounds = components.labels, rounds + 1
        if components.number == 1 or not (hurt := operator.drop_leaving(labels, active)).any():
            break
        if rounds > 1:  # most models are done before the reversed graph could pay for itself
            _seal_traps(operator, np.zeros_like(hurt), active, hurt, _trap_size(operator, rounds))
    present = np.zeros(operator.n_states, np.bool_)
    present[labels[members]] = True
    numbers = np.full(operator.n_states, NONE, np.uint32)
    numbers[members] = present.cumsum(dtype=np.uint32)[labels[members]] - 1
    return Classes(int(np.count_nonzero(present)), numbers, active)


def _among(operator: SparseOperator, members: Mask, active: Mask, budget: Budget) -> Classes:
    """Go on in a smaller model, of only the states still in play."""
    labels, inside = np.full(operator.n_states, NONE, np.uint32), np.zeros_like(active)
    if not members.any():
        return Classes(0, labels, inside)
    states = np.flatnonzero(members).astype(np.uint32)
    hurt = operator.drop_leaving(members.astype(np.uint32), active)[states]
    pairs, dynamics = operator.part(states, active)
    smaller, kept = SparseOperator(dynamics, 1.0), np.ones(len(pairs), np.bool_)
    if hurt.any():
        _seal_traps(smaller, np.zeros_like(hurt), kept, hurt, most=1)
    found = end_components(smaller, kept, budget)
    labels[states], inside[pairs] = found.labels, found.inside
    return Classes(found.number, labels, inside)


def surely_reaching(
    operator: SparseOperator, allowed: Mask, targets: Mask, budget: Budget
) -> tuple[Mask, Mask, Indices]:
    """The states from which some policy reaches a target with probability 1, the allowed pairs
    that keep to those states, and one such policy."""
    active, rounds = allowed.copy(), 1
    while True:
        budget.check()
        policy = towards(operator, active, targets)
        able = targets | (policy != NONE)
        if able.all():
            return able, active, policy
        active &= able[operator.owners]
        hurt = operator.drop_leaving(able.astype(np.uint32), active)
        if not hurt.any():
            return able, active, policy
        rounds += 1
        _seal_traps(operator, targets, active, hurt, _trap_size(operator, rounds))


def towards(operator: SparseOperator, active: Mask, targets: Mask) -> Indices:
    """For each other state that can reach a target, an active pair that may lead nearer to one."""
    choice = np.full(operator.n_states, NONE, np.uint32)
    if targets.any():
        graph = operator.reverse_graph if active.all() else graph_of(operator, active).reverse()
        order = graph.breadth_first(np.flatnonzero(targets).astype(np.uint32))
        rank = choice.copy()
        invert(order, rank)
        model = operator.dynamics.first_pair, *operator.dynamics.rows
        in_parallel(kernels.choose_descents, operator.cuts, *model, active, rank, choice)
        choice[targets] = NONE
    return choice


def recurrent_classes(
    operator: SparseOperator, policy: Indices, among: Mask
) -> tuple[Indices, Indices]:
    """A policy's recurrent states among these, class by class; and a label for each state."""
    chosen, acting = np.zeros(operator.dynamics.rows.height, np.bool_), among & (policy != NONE)
    chosen[policy[acting]] = True
    _, labels, order = graph_of(operator, chosen).components()
    leaky = np.zeros(operator.n_states, np.bool_)
    leaky[labels[operator.drop_leaving(labels, chosen) | ~acting]] = True
    return order[~leaky[labels[order]]], labels


def loops_of(operator: SparseOperator, policy: Indices, among: Mask, most: int) -> list[Indices]:
    """Up to `most` recurrent classes of a policy among these states, as its pairs in order."""
    order, labels = recurrent_classes(operator, policy, among)
    cuts = np.flatnonzero(np.diff(labels[order]))[:most] + 1
    return [policy[states[::-1]] for states in np.split(order, cuts)[:most] if len(states)]


def _trap_size(operator: SparseOperator, rounds: int) -> int:
    """Look further as rounds go by. Traps beyond the limit are too few to take many rounds."""
    return min(3 << min(rounds, 30), 12 + 2 * math.isqrt(operator.n_states))


def _seal_traps(operator: SparseOperator, safe: Mask, active: Mask, hurt: Mask, most: int) -> None:
    first_pair, (starts, columns, _), *_ = operator.dynamics
    model = first_pair, starts, columns, *operator.entering, operator.owners
    scratch = np.empty(len(hurt) + 1, np.uint32), np.empty(most, np.uint32)
    in_trap, sealed = np.zeros((2, len(hurt)), np.bool_)
    kernels.seal_traps(*model, safe, active, hurt, *scratch, in_trap, sealed)
