"""A split model's solution. It reads rows a share at a time, and asks nothing of other ranks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from banach.kernels.arrays import NONE
from banach.linalg.rows import Rows
from banach.models.dynamics import Dynamics
from banach.models.labels import Labels
from banach.models.mdp import MDP
from banach.models.policies.policy import Policy, StagedPolicy
from banach.models.split import SplitMDP, share_of
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Bounds
from banach.planning.result import Lookahead, look_ahead
from banach.planning.solution import Solution

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class SplitSolution(Solution):
    model: SplitMDP
    _onward: Callable[[], Bounds] = field(kw_only=True)
    """What follows the first decision, to be maximised."""

    def to_frame(self) -> "pd.DataFrame":
        return self.head(len(self.values))

    def head(self, rows: int) -> "pd.DataFrame":
        import pandas as pd

        frames = [part.to_frame() for part in self._parts(max(rows, 1))]
        return pd.concat(frames, ignore_index=True).head(rows)

    @cached_property
    def _ahead(self) -> Lookahead:
        parts = [part._ahead for part in self._parts(len(self.values))]
        return Lookahead(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _operator(self) -> SparseOperator:
        """It groups pairs by state, for which it needs no rows."""
        first_pair, pairs = self.model.first_pair, len(self.model.pair_actions)
        rows = Rows(np.zeros(pairs + 1, np.uint32), np.empty(0, np.uint32), np.empty(0))
        return SparseOperator(Dynamics(first_pair, rows, np.zeros(pairs)), 1.0)

    def _parts(self, count: int) -> Iterator[Solution]:
        """For runs of the first `count` states: the solution as if those were all there are."""
        model, rule = self.model, self.policy
        rule = rule.at(rule.horizon) if isinstance(rule, StagedPolicy) else rule
        assert isinstance(rule, Policy)
        # A part needs a pair, so a run of terminal states joins its neighbour.
        count = min(max(count, int(model.ended.argmin()) + 1), len(self.values))
        firsts = {int(model.first_pair[cut]): cut for cut in reversed(model.cuts) if cut < count}
        firsts.pop(int(model.first_pair[count]), None)
        for begin, end in pairwise([*sorted(firsts.values()), count]):
            yield self._part(rule, begin, end)

    def _part(self, rule: Policy, begin: int, end: int) -> Solution:
        model, run = self.model, slice(begin, end)
        low, high = model.first_pair[begin], model.first_pair[end]
        if model.cuts[model.rank] <= begin and end <= model.cuts[model.rank + 1]:
            share = share_of(model.share, begin, end)
        else:
            share = model.read(begin, end).dynamics
        share = share._replace(first_pair=share.first_pair[begin : end + 1])
        states = Labels(model.states[run], "state")
        plain = states, model.actions, model.start[run], model.minimize
        small = MDP(*plain, share, model.pair_actions[low:high])
        discount = getattr(self.objective, "discount", 1.0)
        pairs, bias = rule.pairs[run], None if self.bias is None else self.bias[run]
        return Solution(
            small,
            self.objective,
            self.values[run],
            self.lower[run],
            self.upper[run],
            Policy(small, pairs - low * (pairs != NONE)),
            self.converged,
            self.method,
            _bias=lambda: bias,
            _loss=self._loss,
            _lookahead=lambda: look_ahead(SparseOperator(share, discount), self._onward()),
        )
