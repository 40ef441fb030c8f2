"""The transition matrix of a policy that keeps changing."""

import numpy as np

from banach.kernels.arrays import Floats, Indices
from banach.kernels.bellman import search as bellman
from banach.kernels.linalg.rows import Spans, swap_rows
from banach.kernels.runtime.threads import in_parallel
from banach.linalg.graph import Components, Graph
from banach.linalg.rows import Rows
from banach.planning.bellman.sparse import SparseOperator

_LONG_ROW = 48  # longer rows are read where they lie; shorter ones sweep faster from a copy
_SWAPPED = 1 / 3  # of the rows; if more change, all are copied afresh
_LEAST_CORE = 16


class PolicyRows:
    def __init__(self, operator: SparseOperator, policy: Indices) -> None:
        self._operator, self._source = operator, operator.dynamics.rows
        self.row_length = operator.entries / self._source.height
        self.entries = int(self.row_length * operator.n_states)
        self._cuts = operator.cuts_for(self.entries)
        self.policy = policy.copy()
        self.version = 0
        """Counts the actions changed so far."""
        self._view: tuple[Indices, Indices, Indices, Floats]  # begins, ends, columns, weights
        self._filled = 0  # entries of the copy in use, or 0 without a copy
        self._compact: Rows | None = None
        self._components: Components | None = None
        self._rebuild()

    def follow(self, policy: Indices) -> int:
        """Take on a new policy. Returns how many states changed action."""
        places = (policy != self.policy).nonzero()[0]
        if len(places):
            self.version += len(places)
            chosen: Indices = policy[places]
            self.policy[places] = chosen
            if self._filled > 0 and len(places) < _SWAPPED * len(policy):
                self._compact = self._components = None
                change = self._source, places.astype(np.uint32), chosen
                self._filled = swap_rows(*change, Spans(*self._view), self._filled)
                if self._filled > 0:
                    return len(places)
            self._rebuild()
        return len(places)

    def _rebuild(self) -> None:
        self._compact = self._components = None
        starts, columns, weights = self._source
        if self.row_length > _LONG_ROW:  # clipping leaves a terminal state's row empty
            begins, ends = (x.take(self.policy, mode="clip") for x in (starts, starts[1:]))
            self._view, self._filled = (begins, ends, columns, weights), 0
        else:
            self._view = starts, starts, columns, weights  # frees the old copy first
            starts, columns, weights = self._source.take(self.policy, self.entries // 8)
            self._view = starts[:-1].copy(), starts[1:].copy(), columns, weights
            self._filled = int(starts[-1])
            self._compact = Rows(starts, columns[: self._filled], weights[: self._filled])

    def compact(self) -> Rows:
        """The rows in order. They hold until the policy next changes."""
        if self._compact is None and self._filled > 0:
            self._rebuild()
        if self._compact is None:
            self._compact = self._source.take(self.policy)
        return self._compact

    def graph(self) -> Graph:
        return Graph(*self.compact()[:2])

    def components(self) -> Components:
        if self._components is None:
            self._components = self.graph().components()
        return self._components

    def core(self, most: int) -> Indices | None:
        """The states on the policy's cycles and all that they reach, if they are few, not none."""
        number, labels, order = self.components()
        if not _LEAST_CORE <= len(order) - number <= most:
            return None
        ordered = labels[order]
        core = self.graph().breadth_first(order[1:][ordered[1:] == ordered[:-1]])
        return np.sort(core) if len(core) <= most else None

    def deficit(self, x: Floats, out: Floats | None = None) -> Floats:
        """`x - discount * P x`, for an x that is 0 in terminal states."""
        out = np.empty_like(x) if out is None else out
        rates = self._operator.discount, self._operator.stop_probability
        in_parallel(bellman.deficit, self._cuts, *self._view, *rates, x, x, out)
        return out

    def spread(
        self, centre: float, step: Floats, next_step: Floats, total: Floats
    ) -> tuple[float, float]:
        """Add `step - centre` to the total and pass it back one transition. Returns its range."""
        system = *self._view, self._operator.discount, centre
        ranges = in_parallel(bellman.spread, self._cuts, *system, step, next_step, total)
        return ranges[0] if len(ranges) == 1 else (min(ranges)[0], max(r[1] for r in ranges))
