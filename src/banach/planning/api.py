"""`solve`, `evaluate` and `certify`: check the request, run a solver, put the labels back."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from banach.errors import Interrupted, ModelError, NotConverged
from banach.kernels.runtime.mpi import Communicator, joined
from banach.models.arguments import require_model
from banach.models.computed.functions import fingerprint
from banach.models.mdp import MDP
from banach.models.objectives import Objective, StateValues, require_objective, stated_objective
from banach.models.policies.coerce import as_values
from banach.models.pomdp.model import POMDP
from banach.planning import solvers
from banach.planning.arguments import finite_values, positive, read_policy, with_fixed_final_values
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.budget import Budget, Listener, deferring_interrupts
from banach.planning.checkpoint import EVERY, Checkpoint
from banach.planning.footprint import require_room_to_sweep
from banach.planning.labelling import label, refusal
from banach.planning.request import Request, Task, check_same_request
from banach.planning.result import Outcome
from banach.planning.solution import Solution

if TYPE_CHECKING:
    from banach.planning.beliefs.solution import BeliefSolution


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
        Interrupted: Ctrl-C. It is a `KeyboardInterrupt` that carries the solution so far.
    """
    with joined(comm) as communicator:
        if isinstance(model, POMDP):
            others = {"warm_start": warm_start, "comm": comm, "checkpoint": checkpoint}
            others |= {
                "checkpoint_every": checkpoint_every,
                "device": None if device == "cpu" else device,
            }
            return _over_beliefs(
                model, objective, tolerance, time_limit, method, progress, (), others
            )
        settings = tolerance, time_limit, method, progress, device, communicator
        request = _request("solve", model, objective, *settings)
        if warm_start is not None:
            if request.objective.weighting != "discounted" or method not in ("auto", "sweeps"):
                raise ModelError('A warm start needs `Discounted` and method="auto". Leave it out.')
            values = warm_start.values if isinstance(warm_start, Solution) else warm_start
            request.values = finite_values(model, values, "values of the warm start")
        if checkpoint is not None:
            every = positive(checkpoint_every, "time between checkpoints") or EVERY
            request.checkpoint = Checkpoint(checkpoint, every, request.problem(), communicator)
        elif checkpoint_every is not None:
            raise ModelError("A time between checkpoints needs a checkpoint file. Name one.")
        if communicator is not None:
            parts = {"tolerance": repr(tolerance), "warm start": fingerprint(request.values)}
            parts["use of a checkpoint"] = repr(checkpoint is None)
            check_same_request(communicator, request.problem() | parts)
        return _answer(request)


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
    if isinstance(model, POMDP):
        return _over_beliefs(
            model, objective, tolerance, time_limit, method, progress, (policy,), {}
        )
    request = _request("evaluate", model, objective, tolerance, time_limit, method, progress)
    request.policy = read_policy(model, policy, request.objective)
    return _answer(request)


def certify(model: MDP, values: StateValues, objective: Objective | None = None) -> Solution:
    """Bound the optimal values, starting from anyone's estimate of them.

    Under `Discounted` this is one pass over the model: the better the estimate, the tighter the
    bounds, and the policy is greedy for it. `converged` says whether they reach six digits.
    Under `Average` the estimate is of the bias. Under `FiniteHorizon` and `Total` one pass proves
    nothing, so the model is solved, and the estimate can be read against tight bounds.
    """
    request = _request("certify", model, objective, None, None, "auto", None)
    if request.objective.horizon is None and not request.objective.until_end:
        request.values = finite_values(model, values, "values")
    else:
        as_values(model, values, "values")
    return _answer(request)


def _request(
    task: Task,
    model: MDP,
    objective: Objective | None,
    tolerance: float | None,
    time_limit: float | None,
    method: str,
    progress: Listener | None,
    device: str = "cpu",
    communicator: Communicator | None = None,
) -> Request:
    accuracy, budget = _limits(tolerance, time_limit, progress, communicator)
    goal: Objective = require_objective(stated_objective(require_model(model), objective))
    if not model.holds_rows:  # before anything checks its outcomes, which may take minutes
        require_room_to_sweep(model, goal, communicator)
    goal = with_fixed_final_values(model, goal)
    return Request(task, model, goal, accuracy, budget, method, device, communicator)


def _limits(
    tolerance: float | None,
    time_limit: float | None,
    progress: Listener | None,
    communicator: Communicator | None = None,
) -> tuple[Accuracy, Budget]:
    if not (progress is None or callable(progress)):
        raise ModelError(f"progress must be a function, such as print, not {progress!r}.")
    agree = bool if communicator is None else communicator.agree
    accuracy = Accuracy(positive(tolerance, "tolerance"))
    return accuracy, Budget(positive(time_limit, "time limit"), progress, agree)


def _answer(request: Request) -> Solution:
    """The one path for an MDP. Only a time limit, or `certify`, excuses wide bounds."""
    with deferring_interrupts(over_any_handler=request.communicator is not None) as interrupts:
        result = solvers.run(request)
        optimum = None
        if request.policy is not None:
            method = "sweeps" if request.method == "sweeps" else "auto"
            limits = request.accuracy.tolerance, request.budget.time_limit
            optimum = partial(_best_found, request.model, request.objective, *limits, method)
        solution = label(request, result, optimum)
    if request.budget.agree(interrupts.pressed):
        raise Interrupted(solution)
    if result.outcome == Outcome.STALLED and request.task != "certify":
        raise refusal(request, result, solution)
    return solution


def _best_found(*arguments: Any) -> Solution:
    try:
        best: Solution = solve(*arguments)
    except NotConverged as failure:
        best = failure.solution
    return best


def _over_beliefs(
    model: POMDP,
    objective: Objective | None,
    tolerance: float | None,
    time_limit: float | None,
    method: str,
    progress: Listener | None,
    policy: tuple[Any, ...],
    others: dict[str, Any],
) -> "BeliefSolution":
    """With a `policy` in the tuple, it is evaluated."""
    from banach.planning.beliefs import api as beliefs

    accuracy, budget = _limits(tolerance, time_limit, progress)
    beliefs.check_options(method, **others)
    goal: Objective = require_objective(stated_objective(model, objective))
    run: Any = beliefs.evaluate if policy else beliefs.solve
    with deferring_interrupts() as interrupts:
        solution: BeliefSolution = run(model, *policy, goal, accuracy, budget.time_limit, progress)
    if interrupts.pressed:
        raise Interrupted(solution)
    return solution
