"""Sweeps over stored rows, with the same promises as those over computed ones."""

import math

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.bounds.stored import _advantage
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import kernel


@kernel
def bound_states(
    begin: int,
    end: int,
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    sizes: Floats,
    values: Floats,
    policy: Indices,
    below: Floats,
    above: Floats,
    discount: float,
    pay: float,
    fixed: bool,
    anchored: bool,
) -> tuple[float, float]:
    least, greatest = math.inf, -math.inf
    for state in range(begin, end):
        here = values[state] if anchored else 0.0
        chosen, low, high = signed(NONE), -math.inf, -math.inf
        first, last = signed(first_pair[state]), signed(first_pair[state + 1])
        if fixed and first < last:
            first, last = signed(policy[state]), signed(policy[state]) + 1
        for pair in range(first, last):
            reward, size = pay * rewards[pair], pay * abs(sizes[pair])
            middle, error = _advantage(
                starts, columns, weights, pair, reward, size, discount, 1 - discount, values, here
            )
            error = 0.0 if middle == -math.inf else error
            if chosen == NONE or middle - error > low:
                chosen, low = pair, middle - error
            high = max(high, middle + error)
        if chosen == NONE or here == -math.inf:
            low = high = 0.0
        policy[state], below[state], above[state] = chosen, low, high
        least, greatest = min(least, low), max(greatest, high)
    return least, greatest


@kernel
def follow_states(
    begin: int,
    end: int,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    sizes: Floats,
    values: Floats,
    policy: Indices,
    out: Floats,
    discount: float,
    pay: float,
    pay_sizes: float,
    stride: float,
) -> tuple[float, float]:
    least, greatest = math.inf, -math.inf
    for state in range(begin, end):
        here, pair, change = values[state], at(policy[state]), 0.0
        if pair != NONE and here != -math.inf:
            for k in range(starts[pair], starts[pair + at(1)]):
                change += weights[k] * (values[columns[k]] - here)
            paid = pay * rewards[pair] + pay_sizes * abs(sizes[pair])
            change = paid + discount * change - (1 - discount) * here
        out[state] = here + stride * change
        least, greatest = min(least, change), max(greatest, change)
    return least, greatest
