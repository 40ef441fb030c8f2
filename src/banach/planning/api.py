"""`solve`, `evaluate` and `certify`: check the request, call a driver, put the labels back."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from banach.errors import Interrupted, ModelError
from banach.kernels.arrays import Floats
from banach.kernels.runtime.mpi import joined
from banach.models.arguments import require_model, stationary_policy
from banach.models.labels import suggestion
from banach.models.mdp import MDP
from banach.models.objectives import (
    Average,
    Discounted,
    FiniteHorizon,
    Objective,
    StateValues,
    Total,
    require_objective,
    stated_objective,
)
from banach.models.policies.coerce import as_policy, as_values
from banach.models.policies.induced import induced
from banach.models.policies.policy import Policy, StagedPolicy, StochasticPolicy
from banach.models.pomdp.model import POMDP
from banach.planning import textbook
from banach.planning.arguments import finite_values, positive
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.budget import Budget, Progress, deferring_interrupts
from banach.planning.footprint import require_room
from banach.planning.horizon import solve_horizon
from banach.planning.labelling import deliver, label, name_steps
from banach.planning.result import Outcome, Result
from banach.planning.solution import Solution
from banach.planning.sparse.discounted import certify_discounted, solve_discounted
from banach.planning.sparse.undiscounted.average import certify_average, solve_average
from banach.planning.sparse.undiscounted.faults import NoTotal
from banach.planning.sparse.undiscounted.total import solve_total
from banach.planning.stages import stages_of
from banach.planning.sweeps import api as sweeps

if TYPE_CHECKING:
    from banach.planning.beliefs.solution import BeliefSolution

Listener = Callable[[Progress], None]

_OBJECTIVES: tuple[type[Objective], ...] = (Discounted, FiniteHorizon, Total, Average)
_SOLVERS: dict[type[Objective], tuple[str, ...]] = {
    Discounted: ("value_iteration", "q_value_iteration", "policy_iteration"),
    FiniteHorizon: ("backward_induction",),
    Average: ("relative_value_iteration",),
}
_EVALUATORS: dict[type[Objective], tuple[str, ...]] = {
    Discounted: ("iterative_evaluation", "linear_evaluation"),
    FiniteHorizon: ("backward_induction",),
}


@overload
def solve(
    model: MDP,
    objective: Objective | None = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    method: str = "auto",
    *,
    progress: Listener | None = None,
    warm_start: Solution | StateValues | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: float | None = None,
    device: str = "cpu",
    comm: Any = None,
) -> Solution: ...
@overload
def solve(
    model: POMDP,
    objective: Objective | None = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    method: str = "auto",
    *,
    progress: Listener | None = None,
) -> "BeliefSolution": ...
def solve(
    model: MDP | POMDP,
    objective: Objective | None = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    method: str = "auto",
    *,
    progress: Listener | None = None,
    warm_start: Solution | StateValues | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: float | None = None,
    device: str = "cpu",
    comm: Any = None,
) -> "Solution | BeliefSolution":
    """Find the best policy, with bounds that surely hold the optimal value of every state.

    For a POMDP they hold the value of the start belief, `tolerance` is half their gap, and the
    time limit is 10 seconds unless given.

    Args:
        model: The decision problem.
        objective: `Discounted`, `FiniteHorizon`, `Total` or `Average`. By default, the discount
            that the model's file states.
        tolerance: The absolute error allowed in every value. By default each value is certified
            to six significant digits.
        time_limit: Seconds after which to return the bounds so far, with `converged=False`.
        method: "auto"; "sweeps", which never stores or factors; or one from `banach.textbook`.
        progress: Called now and then with a `Progress`.
        warm_start: Under `Discounted`, a similar model's solution, or values, to search from.
        checkpoint: A file in which to keep the progress. If it exists, the solve goes on from it.
        checkpoint_every: Seconds between checkpoints. The default is 60.
        device: "cuda" sweeps on an NVIDIA GPU.
        comm: An mpi4py communicator whose ranks share this solve. All must make the same call,
            and each gets the whole solution. Without it, each process solves alone.

    Raises:
        ModelError: The request is faulty, or the objective has no meaning for this model.
        NotConverged: float64 cannot certify the accuracy. It carries the best solution found.
    """
    with joined(comm) as team:
        accuracy, budget = _limits(tolerance, time_limit, progress)
        if isinstance(model, POMDP):
            from banach.planning.beliefs import api as beliefs

            beliefs.check_options(
                method,
                warm_start=warm_start,
                checkpoint=checkpoint,
                checkpoint_every=checkpoint_every,
                device=None if device == "cpu" else device,
                comm=comm,
            )
            objective = _objective(model, objective)
            with deferring_interrupts() as interrupts:
                found = beliefs.solve(model, objective, accuracy, budget.time_limit, progress)
            if interrupts.pressed:
                raise Interrupted(found)
            return found
        model, objective = require_model(model), _objective(model, objective)
        _check_method(method, objective, _SOLVERS)
        guess = None if warm_start is None else _guess(model, objective, method, warm_start)
        request = sweeps.Request(
            model, objective, accuracy, budget, method, checkpoint, checkpoint_every, device, team
        )
        if (solution := sweeps.solve(request, guess)) is not None:
            return solution
    proposals = None
    if method != "auto" and not isinstance(objective, FiniteHorizon):
        arguments = (model,) if isinstance(objective, Average) else (model, objective)
        proposals = (model.sign * step.values for step in getattr(textbook, method)(*arguments))
    answer = _plan(model, None, objective, accuracy, budget, proposals, guess)
    if guess is not None and answer.outcome == Outcome.OUT_OF_DIGITS:  # a wild guess drowns digits
        answer = _plan(model, None, objective, accuracy, budget, None)
    return deliver(label(model, objective, _credit(answer, method)), answer, accuracy)


@overload
def evaluate(
    model: MDP,
    policy: Any,
    objective: Objective | None = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    method: str = "auto",
    *,
    progress: Listener | None = None,
) -> Solution: ...
@overload
def evaluate(
    model: POMDP,
    policy: Any,
    objective: Objective | None = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    method: str = "auto",
    *,
    progress: Listener | None = None,
) -> "BeliefSolution": ...
def evaluate(
    model: MDP | POMDP,
    policy: Any,
    objective: Objective | None = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    method: str = "auto",
    *,
    progress: Listener | None = None,
) -> "Solution | BeliefSolution":
    """Price a policy: the bounds hold its own values, and `loss` compares it with the best.

    The policy is a solution's policy; a dictionary or function from each state to an action or
    to `{action: probability}`; a list of actions; or a states x actions matrix. The other
    arguments are as for `solve`. Reading `loss` solves the model.

    For a POMDP it is a `Controller`, a solution's policy, one action, or a dictionary or function
    from the last observation, which is None at first.
    """
    accuracy, budget = _limits(tolerance, time_limit, progress)
    if isinstance(model, POMDP):
        from banach.planning.beliefs import api as beliefs

        beliefs.check_options(method)
        objective = _objective(model, objective)
        return beliefs.evaluate(model, policy, objective, accuracy, budget.time_limit, progress)
    model, objective = require_model(model), _objective(model, objective)
    _check_method(method, objective, _EVALUATORS)
    request = sweeps.Request(model, objective, accuracy, budget, method)
    if (solution := sweeps.evaluate(request, policy)) is not None:
        return solution
    rule = (as_policy if isinstance(objective, FiniteHorizon) else stationary_policy)(model, policy)
    proposals = None
    if isinstance(objective, Discounted) and method == "linear_evaluation":
        proposals = iter([model.sign * textbook.linear_evaluation(model, rule, objective)])
    elif isinstance(objective, Discounted) and method == "iterative_evaluation":
        steps = textbook.iterative_evaluation(model, rule, objective)
        proposals = (model.sign * step.values for step in steps)
    answer = _plan(model, rule, objective, accuracy, budget, proposals)
    optimum = partial(_optimum_at_most, model, objective, accuracy, time_limit)
    return deliver(
        label(model, objective, _credit(answer, method), rule, optimum), answer, accuracy
    )


def certify(model: MDP, values: StateValues, objective: Objective | None = None) -> Solution:
    """Bound the optimal values, starting from anyone's estimate of them.

    Under `Discounted` this is one pass over the model: the better the estimate, the tighter the
    bounds, and the policy is greedy for it. `converged` says whether they reach six digits.
    Under `Average` the estimate is of the bias. Under `FiniteHorizon` and `Total` one pass proves
    nothing, so the model is solved, and the estimate can be read against tight bounds.
    """
    model, objective = require_model(model), _objective(model, objective)
    accuracy = Accuracy(None)
    request = sweeps.Request(model, objective, accuracy, Budget())
    if (solution := sweeps.certify(request, values)) is not None:
        return solution
    with np.errstate(all="ignore"):
        if isinstance(objective, Discounted):
            operator = SparseOperator(model.dynamics, objective.discount)
            answer = certify_discounted(operator, finite_values(model, values, "values"), accuracy)
        elif isinstance(objective, Average):
            bias = finite_values(model, values, "values")
            answer = certify_average(SparseOperator(model.dynamics, 1.0), bias, accuracy)
        else:
            as_values(model, values, "values")
            answer = _plan(model, None, objective, accuracy, Budget(), None)
    return label(model, objective, answer)


def _plan(
    model: MDP,
    policy: Policy | StochasticPolicy | StagedPolicy | None,
    objective: Objective,
    accuracy: Accuracy,
    budget: Budget,
    proposals: Iterator[Floats] | None,
    guess: Floats | None = None,
) -> Result:
    """A fixed policy leaves a model with one action in each state, which is solved as any other."""
    require_room(model, objective)
    with np.errstate(all="ignore"):  # the search may overflow; the certificates notice
        if isinstance(objective, FiniteHorizon):
            return solve_horizon(stages_of(model, policy, objective), accuracy, budget)
        assert not isinstance(policy, StagedPolicy)
        dynamics = model.dynamics if policy is None else induced(policy)
        if isinstance(objective, Discounted):
            return solve_discounted(
                SparseOperator(dynamics, objective.discount), accuracy, budget, proposals, guess
            )
        if isinstance(objective, Average):
            return solve_average(SparseOperator(dynamics, 1.0), accuracy, budget, proposals)
        try:
            return solve_total(SparseOperator(dynamics, 1.0), objective.must_end, accuracy, budget)
        except NoTotal as fault:
            raise ModelError(fault.explain(partial(name_steps, model, policy))) from None


def _objective(model: MDP | POMDP, given: Objective | None) -> Objective:
    return require_objective(stated_objective(model, given), *_OBJECTIVES)


def _guess(model: MDP, objective: Objective, method: str, given: Solution | StateValues) -> Floats:
    if not isinstance(objective, Discounted) or method not in ("auto", "sweeps"):
        raise ModelError('A warm start needs `Discounted` and method="auto". Leave it out.')
    values = given.values if isinstance(given, Solution) else given
    return finite_values(model, values, "values of the warm start")


def _optimum_at_most(
    model: MDP, objective: Objective, accuracy: Accuracy, time_limit: float | None
) -> Floats:
    return _plan(model, None, objective, accuracy, Budget(time_limit), None).bounds.upper


def _limits(
    tolerance: float | None, time_limit: float | None, progress: Listener | None
) -> tuple[Accuracy, Budget]:
    if not (progress is None or callable(progress)):
        raise ModelError(f"progress must be a function, such as print, not {progress!r}.")
    accuracy = Accuracy(positive(tolerance, "tolerance"))
    return accuracy, Budget(positive(time_limit, "time limit"), progress)


def _check_method(
    method: str, objective: Objective, methods: dict[type[Objective], tuple[str, ...]]
) -> None:
    known = ("auto", *methods.get(type(objective), ()), "sweeps")
    if method not in known:
        raise ModelError(
            f"There is no method {method!r} for {type(objective).__name__}."
            f"{suggestion(method, known)} Choose from {', '.join(known)}."
        )


def _credit(answer: Result, method: str) -> Result:
    if method in ("auto", "backward_induction"):
        return answer
    finish = f", finished by {answer.method}" if answer.searched else ""
    return answer._replace(method=method.replace("_", " ") + finish)
