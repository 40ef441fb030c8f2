"""A model at one discount, with the exact answers that the algorithms are held against."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from banach.analysis import chains
from banach.analysis.information import empowerment
from banach.errors import NotConverged
from banach.kernels.arrays import Floats, Mask
from banach.lab.scene import MOST_LOOKAHEAD
from banach.learn import exact
from banach.models.arguments import stationary_policy
from banach.models.mdp import MDP
from banach.models.objectives import Discounted
from banach.models.policies import Rule, StochasticPolicy
from banach.planning import textbook
from banach.planning.api import evaluate, solve
from banach.planning.solution import Solution

_TRUTH = 1e-10  # of the largest value: far below the least error that a chart shows
_BITS = 0.004  # under half of the last digit that the page shows
_MOST_OUTCOMES = 3_000_000


class Truth(NamedTuple):
    """In the model's own sign."""

    values: Floats
    q: Floats
    counted: Mask
    """The states in which a decision can come up."""

    def error(self, values: Floats) -> float:
        """As in a learner's history: the root mean square over the counted states."""
        errors = (values - self.values)[self.counted]
        return float(np.sqrt(errors @ errors / max(len(errors), 1)))


class SolvedMDP:
    def __init__(self, model: MDP, discount: float) -> None:
        self.model, self.objective = model, Discounted(discount)
        self.owners = model.dynamics.pair_states()
        self.truth = cache(self._truth)
        self.empowerment = cache(self._empowerment)

    @cached_property
    def _solution(self) -> Solution:
        return _sharp(partial(solve, self.model, self.objective))

    def policy(self, name: str) -> Rule:
        """The "optimal" one, or the "random" one that takes every allowed action alike."""
        if name == "optimal":
            return stationary_policy(self.model, self._solution.policy)
        choices = np.diff(self.model.dynamics.first_pair)
        return StochasticPolicy(self.model, 1 / choices[self.owners])

    def _truth(self, name: str | None) -> Truth:
        """Of the named policy, or else the optimum."""
        policy = None if name is None else self.policy(name)
        if name == "random":
            values = _sharp(partial(evaluate, self.model, policy, self.objective)).values
        else:
            values = self._solution.values
        counted = exact.reachable(self.model, policy, self.objective)[0]
        return Truth(values, self.look_ahead(values), counted)

    def look_ahead(self, values: Floats) -> Floats:
        """Q for each pair."""
        return textbook.action_values(self.model, values, self.objective).by_pair

    def values_of(self, policy: Rule) -> Floats:
        values: Floats = exact.policy_values(self.model, policy, self.objective)[0]
        return self.model.sign * values + 0.0

    def at_start(self, values: Floats) -> float:
        return float(exact.start_value(self.model, values))

    def loss(self, policy: Rule) -> float:
        """How far a policy falls short of the optimum, at the start: 0 for an optimal one."""
        best = self.truth(None).values
        own = textbook.linear_evaluation(self.model, policy, self.objective)
        shortfall = self.model.sign * self.at_start(best - own)
        return shortfall if shortfall > 2 * _TRUTH * np.abs(best).max() else 0.0

    def occupancy(self, policy: Rule) -> Floats:
        return np.asarray(chains.occupancy(chains.under(self.model, policy), self.objective))

    def _empowerment(self, steps: int) -> Floats:
        steps = min(steps, self.most_lookahead)
        return np.asarray(empowerment(self.model, steps, tolerance=_BITS))

    @cached_property
    def most_lookahead(self) -> int:
        """The most steps of empowerment that can be worked out while someone waits."""
        first_pair, rows, *_ = self.model.dynamics
        states = len(self.model.states)
        actions, successors = int(np.diff(first_pair).max()), int(np.diff(rows.starts).max())
        affordable = [
            steps
            for steps in range(1, MOST_LOOKAHEAD + 1)
            if states * actions**steps * min(states, successors**steps) <= _MOST_OUTCOMES
        ]
        return max(affordable, default=1)


def _sharp(find: Callable[..., Solution]) -> Solution:
    """To ten digits of the largest value, or as many as can be proven."""
    try:
        rough = find()
        size = float(np.abs(rough.values).max())
        return find(tolerance=_TRUTH * size) if _TRUTH * size else rough
    except NotConverged as failure:
        best: Solution = failure.solution
        return best
