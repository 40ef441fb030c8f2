"""Policies: what to do in each state."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Floats, Indices
from banach.models.labels import Label
from banach.models.mdp import MDP

if TYPE_CHECKING:
    import pandas as pd

MAX_STAGE_ROWS = 50_000_000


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

    def to_frame(self) -> "pd.DataFrame":
        """A row per action that may be taken: state, action, and perhaps probability.

        A staged policy has a steps_left column too. `evaluate` reads the frame as this policy.
        """
        return _table(self)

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
        actions: Indices = self.model.pair_actions[self.pairs[states]]
        return actions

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


def check_stage_rows(model: MDP, horizon: int) -> None:
    """Refuse a table of stages that would be too large."""
    rows = horizon * int((~model.ended).sum())
    if rows > MAX_STAGE_ROWS:
        raise ModelError(
            f"Listing every stage would take {rows:,} rows, and the limit is {MAX_STAGE_ROWS:,}. "
            "A .banach file holds any number of stages."
        )


def _table(policy: Any) -> "pd.DataFrame":
    import pandas as pd

    model = policy.model
    staged = policy if isinstance(policy, StagedPolicy) else StagedPolicy(model, [policy])
    if staged is policy:
        check_stage_rows(model, staged.horizon)
    pairs, chances, mixed = [], [], False
    for rule in map(staged.at, range(staged.same_from, 0, -1)):
        shares, mixed = rule.pair_probabilities(), mixed or not isinstance(rule, Policy)
        pairs.append(np.flatnonzero(shares))
        chances.append(shares[pairs[-1]])

    def every_stage(parts: list[Any]) -> Any:
        return np.concatenate([np.tile(parts[0], staged.horizon - staged.same_from), *parts])

    columns: dict[str, Any] = {}
    if staged is policy:
        lengths = every_stage([[len(part)] for part in pairs])
        columns["steps_left"] = np.repeat(np.arange(staged.horizon, 0, -1), lengths)
    taken = every_stage(pairs)
    columns["state"] = model.states.take(model.pair_states()[taken])
    columns["action"] = model.actions.take(model.pair_actions[taken])
    if mixed:
        columns["probability"] = every_stage(chances)
    return pd.DataFrame({name: pd.Series(x, dtype=x.dtype) for name, x in columns.items()})
