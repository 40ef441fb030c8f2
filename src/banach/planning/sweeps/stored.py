"""The home of stored rows on this machine's cores."""

import math

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.bellman import sweeps
from banach.kernels.bounds.rounding import UNIT
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.models.computed.checking import ModelStats, combined
from banach.models.mdp import MDP
from banach.planning.bellman.protocol import Pay, Span
from banach.planning.bellman.vectors import LocalHome, whole

_PIECE = 1 << 16  # pairs


def _surveyed(rewards: Floats, sizes: Floats) -> ModelStats:
    sizes = np.abs(sizes)
    extremes = (rewards - sizes).min(), (rewards + sizes).max(), (rewards + 22 * UNIT * sizes).max()
    return ModelStats(0, len(rewards), 0, *map(float, extremes))


class StoredHome(LocalHome):
    """A `Home` whose choices are pairs."""

    def __init__(self, model: MDP) -> None:
        super().__init__(len(model.states))
        self.dynamics, self.breadth = model.dynamics, 2 * math.isqrt(self.n_states)
        _, rows, rewards, sizes = self.dynamics
        self._model = *rows, rewards, rewards if sizes is None else sizes
        pieces = (slice(k, k + _PIECE) for k in range(0, len(rewards), _PIECE))
        found = combined(_surveyed(rewards[piece], self._model[-1][piece]) for piece in pieces)
        terminal = int(np.count_nonzero(model.ended))
        self.survey = found._replace(terminal=terminal, outcomes=len(rows.columns))

    def _cuts(self, work: int) -> list[int]:
        return [self.begin + cut for cut in even_cuts(self.end - self.begin, work)]

    def bound(
        self,
        values: Floats,
        policy: Indices,
        below: Floats,
        above: Floats,
        discount: float,
        *,
        fixed: bool = False,
        paid: bool = True,
        anchored: bool = True,
    ) -> Span:
        model, cuts = (self.dynamics.first_pair, *self._model), self._cuts(self.survey.outcomes)
        arguments = values, policy, below, above, discount, float(paid), fixed, anchored
        return whole(in_parallel(sweeps.bound_states, cuts, *model, *arguments))

    def follow(
        self,
        values: Floats,
        policy: Indices,
        out: Floats,
        discount: float,
        *,
        stride: float = 1.0,
        pay: Pay = Pay.REWARDS,
    ) -> Span:
        cuts = self._cuts(self.survey.outcomes * self.n_states // self.survey.pairs)
        arguments = values, policy, out, discount, *pay.value, stride
        return whole(in_parallel(sweeps.follow_states, cuts, *self._model, *arguments))
