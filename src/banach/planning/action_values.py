"""A number for each allowed (state, action) pair."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.kernels.arrays import Floats
from banach.models.labels import Label
from banach.models.mdp import MDP

if TYPE_CHECKING:
    import pandas as pd


class ActionValues(Mapping[Label, Any]):
    """`q[state]` is a dictionary by action, and `q[state, action]` one number.

    `numpy.asarray(q)` is a states x actions matrix, with the worst infinity where an action is
    not allowed.
    """

    def __init__(self, model: MDP, by_pair: Floats, name: str = "q") -> None:
        self.model, self._name = model, name
        self.by_pair = by_pair
        """The numbers in the order of `model.pairs`."""

    def __getitem__(self, key: Label) -> Any:
        model = self.model
        if key in model.states:
            numbers = self.by_pair[model.pairs_of(key)].tolist()
            return dict(zip(model.actions_at(key), numbers, strict=True))
        if isinstance(key, tuple) and len(key) == 2 and key[0] in model.states:
            if key[1] in model.actions_at(key[0]):
                return float(self.by_pair[model.pair(*key)])
            raise KeyError(f"Action {key[1]!r} is not allowed in state {key[0]!r}.")
        raise KeyError(model.states.unknown(key))

    def __iter__(self) -> Iterator[Label]:
        return iter(self.model.states)

    def __len__(self) -> int:
        return len(self.model.states)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        model = self.model
        matrix = np.full((len(model.states), len(model.actions)), -model.sign * np.inf, dtype)
        matrix[model.pair_states(), model.pair_actions] = self.by_pair
        return matrix

    def to_frame(self) -> "pd.DataFrame":
        """A row per allowed pair."""
        import pandas as pd

        model = self.model
        states, actions = model.pair_states(), model.pair_actions
        columns = {"state": model.states.take(states), "action": model.actions.take(actions)}
        return pd.DataFrame(columns | {self._name: self.by_pair}, copy=True)

    def __repr__(self) -> str:
        shown = ", ".join(f"{state!r}: {self[state]!r}" for state in self.model.states[:5])
        return f"ActionValues({{{shown}{', ...' if len(self) > 5 else ''}}})"
