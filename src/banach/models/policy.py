"""Policies: what to do in each state."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Floats, Indices
from banach.models.labels import Label
from banach.models.mdp import MDP


class _ByState(Mapping[Label, Label]):
    model: MDP

    def _position(self, state: Label) -> int:
        position = self.model.states.find(state)
        if position is None:
            raise KeyError(self.model.states.unknown(state))
        return position

    def __iter__(self) -> Iterator[Label]:
        return iter(self.model.states)

    def __len__(self) -> int:
        return len(self.model.states)

    def __repr__(self) -> str:
        shown = ", ".join(f"{state!r}: {self[state]!r}" for state in self.model.states[:20])
        return f"{type(self).__name__}({{{shown}{', ...' if len(self) > 20 else ''}}})"


class Policy(_ByState):
    """A mapping from each state to its action, or to None for a terminal state."""

    def __init__(self, model: MDP, pairs: Indices) -> None:
        self.model = model
        self.pairs = pairs
        """The pair chosen in each state, or `NONE`."""

    def __getitem__(self, state: Label) -> Label:
        pair = self.pairs[self._position(state)]
        return None if pair == NONE else self.model.actions[self.model.pair_actions[pair]]

    def pair_probabilities(self) -> Floats:
        """The chance of each pair, given its state."""
        chances = np.zeros(len(self.model.pair_actions))
        chances[self.pairs[self.pairs != NONE]] = 1.0
        return chances


class StochasticPolicy(_ByState):
    """A mapping from each state to a dictionary of its actions' probabilities."""

    def __init__(self, model: MDP, probabilities: Floats) -> None:
        self.model = model
        self._probabilities = probabilities

    def __getitem__(self, state: Label) -> dict[Label, float]:
        self._position(state)
        chances = self._probabilities[self.model.pairs_of(state)].tolist()
        return {a: p for a, p in zip(self.model.actions_at(state), chances, strict=True) if p}

    def pair_probabilities(self) -> Floats:
        """The chance of each pair, given its state."""
        return self._probabilities.copy()


class StagedPolicy(_ByState):
    """A rule for each number of steps left. As a mapping, it is the first decision's rule."""

    def __init__(
        self, model: MDP, rules: Sequence[Policy | StochasticPolicy], same_from: int | None = None
    ) -> None:
        self.model = model
        self.rules = rules
        """`rules[k - 1]` applies with k steps left."""
        self.horizon = len(rules)
        self.same_from = min(same_from or self.horizon, self.horizon)
        """With this many steps left, or more, the rule is known to be the same."""
        self._first = rules[self.horizon - 1]

    def at(self, steps_left: int) -> Policy | StochasticPolicy:
        """The rule to follow with this many decisions to go, this one included."""
        if not isinstance(steps_left, Integral) or not 1 <= steps_left <= self.horizon:
            raise ModelError(f"steps_left must be from 1 to {self.horizon}, not {steps_left!r}.")
        return self.rules[steps_left - 1]

    def __getitem__(self, state: Label) -> Label:
        return self._first[state]
