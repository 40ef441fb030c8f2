"""The states that one rank sweeps, for computed and for stored rows."""

from itertools import pairwise

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Mask
from banach.kernels.computed import loops
from banach.kernels.runtime.mpi import Communicator
from banach.models.computed.checking import ModelStats, combined
from banach.models.computed.model import ComputedMDP
from banach.models.mdp import MDP
from banach.models.split import SplitMDP, balanced_cuts, share_of
from banach.planning.bellman.computed import ComputedHome
from banach.planning.sweeps.stored import StoredHome

_SAMPLES = 256
_SAMPLED = 1 << 14  # outcomes in each
_PIECE = 1 << 22


class Part:
    cuts: list[int]
    """Rank r sweeps the states from `cuts[r]` up to `cuts[r + 1]`."""
    home: ComputedHome | StoredHome | None
    """None where no state has an action, in which case there may be no state."""
    survey: ModelStats
    """Of the whole model."""
    first_choice = 0
    """What to add to the home's code for a choice, to get the whole model's."""
    setup_seconds = 0.0
    """What `mark_reached` takes, beyond the time of a sweep."""

    def mark_reached(self, shift: int, marks: Mask) -> None:
        """Mark each block of `2**shift` states whose values this part may read."""
        raise NotImplementedError


class ComputedPart(Part):
    setup_seconds = 0.5  # to compile

    def __init__(self, model: ComputedMDP, team: Communicator) -> None:
        self._model, self.cuts = model, _sampled_cuts(model, team.size)
        self._own = begin, end = self.cuts[team.rank], self.cuts[team.rank + 1]
        if team.agree("survey" not in vars(model)):
            found = team.collect(model.survey_of(begin, end) if begin < end else None)
            if not (survey := combined(filter(None, found))).pairs:
                raise ModelError("There is nothing to decide: no state has an action.")
            vars(model)["survey"] = survey
        self.survey, self.home = model.survey, ComputedHome(model) if begin < end else None

    def mark_reached(self, shift: int, marks: Mask) -> None:
        model = self._model
        list(model.over_states(model.kernel(loops.mark_reached), *self._own, shift, marks))


class StoredPart(Part):
    def __init__(self, model: MDP, team: Communicator) -> None:
        if isinstance(model, SplitMDP):
            if (model.rank, len(model.cuts) - 1) != (team.rank, team.size):
                raise ModelError("This model was split over other ranks. Load it with this comm.")
            self.cuts, first_pair, share = model.cuts, model.first_pair, model.share
        else:
            first_pair, rows, *_ = model.dynamics
            self.cuts = balanced_cuts(first_pair, rows.starts, team.size)
            share = share_of(model.dynamics, *self.cuts[team.rank : team.rank + 2])
        self._columns, self.first_choice = share.rows.columns, int(first_pair[self.cuts[team.rank]])
        self.home = None
        if len(share.rewards):
            plain = model.states, model.actions, model.start, model.minimize
            self.home = StoredHome(MDP(*plain, share, model.pair_actions))
        survey = combined(filter(None, team.collect(self.home.survey if self.home else None)))
        self.survey = survey._replace(terminal=int(np.count_nonzero(model.ended)))

    def mark_reached(self, shift: int, marks: Mask) -> None:
        for first in range(0, len(self._columns), _PIECE):
            marks[self._columns[first : first + _PIECE] >> shift] = True


def _sampled_cuts(model: ComputedMDP, parts: int) -> list[int]:
    """Runs of states with equal work, judged by a sample that is the same on every rank."""
    n_states = len(model.states)
    edges = np.linspace(0, n_states, min(n_states, _SAMPLES) + 1).astype(int).tolist()
    rng, work = np.random.default_rng(0), [0.0]
    for begin, end in pairwise(edges):
        count = max(1, min((end - begin) // 64, _SAMPLED // model.width))
        first = int(rng.integers(begin, end - count + 1))
        # Even an action that is not allowed has to be asked about.
        each = model.survey_of(first, first + count).outcomes / count + len(model.actions) / 4 + 2
        work.append(work[-1] + each * (end - begin))
    cuts: list[int] = (
        np.interp(np.linspace(0, work[-1], parts + 1), work, edges).round().astype(int).tolist()
    )
    return cuts
