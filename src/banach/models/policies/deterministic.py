"""A policy with one action in each state."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Floats, Indices
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.policies.base import StationaryPolicy, pair_frame

if TYPE_CHECKING:
    import pandas as pd


class Policy(StationaryPolicy):
    """A mapping from each state to its action, or to None where it has none.

    `numpy.asarray(policy)` gives those actions, in the order of `model.states`.
    """

    def __init__(self, model: MDP, pairs: Indices) -> None:
        self.model, self._pairs = model, np.array(pairs, np.uint32)

    @property
    def pairs(self) -> Indices:
        """A fresh array with the pair chosen in each state, or `NONE` in a terminal one."""
        return self._pairs.copy()

    def __getitem__(self, state: Label) -> Label:
        position = self._position(state)
        if (pair := self._pairs[position]) == NONE or self._omits(position):
            return None
        return self.model.actions[self.model.pair_actions[pair]]

    def positions(self, states: NDArray[np.integer]) -> Indices:
        """The position in `model.actions` of the action in each state, given by position too."""
        actions: Indices = self.model.pair_actions[self._pairs[states]]
        return actions

    def pair_probabilities(self) -> Floats:
        """The chance of each pair, given its state."""
        chances = np.zeros(len(self.model.pair_actions))
        chances[self._pairs[self._pairs != NONE]] = 1.0
        return chances

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        acting = self.acting()
        actions = self.model.actions.take(self.positions(np.flatnonzero(acting)))
        everywhere = np.empty(len(acting), actions.dtype if acting.all() else object)  # all None
        everywhere[acting] = actions
        return np.asarray(everywhere, dtype)

    def to_frame(self) -> "pd.DataFrame":
        """The state and action columns, which `evaluate` reads as this policy."""
        return pair_frame(self.model, np.flatnonzero(self.given_probabilities()), None)
