"""Advantages over stored rows, with a bound on their error. docs/bounds.md derives it."""

import math

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.bounds.elementwise import next_stage
from banach.kernels.bounds.rounding import TINY, UNIT, minus
from banach.kernels.casts import at, signed
from banach.kernels.runtime.intrinsics import prefetch_row
from banach.kernels.runtime.jit import helper, kernel, vector_helper
from banach.kernels.tuning import LONG_ROW, ROWS_AHEAD, SCREENING_BATCH

_minus, _next_stage = helper(minus), helper(next_stage)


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
    stop: float,
    values: Floats,
    here: float,
) -> tuple[float, float]:
    """Q minus `here` for one pair, and a bound on its distance from the exact model's.

    `stop` is `1 - discount`.
    """
    begin, end = starts[at(pair)], starts[at(pair + 1)]
    if end - begin >= LONG_ROW:
        change, size = _long_sums(begin, end, columns, weights, values, here)
    else:
        change = size = 0.0
        for k in range(begin, end):
            term = weights[k] * (values[columns[k]] - here)
            change, size = change + term, size + abs(term)
    error = (1.001 * (end - begin) + 24) * UNIT * (discount * size)
    error += 22 * UNIT * reward_size + 6 * UNIT * abs(stop * here) + TINY
    if reward_size == 0 and (stop == 0 or here == 0):  # a sum of exact zeros has no error
        moves = False
        for k in range(begin, end):
            moves |= values[columns[k]] != here
        error *= moves & (discount > 0)
    return reward + discount * change - stop * here, error


@kernel
def fill_advantages(
    begin: int,
    end: int,
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    sizes: Floats,
    discount: float,
    stop: float,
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
                starts, columns, weights, pair, reward, size, discount, stop, values, here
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
    stop: float,
    values: Floats,
    anchors: Floats,
    policy: Indices,
    below: Floats,
    above: Floats,
    pay: float,
    side: float,
) -> tuple[float, float]:
    """`BellmanOperator.residual_bounds`. Rewards count `pay` times.

    A `side` of -1 turns the errors round, so that `below` and `above` change places.
    """
    least, greatest = math.inf, -math.inf
    for state in range(begin, end):
        here, chosen, low, high = anchors[state], signed(NONE), -math.inf, -math.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            reward, size = pay * rewards[pair], pay * abs(sizes[pair])
            middle, error = _advantage(
                starts, columns, weights, pair, reward, size, discount, stop, values, here
            )
            error = 0.0 if middle == -math.inf else side * error
            chosen = pair if (middle - error > low) | (chosen == NONE) else chosen
            low, high = max(low, middle - error), max(high, middle + error)
        if chosen == NONE or here == -math.inf:
            low = high = 0.0
        policy[state], below[state], above[state] = chosen, low, high
        least, greatest = min(least, low), max(greatest, high)
    return least, greatest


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
    stop: float,
    values: Floats,
    anchors: Floats,
    policy: Indices,
    below: Floats,
    above: Floats,
    lowest: float,
    highest: float,
    rivals: Indices,
    owners: Indices,
) -> tuple[float, float]:
    """The same results, for finite values from `lowest` to `highest`, from fewer rows.

    The pair that `policy` holds is read first. Another is read only if, by leading to the highest
    value and with the greatest error, it could reach that one's lower bound. `rivals` and `owners`
    are scratch, with room for every pair.
    """
    least, greatest = math.inf, -math.inf
    state, base = begin, signed(first_pair[begin])
    while state < end:
        first, last, limit = state, base, first_pair[state] + SCREENING_BATCH
        while state < end and first_pair[state] < limit:
            soon = policy[min(state + ROWS_AHEAD, end - 1)]
            prefetch_row(starts[min(soon, len(rewards))], columns, weights)
            held, here = signed(policy[state]), anchors[state]
            policy[state], below[state], above[state] = NONE, 0.0, 0.0
            if first_pair[state] < first_pair[state + 1]:
                held = min(max(held, signed(first_pair[state])), signed(first_pair[state + 1]) - 1)
                reward, size = rewards[held], abs(sizes[held])
                middle, error = _advantage(
                    starts, columns, weights, held, reward, size, discount, stop, values, here
                )
                policy[state], below[state], above[state] = held, middle - error, middle + error
                farthest = max(abs(highest - here), abs(lowest - here))
                doubt = (3 * len(values) + 64) * farthest + 24 * abs(stop * here)
                bar = below[state] - (discount * (highest - here) - stop * here)
                bar -= UNIT * (doubt + 8 * abs(below[state])) + 4 * TINY
                for pair in range(first_pair[state], first_pair[state + 1]):
                    rivals[last], owners[last] = pair, state
                    last += (rewards[pair] + 64 * UNIT * abs(sizes[pair]) >= bar) & (pair != held)
            state += 1
        for i in range(base, last):
            prefetch_row(starts[rivals[min(i + ROWS_AHEAD, last - 1)]], columns, weights)
            pair, owner = signed(rivals[i]), owners[i]
            reward, size = rewards[pair], abs(sizes[pair])
            middle, error = _advantage(
                starts, columns, weights, pair, reward, size, discount, stop, values, anchors[owner]
            )
            if middle + error >= below[owner]:
                low, above[owner] = middle - error, max(above[owner], middle + error)
                if low > below[owner] or (low == below[owner] and pair < policy[owner]):
                    policy[owner], below[owner] = pair, low
        for done in range(first, state):
            least, greatest = min(least, below[done]), max(greatest, above[done])
    return least, greatest


@kernel
def run_stages(
    model: tuple[Indices, Indices, Indices, Floats, Floats, Floats, float, float],
    iterate: tuple[Floats, Floats, Indices, Floats, Floats],
    anchored: float,
    rules: Indices,
    errors: Floats,
) -> None:
    """`bound_residuals` and `next_stage` in turn, for a row of `rules` and of `errors` each."""
    values, (policy, below, above) = iterate[0], iterate[2:]
    for stage in range(len(rules)):
        bound_residuals(0, len(values), *(model + iterate + (1.0, 1.0)))
        error = relative = 0.0
        for s in range(len(values)):
            rules[stage, s] = policy[s]
            if policy[s] != NONE and values[s] != -math.inf:
                values[s], _, _, own, share = _next_stage(
                    values[s], below[s], above[s], anchored, 0.0
                )
                error, relative = max(error, own), max(relative, share)
        errors[stage, 0], errors[stage, 1] = error, relative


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
