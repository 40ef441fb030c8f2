"""From a request to a driver that sweeps, and from its finding to the user's solution."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from banach.errors import ModelError, NotConverged
from banach.kernels.arrays import Floats
from banach.kernels.runtime.mpi import Communicator
from banach.models.computed.functions import fingerprint
from banach.models.computed.model import ComputedMDP
from banach.models.computed.policy import ComputedPolicy, sure_choices
from banach.models.mdp import MDP
from banach.models.memory import require_memory
from banach.models.objectives import Average, Discounted, FiniteHorizon, Objective, Total
from banach.models.policies.coerce import MappedRules, converted
from banach.models.policies.policy import Policy, StagedPolicy
from banach.models.split import SplitMDP, checksums_of
from banach.planning.arguments import finite_values, positive
from banach.planning.bellman.computed import ComputedHome
from banach.planning.bellman.mpi import RanksHome
from banach.planning.bellman.protocol import Home
from banach.planning.bounds.accuracy import Accuracy, Bounds
from banach.planning.budget import Budget
from banach.planning.checkpoint import EVERY, Checkpoint
from banach.planning.footprint import can_search, sweep_bytes
from banach.planning.labelling import bias_of, label, loss_of
from banach.planning.matrix_free.average import certify_average, sweep_average
from banach.planning.matrix_free.discounted import certify_discounted, sweep_discounted
from banach.planning.matrix_free.total import sweep_total
from banach.planning.result import OVERFLOW, Outcome
from banach.planning.solution import Solution
from banach.planning.stages import require_stages
from banach.planning.sweeps.horizon import Course, Timetable, sweep_horizon
from banach.planning.sweeps.job import Finding, Job
from banach.planning.sweeps.ranks.accord import require_accord, require_team_memory
from banach.planning.sweeps.ranks.results import SplitSolution
from banach.planning.sweeps.results import ComputedSolution, ahead_of
from banach.planning.sweeps.stored import StoredHome

_PATIENCE = 300
"""Sweeps after which a model that is cheap to store goes to the methods that need its rows."""


@dataclass(frozen=True)
class Request:
    model: MDP
    objective: Objective
    accuracy: Accuracy
    budget: Budget
    method: str = "auto"
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_every: float | None = None
    device: str = "cpu"
    team: Communicator | None = None

    def __post_init__(self) -> None:
        if self.device not in ("cpu", "cuda"):
            raise ModelError(f'The device must be "cpu" or "cuda", not {self.device!r}.')
        if self.team is not None and self.device != "cpu":
            raise ModelError("Ranks share a solve only on CPUs. Choose between MPI and the GPU.")
        if self.elsewhere and self.method not in ("auto", "sweeps"):
            raise ModelError(
                f"The method {self.method!r} cannot run {self.elsewhere}. Leave it out."
            )

    @property
    def elsewhere(self) -> str:
        """Where it runs, in words, unless that is this process's CPU."""
        return "under MPI" if self.team else "on the GPU" if self.device == "cuda" else ""

    @property
    def only_sweeps(self) -> bool:
        """Whether to refuse, where sweeps fail, and not to go on with stored rows."""
        return self.method == "sweeps" or bool(self.elsewhere)

    @property
    def applies(self) -> bool:
        wanted = isinstance(self.model, ComputedMDP) or self.checkpoint is not None
        return self.only_sweeps or (wanted and self.method == "auto")


def home_of(request: Request) -> Home:
    """Refuses, before any work, a model whose vectors would not fit."""
    model, needed = request.model, sweep_bytes(len(request.model.states), request.objective)
    if request.team is not None:
        require_team_memory(request.team, needed, len(model.states))
        require_accord(request.team, _identity(request))
        return RanksHome(model, request.team)
    require_memory(
        needed,
        f"Solving {len(model.states):,} states",
        "Narrow the ranges of the variables, or learn a policy from samples with banach.learn.",
    )
    if request.device == "cuda":
        from banach.planning.bellman.cuda import CudaHome

        return CudaHome(model, needed)
    return ComputedHome(model) if isinstance(model, ComputedMDP) else StoredHome(model)


