"""The optimal gain within each end component.

For any h, the gain lies between the least and the greatest of `T h - h` over the class. Each
round finds an h by solving a barely discounted problem, and folds it into the rewards, rounded up
for the upper bound and down for the lower. Folding changes no policy's gain, and the discount
spares the search any trouble with periods or with policies that split the class.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import EPSILON, NONE, Floats, Indices, Mask
from banach.models.build.distributions import entries_of, grouped, offsets
from banach.models.dynamics import Dynamics
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.gain import fold, fold_first
from banach.planning.bounds.rewards import reward_bounds
from banach.planning.budget import Budget, OutOfTime
from banach.planning.sparse.search.newton import PolicyIteration
from banach.planning.sparse.undiscounted.structure import Classes

Wanted = Callable[[Floats, Floats], Floats]
"""From each class's lower and upper bound, the distance between them that will do."""

_FIRST_STOP, _LEAST_STOP = 1e-8, 1e-50
_SLOW_FALL, _STOP_FALL = 30, 1e-6  # a round that narrows the bounds less lowers the stop so much
_POLISHING_ROUNDS, _POLISH = 3, 1e-6  # in which a factor aims at this share of the width wanted
_FINEST = 1e-40  # of the rewards
_ONE_ROUND = 1e-7  # of the width, that a round aims to leave
_ROUNDS, _RECENTRINGS = 24, 3
_LARGE = 500  # states; a smaller class shares a search with the other small ones


class Gains(NamedTuple):
    """By state; 0, or `NONE`, outside the classes."""

    lower: Floats
    upper: Floats
    scale: Floats
    """The largest absolute reward among the class's pairs that may be best."""
    bias: Floats
    """Up to a constant in each class."""
    policy: Indices
    """Its gain is at least `lower`."""


def class_gains(
    operator: SparseOperator, classes: Classes, wanted: Wanted, budget: Budget
) -> Gains:
    """The bounds hold even if the time runs out, or float64 cannot bring them close enough."""
    lower, upper, scale, bias = np.zeros((4, operator.n_states))
    gains = Gains(lower, upper, scale, bias, np.full(operator.n_states, NONE, np.uint32))
    for states, firsts in _batches(classes):
        pairs, part = operator.part(states, classes.inside)
        found = _Batch(part, firsts, budget).solve(wanted)
        for whole, piece in zip(gains[:4], found[:4], strict=True):
            whole[states] = piece
        gains.policy[states] = pairs[found.policy]
    return gains


def _batches(classes: Classes) -> Iterator[tuple[Indices, Indices]]:
    """States class by class, and where each class begins."""
    members = np.flatnonzero(classes.members).astype(np.uint32)
    starts, order = grouped(classes.labels[members], classes.number)
    members, sizes = members if order is None else members[order], np.diff(starts)
    for large in np.flatnonzero(sizes > _LARGE):
        yield members[starts[large] : starts[large + 1]], offsets(sizes[large : large + 1])
    if len(small := np.flatnonzero(sizes <= _LARGE).astype(np.uint32)):
        yield members[entries_of(starts, small)], offsets(sizes[small])


