"""The update rules, as in Sutton and Barto, Reinforcement Learning (2018), chapters 5 to 7 and 12.

`ahead` is the rule's estimate of the next state's value. Where an episode has ended it is the final
value, and a time limit is not an ending.
"""

from banach.kernels.arrays import Floats
from banach.kernels.casts import at
from banach.kernels.learning.choices import decayed, greedy
from banach.kernels.learning.layout import (
    ARRIVALS,
    CELL,
    FIRST,
    REWARD,
    SECOND,
    VALUE,
    VISITS,
    Lane,
)
from banach.kernels.runtime.jit import helper

_FAINTEST_TRACE = 1e-9  # as a share of the step size


@helper
def toward(estimate: float, target: float, step_size: float) -> float:
    return estimate + step_size * (target - estimate)


@helper
def one_step(lane: Lane, table: Floats, reward: float, ahead: float) -> None:
    """Q(s, a) += alpha (r + gamma ahead - Q(s, a)).

    Q-learning looks ahead to max Q(s', .), SARSA to Q(s', a'), and expected SARSA to its mean.
    """
    alpha = decayed(lane.step_size, table[VISITS, lane.cell])
    target = reward + lane.discount * ahead
    table[VALUE, lane.cell] = toward(table[VALUE, lane.cell], target, alpha)


@helper
def double_q(
    lane: Lane, table: Floats, reward: float, final: float, begin: int, end: int, word: int
) -> None:
    """A(s, a) += alpha (r + gamma B(s', argmax A(s', .)) - A(s, a)), with A and B by a coin."""
    a, b = (FIRST, SECOND) if word >> at(63) else (SECOND, FIRST)
    ahead = table[b, greedy(table, a, begin, end, word)] if begin < end else final
    alpha = decayed(lane.step_size, table[VISITS, lane.cell] // 2)
    table[a, lane.cell] = toward(table[a, lane.cell], reward + lane.discount * ahead, alpha)
    table[VALUE, lane.cell] = (table[a, lane.cell] + table[b, lane.cell]) / 2


@helper
def td(lane: Lane, table: Floats, reward: float, ahead: float) -> None:
    """V(s) += alpha (r + gamma V(s') - V(s))."""
    alpha = decayed(lane.step_size, table[ARRIVALS, lane.node])
    target = reward + lane.discount * ahead
    table[VALUE, lane.node] = toward(table[VALUE, lane.node], target, alpha)


@helper
def td_lambda(lane: Lane, table: Floats, reward: float, ahead: float, over: bool) -> None:
    """z(s) = 1; then for every x, V(x) += alpha(x) z(x) delta and z(x) *= gamma lambda."""
    trace, traced = FIRST, SECOND  # `traced` lists the states whose trace is not 0
    delta = reward + lane.discount * ahead - table[VALUE, lane.node]
    if table[trace, lane.node] == 0:
        table[traced, lane.traced] = lane.node
        lane.traced += at(1)
    table[trace, lane.node] = 1.0
    kept = at(0)
    for k in range(lane.traced):
        x = at(table[traced, k])
        earlier_visits = table[ARRIVALS, x] - (x != lane.node)
        table[VALUE, x] += decayed(lane.step_size, earlier_visits) * table[trace, x] * delta
        table[trace, x] *= lane.discount * lane.trace_decay
        if over or table[trace, x] < _FAINTEST_TRACE:
            table[trace, x] = 0.0
        else:
            table[traced, kept] = x
            kept += at(1)
    lane.traced = kept


@helper
def monte_carlo(
    lane: Lane, table: Floats, buffer: Floats, reward: float, ahead: float, over: bool
) -> None:
    """When the episode is over, V(s) += alpha (G - V(s)), where G is the return from s."""
    updates, first_visit = FIRST, SECOND
    buffer[lane.filled, CELL], buffer[lane.filled, REWARD] = lane.node, reward
    lane.filled += at(1)
    if table[first_visit, lane.node] == 0:
        table[first_visit, lane.node] = lane.filled
    if not over and lane.filled < at(len(buffer)):
        return
    gain = ahead
    while lane.filled:
        s = at(buffer[lane.filled - at(1), CELL])
        gain = buffer[lane.filled - at(1), REWARD] + lane.discount * gain
        if lane.every_visit or table[first_visit, s] == lane.filled:
            alpha = decayed(lane.step_size, table[updates, s])
            table[VALUE, s] = toward(table[VALUE, s], gain, alpha)
            table[updates, s] += 1
            table[first_visit, s] = 0
        lane.filled -= at(1)
