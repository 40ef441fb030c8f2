"""Close a policy's graph, so that it keeps acting well for ever.

A backup links a new plan to older ones, so the graph that a search leaves runs down to its first
and worst plans. A discount hardly sees that, but the long run sees nothing else. So the graph is
followed without a discount, and a link that leads to a poor plan for the belief that takes it is
turned to the best one. That only proposes a graph: it is kept if its value at the start is proven
to be no lower than before.
"""

from copy import copy
from itertools import chain

import numpy as np

from banach.kernels.arrays import Floats
from banach.kernels.beliefs.layout import records
from banach.kernels.beliefs.lower import PLAN, value_plans
from banach.models.objectives import Discounted
from banach.models.pomdp.alpha import AlphaPolicy, Links
from banach.planning.beliefs.plans import PlanSet, runs
from banach.planning.beliefs.problem import BlockPOMDP, lay_out

_POOR = np.geomspace(1e-3, 2, 12)
"""What a plan must lose to count as poor, as a share of the value. Each is tried in turn: the
smaller gives the smaller graph, which may remember too little to keep the value."""
_SWEEPS = (4, 16, 64, 256, 1024)
"""Of each stage. A belief that drifts in a loop shows only in the longer ones."""
_ROUNDS = 4
_RELUCTANCE = 3
"""A link that has turned needs this many times the gain to turn again, so that none dithers."""
_MOST_CANDIDATES = 2000
"""In a block: the newest plans."""
_FOLLOW_WORK, _RELINK_WORK = 20_000_000, 50_000_000
_PROOF_WORK, _MOST_WORK = 1_500_000_000, 5_000_000_000
_PROOF_ERROR, _PROOF_SWEEPS = 1e-11, 200
_LARGEST_DISCOUNT = 1 - 1e-9


def closed_links(problem: BlockPOMDP, policy: AlphaPolicy) -> Links:
    """The links of `policy.plans`, closed; or as they are, if no proof is found."""
    assert policy.plans is not None
    first, _, targets = policy.plans
    plans = _plan_set(policy, problem)
    start = policy.model.start[plans.problem.sets[plans.plans.table["block"][first]]]
    vector = plans.vector(first)
    bound, size, work = float(vector @ start), float(np.abs(vector) @ start), 0
    for share in _POOR:
        trial = plans.trial()
        work += _turn_links(trial, first, start, share * size)
        turned = trial.plans.links
        if np.array_equal(turned, targets):
            break
        renumbered, spent = trial.keep(trial.closure(np.array([first]))), 0
        cell = trial.plans.table["first"][renumbered[first]]
        oldest_first = np.arange(len(trial.plans.table))
        for piece in chain(trial.evaluate(oldest_first, _PROOF_ERROR * size, _PROOF_SWEEPS), [0]):
            if trial.proven[cell : cell + len(start)] @ start >= bound:
                return policy.plans._replace(targets=turned)
            if (spent := spent + piece) > _PROOF_WORK:
                break
        if (work := work + spent) > _MOST_WORK:
            break
    return policy.plans


def closed_saved_links(discount: float | None, policy: AlphaPolicy) -> Links:
    objective = Discounted(_implied_discount(policy) if discount is None else discount)
    return closed_links(lay_out(policy.model, objective), policy)


def _implied_discount(policy: AlphaPolicy) -> float:
    """The one at which the vectors are the backups along their links, for a file that omits it."""
    assert policy.plans is not None
    held, first = _plan_set(policy, lay_out(policy.model, Discounted(0))), policy.plans.first
    start = policy.model.start[held.problem.sets[held.plans.table["block"][first]]]
    worths = [held.vector(first) @ start]
    for discount in (0.0, 1.0):
        backed_up = copy(held)
        backed_up.plans = held.plans._replace(values=held.plans.values.copy())
        blocks = held.problem.blocks._replace(discount=discount)
        value_plans(blocks, backed_up.plans, np.array([first]), held.scratch.dense, 1)
        worths.append(backed_up.vector(first) @ start)
    value, now, undiscounted = worths
    implied = float((value - now) / (undiscounted - now)) if undiscounted != now else 0.0
    return implied if 0 < implied < _LARGEST_DISCOUNT else 0.0


def _plan_set(policy: AlphaPolicy, problem: BlockPOMDP) -> PlanSet:
    """The policy as the search held it."""
    assert policy.plans is not None
    blocks = {states.tobytes(): number for number, states in enumerate(problem.sets)}
    homes = [0, *(blocks[bundle.states.tobytes()] for bundle in policy.bundles[1:])]
    counts = np.array([len(bundle.values) for bundle in policy.bundles])
    table = records(
        PLAN, len(policy), block=np.repeat(homes, counts), action=policy.choices, born=1
    )
    values = np.concatenate([bundle.values.ravel() for bundle in policy.bundles])
    plans, newest = PlanSet(problem), np.minimum(counts, _MOST_CANDIDATES)
    plans.hold(table, values, policy.plans.targets.copy())
    plans.restock(runs(np.cumsum(counts) - newest, newest))
    return plans


def _turn_links(held: PlanSet, first: int, start: Floats, least_gain: float) -> int:
    """Returns the work done."""
    waiting, least_gains, work = held.no_beliefs(), np.full(len(held.plans.links), least_gain), 0
    for sweeps in _SWEEPS:
        for _ in range(_ROUNDS):
            met, cost = held.follow(waiting, first, start, sweeps, _FOLLOW_WORK)
            masses = held.masses(met)
            order = np.argsort(-masses, kind="stable")[: np.count_nonzero(masses)]
            turned, more = held.relink(met, order, least_gains, _RELINK_WORK)
            work += cost + more
            if not turned.any():
                break
            least_gains[turned] *= _RELUCTANCE
    return work
