"""The Markov decision process."""

from dataclasses import dataclass
from typing import NamedTuple

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices
from banach.linalg.rows import Rows
from banach.models.dynamics import Dynamics
from banach.models.labels import Label, Labels


class Outcomes(NamedTuple):
    """Each pair's outcomes with their own rewards, in the user's sign. Successors may repeat."""

    rows: Rows
    rewards: Floats


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A finite decision problem. Build one with a `banach.from_*` function."""

    states: Labels
    actions: Labels
    start: Floats
    """The probability of starting in each state."""
    minimize: bool
    dynamics: Dynamics
    pair_actions: Indices
    """Each pair's position in `actions`."""
    outcomes: Outcomes | None = None
    """None where every outcome of a pair pays the same."""

    @property
    def sign(self) -> float:
        """Turns the user's numbers into ones to maximise, and back."""
        return -1.0 if self.minimize else 1.0

    def pairs_of(self, state: Label) -> range:
        """The positions of a state's pairs."""
        position = self.states.index(state)
        return range(*self.dynamics.first_pair[position : position + 2].tolist())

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
            f"{'minimize cost' if self.minimize else 'maximize reward'})"
        )