def solve(request: Request, guess: Floats | None = None) -> Solution | None:
    """None means that the stored rows should be searched instead."""
    if request.checkpoint is None and request.checkpoint_every is not None:
        raise ModelError("A time between checkpoints needs a checkpoint file. Name one.")
    if not request.applies:
        if request.checkpoint is not None:
            raise ModelError(f"The method {request.method!r} keeps no checkpoint. Leave it out.")
        if request.method != "auto" or _can_store(request):  # else sweeps need less memory
            return None
    job = _job(request)
    if request.team is not None:
        require_accord(request.team, _problem(request) | _settings(request, guess))
    finding = _drive(job, request, None, guess)
    if request.elsewhere and (bias := finding.answer.bias) is not None:
        bias()  # now, while all ranks are here and the device holds the model
    return _deliver(request, finding, job)


def evaluate(request: Request, policy: Any) -> Solution | None:
    """None also for a policy that mixes actions, which only stored rows can follow."""
    model, objective = request.model, request.objective
    if not request.applies:
        return None
    if not isinstance(model, ComputedMDP):
        raise ModelError('method="sweeps" prices policies only for a model from `from_step`.')
    job = _job(request)
    given: Policy | StagedPolicy
    if isinstance(policy, StagedPolicy) and isinstance(objective, FiniteHorizon):
        require_stages(policy, objective)
        if not all(isinstance(policy.at(k + 1), Policy) for k in range(policy.same_from)):
            return _needs_rows(request)
        given = converted(model, policy, partial(_sure, model))
        rules = MappedRules(range(objective.horizon), given.rules.__getitem__)
        given = StagedPolicy(model, rules, given.same_from)
    elif (choices := sure_choices(model, policy)) is not None:
        given = ComputedPolicy(model, choices)
    else:
        return _needs_rows(request)
    return _deliver(request, _drive(job, request, given), job, given)


def certify(request: Request, values: Any) -> Solution | None:
    model, objective = request.model, request.objective
    if not request.applies:
        return None
    job, estimate = _job(request), finite_values(model, values, "values")
    with np.errstate(all="ignore"):
        if isinstance(objective, Discounted):
            return _labelled(request, certify_discounted(job, objective.discount, estimate))
        if isinstance(objective, Average):
            return _labelled(request, certify_average(job, estimate))
    del estimate
    finding = _drive(job, request, None)
    return None if finding.obstacle and _can_store(request) else _labelled(request, finding)


def _sure(model: ComputedMDP, rule: Any) -> ComputedPolicy:
    choices = sure_choices(model, rule)
    assert choices is not None
    return ComputedPolicy(model, choices)


def _needs_rows(request: Request) -> Solution | None:
    if request.only_sweeps:
        raise ModelError(
            "Sweeps follow a policy with one sure action in each state, given as a mapping, a "
            'function or a sequence. For any other, use method="auto", which stores the rows.'
        )
    return None


def _can_store(request: Request) -> bool:
    return not request.only_sweeps and can_search(request.model, request.objective)


def _job(request: Request) -> Job:
    every = positive(request.checkpoint_every, "time between checkpoints") or EVERY
    home, checkpoint = home_of(request), None
    if request.checkpoint is not None:
        checkpoint = Checkpoint(request.checkpoint, every, _problem(request))
    impatient = checkpoint is None and home.agree(_can_store(request))
    most_sweeps = _PATIENCE if impatient else math.inf
    return Job(home, request.accuracy, request.budget, checkpoint, most_sweeps)


def _identity(request: Request) -> dict[str, str]:
    model = request.model
    made_of = (
        model.definition.fingerprint if isinstance(model, ComputedMDP) else checksums_of(model)
    )
    return {"model": fingerprint(made_of, model.minimize), "objective": repr(request.objective)}


def _settings(request: Request, guess: Floats | None) -> dict[str, str]:
    """What else decides the steps that a driver takes."""
    return {
        "tolerance": repr(request.accuracy.tolerance),
        "warm start": fingerprint(guess),
        "use of a checkpoint": repr(request.checkpoint is None),
    }


def _problem(request: Request) -> dict[str, str]:
    """What a checkpoint must share with the solve that goes on from it."""
    model, objective, problem = request.model, request.objective, _identity(request)
    if isinstance(objective, FiniteHorizon):
        problem["set of final values"] = fingerprint(_final(model, objective))
    return problem


