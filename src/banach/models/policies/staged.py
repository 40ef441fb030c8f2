"""A policy that depends on the steps left."""

from collections.abc import MutableSequence, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.numbers import as_steps_left
from banach.models.policies.base import BasePolicy, pair_frame
from banach.models.policies.deterministic import Policy
from banach.models.policies.stochastic import StochasticPolicy

if TYPE_CHECKING:
    import pandas as pd

MAX_STAGE_ROWS = 50_000_000

Rule: TypeAlias = Policy | StochasticPolicy


class StagedPolicy(BasePolicy):
    """A rule for each number of steps left. As a mapping or array, it is the first decision's."""

    def __init__(self, model: MDP, rules: Sequence[Rule], same_from: int | None = None) -> None:
        self.model = model
        self.rules = tuple(rules) if isinstance(rules, MutableSequence) else rules
        """`rules[k - 1]` applies with k steps left."""
        self.horizon = len(rules)
        self.same_from = min(same_from or self.horizon, self.horizon)
        """With this many steps left, or more, the rule is known to be the same."""
        self._first = rules[self.horizon - 1]

    def at(self, steps_left: int) -> Rule:
        """The rule to follow with this many decisions to go, this one included."""
        return self.rules[as_steps_left(steps_left, self.horizon) - 1]

    def __getitem__(self, state: Label) -> Label:
        return self._first[state]

    def choice(self, state: Label) -> Any:
        return self._first.choice(state)

    def _act(self, state: Label, steps_left: int | None, rng: np.random.Generator | None) -> Any:
        return (self._first if steps_left is None else self.at(steps_left)).act(state, rng=rng)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._first, dtype)

    def to_frame(self) -> "pd.DataFrame":
        """Each rule's rows, after a steps_left column. `evaluate` reads them as this policy."""
        check_stage_rows(self.model, self.horizon)
        pairs, chances, mixed = [], [], False
        for rule in map(self.at, range(self.same_from, 0, -1)):
            shares, mixed = rule.given_probabilities(), mixed or not isinstance(rule, Policy)
            pairs.append(np.flatnonzero(shares))
            chances.append(shares[pairs[-1]])

        def every_stage(parts: list[Any]) -> Any:
            return np.concatenate([np.tile(parts[0], self.horizon - self.same_from), *parts])

        frame = pair_frame(self.model, every_stage(pairs), every_stage(chances) if mixed else None)
        lengths = every_stage([[len(part)] for part in pairs])
        frame.insert(0, "steps_left", np.repeat(np.arange(self.horizon, 0, -1), lengths))
        return frame


def check_stage_rows(model: MDP, horizon: int) -> None:
    """Refuse a table of stages that would be too large."""
    rows = horizon * int((~model.ended).sum())
    if rows > MAX_STAGE_ROWS:
        raise ModelError(
            f"Listing every stage would take {rows:,} rows, and the limit is {MAX_STAGE_ROWS:,}. "
            "A .banach file holds any number of stages."
        )
