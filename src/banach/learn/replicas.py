"""Other models that could have produced a log, and a policy's value in each.

This is the Bayesian bootstrap (Rubin, 1981), pair by pair, widened for what a log cannot show.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.distributions import entries_of, offsets
from banach.models.labels import Labels
from banach.models.logged import LoggedMDP
from banach.models.mdp import MDP
from banach.models.objectives import FiniteHorizon, Objective
from banach.models.policies import Policy, Rule, StagedPolicy, StochasticPolicy
from banach.models.policies.coerce import converted
from banach.planning.api import evaluate
from banach.planning.arguments import final_values
from banach.planning.solution import Solution

_BATCH = 1 << 20  # outcomes evaluated at once
_FLOW_STEPS = 300
_LEAST_SHARE = 1e-3  # of its own frequency, so that no logged outcome becomes impossible


@dataclass(frozen=True)
class OutcomeCounts:
    """How often each outcome of a logged model was seen, in all of the log or a part."""

    source: LoggedMDP
    rows: Rows
    payoffs: Floats
    """Of each outcome, in the user's sign."""
    seen: NDArray[np.int64]

    @classmethod
    def of(cls, model: LoggedMDP) -> "OutcomeCounts":
        rows, payoffs = model.outcome_rows, model.outcome_rewards()
        lengths = np.diff(rows.starts)
        seen = np.rint(rows.weights * np.repeat(model.counts, lengths)).astype(np.int64)
        return cls(model, rows, payoffs, seen)

    def totals(self) -> NDArray[np.int64]:
        """The steps of each pair."""
        return np.add.reduceat(self.seen, self.rows.starts[:-1])

    def model(self) -> MDP:
        """The frequencies as a model. A pair logged once cannot be scored, so is a last resort."""
        source, (starts, columns, weights) = self.source, self.rows
        totals, owners = np.repeat(self.totals(), np.diff(starts)), source.pair_states()
        weights = np.where(totals > 0, self.seen / np.maximum(totals, 1), weights)
        repeated = source.counts > 1
        draft = Draft(
            *(source.states, source.actions, owners, source.pair_actions),
            *(Rows(starts, columns.copy(), weights), self.payoffs.copy(), True),
            unavailable=~repeated & (np.bincount(owners, repeated) > 0)[owners],
        )
        ended = source.ended
        return assemble(draft, start=source.start, minimize=source.minimize, terminal=ended)


