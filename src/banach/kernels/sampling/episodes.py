"""One step of many episodes.

The table that is drawn from has a row per pair, then the start distribution, then a row for
staying in a terminal state. A draw gives the position of an entry.
"""

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices, Integers, Mask
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import kernel
from banach.kernels.sampling.draws import Words, draw, random_word


@kernel
def step_episodes(
    first_pair: Indices,
    pair_actions: Indices,
    starts: Indices,
    cells: Words,
    successors: Indices,
    payoffs: Floats,
    most_steps: int,
    strict: bool,
    keys: Words,
    scratch: Integers,
    actions: Integers,
    restart: Mask,
    steps: Integers,
    states: Integers,
    rewards: Floats,
    terminated: Mask,
    truncated: Mask,
    masks: NDArray[np.int8],
    counter: int,
) -> int:
    """Returns the first episode whose action is refused, and then moves none; or else -1."""
    n_pairs, n_actions = len(pair_actions), masks.shape[1]
    rows, entries = scratch[0], scratch[1]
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
        rows[run] = row
    for run in range(len(states)):  # a loop of its own, so that the waits for memory overlap
        entries[run] = draw(starts, cells, rows[run], random_word(keys[run], counter))
    for run in range(len(states)):
        row, entry = rows[run], at(entries[run])
        if row <= n_pairs:
            states[run] = successors[entry]
        state = at(states[run])
        begin, end = signed(first_pair[state]), signed(first_pair[state + at(1)])
        steps[run] = 0 if row == n_pairs else steps[run] + 1
        rewards[run] = payoffs[entry]
        terminated[run] = begin == end and row != n_pairs
        truncated[run] = steps[run] >= most_steps
        everything = end - begin == n_actions
        for action in range(n_actions):
            masks[run, action] = everything
        if not everything:
            for pair in range(begin, end):
                masks[run, pair_actions[at(pair)]] = 1
    return -1
