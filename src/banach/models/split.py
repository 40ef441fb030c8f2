"""A stored model whose rows are split over the ranks of a communicator."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.runtime.mpi import Communicator
from banach.linalg.rows import Rows
from banach.models.build.boundary import Start, start_of
from banach.models.build.distributions import offsets
from banach.models.dynamics import Dynamics
from banach.models.labels import Labels
from banach.models.mdp import MDP, Outcomes
from banach.models.memory import require_memory

_PAIR_COST = 4  # in entries


class Outline(NamedTuple):
    """All of a model but its rows and rewards."""

    states: Labels
    actions: Labels
    start: Floats
    minimize: bool
    discount: float | None
    first_pair: Indices
    pair_actions: Indices

    @classmethod
    def of(cls, model: MDP) -> "Outline":
        plain = model.states, model.actions, model.start, model.minimize, model.discount
        return cls(*plain, model.dynamics.first_pair, model.pair_actions)


class SplitMDP(MDP):
    """An `MDP` of which this process keeps one share. Build one with `load(path, comm=comm)`.

    A share is a `Dynamics` in which only one run of states has pairs. Whatever needs other rows
    reads them from the file, and asks nothing of the other ranks.
    """

    cuts: list[int]
    """Rank r has the states from `cuts[r]` up to `cuts[r + 1]`."""
    rank: int
    share: Dynamics
    _transitions: int
    _checksums: tuple[int, ...]
    holds_rows = False
    read: Callable[[int, int], MDP]
    """The model in which only a run of states has actions."""

    def __init__(
        self,
        outline: Outline,
        communicator: Communicator,
        cuts: list[int],
        share: Dynamics,
        read: Callable[[int, int], MDP],
    ) -> None:
        begin, end = cuts[communicator.rank : communicator.rank + 2]
        vars(self).update(
            outline._asdict(),
            cuts=cuts,
            rank=communicator.rank,
            share=share,
            read=read,
            _transitions=int(communicator.compare(len(share.rows.columns)).sum()),
            _checksums=communicator.relay(share.of_states(begin, end).checksums, tuple[int, ...]()),
        )
        self.__post_init__()

    def __reduce__(self) -> Any:
        return self._stored.__reduce__()

    def starting(self, start: Start) -> "SplitMDP":
        """With another start."""
        other = object.__new__(SplitMDP)
        vars(other).update(vars(self), start=start_of(self.states, start, self.ended))
        return other

    @property
    def n_transitions(self) -> int:
        return self._transitions

    @property
    def checksum(self) -> object:
        return self._checksums

    @property
    def stored_bytes(self) -> int:
        return 32 * self.n_transitions + 40 * self.n_pairs

    def dynamics_of(self, begin: int, end: int) -> Dynamics:
        own = begin == end or (self.cuts[self.rank] <= begin and end <= self.cuts[self.rank + 1])
        return (self.share if own else self.read(begin, end).dynamics).of_states(begin, end)

    def restrict(self, policy: Indices) -> Dynamics:
        """As `dynamics.restrict`, a share at a time."""
        parts = []
        for begin, end in pairwise(self.cuts):
            own = policy[begin:end]
            own = np.where(own == NONE, own, own - self.first_pair[begin])
            parts.append(self.dynamics_of(begin, end).restrict(own))
        pieces = [(np.diff(x.rows.starts), *x.rows[1:], x.rewards, x.sizes()) for x in parts]
        lengths, columns, weights, *paid = map(np.concatenate, zip(*pieces, strict=True))
        return Dynamics(offsets(policy != NONE), Rows(offsets(lengths), columns, weights), *paid)

    def store(self) -> MDP:
        """With all the rows in this one process."""
        return self._stored

    @cached_property
    def _stored(self) -> MDP:
        require_memory(
            self.stored_bytes,
            f"Holding all {self.n_transitions:,} transitions on one rank",
            "A solution's values, policy and table need none of that, but a .banach file does.",
        )
        return self.read(0, len(self.states))

    @property
    def dynamics(self) -> Dynamics:
        return self._stored.dynamics

    @property
    def outcomes(self) -> Outcomes | None:
        return self._stored.outcomes

    def __repr__(self) -> str:
        return (
            f"SplitMDP({len(self.states):,} states, {len(self.actions):,} actions, "
            f"{len(self.share.rows.columns):,} of {self.n_transitions:,} transitions, "
            f"{self.sense})"
        )


def balanced_cuts(first_pair: Indices, starts: Sequence[int] | Indices, parts: int) -> list[int]:
    """Runs of states with equal work. It looks at few of the `starts`, which may be on disk."""

    def work_before(state: int) -> int:
        pair = int(first_pair[state])
        return int(starts[pair]) + _PAIR_COST * pair

    states = range(len(first_pair) - 1)
    goals = (work_before(len(states)) * part / parts for part in range(parts))
    return [*(bisect_left(states, goal, key=work_before) for goal in goals), len(states)]


def share_of(dynamics: Dynamics, begin: int, end: int) -> Dynamics:
    """With all the states, of which only a run has pairs."""
    low, high = dynamics.first_pair[[begin, end]]
    first_pair = dynamics.first_pair.clip(low, high) - low
    return dynamics.of_states(begin, end)._replace(first_pair=first_pair)


def no_share(n_states: int) -> Dynamics:
    rows = Rows(np.zeros(1, np.uint32), np.empty(0, np.uint32), np.empty(0))
    return Dynamics(np.zeros(n_states + 1, np.uint32), rows, np.empty(0))


def out_of_reach(begin: int, end: int) -> MDP:
    """Stands for `read` on a rank that has no file to read."""
    raise ModelError("Only rank 0 can read the rows of this model. Ask there.")