class _Batch:
    """Closed classes that lie side by side in one model."""

    def __init__(self, dynamics: Dynamics, firsts: Indices, budget: Budget) -> None:
        self._operator, self._budget = SparseOperator(dynamics, 1.0), budget
        self._firsts, self._counts = firsts[:-1].astype(np.intp), np.diff(firsts)
        self._sizes = dynamics.sizes()
        self._stop = _FIRST_STOP
        self._search: PolicyIteration | None = None

    def solve(self, wanted: Wanted) -> Gains:
        operator, rewards = self._operator, self._operator.dynamics.rewards
        lows, highs = reward_bounds(operator.dynamics)
        lower, upper = np.full((2, len(self._counts)), [[-np.inf], [np.inf]])
        policy, bias = operator.best(rewards)[0], np.zeros(operator.n_states)
        folded, scale, before = bias.copy(), np.zeros_like(lower), np.full_like(lower, np.inf)
        held = np.zeros_like(lower)  # how far the bias is from solving its equation
        for number in range(_ROUNDS):
            (choice, floor), ceiling = operator.best(lows), operator.best(highs)[1]
            low, high = self._least(floor), self._most(floor)
            # A poor h can hit the gain by luck. Give up a little of its bound for a better bias.
            better = (low >= lower) | (high - 2 * low + lower < held / 16)
            lower, held = np.where(better, (low, high - low), (lower, held))
            upper, better = np.fmin(upper, self._most(ceiling)), self._by_state(better)
            policy[better], bias[better] = choice[better], folded[better]
            contending = np.where(highs >= self._by_pair(lower), self._sizes, 0.0)
            scale = self._most(operator.best(contending)[1])

            # Once both sides are level, what parts them is rounding that no h can remove.
            uneven = np.maximum(high - lower, upper - self._least(ceiling))
            polish = number < _POLISHING_ROUNDS and self._search is not None and self._search.direct
            width = np.maximum(wanted(lower, upper) * (_POLISH if polish else 1), _FINEST * scale)
            unfinished = (upper - lower > width) & (uneven > (upper - lower) / 8)
            if (uneven > before / _SLOW_FALL)[unfinished].any():
                self._stop *= _STOP_FALL
            if not unfinished.any() or self._stop < _LEAST_STOP:
                break
            before, slack = uneven, np.maximum(width / 16, _ONE_ROUND * uneven)
            self._budget.report_gap((upper - lower).max(), width.min())
            try:
                step = self._propose(lows, high / 2 + lower / 2, slack, unfinished)
                rise = step
                if number > 1:  # by now the two sides differ by as much as is left to gain
                    gain = self._least(ceiling) / 2 + upper / 2
                    rise = self._propose(highs, gain, slack, unfinished)
            except OutOfTime:
                break
            lows, highs = (
                fold(operator, (step, lows), (rise, highs))
                if number
                else fold_first(operator, step)
            )
            folded = folded + step
        lower, upper, scale = map(self._by_state, (lower, upper, scale))
        return Gains(lower, upper, scale, bias, policy)

    def _propose(self, rewards: Floats, gain: Floats, slack: Floats, unfinished: Mask) -> Floats:
        surplus = (rewards - self._by_pair(gain)) * self._by_pair(unfinished)
        if self._search is None or self._search.operator.stop_probability != self._stop:
            dynamics = self._operator.dynamics._replace(rewards=surplus, reward_sizes=None)
            self._search = PolicyIteration(
                SparseOperator(dynamics, 1 - self._stop, self._stop), self._budget
            )
        alone = len(gain) == 1
        aim = float(slack[0]) if alone else self._by_state(slack)
        # An error in the gain adds `error / stop` to all values, which can drown their differences.
        for _ in range(1 if self._stop == _FIRST_STOP else _RECENTRINGS):
            step = np.zeros(self._operator.n_states)
            self._search.run(surplus, step, lambda *_: aim, centred=alone)
            level = step[self._firsts]
            step -= self._by_state(level)
            if not (np.abs(level) > np.maximum(self._most(np.abs(step)), slack / EPSILON)).any():
                break
            surplus = surplus - self._by_pair(self._stop * level)
        return np.where(np.abs(step) < 1e300, step, 0.0)

    def _least(self, by_state: Floats) -> Floats:
        return np.minimum.reduceat(by_state, self._firsts)

    def _most(self, by_state: Floats) -> Floats:
        return np.maximum.reduceat(by_state, self._firsts)

    def _by_state(self, by_class: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(by_class, self._counts)

    def _by_pair(self, by_class: NDArray[Any]) -> NDArray[Any]:
        return by_class if len(by_class) == 1 else self._operator.per_pair(self._by_state(by_class))
