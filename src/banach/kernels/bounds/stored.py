"""Advantages with a bound on their rounding error. docs/bounds.md derives the constants.

This file shares nothing with the search, so that a fault there cannot reach a bound.
"""

import math

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.bounds.rounding import LARGEST, TINY, UNIT
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, kernel, vector_helper
from banach.kernels.runtime.prefetch import prefetch_row

_LONG_ROW = 16
_BATCH = 4096
_AHEAD = 16


@helper
def _minus(a: float, b: float) -> float:
    """A subtraction that the compiler may not merge into the sum around it."""
    return a - b


@vector_helper
def _long_sums(
    begin: int, end: int, columns: Indices, weights: Floats, values: Floats, here: float
) -> tuple[float, float]:
    change = size = 0.0
    first = columns[begin]
    if columns[end - 1] - first == end - begin - 1:  # a run of states: no need to read indices
        for k in range(end - begin):
            step = _minus(values[first + k], here)
            change += weights[begin + k] * step
            size += weights[begin + k] * abs(step)
    else:
        for k in range(begin, end):
            step = _minus(values[columns[k]], here)
            change += weights[k] * step
            size += weights[k] * abs(step)
    return change, size


@helper
def _advantage(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    pair: int,
    reward: float,
    reward_size: float,
    discount: float,
    leak: float,
    values: Floats,
    here: float,
) -> tuple[float, float]:
    """Q minus `here` for one pair, and a bound on its distance from the exact model's."""
    begin, end = starts[at(pair)], starts[at(pair + 1)]
    if end - begin >= _LONG_ROW:
        change, size = _long_sums(begin, end, columns, weights, values, here)
    else:
        change = size = 0.0
        for k in range(begin, end):
            term = weights[k] * (values[columns[k]] - here)
            change, size = change + term, size + abs(term)
    error = (1.001 * (end - begin) + 24) * UNIT * (discount * size)
    error += 22 * UNIT * reward_size + 6 * UNIT * abs(leak * here) + TINY
    if reward_size == 0 and (leak == 0 or here == 0):  # a sum of exact zeros has no error
        moves = False
        for k in range(begin, end):
            moves |= values[columns[k]] != here
        error *= moves & (discount > 0)
    return reward + discount * change - leak * here, error


@kernel
def shape(
    begin: int,
    end: int,
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    sizes: Floats,
    discount: float,
    leak: float,
    values: Floats,
    anchors: Floats,
    advantages: Floats,
    errors: Floats,
) -> None:
    """Every pair's Q minus its state's anchor, and the error in that."""
    for state in range(begin, end):
        here = anchors[state]
        for pair in range(first_pair[state], first_pair[state + 1]):
            reward, size = rewards[pair], abs(sizes[pair])
            advantages[pair], errors[pair] = _advantage(
                starts, columns, weights, pair, reward, size, discount, leak, values, here
            )


@kernel
def bound_residuals(
    begin: int,
    end: int,
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    sizes: Floats,
    discount: float,
    leak: float,
    values: Floats,
    anchors: Floats,
    choice: Indices,
    below: Floats,
    above: Floats,
) -> None:
    """Fill a greedy `choice`, with `below <= T_choice v - anchors` and `T v - anchors <= above`."""
    for state in range(begin, end):
        here, chosen = anchors[state], signed(NONE)
        low = high = -math.inf if first_pair[state] < first_pair[state + 1] else 0.0
        for pair in range(first_pair[state], first_pair[state + 1]):
            reward, size = rewards[pair], abs(sizes[pair])
            advantage, error = _advantage(
                starts, columns, weights, pair, reward, size, discount, leak, values, here
            )
            chosen = pair if (advantage - error > low) | (chosen == NONE) else chosen
            low, high = max(low, advantage - error), max(high, advantage + error)
        choice[state], below[state], above[state] = chosen, low, high


