"""A policy that draws its actions."""

from typing import TYPE_CHECKING, Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.policies.base import StationaryPolicy, pair_frame

if TYPE_CHECKING:
    import pandas as pd


class StochasticPolicy(StationaryPolicy):
    """A mapping from each state to a dictionary of its actions' probabilities.

    `numpy.asarray(policy)` gives those probabilities, as states x actions.
    """

    def __init__(self, model: MDP, probabilities: Floats) -> None:
        self.model, self._probabilities = model, np.array(probabilities, np.float64)

    def __getitem__(self, state: Label) -> Any:
        return self.choice(state)

    def choice(self, state: Label) -> dict[Label, float]:
        if self._omits(self._position(state)):
            return {}
        chances = self._probabilities[self.model.pairs_of(state)].tolist()
        return {a: p for a, p in zip(self.model.actions_at(state), chances, strict=True) if p}

    def _act(self, state: Label, steps_left: int | None, rng: np.random.Generator | None) -> Any:
        if not (chances := self.choice(state)):
            return None
        if rng is not None and not hasattr(rng, "choice"):
            raise ModelError(f"`rng` must be like numpy.random.default_rng(0), not {rng!r}.")
        shares = list(chances.values())
        chosen = np.argmax(shares) if rng is None else rng.choice(len(shares), p=shares)
        return list(chances)[chosen]

    def pair_probabilities(self) -> Floats:
        """The chance of each pair, given its state."""
        return self._probabilities.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        model = self.model
        matrix = np.zeros((len(model.states), len(model.actions)), dtype)
        matrix[model.pair_states(), model.pair_actions] = self.given_probabilities()
        return matrix

    def to_frame(self) -> "pd.DataFrame":
        """A row per action that may be taken, with its state and probability."""
        chances = self.given_probabilities()
        return pair_frame(self.model, np.flatnonzero(chances), chances[chances > 0])


class LearnedPolicy(StochasticPolicy):
    """A random policy that, like any learner's, maps each state to an action: its likeliest."""

    def __getitem__(self, state: Label) -> Label:
        return self._act(state, None, None)
