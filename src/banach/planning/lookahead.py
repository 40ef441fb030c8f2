"""A solution's Q and bias, worked out when they are asked for, and a run of states at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from banach.kernels.arrays import Floats, Indices, Mask
from banach.linalg.krylov import largest
from banach.models.mdp import MDP
from banach.models.memory import fits
from banach.models.objectives import Objective
from banach.models.policies import Rule
from banach.planning.bellman.pairs import Pairs
from banach.planning.bellman.protocol import Estimate
from banach.planning.bellman.select import block_operator, chain_of
from banach.planning.bounds.intervals import Bounds, proven_digits, unbounded
from banach.planning.bounds.q_values import NextValues, expected_at_most
from banach.planning.footprint import bias_bytes
from banach.planning.result import Outcome, Result
from banach.planning.sparse.undiscounted.policy_bias import bias_bounds

_LARGE_BLOCK, _SMALL_BLOCK = 1 << 21, 1 << 14  # outcomes: for a table, and for one state's sake
_KEPT_BLOCKS = 1024
# The last digit of a bias must be this share of the largest one, or else of the largest reward.
_BIAS_DIGITS, _BIAS_FLOOR = 1e-6, 1e-9
_MOST_BIAS_BYTES = 4e9


@dataclass(frozen=True)
class Block:
    """The pairs of a run of states."""

    states: slice
    pairs: Pairs
    actions: Indices
    q: Estimate
    """To be maximised."""

    @cached_property
    def contending(self) -> Mask:
        """The pairs that the bounds cannot tell from their state's best."""
        q, error = self.q
        with np.errstate(all="ignore"):
            surely = self.pairs.best(np.where(np.isinf(error), -np.inf, q - error))[1]
            return ~(q + error < self.pairs.per_pair(surely))


class Lookahead:
    """Q is one step, and then values within the bounds. They are in the model's own sign."""

    bias: Floats | None = None
    """In the model's own sign, if it is proven."""

    def __init__(
        self, model: MDP, objective: Objective, bounds: Bounds, after: Bounds | None
    ) -> None:
        self.model, self._discount = model, objective.discount
        self._shown, self._after = bounds, after
        self._small: dict[int, Block] = {}

    @property
    def baseline(self) -> Floats:
        """What advantages are measured from, in the model's own sign."""
        return self._shown.values

    @cached_property
    def _bounds(self) -> Bounds:
        return self._shown.negated() if self.model.minimize else self._shown

    @cached_property
    def _next(self) -> NextValues:
        return NextValues(self._after or self._bounds)

    def _block(self, begin: int, end: int) -> Block:
        operator, actions = block_operator(self.model, self._discount, begin, end)
        return Block(slice(begin, end), Pairs(operator.first_pair), actions, self._next.q(operator))

    def blocks(self, count: int) -> Iterator[Block]:
        """For the first `count` states."""
        size = _LARGE_BLOCK // self.model.width + 1
        for begin in range(0, count, size):
            with np.errstate(all="ignore"):
                block = self._block(begin, min(begin + size, count))
            yield block

    def around(self, state: int) -> tuple[Block, slice]:
        """A block that holds this state, and the state's pairs in it."""
        size = _SMALL_BLOCK // self.model.width + 1
        number, place = divmod(state, size)
        if (block := self._small.get(number)) is None:
            if len(self._small) >= _KEPT_BLOCKS:
                self._small.clear()
            with np.errstate(all="ignore"):
                block = self._block(number * size, min((number + 1) * size, len(self.model.states)))
            self._small[number] = block
        return block, slice(*block.pairs.first_pair[place : place + 2].tolist())


class GainLookahead(Lookahead):
    """Q is the reward less the gain, plus the next bias; or infinite, if the gain changes."""

    def __init__(self, rule: Rule, objective: Objective, gains: Bounds, result: Result) -> None:
        super().__init__(rule.model, objective, gains, None)
        assert result.relative is not None
        self._rule, self._relative, self._excluded = rule, result.relative, result.excluded
        self._hurried, self._floor = result.outcome == Outcome.STOPPED, 0.0

    @cached_property
    def _bias_bounds(self) -> Bounds:
        needed = bias_bytes(self.model)
        if not self._hurried and needed < _MOST_BIAS_BYTES and fits(needed):
            with np.errstate(all="ignore"):
                if (bounds := bias_bounds(chain := chain_of(self._rule))).widest < np.inf:
                    self._floor = _BIAS_FLOOR * largest(chain.sizes())
                    return bounds
        return unbounded(self.model.ended, self._relative)

    @cached_property
    def bias(self) -> Floats | None:  # type: ignore[override]
        bounds = self._bias_bounds
        if not bounds.widest < np.inf:
            return None
        bias, last_digit = proven_digits(bounds)
        if last_digit > max(_BIAS_DIGITS * largest(bias), self._floor):
            return None
        return np.where(np.isnan(self._shown.values), np.nan, self.model.sign * bias + 0.0)

    @cached_property
    def baseline(self) -> Floats:
        return self.model.sign * self._bias_bounds.values

    @cached_property
    def _next(self) -> NextValues:
        return NextValues(self._bias_bounds.without(self._rule.unspecified))

    def _block(self, begin: int, end: int) -> Block:
        operator, actions = block_operator(self.model, 1.0, begin, end)
        pairs, gains = Pairs(operator.first_pair), self._bounds
        own = gains.part(slice(begin, end))
        q, error = self._next.q(operator)
        q -= pairs.per_pair(own.values)
        error += pairs.per_pair(4 * own.radius())  # a policy this near the best may tie with it
        q[expected_at_most(operator, gains.upper) < pairs.per_pair(own.lower)] = -np.inf
        if self._excluded is not None:
            q[self._excluded[self.model.first_pair[begin] : self.model.first_pair[end]]] = -np.inf
        q[-expected_at_most(operator, self._negated_lower) > pairs.per_pair(own.upper)] = np.inf
        return Block(slice(begin, end), pairs, actions, Estimate(q, error))

    @cached_property
    def _negated_lower(self) -> Floats:
        return -self._bounds.lower


class SavedLookahead(Lookahead):
    def __init__(self, model: MDP, values: Floats, q: Estimate, bias: Floats | None) -> None:
        self.model, self._q, self.bias, self._small = model, q, bias, {}
        self._baseline = values if bias is None else bias

    @property
    def baseline(self) -> Floats:
        return self._baseline

    def _block(self, begin: int, end: int) -> Block:
        first_pair = self.model.first_pair[begin : end + 1]
        own = slice(first_pair[0], first_pair[-1])
        q, actions = Estimate(self._q.value[own], self._q.error[own]), self.model.pair_actions[own]
        return Block(slice(begin, end), Pairs(first_pair - first_pair[0]), actions, q)
