"""Sweeps for the search. They only propose values, so none of them allows for rounding.

All work with differences, `v[next] - v[here]`, and take `stop = 1 - discount` as given. That keeps
their accuracy when values are large or a state is rarely left.
"""

import math

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.casts import at, signed
from banach.kernels.runtime.intrinsics import prefetch, prefetch_row
from banach.kernels.runtime.jit import helper, kernel, vector_helper
from banach.kernels.tuning import LONG_ROW, ROWS_AHEAD, SCREENING_BATCH

_NOISE = 2.0**-50
_HUGE = 1e308
_FEW = 30  # a component of so few states may have as many sweeps


@vector_helper
def _long_change(
    begin: int, end: int, columns: Indices, weights: Floats, values: Floats, here: float
) -> float:
    total, first = 0.0, columns[begin]
    if columns[end - 1] - first == end - begin - 1:  # a run of states: no need to read indices
        for k in range(end - begin):
            total += weights[begin + k] * (values[first + k] - here)
    else:
        for k in range(begin, end):
            total += weights[k] * (values[columns[k]] - here)
    return total


@helper
def _mean_change(
    begin: int, end: int, columns: Indices, weights: Floats, values: Floats, here: float
) -> float:
    """The expected next value over one row's entries, minus `here`."""
    if end - begin >= LONG_ROW:
        return _long_change(begin, end, columns, weights, values, here)
    even = odd = 0.0
    k = at(begin)
    while k + at(1) < at(end):
        even += weights[k] * (values[columns[k]] - here)
        odd += weights[k + at(1)] * (values[columns[k + at(1)]] - here)
        k += at(2)
    if k < at(end):
        even += weights[k] * (values[columns[k]] - here)
    return even + odd


@helper
def _to_beat(advantage: float, here: float) -> float:
    """A switch must beat rounding, or tied actions would take turns for ever."""
    return advantage * (1 + math.copysign(_NOISE, advantage)) + _NOISE * abs(here)


@kernel
def best_pairs(
    begin: int, end: int, first_pair: Indices, q: Floats, choice: Indices, best: Floats
) -> None:
    """Each state's first pair of highest `q`, and that `q`."""
    for state in range(begin, end):
        chosen, top = NONE, 0.0
        if first_pair[state] < first_pair[state + 1]:
            chosen = first_pair[state]
            top = q[chosen]
            for pair in range(first_pair[state] + 1, first_pair[state + 1]):
                if q[pair] > top:
                    chosen, top = pair, q[pair]
        choice[state], best[state] = chosen, top


