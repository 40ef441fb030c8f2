"""One step of many episodes, in two halves on either side of the random draw.

The table that is drawn from has a row per pair, then the start distribution, then a row for
staying in a terminal state. `draws` holds each episode's row of the table, then the entry drawn.
"""

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices, Integers, Mask
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import kernel


@kernel
def choose_rows(
    first_pair: Indices,
    pair_actions: Indices,
    n_actions: int,
    strict: bool,
    actions: Integers,
    states: Integers,
    restart: Mask,
    draws: Integers,
) -> int:
    """Find each episode's row. Returns the first episode whose action is refused, or -1."""
    n_pairs = len(pair_actions)
    for run in range(len(states)):
        state, action = at(states[run]), actions[run]
        begin, end = signed(first_pair[state]), signed(first_pair[state + at(1)])
        row = begin + action
        if restart[run]:
            row = n_pairs
        elif action < 0 or action >= n_actions:
            return run
        elif begin == end:
            row = n_pairs + 1
        elif row >= end or pair_actions[at(row)] != action:
            row = begin
            while row < end and pair_actions[at(row)] != action:
                row += 1
            if row == end:
                if strict:
                    return run
                row = begin
        draws[2 * run] = row
    return -1


@kernel
def settle(
    first_pair: Indices,
    pair_actions: Indices,
    successors: Indices,
    payoffs: Floats,
    most_steps: int,
    draws: Integers,
    counters: Integers,
    steps: Integers,
    states: Integers,
    rewards: Floats,
    terminated: Mask,
    truncated: Mask,
    masks: NDArray[np.int8],
) -> None:
    """Move each episode to the outcome that was drawn."""
    n_pairs, n_actions = len(pair_actions), masks.shape[1]
    for run in range(len(states)):
        row, entry = draws[2 * run], at(draws[2 * run + 1])
        if row <= n_pairs:
            states[run] = successors[entry]
        state = at(states[run])
        begin, end = at(first_pair[state]), at(first_pair[state + at(1)])
        steps[run] = 0 if row == n_pairs else steps[run] + 1
        rewards[run] = payoffs[entry]
        terminated[run] = begin == end and row != n_pairs
        truncated[run] = steps[run] >= most_steps
        counters[run] += 1
        everything = signed(end - begin) == n_actions
        for action in range(n_actions):
            masks[run, action] = everything
        if not everything:
            for pair in range(begin, end):
                masks[run, pair_actions[pair]] = 1
