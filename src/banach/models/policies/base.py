"""What all policies for an MDP have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.linalg.graph import Graph
from banach.models.build.distributions import offsets
from banach.models.labels import Label
from banach.models.mdp import MDP

if TYPE_CHECKING:
    import pandas as pd

    from banach.models.policies.partial import Gaps


def as_label(member: Any) -> Label:
    """An observation in the form that names its state."""
    if isinstance(member, np.ndarray):
        return tuple(member.ravel().tolist()) if member.ndim else member.item()
    if isinstance(member, tuple | list):
        return tuple([part if type(part) is int else as_label(part) for part in member])
    if isinstance(member, Mapping):
        return tuple(as_label(member[name]) for name in sorted(member))
    return member


class NotByState:
    """A policy that acts on something other than a model's states."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise ModelError(
            f"This {type(self).__name__} has no list of actions by state, so it is no array. "
            "Ask it what it does, or read its table or parameters."
        )


class BasePolicy(Mapping[Label, Label]):
    """A mapping from a model's states to what is done there."""

    model: MDP
    unspecified: Mask | None = None
    """If it leaves some states without an action: the states whose value that leaves open."""
    checked_steps: int | None = None
    """The horizon within which those were found, if there was one."""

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

    def choice(self, state: Label) -> Any:
        """The action in a state or, for a random policy, the probabilities."""
        return self[state]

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


class StationaryPolicy(BasePolicy):
    """A policy that is the same at every step."""

    gaps: "Gaps | None" = None
    """Where it was given no action. The arrays that solvers read have a stand-in there."""

    @abstractmethod
    def pair_probabilities(self) -> Floats:
        """The chance of each pair, given its state."""

    def given_probabilities(self) -> Floats:
        """The same without the stand-ins."""
        chances = self.pair_probabilities()
        if self.gaps is not None:
            chances[self.gaps.omitted[self.model.pair_states()]] = 0
        return chances

    def acting(self) -> Mask:
        """Which states have an action."""
        return ~(self.model.ended if self.gaps is None else self.model.ended | self.gaps.omitted)

    def successors(self) -> Graph:
        """From each state to those that it may lead to in one step."""
        taken, dynamics = self.given_probabilities() > 0, self.model.dynamics
        starts, columns, _ = dynamics.rows.take(np.flatnonzero(taken).astype(np.uint32))
        return Graph(starts[offsets(taken)[dynamics.first_pair]], columns)

    def _omits(self, position: int) -> bool:
        return self.gaps is not None and bool(self.gaps.omitted[position])


def pair_frame(model: MDP, pairs: NDArray[np.integer], chances: Floats | None) -> "pd.DataFrame":
    """The state and action of each of these pairs, and perhaps its probability."""
    import pandas as pd

    columns = {
        "state": model.states.take(model.pair_states()[pairs]),
        "action": model.actions.take(model.pair_actions[pairs]),
    }
    if chances is not None:
        columns["probability"] = chances
    return pd.DataFrame({name: pd.Series(x, dtype=x.dtype) for name, x in columns.items()})
