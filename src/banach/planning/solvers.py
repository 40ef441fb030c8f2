"""The table of solvers. A request goes to the first that takes it, and on if that stalls."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.models.labels import suggestion
from banach.models.objectives import Average, Discounted, FiniteHorizon, Objective, Total
from banach.models.policies import StochasticPolicy
from banach.planning import textbook
from banach.planning.bellman.select import stored_operator, stores_rows
from banach.planning.footprint import can_search, require_room_to_search
from banach.planning.horizon import solve_horizon
from banach.planning.matrix_free import average, discounted, total
from banach.planning.request import NO_CHECKPOINT, Request, Task
from banach.planning.result import Outcome, Result
from banach.planning.sparse.discounted import solve_discounted
from banach.planning.sparse.undiscounted.average import solve_average
from banach.planning.sparse.undiscounted.total import solve_total

_PATIENCE = 300
"""Sweeps after which a solver that is waiting takes over."""

Run = Callable[[Request], Result]


class Solver(NamedTuple):
    objective: type[Objective]
    """A subclass does not count."""
    run: Run
    declines: Callable[[Request], str]
    """Why it will not take a request, if it will not."""
    methods: tuple[str, ...]
    """What `method=` may be."""
    tasks: tuple[Task, ...] = ("solve", "evaluate", "certify")


def _never(request: Request) -> str:
    return ""


def _sweeps_decline(request: Request) -> str:
    model, unasked = request.model, request.method == "auto" and not request.elsewhere
    if stores_rows(model, request.policy):
        return (
            "Sweeps of a computed model follow a policy with one sure action in each state. "
            'For one that gives probabilities, use method="auto".'
        )
    unasked = unasked and request.checkpoint is NO_CHECKPOINT and model.holds_rows
    return "A search is quicker." if unasked and can_search(model, request.objective) else ""


def _stored_decline(request: Request) -> str:
    if request.elsewhere:
        return f"The method {request.method!r} cannot run {request.elsewhere}. Leave it out."
    if request.method != "auto" and request.checkpoint is not NO_CHECKPOINT:
        return f"The method {request.method!r} keeps no checkpoint. Leave it out."
    return ""


def _search(solve: Callable[..., Result], propose: Callable[..., object] | None = None) -> Run:
    """A solver of stored rows. It begins with the values that a textbook method proposes."""

    def run(request: Request) -> Result:
        require_room_to_search(request.model, request.objective)
        operator = stored_operator(request.model, request.objective.discount, request.rule)
        if propose is None:
            return solve(request, operator)
        result = solve(request, operator, _proposals(propose, request))
        finish = f", finished by {result.method}" if result.searched else ""
        return result._replace(method=request.method.replace("_", " ") + finish)

    return run


def _proposals(method: Callable[..., Any], request: Request) -> Iterator[Floats]:
    policy: Any = request.policy
    left_open = False if policy is None or policy.unspecified is None else policy.unspecified
    if left_open is not False:  # the textbook's methods need an action in every state
        policy = StochasticPolicy(request.model, policy.pair_probabilities())
    given = request.model, policy, None if request.objective.per_step else request.objective
    found = method(*(argument for argument in given if argument is not None))
    for values in [found] if isinstance(found, np.ndarray) else (step.values for step in found):
        yield np.where(left_open, 0.0, request.model.sign * values)


def _induct_stored(request: Request) -> Result:
    require_room_to_search(request.model, request.objective)
    operator_for = partial(stored_operator, request.model, request.objective.discount)
    return solve_horizon(replace(request, checkpoint=NO_CHECKPOINT), operator_for)


def _textbook(
    objective: type[Objective], solve: Callable[..., Result], task: Task, *names: str
) -> Iterator[Solver]:
    for name in names:
        run = _search(solve, getattr(textbook, name))
        yield Solver(objective, run, _stored_decline, (name,), (task,))


_SWEEPS, _AUTO = ("auto", "sweeps"), ("auto",)
_ITERATED: tuple[Task, ...] = "solve", "evaluate"
_OPTIMISERS = "value_iteration", "q_value_iteration", "policy_iteration"

SOLVERS = (
    Solver(Discounted, discounted.certify_discounted, _never, _AUTO, ("certify",)),
    Solver(Discounted, discounted.solve_discounted, _sweeps_decline, _SWEEPS, _ITERATED),
    Solver(Discounted, _search(solve_discounted), _stored_decline, _AUTO, _ITERATED),
    *_textbook(Discounted, solve_discounted, "solve", *_OPTIMISERS),
    *_textbook(
        Discounted, solve_discounted, "evaluate", "iterative_evaluation", "linear_evaluation"
    ),
    Solver(FiniteHorizon, solve_horizon, _sweeps_decline, _SWEEPS),
    Solver(FiniteHorizon, _induct_stored, _stored_decline, ("auto", "backward_induction")),
    Solver(Total, total.solve_total, _sweeps_decline, _SWEEPS),
    Solver(Total, _search(solve_total), _stored_decline, _AUTO),
    Solver(Average, average.certify_average, _never, _AUTO, ("certify",)),
    Solver(Average, average.solve_average, _sweeps_decline, _SWEEPS, _ITERATED),
    Solver(Average, _search(solve_average), _stored_decline, _AUTO, _ITERATED),
    *_textbook(Average, solve_average, "solve", "relative_value_iteration"),
)


def run(request: Request) -> Result:
    first, *others = _takers(request)
    # Storing the rows is worth it as a second try only if they are cheap.
    waiting = others if others and can_search(request.model, request.objective) else []
    if waiting and request.checkpoint is NO_CHECKPOINT:
        request.patience = _PATIENCE
    with np.errstate(all="ignore"):  # the search may overflow; the certificates notice
        result = first.run(request)
        for solver in waiting:
            if result.outcome == Outcome.STALLED:
                result = solver.run(replace(request, patience=np.inf))
    return result


def _takers(request: Request) -> list[Solver]:
    kind: Any = type(request.objective)
    named = _named(kind, request.task, str(request.method))
    reasons = [solver.declines(request) for solver in named]
    if all(reasons):
        raise ModelError(" ".join(reasons))
    return [solver for solver, reason in zip(named, reasons, strict=True) if not reason]


@cache
def _named(kind: type[Objective], task: Task, method: str) -> list[Solver]:
    able = [solver for solver in SOLVERS if solver.objective is kind and task in solver.tasks]
    known = list(dict.fromkeys(name for solver in able for name in solver.methods))
    if method not in known:
        raise ModelError(
            f"There is no method {method!r} for {kind.__name__}."
            f"{suggestion(method, known)} Choose from {', '.join(known)}."
        )
    return [solver for solver in able if method in solver.methods]
