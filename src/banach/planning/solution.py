"""What a planner returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from banach.display import Displayed
from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.kernels.bounds.rounding import TINY, UNIT
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.objectives import Objective
from banach.models.policies.policy import Policy, StagedPolicy, StochasticPolicy
from banach.planning.action_values import ActionValues
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.result import Lookahead

if TYPE_CHECKING:
    import pandas as pd


class Interval(NamedTuple):
    """An estimate, and bounds that surely hold the true value."""

    value: float
    lower: float
    upper: float


class Loop(NamedTuple):
    """Steps that can go on for ever, and so make a total infinite."""

    value: float
    steps: list[tuple[Label, Label]]
    """Each state of the loop, with its action."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Displayed):
    """Values with proven bounds, and a policy. Numbers are in the model's own sign.

    Arrays are in the order of `model.states`. After `solve` and `certify` the bounds hold the
    optimal values; after `evaluate`, the values of the policy given.
    """

    model: MDP
    objective: Objective
    values: Floats
    """The estimate for each state; under `Average`, of the gain per step."""
    lower: Floats
    """No true value is below this."""
    upper: Floats
    """No true value is above this."""
    policy: Policy | StochasticPolicy | StagedPolicy
    """The best one found, or the one that was given."""
    converged: bool
    """Whether the bounds are as tight as was asked."""
    method: str
    """What did the work, in words."""
    loops: tuple[Loop, ...] = ()
    """Under `Total`: the loops behind the infinite values."""
    evaluated: bool = field(default=False, kw_only=True)
    """Whether the values are those of a policy that was given, and not the optimum."""
    _bias: Callable[[], Floats | None] = field(kw_only=True)
    _loss: Callable[[], float] = field(kw_only=True)
    _lookahead: Callable[[], Lookahead] = field(kw_only=True)

    @cached_property
    def bias(self) -> Floats | None:
        """Under `Average`: the total reward above the gain, from each state. It has no bounds."""
        return self._bias()

    @cached_property
    def loss(self) -> float:
        """In no state does the policy fall short of the optimum by more than this."""
        return self._loss()

    @cached_property
    def start(self) -> Interval:
        """The value under the model's start distribution."""
        support = self.model.start > 0
        chances = self.model.start[support]
        value, lower, upper = (x[support] for x in (self.values, self.lower, self.upper))
        if len(chances) == 1:
            return Interval(float(value[0]), float(lower[0]), float(upper[0]))
        return Interval(
            mean_of(chances, value, 0), mean_of(chances, lower, -1), mean_of(chances, upper, 1)
        )

    @cached_property
    def q(self) -> ActionValues:
        """The value of taking each action once, and then going on as `values` assume."""
        return ActionValues(self.model, self.model.sign * self._ahead.q + 0.0)

    @cached_property
    def advantages(self) -> ActionValues:
        """Q minus V; under `Average`, Q minus the bias. Equal infinities differ by 0."""
        values = self._operator.per_pair(self.values if self.bias is None else self.bias)
        return ActionValues(self.model, _difference(self.q.by_pair, values), "advantage")

    def best_actions(self, state: Label) -> list[Label]:
        """The actions that the bounds cannot tell from the best: more than one is a tie."""
        contending = self._contending[self.model.pairs_of(state)]
        return [a for a, best in zip(self.model.actions_at(state), contending, strict=True) if best]

    def to_frame(self) -> "pd.DataFrame":
        """A row per state: its action, value and bounds, and the best of its other actions.

        `margin` is what taking `second_best` once would cost, and `tied` says that the bounds
        cannot tell the two apart. A stochastic policy shows its likeliest action.
        """
        import pandas as pd

        rule = (
            self.policy.at(self.policy.horizon)
            if isinstance(self.policy, StagedPolicy)
            else self.policy
        )
        operator, (q, error) = self._operator, self._ahead
        columns: dict[str, Any] = {"state": self.model.states.take(np.arange(len(self.values)))}
        if isinstance(rule, Policy):
            held = rule.pairs
            columns["action"] = self._actions(held)
        else:
            held, chances = operator.best(rule.pair_probabilities())
            columns |= {"action": self._actions(held), "probability": chances}
        columns |= {"value": self.values, "lower": self.lower, "upper": self.upper}
        if self.bias is not None:
            columns["bias"] = self.bias

        others = np.maximum(q, np.finfo(float).min)
        others[held[held != NONE]] = -np.inf
        second = operator.best(others)[0]
        alone = second == held
        margin = _difference(operator.chosen(q, held), operator.chosen(q, second))
        doubt = operator.chosen(error, held) + operator.chosen(error, second)
        columns["second_best"] = self._actions(np.where(alone, np.uint32(NONE), second))
        columns["margin"] = np.where(alone, np.nan, margin)
        columns["tied"] = ~alone & (np.abs(margin) <= doubt)
        return pd.DataFrame(columns, copy=True)

    def head(self, rows: int) -> "pd.DataFrame":
        """The first rows of `to_frame`."""
        return self.to_frame().head(rows)

    def __repr__(self) -> str:
        value, lower, upper = self.start
        state = "" if self.converged else "NOT CONVERGED, "
        return (
            f"Solution({state}{self.objective}, start value {value:.7g} "
            f"± {max(upper - value, value - lower) if lower < upper else 0:.1e}, {self.policy!r})"
        )

    @cached_property
    def _operator(self) -> SparseOperator:
        return SparseOperator(self.model.dynamics, 1.0)

    @cached_property
    def _ahead(self) -> Lookahead:
        with np.errstate(all="ignore"):
            return self._lookahead()

    @cached_property
    def _contending(self) -> Mask:
        q, error = self._ahead
        with np.errstate(all="ignore"):
            surely = self._operator.best(np.where(np.isinf(error), -np.inf, q - error))[1]
            return ~(q + error < self._operator.per_pair(surely))

    def _actions(self, pairs: Indices) -> "pd.Series[Any]":
        """Their labels, with None for `NONE`; integers never turn into floats."""
        actions = self.model.pair_actions.take(pairs, mode="clip")
        return self._named(np.where(pairs == NONE, pairs, actions))

    def _named(self, actions: Indices) -> "pd.Series[Any]":
        import pandas as pd

        missing = actions == NONE
        labels = self.model.actions.take(np.where(missing, 0, actions))
        if missing.any():
            labels = labels.astype(object)
            labels[missing] = None
        return pd.Series(labels, dtype=labels.dtype)


def _difference(first: Floats, second: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.subtract(first, second, out=np.zeros_like(first), where=first != second)


def mean_of(chances: Floats, values: Floats, side: int) -> float:
    """Rounded to one side. Where both infinities meet there is no mean: that side's, or NaN."""
    if np.isinf(values).any():
        signs = np.unique(values[np.isinf(values)])
        return float(signs[0]) if len(signs) == 1 else side * math.inf
    terms = chances * values
    # NumPy adds in pairs, above blocks of 128; the chances themselves are off by up to 16 units.
    return float(terms.sum() + side * (192 * UNIT * np.abs(terms).sum() + TINY * values.any()))
