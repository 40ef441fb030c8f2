"""`solve` and `evaluate` for a POMDP."""

import math
import time
from functools import partial
from typing import Any

import numpy as np

from banach.errors import Interrupted, ModelError, NotConverged
from banach.kernels.bounds.rounding import UNIT
from banach.kernels.runtime.jit import working_clock
from banach.models.objectives import Discounted, FiniteHorizon, Objective, require_objective
from banach.models.pomdp.alpha import AlphaPolicy
from banach.models.pomdp.controller import as_controller
from banach.models.pomdp.model import POMDP
from banach.planning.arguments import with_fixed_final_values
from banach.planning.beliefs.finishing import finish
from banach.planning.beliefs.policies import alpha_policy
from banach.planning.beliefs.problem import lay_out
from banach.planning.beliefs.product import product
from banach.planning.beliefs.search import BeliefSearch
from banach.planning.beliefs.solution import NOUGHT, BeliefSolution
from banach.planning.bounds.accuracy import FLOOR, SIX_DIGITS, Accuracy
from banach.planning.budget import Budget, Listener
from banach.planning.solution import Interval

TIME_LIMIT = 10.0
"""Seconds, where none are given."""
MAX_BYTES = 4 << 30
_REPORT_EVERY = 0.05
_COARSEST_ZERO = 1e-8
"""A value near 0 is found to at least this share of the values in play."""


def check_options(method: str, **others: object) -> None:
    if method != "auto":
        raise ModelError(
            f'There is no method {method!r} for a POMDP, only "auto". '
            "Simpler bounds and policies are in banach.baselines."
        )
    for name, value in others.items():
        if value is not None:
            raise ModelError(f"`{name}` is for MDPs. Leave it out for a POMDP.")


def plannable(objective: Any) -> Objective:
    if require_objective(objective).undiscounted:
        raise ModelError(
            f"A POMDP cannot be solved under {type(objective).__name__}: no method can bound that "
            "in general. Use a discount below 1, or a finite horizon."
        )
    kinds: tuple[type[Objective], ...] = Discounted, FiniteHorizon
    return require_objective(objective, *kinds)


def solve(
    model: POMDP,
    objective: Objective,
    accuracy: Accuracy,
    time_limit: float | None,
    progress: Listener | None,
) -> BeliefSolution:
    """Search until half the gap at the start meets the accuracy, or the time is up."""
    objective = with_fixed_final_values(model.mdp, plannable(objective))
    limit, budget = time_limit or TIME_LIMIT, Budget(None, progress)
    with working_clock() as clock:

        def going_on() -> bool:
            return clock() < limit and not budget.spent()

        search = BeliefSearch(lay_out(model, objective), model.start)
        search.compile()
        trace, fault, reported = [], "", -math.inf
        for _ in search.rounds():
            least, most, seconds = search.least, search.upper.bound, clock()
            trace.append((seconds, least, most))
            search.aim = 2 * _allowed(search, accuracy)
            if (converged := most - least <= search.aim) or not going_on():
                break
            if fault := _obstacle(search):
                break
            if seconds >= reported + _REPORT_EVERY:
                reported = seconds
                budget.report(seconds / limit, most - least)
                if not budget.spent():  # the listener may have asked to stop
                    budget.report_gap(most - least, search.aim)
        plans = finish(search, going_on)

    history = np.array([*trace[:-1], (seconds, search.least, most)])
    history[:, 1] = np.minimum.accumulate(history[::-1, 1])[::-1]  # shrinking may give up a little
    if model.minimize:
        history[:, 1:] = 0.0 - history[:, :0:-1]
    lower, upper = history[-1, 1:].tolist()
    middle = 0.0 if lower <= 0 <= upper and abs(lower + upper) <= NOUGHT else (lower + upper) / 2
    policy = alpha_policy(model, search, plans)
    count = len(search.upper.q) - search.upper.root
    beliefs = "1 belief" if count == 1 else f"{count:,} beliefs"
    method = f"heuristic search over {beliefs}, for {seconds:.2g} s"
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


def _allowed(search: BeliefSearch, accuracy: Accuracy) -> float:
    if accuracy.tolerance is not None:
        return accuracy.tolerance
    least, most = search.least, search.upper.bound
    size = min(abs(least), abs(most)) if least * most > 0 else 0.0
    near_zero = min(max(FLOOR, search.rounding), _COARSEST_ZERO) * search.scale + NOUGHT
    return max(SIX_DIGITS * size, near_zero)


def _obstacle(search: BeliefSearch) -> str:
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
    progress: Listener | None,
) -> BeliefSolution:
    """A controller and the hidden state make a Markov chain, which is priced as any other."""
    from banach.planning.api import solve as solve_chain

    began, planned = time.perf_counter(), isinstance(policy, AlphaPolicy)
    objective = with_fixed_final_values(model.mdp, objective)
    if (horizon := getattr(policy, "horizon", None)) not in (None, objective.horizon):
        raise ModelError(
            f"This policy is a plan for a horizon of {horizon:,}, so it can be priced only "
            "under that horizon."
        )
    controller = as_controller(model, policy.graph if planned else policy)
    if model.mdp.ended[model.start > 0].all():
        raise ModelError("The model starts in a terminal state, so the policy never acts.")
    chain, states = product(controller, objective.horizon)
    goal = objective
    if objective.horizon is not None and objective.final_values is not None:
        final = np.asarray(objective.final_values)[states]
        goal = FiniteHorizon(objective.horizon, objective.discount, final)
    method = f"the chain of {len(chain.states):,} pairs of a node and a state"
    method += ", under the policy's graph" if planned else ""

    def labelled(priced: Any) -> BeliefSolution:
        start = priced.start
        return BeliefSolution(
            *(model, objective, start, controller, priced.converged, method),
            trace=np.array([[time.perf_counter() - began, start.lower, start.upper]]),
            _loss=partial(_loss, model, objective, start, accuracy, time_limit),
        )

    try:
        return labelled(solve_chain(chain, goal, accuracy.tolerance, time_limit, progress=progress))
    except (NotConverged, Interrupted) as stop:
        stop.solution = stop.solution and labelled(stop.solution)
        raise


def _loss(
    model: POMDP, objective: Objective, own: Interval, accuracy: Accuracy, time_limit: float | None
) -> float:
    if objective.undiscounted:
        return math.inf
    try:
        best = solve(model, objective, accuracy, time_limit, None).start
    except NotConverged as failure:
        best = failure.solution.start
    shortfall = own.upper - best.lower if model.minimize else best.upper - own.lower
    return max(shortfall, 0.0) * (1 + 4 * UNIT)
