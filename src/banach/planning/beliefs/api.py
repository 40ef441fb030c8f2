"""`solve` and `evaluate` for a POMDP."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from banach.errors import ModelError, NotConverged
from banach.kernels.bounds.rounding import UNIT
from banach.kernels.runtime.clock import working_clock
from banach.models.objectives import (
    Average,
    Discounted,
    FiniteHorizon,
    Objective,
    Total,
    require_objective,
)
from banach.models.pomdp.alpha import AlphaPolicy
from banach.models.pomdp.controller import as_controller
from banach.models.pomdp.model import POMDP
from banach.planning.beliefs.policies import alpha_policy
from banach.planning.beliefs.problem import lay_out
from banach.planning.beliefs.product import product
from banach.planning.beliefs.search import Search
from banach.planning.beliefs.solution import BeliefSolution
from banach.planning.bounds.accuracy import FLOOR, SIX_DIGITS, Accuracy
from banach.planning.budget import Budget, Progress
from banach.planning.solution import Interval

TIME_LIMIT = 10.0
"""Seconds, where none are given."""
MAX_BYTES = 4 << 30
_TINY = 1e-70

Listener = Callable[[Progress], None] | None


def check_options(method: str, **others: object) -> None:
    if method != "auto":
        raise ModelError(
            f'There is no method {method!r} for a POMDP, only "auto". '
            "Simpler bounds and policies are in banach.baselines."
        )
    for name, value in others.items():
        if value is not None:
            raise ModelError(f"`{name}` is for MDPs. Leave it out for a POMDP.")


def plannable(objective: Any) -> Discounted | FiniteHorizon:
    if isinstance(objective, Total | Average):
        raise ModelError(
            f"A POMDP cannot be solved under {type(objective).__name__}: no method can bound that "
            "in general. Use a discount below 1, or a finite horizon."
        )
    kinds: tuple[type[Discounted | FiniteHorizon], ...] = Discounted, FiniteHorizon
    return require_objective(objective, *kinds)


def solve(
    model: POMDP,
    objective: Objective,
    accuracy: Accuracy,
    time_limit: float | None,
    progress: Listener,
) -> BeliefSolution:
    """Search until half the gap at the start meets the accuracy, or the time is up."""
    with working_clock() as clock:
        limit, budget = time_limit or TIME_LIMIT, Budget(None, progress)
        return _solve(model, plannable(objective), accuracy, limit, budget, clock)


def _solve(
    model: POMDP,
    objective: Discounted | FiniteHorizon,
    accuracy: Accuracy,
    limit: float,
    budget: Budget,
    clock: Callable[[], float],
) -> BeliefSolution:
    search = Search(lay_out(model, objective), model.start)
    search.rehearse()
    trace, fault, reported = [], "", -math.inf
    for _ in search.rounds():
        least, most, seconds = search.least, search.upper.bound, clock()
        trace.append((seconds, least, most))
        search.aim = 2 * _allowed(search, accuracy)
        if (converged := most - least <= search.aim) or seconds >= limit:
            break
        if fault := _obstacle(search):
            break
        if seconds >= reported + 0.05:
            reported = seconds
            budget.report(seconds / limit, most - least)
            budget.report_gap(most - least, search.aim)

    closed = search.tidy(lambda: clock() < limit) if converged else None
    history = np.array([*trace[:-1], (seconds, search.least, most)])
    history[:, 1] = np.minimum.accumulate(history[::-1, 1])[::-1]  # tidying may give up a little
    if model.minimize:
        history[:, 1:] = 0.0 - history[:, :0:-1]
    lower, upper = history[-1, 1:].tolist()
    middle = (lower + upper) / 2 * (abs(lower + upper) > _TINY or lower * upper > 0) + 0.0
    policy = alpha_policy(model, search, closed)
    count = len(search.upper.q) - search.upper.root
    method = f"heuristic search over {count:,} belief{'s' * (count > 1)}, for {seconds:.2g} s"
    solution = BeliefSolution(
        *(model, objective, Interval(middle, lower, upper), policy, converged, method),
        trace=history,
        _loss=partial(float, (upper - lower) * (1 + 4 * UNIT)),
    )
    if fault:
        raise NotConverged(
            f"The gap at the start cannot be closed to {search.aim:.1e}: {fault}. "
            f"A tolerance of {0.55 * (upper - lower):.1e} can be met.",
            solution,
        )
    return solution


def _allowed(search: Search, accuracy: Accuracy) -> float:
    if accuracy.tolerance is not None:
        return accuracy.tolerance
    least, most = search.least, search.upper.bound
    size = min(abs(least), abs(most)) if least * most > 0 else 0.0
    near_zero = min(max(FLOOR, search.rounding), 1e-8) * search.scale + _TINY
    return max(SIX_DIGITS * size, near_zero)


def _obstacle(search: Search) -> str:
    if search.upper.bytes + search.lower.bytes > MAX_BYTES:
        return f"the search has filled its {MAX_BYTES >> 30} GB"
    if search.stalled and search.upper.bound - search.least <= search.rounding * search.scale:
        return "rounding in float64 builds up over too many steps"
    return ""


def evaluate(
    model: POMDP,
    policy: Any,
    objective: Objective,
    accuracy: Accuracy,
    time_limit: float | None,
    progress: Listener,
) -> BeliefSolution:
    """A controller and the hidden state make a Markov chain, which is priced as any other."""
    from banach.planning.api import solve as solve_chain

    began, planned = time.perf_counter(), isinstance(policy, AlphaPolicy)
    if planned and policy.links is None:
        raise ModelError(
            "This policy acts on the belief and has no finite graph, so it cannot be priced "
            "exactly. Estimate its value with banach.simulate."
        )
    if planned and policy.horizon not in (None, getattr(objective, "horizon", None)):
        raise ModelError(
            f"This policy is a plan for a horizon of {policy.horizon:,}, so it can be priced only "
            "under that horizon."
        )
    controller = as_controller(model, policy.graph if planned else policy)
    if model.mdp.ended[model.start > 0].all():
        raise ModelError("The model starts in a terminal state, so the policy never acts.")
    chain, goal = product(controller, objective)
    method = f"the chain of {len(chain.states):,} pairs of a node and a state"
    method += ", under the policy's graph" * planned

    def labelled(priced: Any) -> BeliefSolution:
        start = priced.start
        return BeliefSolution(
            *(model, objective, start, controller, priced.converged, method),
            trace=np.array([[time.perf_counter() - began, start.lower, start.upper]]),
            _loss=partial(_loss, model, objective, start, accuracy, time_limit),
        )

    try:
        return labelled(solve_chain(chain, goal, accuracy.tolerance, time_limit, progress=progress))
    except NotConverged as failure:
        raise NotConverged(str(failure), labelled(failure.solution)) from None


def _loss(
    model: POMDP, objective: Objective, own: Interval, accuracy: Accuracy, time_limit: float | None
) -> float:
    if isinstance(objective, Total | Average):
        return math.inf
    try:
        best = solve(model, objective, accuracy, time_limit, None).start
    except NotConverged as failure:
        best = failure.solution.start
    shortfall = own.upper - best.lower if model.minimize else best.upper - own.lower
    return max(shortfall, 0.0) * (1 + 4 * UNIT)
