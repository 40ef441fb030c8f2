"""Moving between numbers for each state and numbers for each pair."""

from functools import cached_property

import numpy as np

from banach.kernels.arrays import Floats, Indices, Mask
from banach.kernels.bellman.search import best_pairs
from banach.kernels.runtime.threads import even_cuts, in_parallel


class Pairs:
    """State s owns the pairs from `first_pair[s]` up to `first_pair[s + 1]`."""

    def __init__(self, first_pair: Indices) -> None:
        self.first_pair, self.n_states = first_pair, len(first_pair) - 1

    @cached_property
    def terminal(self) -> Mask:
        ended: Mask = self.first_pair[1:] == self.first_pair[:-1]
        return ended

    def per_pair(self, by_state: Floats) -> Floats:
        return np.repeat(by_state, np.diff(self.first_pair))

    def best(self, q: Floats) -> tuple[Indices, Floats]:
        """Each state's first pair of highest `q`, and that `q`; `NONE` and 0 if it is terminal."""
        choice, top = np.empty(self.n_states, np.uint32), np.empty(self.n_states)
        cuts = even_cuts(self.n_states, len(q) // 2)
        in_parallel(best_pairs, cuts, self.first_pair, q, choice, top)
        return choice, top

    def chosen(self, by_pair: Floats, policy: Indices) -> Floats:
        """The entry of each state's chosen pair, or 0 if it is terminal."""
        return np.where(self.terminal, 0.0, by_pair.take(policy, mode="clip"))
