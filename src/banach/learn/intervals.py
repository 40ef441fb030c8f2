"""How good a policy really is, given that its model came from a finite log."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.learn.replicas import BootstrapModels, OutcomeCounts
from banach.models.logged import LoggedMDP
from banach.models.mdp import MDP
from banach.models.numbers import as_count
from banach.models.objectives import Discounted, Objective, require_objective
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.coerce import as_policy
from banach.planning.api import solve

_TAIL = 10  # resamples beyond each end of the interval, by default
_MOST_RESAMPLES = 100_000
_NEARLY_TOTAL = Discounted(0.9999)


@dataclass(frozen=True)
class PolicyEstimate:
    """A policy's value at the start, with its sampling error. In the model's own sign."""

    policy: Rule | StagedPolicy
    value: float
    lower: float
    upper: float
    confidence: float
    chosen_on: int
    """The logged steps that chose the policy: none if it was given."""
    scored_on: int
    """The other steps, which alone give the value and the interval."""


def confidence_interval(
    model: LoggedMDP,
    objective: Objective,
    policy: Any = None,
    *,
    confidence: float = 0.95,
    resamples: int | None = None,
    seed: int | None = 0,
) -> PolicyEstimate:
    """Choose a policy on half of each pair's steps, and score it on the other half.

    A policy that was chosen without this log can be given, and is scored on all of it. The
    interval is approximate. It assumes a Markov log, and no reward beyond those logged.
    """
    if not isinstance(model, LoggedMDP):
        raise ModelError("A confidence interval needs counts: build the model with `from_logs`.")
    if not isinstance(confidence, Real) or not 0.5 <= confidence <= 0.999:
        raise ModelError(f"The confidence must be from 0.5 to 0.999, not {confidence!r}.")
    objective, tail = require_objective(objective), (1 - confidence) / 2
    fewest = math.ceil(round(1 / tail, 6))
    resamples = max(400, _TAIL * fewest) if resamples is None else resamples
    if not isinstance(resamples, Integral) or not fewest <= resamples <= _MOST_RESAMPLES:
        raise ModelError(f"resamples must be from {fewest} to {_MOST_RESAMPLES:,}: {resamples!r}.")
    rng = np.random.default_rng(None if seed is None else as_count(seed, "seed"))
    scoring = tally = OutcomeCounts.of(model)
    if policy is None:
        choosing, scoring = _halves(tally, rng)
        policy = _choose(choosing.model(), objective)
    policy = as_policy(model, policy)

    rank = int(round(tail * (resamples + 1), 6)) - 1

    def end(side: float) -> tuple[float, float]:
        """The value under the frequencies, and the limit on the low (-1) or the high side."""
        value = side * math.inf
        try:
            replicas = BootstrapModels(scoring, policy, objective, side)
            value = replicas.value
            return value, -side * np.sort(-side * replicas.draw(resamples, rng))[rank]
        except ModelError:
            if not objective.until_end:
                raise
            return value, side * math.inf  # these steps leave the total undefined

    (value, worst), (_, best) = end(-1.0), end(1.0)
    lower, upper = sorted(model.sign * end + 0.0 for end in (min(worst, value), max(best, value)))
    scored = int(scoring.seen.sum())
    numbers = map(float, (model.sign * value + 0.0, lower, upper, confidence))
    return PolicyEstimate(policy, *numbers, model.steps - scored, scored)


def _choose(half: MDP, objective: Objective) -> Rule | StagedPolicy:
    try:
        return solve(half, objective).policy
    except ModelError:
        if not objective.until_end:
            raise
        # Half a log may miss the way out of a loop. The interval holds however the policy is found.
        return solve(half, _NEARLY_TOTAL).policy


def _halves(tally: OutcomeCounts, rng: np.random.Generator) -> tuple[OutcomeCounts, OutcomeCounts]:
    """Deal each pair's steps at random into two hands. An odd one goes to the first."""
    seen, totals = tally.seen, tally.totals()
    outcomes = np.repeat(np.arange(len(seen)), seen)
    pairs = np.repeat(np.arange(len(totals)), totals)
    shuffled = outcomes[np.argsort(pairs << 32 | rng.integers(1 << 32, size=len(pairs)))]
    turn = np.arange(len(pairs)) - np.repeat(np.cumsum(totals) - totals, totals)
    second: NDArray[np.int64] = np.bincount(shuffled[turn % 2 == 1], minlength=len(seen))
    return replace(tally, seen=seen - second), replace(tally, seen=second)