@kernel
def share_contending(
    first_pair: Indices, q: Floats, discount: float, values: Floats, previous: Floats
) -> tuple[float, float]:
    """The most that a value has risen; and, in a sample of the states, the share of the pairs that
    would win if their `q` gained that much while the best pair's gained the usual amount."""
    most, total = -math.inf, 0.0
    for state in range(len(values)):
        rise = values[state] - (previous[state] if len(previous) else 0.0)
        most, total = max(most, rise), total + rise
    width = discount * (most - total / len(values))
    near = seen = 1
    for state in range(0, len(first_pair) - 1, (len(first_pair) // 32) | 1):
        best = -math.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            best = max(best, q[pair])
        for pair in range(first_pair[state], first_pair[state + 1]):
            near, seen = near + (q[pair] >= best - width), seen + 1
    return most, near / seen


@kernel
def improve_all(
    begin: int,
    end: int,
    first_pair: Indices,
    rewards: Floats,
    discount: float,
    stop: float,
    values: Floats,
    choice: Indices,
    residuals: Floats,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    ceilings: Floats,
    drift: float,
) -> None:
    """Make `choice` greedy and fill `T v - v`, reading every row. `ceilings` may be empty."""
    for state in range(begin, end):
        here, held = values[state], choice[state]
        best, kept, chosen = -math.inf, 0.0, held
        for pair in range(first_pair[state], first_pair[state + 1]):
            change = _mean_change(starts[pair], starts[pair + 1], columns, weights, values, here)
            advantage = rewards[pair] + discount * change - stop * here
            if len(ceilings):
                ceilings[pair] = advantage + (here - drift)
            kept = advantage if pair == held else kept
            chosen = pair if advantage > best else chosen
            best = max(best, advantage)
        switch = best > _to_beat(kept, here)
        choice[state], residuals[state] = (chosen, best) if switch else (held, kept)


@kernel
def improve_shared(
    begin: int,
    end: int,
    first_pair: Indices,
    rewards: Floats,
    discount: float,
    stop: float,
    values: Floats,
    choice: Indices,
    residuals: Floats,
    kinds: Indices,
    onward: Floats,
) -> None:
    """The same, where `onward[kinds[pair]]` is the discounted expected next value."""
    for state in range(begin, end):
        chosen, here = choice[state], values[state]
        residuals[state] = 0.0
        if chosen != NONE:
            best = _to_beat(rewards[chosen] + onward[kinds[chosen]], here)
            for pair in range(first_pair[state], first_pair[state + 1]):
                if rewards[pair] + onward[kinds[pair]] > best:
                    chosen, best = pair, rewards[pair] + onward[kinds[pair]]
            choice[state] = chosen
            residuals[state] = rewards[chosen] + (onward[kinds[chosen]] - here)


@kernel
def improve_screened(
    begin: int,
    end: int,
    first_pair: Indices,
    rewards: Floats,
    discount: float,
    stop: float,
    values: Floats,
    choice: Indices,
    residuals: Floats,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    ceilings: Floats,
    drift: float,
    rivals: Indices,
    owners: Indices,
) -> int:
    """The same, reading only pairs that might win. Returns how many those were.

    `ceilings + drift` bounds each pair's Q from above. `residuals` comes in as `v - discount P v`
    for the current choice. Rivals are listed first and read afterwards, so that no read waits on
    a branch. `rivals` and `owners` are scratch, with room for every pair.
    """
    read, state, base = 0, begin, signed(first_pair[begin])
    while state < end:
        last, limit = base, first_pair[state] + SCREENING_BATCH
        while state < end and first_pair[state] < limit:
            held, here = choice[state], values[state]
            if held == NONE:
                residuals[state] = 0.0
            else:
                residuals[state] = rewards[held] - residuals[state]
                bar = residuals[state] + here - drift
                ceilings[held] = bar
                bar -= _NOISE * abs(drift)
                for pair in range(first_pair[state], first_pair[state + 1]):
                    rivals[last], owners[last] = pair, state
                    last += (ceilings[pair] > bar) & (pair != held)
            state += 1
        for i in range(base, last):
            prefetch(starts, rivals[min(i + 2 * ROWS_AHEAD, last - 1)])
            prefetch_row(starts[rivals[min(i + ROWS_AHEAD, last - 1)]], columns, weights)
            pair, owner = rivals[i], owners[i]
            here = values[owner]
            change = _mean_change(starts[pair], starts[pair + 1], columns, weights, values, here)
            advantage = rewards[pair] + discount * change - stop * here
            ceilings[pair] = advantage + here - drift
            if advantage > _to_beat(residuals[owner], here):
                choice[owner], residuals[owner] = pair, advantage
        read += last - base
    return read


@kernel
def apply_policy(
    begin: int,
    end: int,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    sizes: Floats,
    discount: float,
    stop: float,
    values: Floats,
    own: Floats,
    policy: Indices,
    out: Floats,
    pay: float,
    pay_sizes: float,
    stride: float,
) -> tuple[float, float]:
    """`BellmanOperator.apply_policy`. `own` holds the values of the operator's own states."""
    least, greatest = math.inf, -math.inf
    for state in range(begin, end):
        here, pair, change = own[state], at(policy[state]), 0.0
        if pair != NONE and here != -math.inf:
            for k in range(starts[pair], starts[pair + at(1)]):
                change += weights[k] * (values[columns[k]] - here)
            paid = pay * rewards[pair] + pay_sizes * abs(sizes[pair])
            change = paid + discount * change - stop * here
        out[state] = here + stride * change
        least, greatest = min(least, change), max(greatest, change)
    return least, greatest


@kernel
def spread(
    begin: int,
    end: int,
    begins: Indices,
    ends: Indices,
    columns: Indices,
    weights: Floats,
    discount: float,
    centre: float,
    step: Floats,
    next_step: Floats,
    total: Floats,
) -> tuple[float, float]:
    """Add `step - centre` to the total and pass it back one transition. Returns its new range."""
    low, high = math.inf, -math.inf
    for state in range(begin, end):
        passed = discount * _mean_change(begins[state], ends[state], columns, weights, step, centre)
        total[state] += step[state] - centre
        next_step[state] = passed
        low, high = min(low, passed), max(high, passed)
    return low, high


@kernel
def deficit(
    begin: int,
    end: int,
    begins: Indices,
    ends: Indices,
    columns: Indices,
    weights: Floats,
    discount: float,
    stop: float,
    x: Floats,
    anchors: Floats,
    out: Floats,
) -> None:
    """`anchors - discount * P x`. With x itself as the anchors, no accuracy is lost."""
    for row in range(begin, end):
        change = _mean_change(begins[row], ends[row], columns, weights, x, anchors[row])
        out[row] = stop * anchors[row] - discount * change


@helper
def _known_change(
    begin: int, end: int, columns: Indices, weights: Floats, values: Floats, here: float
) -> tuple[float, float]:
    """`_mean_change` over the successors whose value is not NaN, and their probability."""
    change = chance = 0.0
    for k in range(begin, end):
        step = values[columns[k]] - here
        weight = 0.0 if math.isnan(step) else weights[k]
        change += weight * (step if step > -_HUGE else -_HUGE)  # no branch, and no NaN
        chance += weight
    return change, chance


@kernel
def relax(
    order: Indices,
    labels: Indices,
    first_pair: Indices,
    starts: Indices,
    columns: Indices,
    weights: Floats,
    rewards: Floats,
    discount: float,
    stop: float,
    values: Floats,
    sweeps: int,
    one_way: bool,
    least_move: float,
    slack: Floats,
    moves: Floats,
) -> None:
    """Gauss-Seidel on each component in turn, until it settles or has had its `sweeps`.

    `labels` goes by position in `order`. Staying put is solved for exactly, and a successor whose
    value is still NaN counts as staying put. Given room in `moves`, it extrapolates.
    """
    first = 0
    while first < len(order):
        last = first + 1
        while last < len(order) and labels[last] == labels[first]:
            last += 1
        before = ratio = math.nan
        for _ in range(1 if last == first + 1 else max(sweeps, _FEW * (last - first < _FEW))):
            settled, moved = True, 0.0
            for i in range(first, last):
                state = order[i]
                ahead = order[min(i + 2 * ROWS_AHEAD, len(order) - 1)]
                prefetch(first_pair, ahead)
                prefetch(values, ahead)
                soon = first_pair[order[min(i + ROWS_AHEAD, len(order) - 1)]]
                prefetch(starts, soon)
                prefetch(rewards, soon)
                sooner = first_pair[order[min(i + ROWS_AHEAD // 2, len(order) - 1)]]
                prefetch_row(starts[sooner], columns, weights)
                known = not math.isnan(values[state])
                here = values[state] if known else 0.0
                values[state] = math.nan
                best = stay = -math.inf
                for pair in range(first_pair[state], first_pair[state + 1]):
                    begin, end = starts[pair], starts[pair + 1]
                    change = math.nan
                    if one_way:  # then staying put is rare, and a division worth avoiding
                        change = _mean_change(begin, end, columns, weights, values, here)
                    if not math.isnan(change):
                        best = max(best, rewards[pair] - stop * here + discount * change)
                        continue
                    change, moving = _known_change(begin, end, columns, weights, values, here)
                    step = rewards[pair] + discount * change - stop * here
                    step /= stop + discount * moving
                    if moving > 0:
                        best = max(best, step)
                    elif stop > 0:
                        stay = max(stay, step)
                if known or last == first + 1 or best == -math.inf:
                    best = max(best, stay)
                best = 0.0 if best == -math.inf else max(best, least_move)
                values[state] = here + best
                if last > first + 1:
                    if len(moves):
                        moves[i - first], moved = best, moved + best
                    settled = settled and known and abs(best) <= slack[state] + _NOISE * abs(here)
            if settled:
                break
            # Once the moves shrink at a steady rate, add up all that are still to come (Aitken).
            earlier, ratio, before = ratio, moved / before, moved
            if 0 < ratio < 1 and abs(ratio - earlier) < 0.05 * (1 - ratio):
                for i in range(first, last):
                    values[order[i]] += moves[i - first] * ratio / (1 - ratio)
                before = ratio = math.nan
        first = last
