"""What a planner returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from banach.display import Displayed
from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.numbers import read_only
from banach.models.objectives import Objective
from banach.models.policies import Policy, Rule, StagedPolicy
from banach.planning.action_values import ActionValues, LazyActionValues, difference
from banach.planning.bounds.intervals import greatest_gap, mean_of
from banach.planning.footprint import require_table
from banach.planning.lookahead import Block, Lookahead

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

    Arrays are read-only, and in the order of `model.states`. After `solve` and `certify` the bounds
    hold the optimal values; after `evaluate`, the values of the policy given.
    """

    model: MDP
    objective: Objective
    values: Floats
    """The estimate for each state; under `Average`, of the gain per step."""
    lower: Floats
    """No true value is below this."""
    upper: Floats
    """No true value is above this."""
    policy: Rule | StagedPolicy
    """The best one found, or the one that was given."""
    converged: bool
    """Whether the bounds are as tight as was asked."""
    method: str
    """What did the work, in words."""
    evaluated: bool
    """Whether the values are those of a policy that was given, and not the optimum."""
    lookahead: Lookahead
    """What works out `q` and `bias`."""
    _loops: tuple[Loop, ...] = field(default=(), kw_only=True)
    _loss: "float | Callable[[], Solution] | None" = field(default=None, kw_only=True)
    """The loss; or what solves the model; or None, where the bounds hold the optimum too."""

    def __post_init__(self) -> None:
        for array in (self.values, self.lower, self.upper):
            read_only(array)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def loops(self) -> tuple[Loop, ...]:
        """Under `Total`: the loops behind the infinite values."""
        return tuple(Loop(value, list(steps)) for value, steps in self._loops)

    @property
    def bias(self) -> Floats | None:
        """Under `Average`: the policy's total reward above its gain, from each state.

        Each entry is rounded to the digits that are proven. It is None if those are too few.
        """
        return None if (bias := self.lookahead.bias) is None else read_only(bias)

    @cached_property
    def loss(self) -> float:
        """In no state does the policy fall short of the optimum by more than this."""
        if isinstance(self._loss, float | int):
            return self._loss
        best = self if self._loss is None else self._loss()
        if self.model.minimize:
            return greatest_gap(best.lower, self.upper)
        return greatest_gap(self.lower, best.upper)

    @cached_property
    def start(self) -> Interval:
        """The value under the model's start distribution."""
        arrays = [self.values, self.lower, self.upper]
        if (support := self.model.start_support) is not None:
            positions, chances = support
            arrays = [array[positions] for array in arrays]
        else:  # a terminal state is worth 0, so its chance does not matter
            chances = np.broadcast_to(1 / np.count_nonzero(~self.model.ended), len(self.values))
        if len(chances) == 1:
            return Interval(*(float(array[0]) for array in arrays))
        return Interval(*map(mean_of, [chances] * 3, arrays, (0, -1, 1)))

    @property
    def q(self) -> ActionValues:
        """The value of taking each action once, and then going on as `values` assume."""
        return self._action_values[0]

    @property
    def advantages(self) -> ActionValues:
        """Q minus V; under `Average`, Q minus the bias. Equal infinities differ by 0."""
        return self._action_values[1]

    @cached_property
    def _action_values(self) -> tuple[ActionValues, ActionValues]:
        return LazyActionValues(self.lookahead, "q"), LazyActionValues(self.lookahead, "advantage")

    def best_actions(self, state: Label) -> list[Label]:
        """The actions that the bounds cannot tell from the best: more than one is a tie."""
        block, own = self.lookahead.around(self.model.states.index(state))
        return list(self.model.actions.take(block.actions[own][block.contending[own]]).tolist())

    def contending(self) -> Mask:
        """For each of `model.pairs`, whether it is among `best_actions`."""
        blocks = self.lookahead.blocks(len(self.values))
        return np.concatenate([block.contending for block in blocks])

    def to_frame(self) -> "pd.DataFrame":
        """A row per state: its action, value and bounds, and the best of its other actions.

        `margin` is what taking `second_best` once would cost, and `tied` says that the bounds
        cannot tell the two apart. A stochastic policy shows its likeliest action.
        """
        return self.head(len(self.values))

    def head(self, rows: int) -> "pd.DataFrame":
        """The first rows of `to_frame`."""
        import pandas as pd

        rows = len(range(len(self.values))[:rows])
        require_table(rows)
        rule = (
            self.policy.at(self.policy.horizon)
            if isinstance(self.policy, StagedPolicy)
            else self.policy
        )
        parts = [_choices(block, rule) for block in self.lookahead.blocks(max(rows, 1))]
        held, chance, second, margin, tied = (
            np.concatenate(column)[:rows] for column in zip(*parts, strict=True)
        )
        columns = {"state": self.model.states.take(np.arange(rows)), "action": self._named(held)}
        if not isinstance(rule, Policy):
            columns["probability"] = chance
        arrays = {"value": self.values, "lower": self.lower, "upper": self.upper, "bias": self.bias}
        columns |= {name: array[:rows] for name, array in arrays.items() if array is not None}
        columns |= {"second_best": self._named(second), "margin": margin, "tied": tied}
        return pd.DataFrame(columns, copy=True)

    def __repr__(self) -> str:
        value, lower, upper = self.start
        state = "" if self.converged else "NOT CONVERGED, "
        return (
            f"Solution({state}{self.objective}, start value {value:.7g} "
            f"± {max(upper - value, value - lower) if lower < upper else 0:.1e}, {self.policy!r})"
        )

    def _named(self, actions: Indices) -> Any:
        """Their labels, with None for `NONE`; integers never turn into floats."""
        import pandas as pd

        missing = actions == NONE
        labels = self.model.actions.take(np.where(missing, 0, actions))
        if missing.any():
            labels = labels.astype(object)
            labels[missing] = None
        return pd.Series(labels, dtype=labels.dtype)


def _choices(block: Block, rule: Rule) -> tuple[Indices, Floats, Indices, Floats, Mask]:
    """For each state: the rule's action and its chance; the best other, its margin and any tie."""
    pairs, (q, error), live = block.pairs, block.q, ~block.pairs.terminal
    if not live.any():
        nothing = np.full(len(live), NONE, np.uint32)
        return nothing, np.zeros(len(live)), nothing, np.full(len(live), np.nan), live
    if isinstance(rule, Policy):
        taken = np.zeros(len(live))
        taken[live] = rule.positions(block.states.start + np.flatnonzero(live))
        chances = (pairs.per_pair(taken) == block.actions).astype(float)
    else:
        first = rule.model.first_pair[block.states.start]
        chances = rule.pair_probabilities()[first : first + len(q)]
    held, chance = pairs.best(chances)
    acting = live if rule.gaps is None else live & ~rule.gaps.omitted[block.states]
    others = np.fmax(q, np.finfo(float).min)
    others[held[live]] = -np.inf
    second = pairs.best(others)[0]
    margin = difference(pairs.chosen(q, held), pairs.chosen(q, second))
    rivalled = acting & (second != held) & ~np.isnan(pairs.chosen(q, held))
    tied = rivalled & (np.abs(margin) <= pairs.chosen(error, held) + pairs.chosen(error, second))

    def actions(chosen: Indices, shown: Mask) -> Indices:
        return np.where(shown, block.actions.take(chosen, mode="clip"), np.uint32(NONE))

    margin[~rivalled] = np.nan
    return actions(held, acting), chance * acting, actions(second, rivalled), margin, tied
