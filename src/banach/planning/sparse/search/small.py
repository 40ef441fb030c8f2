"""The search's shortcut for small models, which people solve thousands of times in a loop."""

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.bellman.small import ELIMINATED, GAVE_UP, iterate_policies
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.sparse.search.evaluator import LinearSolver

MOST_STATES, MOST_ENTRIES = 400, 150_000


def is_small(operator: SparseOperator) -> bool:
    return operator.n_states <= MOST_STATES and operator.entries <= MOST_ENTRIES


def solve_small(
    operator: SparseOperator,
    rewards: Floats,
    values: Floats,
    policy: Indices,
    centred: bool,
    ending: Indices | None,
) -> tuple[LinearSolver, Floats] | None:
    """Move the values and the policy. Gives the method and the residuals, or changes nothing."""
    n, (first_pair, rows, *_) = operator.n_states, operator.dynamics
    trial, choice, residuals = values.copy(), policy.copy(), np.empty(n)
    if ending is not None:  # from the values of a policy that ends, every better one ends too
        chain, choice = operator.with_rewards(rewards).restrict(ending), ending.copy()
        paid = chain.dynamics.rewards
        if solve_small(chain, paid, trial, chain.best(paid)[0], centred, None) is None:
            return None
    problem = first_pair, *rows, rewards, operator.discount, operator.stop_probability, centred
    room = np.empty(4 * n, np.uint32), np.empty(n * (n + 2))
    method = iterate_policies(*problem, trial, choice, residuals, *room)
    if method == GAVE_UP:
        return None
    values[:], policy[:] = trial, choice
    return LinearSolver.ELIMINATION if method == ELIMINATED else LinearSolver.SWEEPS, residuals