class BootstrapModels:
    """Copies of the pairs that a policy uses, for an interval's low `side` (-1) or its high (1).

    Each pair has one outcome more than was logged, the best or the worst imaginable:

    - a pair without data takes it surely, into a last state that pays the extreme reward for ever;
    - a pair with one step, and the pair where a step counts most, get one imagined step to the
      extreme state. This is what lifts Clopper and Pearson's limit above a count of zero.

    Values here are to be maximised.
    """

    def __init__(
        self, tally: OutcomeCounts, policy: Rule | StagedPolicy, objective: Objective, side: float
    ) -> None:
        self._source, self._policy, self._objective = tally.source, policy, objective
        self._side = side
        source, sink = tally.source, len(tally.source.states)
        if isinstance(policy, StagedPolicy):
            self._used = np.arange(tally.rows.height, dtype=np.uint32)
        else:
            self._used = np.flatnonzero(policy.pair_probabilities()).astype(np.uint32)
        entries = entries_of(tally.rows.starts, self._used)
        lengths = np.append(np.diff(tally.rows.starts)[self._used], 0)
        payoffs = source.sign * tally.payoffs
        extreme = side * (side * payoffs[OutcomeCounts.of(source).seen > 0]).max()

        def extended(values: NDArray[Any], extra: float) -> NDArray[Any]:
            return np.insert(values[entries], np.cumsum(lengths, dtype=np.int64), extra)

        self._starts = offsets(lengths + 1)
        self._extras = self._starts[1:] - 1
        self._columns = extended(tally.rows.columns, sink)
        self._payoffs = extended(payoffs, extreme)
        self._seen = extended(tally.seen, 0).astype(np.float64)
        self._totals = np.append(tally.totals()[self._used], 0)
        self._owners = np.append(source.pair_states()[self._used], np.uint32(sink))
        unknown = self._extras[self._totals == 0]
        self._seen[unknown] = 1
        self._payoffs[unknown] = side * max(side * extreme, 0)  # ending may be beyond it

        model = self._stacked(self._seen[None, :])
        solution = self._evaluate(model)
        self.value = float(self._at_start(solution.values)[0])
        """The value under the frequencies as they are."""
        self._imagined = self._imagine(model, solution)

    def _imagine(self, model: MDP, solution: Solution) -> Indices:
        """Aim the extra outcomes at the extreme state, and choose the ones that get a step."""
        worth = self._side * solution.lookahead.baseline[:-1]
        worth = np.where(np.isfinite(worth), worth, -np.inf)
        target, known = int(worth.argmax()), self._totals > 0
        self._columns[self._extras[known]] = target
        gap = np.subtract(worth[target], worth, np.zeros_like(worth), where=np.isfinite(worth))
        gap = np.append(gap, 0)[self._owners] + np.ptp(self._payoffs)
        influence = self._visits(model, solution.policy) * gap / (self._totals + 1)
        chosen: Mask = self._totals == 1
        chosen[np.where(self._totals > 1, influence, -1).argmax()] = True
        return self._extras[chosen & known]

    def _visits(self, model: MDP, policy: Rule | StagedPolicy) -> Floats:
        """Roughly how often each pair is used. It only has to rank them."""
        objective, backward = self._objective, model.transitions.T
        steps = objective.horizon or _FLOW_STEPS
        here, visits = model.start, np.zeros(len(self._owners))
        for steps_left in range(steps, max(0, steps - _FLOW_STEPS), -1):
            rule = policy.at(steps_left) if isinstance(policy, StagedPolicy) else policy
            flow = here[self._owners] * rule.pair_probabilities()
            visits += flow
            here = objective.discount * np.asarray(backward @ flow)
            if here.sum() < 1e-3:
                break
        return visits

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """The value in `count` replicas, each moved outward by the solver's own error bound."""
        # Scaled so that a replica varies as much as the unbiased estimate says that the mean does.
        totals = np.repeat(np.maximum(self._totals, 1), np.diff(self._starts))
        shapes = self._seen * np.where(totals > 1, np.maximum(totals - 2, 0.25) / totals, 1)
        floors = _LEAST_SHARE * shapes
        at_once, values = max(1, _BATCH // len(shapes)), []
        for done in range(0, count, at_once):
            size = min(at_once, count - done)
            weights = np.maximum(rng.standard_gamma(shapes, (size, len(shapes))), floors)
            sums = np.add.reduceat(weights, self._starts[:-1], axis=1)
            rows = np.searchsorted(self._extras, self._imagined)
            steps = rng.standard_gamma(self._totals[rows], (size, len(rows)))
            odds = rng.standard_exponential((size, len(rows))) / steps
            weights[:, self._imagined] = sums[:, rows] * np.minimum(odds, 1 / _LEAST_SHARE)
            solution = self._evaluate(self._stacked(weights))
            values.append(self._at_start(solution.upper if self._side > 0 else solution.lower))
        return np.concatenate(values)

    def _stacked(self, weights: Floats) -> MDP:
        """One model with a separate copy of the states for each row of raw weights."""
        copies, width, lengths = len(weights), len(self._source.states) + 1, np.diff(self._starts)
        sums = np.add.reduceat(weights, self._starts[:-1], axis=1)
        shifts = np.arange(copies, dtype=np.uint32)[:, None] * np.uint32(width)
        rows = Rows(
            offsets(np.tile(lengths, copies)),
            (shifts + self._columns).ravel(),
            (weights / np.repeat(sums, lengths, axis=1)).ravel(),
        )
        draft = Draft(
            Labels(range(copies * width), "state"),
            Labels(range(len(lengths)), "action"),
            (shifts + self._owners).ravel(),
            np.tile(np.arange(len(lengths), dtype=np.uint32), copies),
            rows,
            np.tile(self._payoffs, copies),
            by_outcome=True,
        )
        ended = np.tile(np.append(self._source.ended, False), copies)
        start = np.tile(np.append(self._source.start, 0), copies) / copies
        return assemble(draft, start=start, terminal=ended)

    def _evaluate(self, model: MDP) -> Solution:
        source, policy, objective = self._source, self._policy, self._objective
        copies = len(model.states) // (len(source.states) + 1)

        def stacked(rule: Rule) -> Rule:
            chances = np.tile(np.append(rule.pair_probabilities()[self._used], 1), copies)
            if isinstance(rule, StochasticPolicy):
                return StochasticPolicy(model, chances)
            pairs = np.full(len(model.states), NONE, np.uint32)
            pairs[~model.ended] = np.flatnonzero(chances)
            return Policy(model, pairs)

        if objective.horizon and objective.final_values is not None:
            final = final_values(source, objective)
            final = np.append(final, self._side * (self._side * final).max(initial=0))
            objective = FiniteHorizon(objective.horizon, objective.discount, np.tile(final, copies))
        if isinstance(policy, StagedPolicy):
            return evaluate(model, converted(model, policy, stacked), objective)
        return evaluate(model, stacked(policy), objective)

    def _at_start(self, values: Floats) -> Floats:
        start = self._source.start
        possible = np.flatnonzero(start)
        with np.errstate(invalid="ignore"):  # both infinities: then the value could be either
            means = (values.reshape(-1, len(start) + 1)[:, possible] * start[possible]).sum(axis=1)
        return np.where(np.isnan(means), self._side * np.inf, means)