def _final(model: MDP, objective: FiniteHorizon) -> Floats:
    return finite_values(model, objective.final_values, "final values", default=0.0)


def _drive(job: Job, request: Request, given: Any, guess: Floats | None = None) -> Finding:
    objective = request.objective
    held = given.choices if isinstance(given, ComputedPolicy) else None
    with np.errstate(all="ignore"):  # the search may overflow; the certificates notice
        if isinstance(objective, Discounted):
            return sweep_discounted(job, objective.discount, guess, held)
        if isinstance(objective, Total):
            return sweep_total(job, objective.must_end, held)
        if isinstance(objective, Average):
            return sweep_average(job, held)
        assert isinstance(objective, FiniteHorizon)
        course = Course(objective.horizon, objective.discount, _final(request.model, objective))
        if isinstance(given, StagedPolicy):
            rule_at: Callable[[int], Any] = given.at
            course = course._replace(held=lambda k: rule_at(k).choices, same_from=given.same_from)
        elif held is not None:
            course = course._replace(held=lambda _: held)
        return sweep_horizon(job, course)


def _deliver(
    request: Request, finding: Finding, job: Job, given: Policy | StagedPolicy | None = None
) -> Solution | None:
    if finding.answer.outcome != Outcome.OUT_OF_DIGITS:
        return _labelled(request, finding, given)
    if job.home.agree(_can_store(request)):
        return None
    asked, widest = request.accuracy.in_words(), finding.answer.bounds.widest
    fixes = [f"A tolerance of {2 * widest:.1e} can be met."] * math.isfinite(widest)
    if finding.obstacle == OVERFLOW:
        fixes = ["Rescale the rewards."]
    elif "float64" not in finding.obstacle:
        whole = "model.store()" if isinstance(request.model, ComputedMDP) else "the model"
        how = "in one process on the CPU" if request.elsewhere else 'with method="auto"'
        fixes.append(f"With memory enough to search its rows, solve {whole} {how}, which can.")
    raise NotConverged(
        f"The values cannot be certified to {asked}: {finding.obstacle}. {' '.join(fixes)}".strip(),
        _labelled(request, finding, given),
    )


def _labelled(
    request: Request, finding: Finding, given: Policy | StagedPolicy | None = None
) -> Solution:
    model, objective, answer = request.model, request.objective, finding.answer
    make: Any = ComputedPolicy if isinstance(model, ComputedMDP) else Policy
    policy = given
    if policy is None and isinstance(table := answer.policy, Timetable):
        policy = StagedPolicy(model, MappedRules(table, partial(make, model)), table.recorded)
    elif policy is None:
        policy = make(model, answer.policy)
    if not isinstance(model, ComputedMDP):
        solution = replace(label(model, objective, answer, policy), evaluated=False)
        if isinstance(model, SplitMDP):
            return SplitSolution(
                **vars(solution), _onward=finding.onward or (lambda: answer.bounds)
            )
        return solution

    # The sign goes on in place: at this size, three more arrays would be the peak of the solve.
    values, lower, upper, *widths = answer.bounds
    if model.minimize:
        values, lower, upper = (np.subtract(0.0, x, out=x) for x in (values, upper, lower))

    def maximised() -> Bounds:
        if model.minimize:
            return Bounds(0.0 - values, 0.0 - upper, 0.0 - lower, *widths)
        return answer.bounds

    def loss() -> float:
        best = _optimum(request) if given is not None else None
        if model.minimize:  # the gap between two costs is the same with their roles swapped
            return loss_of(lower if best is None else best.lower, upper.view)
        return loss_of(lower, (upper if best is None else best.upper).view)

    onward = finding.onward or maximised
    return ComputedSolution(
        model,
        objective,
        values,
        lower,
        upper,
        policy,
        answer.outcome == Outcome.CONVERGED,
        answer.method,
        evaluated=given is not None,
        _bias=partial(bias_of, model.sign, answer.bias),
        _loss=loss,
        _lookahead=partial(ahead_of, model, objective, onward),
        _onward=onward,
    )


def _optimum(request: Request) -> Solution:
    from banach.planning import api

    limits = request.accuracy.tolerance, request.budget.time_limit
    try:
        return api.solve(request.model, request.objective, *limits, request.method)
    except NotConverged as failure:
        best: Solution = failure.solution
        return best
