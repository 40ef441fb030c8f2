"""A number for each allowed (state, action) pair."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.kernels.arrays import Floats
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.memory import require_memory
from banach.models.numbers import read_only
from banach.planning.lookahead import Lookahead

if TYPE_CHECKING:
    import pandas as pd


class ActionValues(Mapping[Label, Any]):
    """`q[state]` is a dictionary by action, and `q[state, action]` one number.

    `numpy.asarray(q)` is a states x actions matrix, with the worst infinity where an action is
    not allowed.
    """

    def __init__(self, model: MDP, by_pair: Floats, name: str = "q") -> None:
        self.model, self._name, self._by_pair = model, name, by_pair

    @property
    def by_pair(self) -> Floats:
        """The numbers in the order of `model.pairs`. Read-only."""
        return read_only(self._by_pair.view())

    def _row(self, state: Label) -> dict[Label, float]:
        numbers = self._by_pair[self.model.pairs_of(state)].tolist()
        return dict(zip(self.model.actions_at(state), numbers, strict=True))

    def __getitem__(self, key: Label) -> Any:
        if key in self.model.states:
            return self._row(key)
        if isinstance(key, tuple) and len(key) == 2 and key[0] in self.model.states:
            if key[1] in (row := self._row(key[0])):
                return row[key[1]]
            raise KeyError(f"Action {key[1]!r} is not allowed in state {key[0]!r}.")
        raise KeyError(self.model.states.unknown(key))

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


class LazyActionValues(ActionValues):
    """A solution's Q or advantages. One state's are worked out without all the others."""

    def __init__(self, lookahead: Lookahead, name: str) -> None:
        self.model, self._name, self._lookahead = lookahead.model, name, lookahead

    @cached_property
    def _by_pair(self) -> Floats:  # type: ignore[override]
        require_memory(16 * self.model.n_pairs, f"A {self._name} for every pair", "Ask by state.")
        parts = []
        for block in self._lookahead.blocks(len(self.model.states)):
            parts.append(self._numbers(block.q.value, block.states, block.pairs.per_pair))
        return np.concatenate(parts)

    def _row(self, state: Label) -> dict[Label, float]:
        block, own = self._lookahead.around(position := self.model.states.index(state))
        numbers = self._numbers(block.q.value[own], position, float).tolist()
        return dict(zip(self.model.actions.take(block.actions[own]).tolist(), numbers, strict=True))

    def _numbers(self, q: Floats, states: slice | int, per_pair: Callable[[Any], Any]) -> Floats:
        q = self.model.sign * q + 0.0
        return q if self._name == "q" else difference(q, per_pair(self._lookahead.baseline[states]))


def difference(first: Floats, second: Floats) -> Floats:
    """Equal infinities differ by 0."""
    with np.errstate(over="ignore"):
        return np.subtract(first, second, out=np.zeros_like(first), where=first != second)
