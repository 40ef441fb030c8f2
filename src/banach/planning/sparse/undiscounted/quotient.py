"""A model with some end components merged into single states, and some chances to stop."""

import numpy as np

from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.kernels.distributions import UNORDERED
from banach.models.build.distributions import grouped, tidy_rows
from banach.models.dynamics import Dynamics
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.sparse.undiscounted.structure import Classes, towards


class Quotient:
    """Keeps the numbering of the states. One member stands for each merged class, and takes over
    the kept pairs of the others. If there are stops, a last, terminal state receives them.

    Moving about within a merged class is taken to be free, so its inside pairs are not kept.
    """

    def __init__(
        self,
        source: SparseOperator,
        kept: Mask,
        merged: Classes | None = None,
        stops: Mask | None = None,
    ) -> None:
        """A state, or a class, in `stops` gains a last pair that pays 0 and ends."""
        n = source.n_states
        self._source, self._merged = source, merged if merged and merged.number else None
        self.leaders = np.arange(n, dtype=np.uint32)
        """The state that stands for each state."""
        if self._merged:
            members = np.flatnonzero(self._merged.members).astype(np.uint32)
            by_class = np.empty(self._merged.number, np.uint32)
            by_class[self._merged.labels[members]] = members
            self.leaders[members] = by_class[self._merged.labels[members]]
            kept = kept & ~self._merged.inside
        stopping = np.zeros(n, np.bool_)
        if stops is not None:
            stopping[self.leaders[stops]] = True
        self.stoppers = np.flatnonzero(stopping).astype(np.uint32)
        if not len(self.stoppers) and kept.all():
            self.operator, self.origins = source, np.arange(len(kept), dtype=np.uint32)
            return

        origins = np.flatnonzero(kept).astype(np.uint32)
        owners = np.append(self.leaders[source.owners[origins]], self.stoppers)
        origins = np.append(origins, np.full(len(self.stoppers), NONE, np.uint32))
        first_pair, order = grouped(owners, n + bool(len(self.stoppers)))
        self.origins = origins if order is None else origins[order]
        """The source's pair behind each pair, or `NONE` for a stop."""
        self.operator = SparseOperator(self._dynamics(first_pair), 1.0)

    def _dynamics(self, first_pair: Indices) -> Dynamics:
        _, rows, rewards, sizes = self._source.dynamics
        stop = self.origins == NONE
        rows = rows.take(self.origins)
        if self._merged:
            rows = tidy_rows(rows._replace(columns=self.leaders[rows.columns]), UNORDERED).merged
        if len(self.stoppers):
            places = rows.starts[:-1][stop].astype(np.intp)
            rows = type(rows)(
                rows.starts + np.append(False, stop).cumsum(dtype=np.uint32),
                np.insert(rows.columns, places, len(self.leaders)),
                np.insert(rows.weights, places, 1.0),
            )
        return Dynamics(
            first_pair, rows, self.carry(rewards), None if sizes is None else self.carry(sizes)
        )

    def carry(self, by_pair: Floats, by_stop: Floats | None = None) -> Floats:
        """Numbers for the source's pairs, and for stopping in each state, as numbers for ours."""
        carried = by_pair.take(self.origins, mode="clip")
        carried[self.origins == NONE] = 0.0 if by_stop is None else by_stop[self.stoppers]
        return carried

    def restrict(self, policy: Indices) -> Indices:
        """A source's policy as ours, where nothing was merged and it uses only kept pairs."""
        if self.operator is self._source:
            return policy
        places = np.full(self._source.dynamics.rows.height + 1, NONE, np.uint32)
        kept = np.flatnonzero(self.origins != NONE)
        places[self.origins[kept]] = kept
        return places.take(policy, mode="clip")

    def expand(self, policy: Indices) -> Indices:
        """Our policy as the source's, with `NONE` where it stops or has no pair.

        The members of a merged class make their way to the one whose pair was chosen. Taking
        whichever pair looks best instead could go round in circles for ever.
        """
        if self.operator is self._source:
            return policy.copy()
        pairs = self.origins[policy[policy != NONE]]
        pairs = pairs[pairs != NONE]
        expanded = np.full(len(self.leaders), NONE, np.uint32)
        expanded[self._source.owners[pairs]] = pairs
        if self._merged:
            exits = self._merged.members & (expanded != NONE)
            np.minimum(expanded, towards(self._source, self._merged.inside, exits), out=expanded)
        return expanded
