"""Ways to choose among a state's cells, from `begin` up to `end`, given 64 random bits."""

import math
from typing import Any

from banach.kernels.arrays import Floats
from banach.kernels.casts import at, signed
from banach.kernels.learning.layout import (
    ARRIVALS,
    BOLTZMANN,
    COUNT_BONUS,
    EPSILON_GREEDY,
    PLAN,
    PLANNED,
    VALUE,
    VISITS,
    Lane,
)
from banach.kernels.runtime.jit import helper
from banach.kernels.sampling.draws import random_word

_ONE = at(1)


@helper
def decayed(decay: Any, visits: float) -> float:
    """A `learn.Decay` after so many earlier visits."""
    if decay.start == decay.end:
        return float(decay.end)
    share = decay.visits / (decay.visits + visits)
    if decay.power != 1:
        share = math.exp(decay.power * math.log(share))
    return float(decay.end + (decay.start - decay.end) * share)


@helper
def _uniform(word: int) -> float:
    return signed(word >> at(11)) * 2.0**-53


@helper
def _below(count: int, word: int) -> int:
    """From the low half of the word, which `_uniform` all but ignores."""
    return ((word & at(0xFFFFFFFF)) * count) >> at(32)


@helper
def greedy(table: Floats, row: int, begin: int, end: int, word: int) -> int:
    """The cell that is highest in a row. Each of several equal ones is as likely."""
    top, best, ties, cell = begin, table[row, begin], _ONE, begin + _ONE
    while cell < end:
        value = table[row, cell]
        higher = at(0) - at(value > best)  # as a mask, since a branch would be mispredicted
        top ^= (top ^ cell) & higher
        ties = (ties & ~higher) + at(value >= best)
        best = value if value > best else best
        cell += _ONE
    if ties > _ONE:
        skip = _below(ties, word)
        while skip:
            top += _ONE
            skip -= at(table[row, top] == best)
    return top


@helper
def _any_allowed(table: Floats, begin: int, end: int, word: int) -> int:
    cell = begin + _below(end - begin, word)
    while table[VALUE, cell] == -math.inf:
        word = random_word(word, _ONE)
        cell = begin + _below(end - begin, word)
    return cell


@helper
def _softmax_weight(value: float, best: float, temperature: float) -> float:
    return 1.0 if value == best else math.exp((value - best) / temperature)


@helper
def _softmax(
    table: Floats, begin: int, end: int, top: int, temperature: float, word: int
) -> tuple[int, float]:
    """A draw with chances in proportion to exp(Q / temperature), and the mean Q under them."""
    chosen, total, weighted, luck = top, 0.0, 0.0, _uniform(word)
    for cell in range(begin, end):
        weight = _softmax_weight(table[VALUE, cell], table[VALUE, top], temperature)
        if weight > 0:
            total += weight
            weighted += weight * table[VALUE, cell]
    left = luck * total
    for cell in range(begin, end):
        left -= _softmax_weight(table[VALUE, cell], table[VALUE, top], temperature)
        if left < 0:
            chosen = at(cell)
            break
    return chosen, weighted / total


@helper
def _highest_bound(table: Floats, begin: int, end: int, scale: float, word: int) -> int:
    """The highest Q + scale sqrt(ln N(s) / N(s, a)), with untried actions first."""
    chosen, best, ties = begin, -math.inf, at(0)
    spread = math.log(table[ARRIVALS, begin] + 1)
    for cell in range(begin, end):
        bound, visits = table[VALUE, cell], table[VISITS, cell]
        if bound > -math.inf:
            bound += scale * math.sqrt(spread / visits) if visits else math.inf
            if bound >= best:
                ties = ties + _ONE if bound == best else _ONE
                best = bound
                if ties == _ONE or _below(ties, random_word(word, ties)) == at(0):
                    chosen = at(cell)
    return chosen


@helper
def choose(lane: Lane, table: Floats, begin: int, end: int, word: int) -> tuple[int, int]:
    """The cell to take, and the greedy one."""
    explorer, top = lane.explorer, greedy(table, VALUE, begin, end, word)
    setting = decayed(lane.exploration, table[ARRIVALS, begin])
    if explorer == EPSILON_GREEDY:
        return _any_allowed(table, begin, end, word) if _uniform(word) < setting else top, top
    if explorer == BOLTZMANN:
        return _softmax(table, begin, end, top, setting, word)[0], top
    if explorer == COUNT_BONUS:
        return _highest_bound(table, begin, end, setting, word), top
    if explorer == PLANNED:
        return greedy(table, PLAN, begin, end, word), top
    cell = begin
    while table[PLAN, cell] <= _uniform(word):
        cell += _ONE
    return cell, top


@helper
def expected_value(lane: Lane, table: Floats, begin: int, end: int, cell: int, top: int) -> float:
    """The mean Q under the chances with which `choose` gave `cell`."""
    setting = decayed(lane.exploration, table[ARRIVALS, begin])
    if lane.explorer == BOLTZMANN:
        return _softmax(table, begin, end, top, setting, at(0))[1]
    if lane.explorer != EPSILON_GREEDY:
        return float(table[VALUE, cell])
    total, allowed = 0.0, 0
    for other in range(begin, end):
        if table[VALUE, other] > -math.inf:
            total += table[VALUE, other]
            allowed += 1
    return float((1 - setting) * table[VALUE, top] + setting * total / allowed)
