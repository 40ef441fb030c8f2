"""From a search's plans to the user's policy."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from banach.kernels.arrays import Integers
from banach.models.pomdp.alpha import AlphaPolicy, Bundle, Links
from banach.models.pomdp.model import POMDP
from banach.planning.beliefs.closing import closed_links
from banach.planning.beliefs.plans import runs
from banach.planning.beliefs.search import BeliefSearch


def alpha_policy(model: POMDP, search: BeliefSearch, seeds: Integers) -> AlphaPolicy:
    """These plans, the start's, and all that they lead to."""
    problem, lower = search.problem, search.lower
    chosen = np.flatnonzero(lower.closure(np.append(seeds, search.plan)))
    chosen = chosen[np.argsort(lower.plans.table["block"][chosen], kind="stable")]
    table, numbers = lower.plans.table.take(chosen), np.zeros(len(lower.plans.table), np.int64)
    numbers[chosen] = np.arange(len(chosen))
    bundles, cuts = [], np.flatnonzero(np.diff(table["block"], prepend=-1, append=-1))
    for begin, end in pairwise(cuts.tolist()):
        block = table["block"][begin]
        states = problem.sets[problem.kinds[block]]
        windows = np.lib.stride_tricks.sliding_window_view(lower.plans.values, len(states))
        stage = 0 if problem.steps_left is None else int(problem.steps_left[block])
        values = windows[table["first"][begin:end]]
        bundles.append(Bundle(states, values, float(problem.least[block]), stage))
    degrees = lower.shapes(table)[1]
    keys = np.repeat(np.arange(len(table)), degrees) * len(model.observations)
    keys += problem.observations[lower.edges(table)]
    targets = numbers[lower.plans.links[runs(table["link"], degrees)]]
    links = Links(int(numbers[search.plan]), keys, targets)
    close = None if search.is_closed else partial(closed_links, problem)
    policy = AlphaPolicy(model, tuple(bundles), table["action"].copy(), problem.finished)
    # Begin where `act` does, as a reader of the .alpha and .pg files will.
    best = int(policy.best(model.start[None])[0][0])
    if np.isin(problem.sets[0], problem.sets[problem.kinds[table["block"][best]]]).all():
        links = links._replace(first=best)
    return replace(policy, plans=links, close=close)
