"""Models and checks for the tests of MPI and of the GPU, which run in processes of their own."""

import json
import os
import random
import sys
import traceback
from fractions import Fraction
from pathlib import Path

import numpy as np
import rational

import banach
from banach import Average, Discounted, FiniteHorizon, NotConverged, Total

OBJECTIVES = Discounted(0.9), FiniteHorizon(5), Total(), Average()
SEARCH_PATH = os.pathsep.join(map(str, [Path(__file__).parent, Path(banach.__file__).parents[1]]))
TOLLS = np.array([1.0, 1.5, 0.25])


def toll(place):
    return TOLLS[place % 3]


def road(length, cache=False):
    """Walk or run to place 0, each with a chance of slipping back. Only even places allow a run."""

    def step(place, pace, slip):
        return min(max(place - pace + slip, 0), length - 1), toll(place) * pace + 0.1

    def allowed(place, pace):
        return pace == 1 or place % 2 == 0

    slips = {0: 0.8, 2: 0.2}
    options = {"allowed": allowed, "terminal": 0, "minimize": True, "cache": cache}
    return banach.from_step(length, [1, 3], step, slips, **options)


def small(seed):
    """A table for `rational`, and its model."""
    rng = random.Random(seed)
    rewards = (lambda: -rng.uniform(0.1, 5)) if seed % 2 else (lambda: rng.uniform(-5, 2))
    table = rational.random_table(rng, rewards=rewards, most_states=5, most_outcomes=3)
    return table, rational.model_of(table, minimize=seed % 3 == 0)


def assert_exact(solution, table):
    def worth(policy):
        return rational.sums(
            rational.chain_of(table, policy), Fraction(solution.objective.discount)
        )

    truth = rational.best(map(worth, rational.policies(table)))
    rational.assert_holds(solution, truth, worth(solution.policy))


def swept(model, objective, **options):
    try:
        return banach.solve(model, objective, method="sweeps", **options)
    except NotConverged as failure:
        return failure.solution


def assert_identical(found, alone):
    for name in ("values", "lower", "upper", "bias", "converged", "method", "loss"):
        np.testing.assert_array_equal(getattr(found, name), getattr(alone, name), name)
    steps = range(1, getattr(found.policy, "horizon", 0) + 1)
    assert all(dict(found.policy.at(k)) == dict(alone.policy.at(k)) for k in steps)
    assert dict(found.policy) == dict(alone.policy)


def report(checks, path):
    """Run each check, and write what it raised, if anything."""
    outcomes = {}
    for check in checks:
        try:
            check()
            outcomes[check.__name__] = ""
        except BaseException:
            outcomes[check.__name__] = traceback.format_exc()
            print(outcomes[check.__name__], file=sys.stderr)
    Path(path).write_text(json.dumps(outcomes))
