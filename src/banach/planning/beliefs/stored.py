"""A POMDP's solution or policy as an archive record, for `banach.save` and `banach.load`."""

from dataclasses import replace
from functools import partial

import numpy as np

from banach.formats.archive.container import Record, vector
from banach.formats.archive.models import pack_objective, unpack_objective
from banach.formats.archive.pomdp import pack_pomdp_policy, unpack_pomdp_policy
from banach.models.pomdp.alpha import AlphaPolicy
from banach.models.pomdp.controller import Controller
from banach.planning.beliefs.closing import closed_saved_links
from banach.planning.beliefs.solution import BeliefSolution
from banach.planning.solution import Interval

pack_belief_policy = pack_pomdp_policy


def unpack_belief_policy(record: Record) -> AlphaPolicy | Controller:
    """A graph that was saved as the search left it is closed when first used."""
    policy = unpack_pomdp_policy(record)
    if isinstance(policy, Controller) or policy.horizon or not policy.plans or record.get("closed"):
        return policy
    discount = unpack_objective(record["objective"]).discount if "objective" in record else None
    return replace(policy, close=partial(closed_saved_links, discount))


def pack_belief_solution(solution: BeliefSolution) -> Record:
    """Opening it solves nothing. A graph that nobody has used is left open, to save at once."""
    policy, closed = solution.policy, True
    if isinstance(policy, AlphaPolicy) and policy.close and "links" not in vars(policy):
        policy, closed = replace(policy, close=None), False
    return {
        **pack_belief_policy(policy),
        "closed": closed,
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
