"""A POMDP's solution as an archive record, for `banach.save` and `banach.load`."""

from functools import partial

import numpy as np

from banach.formats.archive.container import Record, vector
from banach.formats.archive.models import pack_objective, unpack_objective
from banach.formats.archive.pomdp import pack_belief_policy, unpack_belief_policy
from banach.planning.beliefs.solution import BeliefSolution
from banach.planning.solution import Interval


def pack_belief_solution(solution: BeliefSolution) -> Record:
    """Everything that it can be asked, so that opening it solves nothing."""
    return {
        **pack_belief_policy(solution.policy),
        "objective": pack_objective(solution.model.mdp, solution.objective),
        "start": list(solution.start),
        "converged": bool(solution.converged),
        "method": solution.method,
        "trace": solution.trace.ravel(),
        "loss": float(solution.loss),
    }


def unpack_belief_solution(record: Record) -> BeliefSolution:
    policy = unpack_belief_policy(record)
    return BeliefSolution(
        policy.model,
        unpack_objective(record["objective"]),
        Interval(*map(float, record["start"])),
        policy,
        record["converged"],
        record["method"],
        trace=vector(record, "trace", np.float64).reshape(-1, 3),
        _loss=partial(float, float(record["loss"])),
    )
