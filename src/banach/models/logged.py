"""A model estimated from logged steps, which remembers how much data lies behind it."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.models.data import NamedData
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.numbers import read_only

if TYPE_CHECKING:
    import pandas as pd

COUNTS = "counts"
"""The name, in a model's data by pair, that makes it a `LoggedMDP`."""


def check_new_sense(data: NamedData) -> None:
    """Refuse to turn rewards into costs, or back, where a log's worst case was assumed."""
    if COUNTS in data.by_pair and not data.by_pair[COUNTS].all():
        raise ModelError(
            "The log's states that were never left are valued at the worst, and changing the "
            "sense would make them the best. Fit the log again, with minimize."
        )


class LoggedMDP(MDP):
    """An `MDP` whose probabilities are frequencies. Build one with `banach.from_logs`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        counts = self.data.by_pair[COUNTS]
        if not ((counts >= 0) & (counts < 2**53) & (counts == np.rint(counts))).all():
            raise ModelError("A log's counts must be whole numbers, 0 or more.")

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """How often each of `pairs` was logged. It is 0 only in a state that was never left."""
        return read_only(self.data.by_pair[COUNTS].astype(np.int64))

    @property
    def steps(self) -> int:
        """The number of logged steps that the model rests on."""
        return int(self.counts.sum())

    @property
    def never_left(self) -> list[Label]:
        """States entered, but neither left nor marked terminated. They are valued at the worst."""
        return [self.states[k] for k in self.pair_states()[self.counts == 0].tolist()]

    @property
    def coverage(self) -> float:
        """The share that was logged of all pairs of a non-terminal state and a logged action."""
        logged = self.pair_actions[self.counts > 0]
        possible = np.count_nonzero(~self.ended) * len(np.unique(logged))
        return len(logged) / max(1, int(possible))

    def count_frame(self) -> "pd.DataFrame":
        """A row per pair: state, action, count, and the number of distinct next_states."""
        import pandas as pd

        columns = {
            "state": self.states.take(self.pair_states()),
            "action": self.actions.take(self.pair_actions),
            "count": self.counts,
            "next_states": np.diff(self.dynamics.rows.starts) * (self.counts > 0),
        }
        return pd.DataFrame(columns, copy=True)

    def __repr__(self) -> str:
        unknown = np.count_nonzero(self.counts == 0)
        return (
            f"Logged{super().__repr__()[:-1]}, {self.steps:,} steps, "
            f"{self.coverage:.0%} of pairs seen, {unknown:,} states never left)"
        )
