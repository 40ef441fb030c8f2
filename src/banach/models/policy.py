"""Policies: what to do in each state."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Floats, Indices
from banach.models.labels import Label
from banach.models.mdp import MDP


def as_label(member: Any) -> Label:
    """An observation in the form that names its state."""
    if isinstance(member, np.ndarray):
        return tuple(member.ravel().tolist()) if member.ndim else member.item()
    if isinstance(member, tuple | list):
        return tuple([part if type(part) is int else as_label(part) for part in member])
    if isinstance(member, Mapping):
        return tuple(as_label(member[name]) for name in sorted(member))
    return member


class _ByState(Mapping[Label, Label]):
    model: MDP

    def act(
        self,
        observation: Any,
        steps_left: int | None = None,
        *,
        rng: np.random.Generator | None = None,
    ) -> Any:
        """The action for a model's state or an environment's observation.

        A random policy gives its likeliest action or, with `rng`, a draw. A staged one gives the
        first decision, unless told the steps left.
        """
        state = observation if observation in self.model.states else as_label(observation)
        return self._act(state, steps_left, rng)

    def _act(self, state: Label, steps_left: int | None, rng: np.random.Generator | None) -> Any:
        return self[state]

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

    def positions(self, states: NDArray[np.integer]) -> Indices:
        """The position in `model.actions` of the action in each state, given by position too."""
        return self.model.pair_actions[self.pairs[states]]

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

    def _act(self, state: Label, steps_left: int | None, rng: np.random.Generator | None) -> Any:
        if not (chances := self[state]):
            return None
        shares = list(chances.values())
        chosen = np.argmax(shares) if rng is None else rng.choice(len(shares), p=shares)
        return list(chances)[chosen]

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

    def _act(self, state: Label, steps_left: int | None, rng: np.random.Generator | None) -> Any:
        return (self._first if steps_left is None else self.at(steps_left)).act(state, rng=rng)