@kernel
def bound_residuals_screened(
    begin: int,
    end: int,
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    sizes: Floats,
    discount: float,
    leak: float,
    values: Floats,
    anchors: Floats,
    choice: Indices,
    below: Floats,
    above: Floats,
    highest: float,
    rivals: Indices,
    owners: Indices,
) -> None:
    """The same, given any allowed `choice`. Another pair is read only if it could beat that one
    by leading to the `highest` value. `rivals` and `owners` are scratch, with room for every pair.
    """
    state, base = begin, signed(first_pair[begin])
    while state < end:
        last, limit = base, first_pair[state] + _BATCH
        while state < end and first_pair[state] < limit:
            held, here = choice[state], anchors[state]
            below[state] = above[state] = 0.0
            soon = choice[min(state + _AHEAD, end - 1)]
            if soon != NONE:
                prefetch_row(starts[soon], columns, weights)
            if held != NONE:
                reward, size = rewards[held], abs(sizes[held])
                advantage, error = _advantage(
                    starts,
                    columns,
                    weights,
                    signed(held),
                    reward,
                    size,
                    discount,
                    leak,
                    values,
                    here,
                )
                below[state], above[state] = advantage - error, advantage + error
                bar = advantage - (discount * (highest - here) - leak * here)
                bar -= 8 * UNIT * (abs(advantage) + abs(highest - here) + abs(leak * here)) + TINY
                for pair in range(first_pair[state], first_pair[state + 1]):
                    rivals[last], owners[last] = pair, state
                    last += (rewards[pair] + 22 * UNIT * abs(sizes[pair]) >= bar) & (pair != held)
            state += 1
        for i in range(base, last):
            prefetch_row(starts[rivals[min(i + _AHEAD, last - 1)]], columns, weights)
            pair, owner = signed(rivals[i]), owners[i]
            reward, size = rewards[pair], abs(sizes[pair])
            advantage, error = _advantage(
                starts, columns, weights, pair, reward, size, discount, leak, values, anchors[owner]
            )
            if advantage + error > below[owner]:
                above[owner] = max(above[owner], advantage + error)
                if advantage - error > below[owner]:
                    choice[owner], below[owner] = pair, advantage - error


@kernel
def gather_needs(
    begin: int,
    end: int,
    first_pair: Indices,
    advantages: Floats,
    errors: Floats,
    policy: Indices,
    slack: Floats,
    needs: Floats,
    worst: Floats,
) -> bool:
    """How far each pair may be from the Bellman equation: upward or, for the policy's own pair,
    either way. Fills each state's worst too. Returns whether all are within slack, or rounding."""
    settled = True
    for state in range(begin, end):
        most = 0.0
        for pair in range(first_pair[state], first_pair[state + 1]):
            miss = abs(advantages[pair]) if pair == policy[state] else advantages[pair]
            needs[pair] = miss + errors[pair]
            most = max(most, needs[pair])
            settled &= miss <= 2 * (errors[pair] + slack[state])
        worst[state] = most
    return settled


@kernel
def add_outward(
    first_pair: Indices, values: Floats, lower: Floats, upper: Floats, down: float, up: float
) -> tuple[float, float]:
    """Turn offsets into bounds: add `values`, and `down` or `up`, rounding outward.

    `values` becomes the midpoint, and terminal states get exactly 0. Returns the largest distance
    from a midpoint to its bound, absolute and relative to the midpoint.
    """
    widest = loosest = 0.0
    for state in range(len(values)):
        low = high = middle = 0.0
        if first_pair[state] < first_pair[state + 1]:
            here = values[state]
            low = here + lower[state] + down
            low -= 8 * UNIT * (abs(here) + abs(lower[state]) + abs(down))
            high = here + upper[state] + up
            high += 8 * UNIT * (abs(here) + abs(upper[state]) + abs(up))
            middle = here + ((lower[state] + down) / 2 + (upper[state] + up) / 2)
            if not math.isfinite(middle + low / 2 + high / 2):
                low, middle, high = -math.inf, here, math.inf
            radius = max(high - middle, middle - low)
            widest = max(widest, radius)
            if radius > loosest * abs(middle):
                loosest = radius / abs(middle)
        lower[state], values[state], upper[state] = low, middle, high
    return widest, loosest


@kernel
def finish_stage(
    first_pair: Indices,
    choice: Indices,
    below: Floats,
    above: Floats,
    anchors: Floats,
    values: Floats,
    next_values: Floats,
    slots: Indices,
) -> tuple[float, float, float, float]:
    """Turn one stage's residual bounds into values, and its pairs into places within their state.

    Returns bounds on the stage's rounding error: absolute, and relative but for 4 TINY. Then
    bounds on the least and the greatest of `T v - v`.
    """
    error = relative = 0.0
    least, greatest = math.inf, -math.inf
    for state in range(len(values)):
        low, high, anchor = below[state], above[state], anchors[state]
        middle = low / 2 + high / 2
        if abs(middle) < 4 * TINY:  # so that underflow never passes for an exact zero
            middle = high if high + low >= 0 else low
        value = next_values[state] = anchor + middle
        slip = max(high - middle, middle - low) * (1 + 4 * UNIT) + 2 * UNIT * abs(value)
        if not abs(value) < LARGEST:
            slip = math.inf
        error = max(error, slip)
        if slip - 4 * TINY > relative * abs(value):
            relative = (slip - 4 * TINY) / abs(value)
        change = value - values[state]
        slip += 4 * UNIT * abs(change)
        least, greatest = min(least, change - slip), max(greatest, change + slip)
        slots[state] = 0 if choice[state] == NONE else choice[state] - first_pair[state]
    return error, relative, least, greatest
