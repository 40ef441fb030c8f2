"""The Markov decision process."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.display import Displayed
from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices, Mask
from banach.linalg.rows import Rows, owners_of
from banach.models.data import NO_NAMED_DATA, NamedData
from banach.models.dynamics import Dynamics
from banach.models.labels import Label, Labels
from banach.models.numbers import read_only

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array


class Outcomes(NamedTuple):
    """Each pair's outcomes with their own rewards, in the user's sign. Successors may repeat."""

    rows: Rows
    rewards: Floats


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Displayed):
    """A finite decision problem. Build one with a `banach.from_*` function."""

    states: Labels
    """The labels, in the order of every result."""
    actions: Labels
    """Every action that some state may allow."""
    start: Floats
    """The probability of starting in each state."""
    minimize: bool
    """Whether the rewards are costs."""
    dynamics: Dynamics
    """The index arrays that solvers read."""
    pair_actions: Indices
    """Each pair's position in `actions`."""
    outcomes: Outcomes | None = None
    """None where every outcome of a pair pays the same, and has no data of its own."""
    discount: float | None = None
    """The discount that its file stated. It stands in for an objective that is left out."""
    unused_columns: tuple[str, ...] = ()
    """The headers of its table that played no part."""
    data: NamedData = NO_NAMED_DATA
    """Further numbers for each pair or outcome, such as a log's counts."""

    holds_rows: ClassVar[bool] = True
    """Whether `dynamics` is in memory from the first."""

    def __post_init__(self) -> None:
        arrays: list[Any] = [self.start, self.pair_actions]
        arrays += [own.rewards] if (own := vars(self).get("outcomes")) else []
        for array in (*arrays, *self.data.by_pair.values(), *self.data.by_outcome.values()):
            read_only(array)

    def __reduce__(self) -> tuple[type["MDP"], tuple[Any, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def store(self) -> "MDP":
        """The same model with all its rows in memory, which most have already."""
        return self

    @property
    def sign(self) -> float:
        """Turns the user's numbers into ones to maximise, and back."""
        return -1.0 if self.minimize else 1.0

    @property
    def sense(self) -> str:
        """The direction in words: maximize reward, or minimize cost."""
        return "minimize cost" if self.minimize else "maximize reward"

    @property
    def ended(self) -> Mask:
        """Which states are terminal."""
        ended: Mask = self.first_pair[1:] == self.first_pair[:-1]
        return ended

    @property
    def n_transitions(self) -> int:
        """How many are stored."""
        return len(self.dynamics.rows.columns)

    def pair_states(self) -> Indices:
        """Each pair's position in `states`."""
        return owners_of(self.first_pair, np.uint32)

    @property
    def terminal_states(self) -> list[Label]:
        """The states that end an episode."""
        return [self.states[k] for k in np.flatnonzero(self.ended).tolist()]

    @property
    def pairs(self) -> list[tuple[Label, Label]]:
        """The allowed (state, action) pairs, in the order of `transitions` and `rewards`."""
        states = self.states.take(self.pair_states()).tolist()
        return list(zip(states, self.actions.take(self.pair_actions).tolist(), strict=True))

    @cached_property
    def rewards(self) -> Floats:
        """The expected reward or cost of each pair, in the user's sign. Read-only."""
        rewards = self.dynamics.rewards
        return read_only(0.0 - rewards if self.minimize else rewards.view())

    @property
    def transitions(self) -> "csr_array[np.float64, tuple[int, int]]":
        """The probabilities as a SciPy matrix, pairs x states. Read-only."""
        views: list[Any] = [read_only(part.view()) for part in self.dynamics.rows]
        matrix = Rows(*views).to_scipy(len(self.states))
        matrix.has_canonical_format = True
        return matrix

    @property
    def outcome_rows(self) -> Rows:
        """Each pair's outcomes. Unlike in `transitions`, a successor may repeat."""
        return self.dynamics.rows if self.outcomes is None else self.outcomes.rows

    def outcome_rewards(self) -> Floats:
        """The reward or cost of each entry of `outcome_rows`."""
        if self.outcomes is None:
            return np.repeat(self.rewards, np.diff(self.dynamics.rows.starts))
        return self.outcomes.rewards

    @cached_property
    def first_pair(self) -> Indices:
        """As in `dynamics`, for solvers alone."""
        return self.dynamics.first_pair

    @property
    def n_pairs(self) -> int:
        return len(self.pair_actions)

    @property
    def n_outcomes(self) -> int:
        """Like `n_transitions`, but it never stores them."""
        return self.n_transitions

    @property
    def width(self) -> int:
        """About how many outcomes a state has."""
        return self.n_outcomes // len(self.states) + 1

    @property
    def stored_bytes(self) -> int:
        """The most memory that `store` needs."""
        return 0

    @property
    def start_support(self) -> tuple[NDArray[np.integer], Floats] | None:
        """The states that may come first, and their chances. None means all that have actions."""
        return (possible := np.flatnonzero(self.start)), self.start[possible]

    @property
    def checksum(self) -> object:
        """Stands for the transitions and rewards, so that a checkpoint can know its model."""
        return self.dynamics.checksums()

    def dynamics_of(self, begin: int, end: int) -> Dynamics:
        """For a run of the states."""
        return self.dynamics.of_states(begin, end)

    def to_frame(self) -> "pd.DataFrame":
        """A row per outcome: state, action, next_state, probability, and reward or cost."""
        import pandas as pd

        rows = self.outcome_rows
        pairs = owners_of(rows.starts)
        columns = {
            "state": self.states.take(self.pair_states()[pairs]),
            "action": self.actions.take(self.pair_actions[pairs]),
            "next_state": self.states.take(rows.columns),
            "probability": rows.weights,
            "cost" if self.minimize else "reward": self.outcome_rewards(),
        }
        return pd.DataFrame(columns, copy=True)

    def pairs_of(self, state: Label) -> range:
        """The positions of a state's pairs."""
        position = self.states.index(state)
        return range(*self.first_pair[position : position + 2].tolist())

    def actions_at(self, state: Label) -> list[Label]:
        """The actions allowed in a state. A terminal state has none."""
        return [self.actions[self.pair_actions[pair]] for pair in self.pairs_of(state)]

    def pair(self, state: Label, action: Label) -> int:
        """The position of an allowed (state, action) pair."""
        allowed = self.actions_at(state)
        if action not in allowed:
            choices = f"Choose from {Labels(allowed, 'action')}." if allowed else "It is terminal."
            raise ModelError(f"Action {action!r} is not allowed in state {state!r}. {choices}")
        return self.pairs_of(state)[allowed.index(action)]

    def __repr__(self) -> str:
        return (
            f"MDP({len(self.states):,} states, {len(self.actions):,} actions, "
            f"{len(self.dynamics.rows.columns):,} transitions, "
            f"{self.sense}{unused_in_words(self.unused_columns)})"
        )


def unused_in_words(headers: tuple[str, ...]) -> str:
    return f", unused columns {list(headers)}" if headers else ""
