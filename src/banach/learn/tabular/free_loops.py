"""Loops that pay nothing on average, under `Total`.

Their actions take their values from each other, so one lucky estimate would stay for ever, and
going round would look as good as leaving. The cure is the planner's, on the moves that were seen:
a loop is worth its best way out, or 0, and the policy heads for that way out.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from banach.kernels.arrays import NONE, Floats, Indices, Integers
from banach.kernels.learning.layout import VALUE
from banach.learn.tabular.evidence import SeenMoves, with_buffer
from banach.learn.tabular.memory import BUFFER_STEPS, RunArrays
from banach.learn.task import Task
from banach.linalg.rows import Rows
from banach.models.build.distributions import offsets
from banach.models.dynamics import Dynamics
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.budget import Budget
from banach.planning.sparse.undiscounted.structure import end_components, every_pair, towards

_LEAST_WAIT = 1000
_STANDARD_ERRORS = 4
"""A mean reward this close to 0 is taken for a fair bet, until more steps show that it is not."""


def are_possible(task: Task) -> bool:
    if not task.objective.until_end:
        return False
    if task.model is None:
        return True
    dynamics = task.model.dynamics
    return end_components(SparseOperator(dynamics, 1.0), dynamics.rewards == 0, Budget()).number > 0


def gather(evidence: SeenMoves, memory: RunArrays, run: int) -> SeenMoves:
    """Empty the run's buffer into its evidence, and say when to do so again."""
    evidence, lane = with_buffer(evidence, memory, run), memory.lanes[run]
    step, lane["filled"] = int(lane["step"]), 0
    return replace(evidence, due=step + min(max(_LEAST_WAIT, step // 4), BUFFER_STEPS))


def correct_table(evidence: SeenMoves, memory: RunArrays, run: int, task: Task) -> None:
    """Correct the run's own table."""
    q, table = corrected_q(evidence, memory, run, task), memory.tables[run]
    changed = q != table[VALUE]
    for row in memory.value_rows():
        table[row, changed] = q[changed]


def seen_loops(
    evidence: SeenMoves, owners: Indices, n_states: int
) -> tuple[Integers, SparseOperator, Any] | None:
    """The pairs that seem to pay nothing, their moves as a model, and its end components."""
    pairs, successors = np.divmod(evidence.moves, n_states)
    counts, sums, squares = (np.bincount(pairs, terms)[pairs] for terms in evidence.moments)
    unpaid = sums**2 <= _STANDARD_ERRORS**2 * (squares - sums**2 / counts)
    free, lengths = np.unique(pairs[unpaid], return_counts=True)
    if not len(free):
        return None
    chances = np.repeat(1 / lengths, lengths)
    rows = Rows(offsets(lengths), successors[unpaid].astype(np.uint32), chances)
    choices = np.bincount(owners[free], minlength=n_states)
    operator = SparseOperator(Dynamics(offsets(choices), rows, np.zeros(len(free))), 1.0)
    return free, operator, end_components(operator, every_pair(operator), Budget())


def corrected_q(evidence: SeenMoves, memory: RunArrays, run: int, task: Task) -> Floats:
    """A corrected copy of the run's action values."""
    q, owners = memory.tables[run, VALUE].copy(), memory.spaces.pair_states()
    return corrected(q, evidence, owners, len(memory.finals), task.objective.must_end)


def corrected(
    q: Floats, evidence: SeenMoves, owners: Indices, n_states: int, must_end: bool
) -> Floats:
    """Correct the values of pairs in place. `owners` has the state of each."""
    if (found := seen_loops(evidence, owners, n_states)) is None:
        return q
    free, operator, loops = found
    inside, among = free[loops.inside], np.flatnonzero(loops.members[owners])
    q[inside] = -np.inf
    ways_out = np.full(loops.number, -np.inf)
    np.maximum.at(ways_out, loops.labels[owners[among]], q[among])
    leaving = ways_out > (-np.inf if must_end else 0)
    worth = np.where(leaving, ways_out, 0.0)
    exits = np.zeros(n_states, np.bool_)
    exits[owners[among[q[among] == worth[loops.labels[owners[among]]]]]] = True
    # Only the moves toward the way out get its whole value, so that they are the greedy ones.
    q[inside] = np.where(leaving, np.nextafter(worth, -np.inf), 0.0)[loops.labels[owners[inside]]]
    heading = towards(operator, loops.inside, exits)
    q[free[heading[heading != NONE]]] = worth[loops.labels[heading != NONE]]
    return q
