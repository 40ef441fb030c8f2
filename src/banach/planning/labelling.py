"""From a solver's result to the user's solution, in their own names and sign."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from banach.errors import NotConverged
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.coerce import MappedRules
from banach.models.policies.partial import unspecified_within
from banach.models.policies.stage_rules import StageRules
from banach.planning.bounds.intervals import Bounds
from banach.planning.lookahead import GainLookahead, Lookahead
from banach.planning.request import Request
from banach.planning.result import OVERFLOW, ROUNDING, TOO_FINE, Outcome, Result
from banach.planning.solution import Loop, Solution


def label(request: Request, result: Result, optimum: Callable[[], Solution] | None) -> Solution:
    """It takes over the result's bounds: for a large model, a copy would be the peak of memory."""
    model, objective, policy = request.model, request.objective, _policy(request, result)
    values, lower, upper, *_ = result.bounds
    if model.minimize:
        values, lower, upper = (np.subtract(0.0, x, out=x) for x in (values, upper, lower))
    if policy.unspecified is not None:
        for array in (values, lower, upper):
            array[policy.unspecified] = np.nan
    shown = Bounds(values, lower, upper)
    if result.relative is None:
        after = result.after
        if after is not None and objective.horizon and policy.unspecified is not None:
            after = after.without(unspecified_within(policy, objective.horizon - 1))
        lookahead = Lookahead(model, objective, shown, after)
    else:
        assert not isinstance(policy, StagedPolicy)
        lookahead = GainLookahead(policy, objective, shown, result)
    loops = tuple(Loop(model.sign * worth, request.name_steps(x)) for worth, x in result.loops)
    facts = result.outcome == Outcome.CONVERGED, result.method, request.policy is not None
    parts = model, objective, values, lower, upper, policy, *facts, lookahead
    return Solution(*parts, _loops=loops, _loss=optimum)


def _policy(request: Request, result: Result) -> Rule | StagedPolicy:
    model, given = request.model, request.policy
    if given is not None:
        return given
    if isinstance(rules := result.policy, StageRules):
        return StagedPolicy(
            model, MappedRules(rules, partial(result.decode, model)), rules.same_from
        )
    return result.decode(model, rules)


def refusal(request: Request, result: Result, solution: Solution) -> NotConverged:
    """For a solver that stalled."""
    accuracy, widest = request.accuracy, result.bounds.widest
    bounds = Bounds(solution.values, solution.lower, solution.upper)
    bounds = bounds.without(solution.policy.unspecified, 0.0)
    with np.errstate(all="ignore"):
        worst = accuracy.worst(bounds)[1]
        radius = bounds.part(slice(worst, worst + 1)).radius()[0]
    cause = result.obstacle or (TOO_FINE if accuracy.unreachable(bounds) else ROUNDING)
    sentences = [
        f"The values cannot be certified to {accuracy.in_words()}: {cause}.",
        f"State {request.model.states[worst]!r} has {bounds.values[worst]:.9g} ± {radius:.1e}.",
    ]
    if math.isfinite(widest):
        sentences.append(f"A tolerance of {2 * widest:.1e} can be met.")
    if cause == OVERFLOW:
        sentences.append("Rescale the rewards.")
    elif cause not in (TOO_FINE, ROUNDING):  # only sweeps have other obstacles
        whole = "the model" if request.model.holds_rows else "model.store()"
        how = "in one process on the CPU" if request.elsewhere else 'with method="auto"'
        sentences.append(f"With memory enough to search its rows, solve {whole} {how}, which can.")
    return NotConverged(" ".join(sentences), solution)
