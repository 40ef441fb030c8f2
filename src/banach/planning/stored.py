"""A solution as an archive record, for `banach.save` and `banach.load`."""

import numpy as np

from banach.formats.archive.container import Record, vector
from banach.formats.archive.models import (
    pack_objective,
    pack_policy,
    unpack_objective,
    unpack_policy,
)
from banach.models.mdp import MDP
from banach.planning.bellman.protocol import Estimate
from banach.planning.lookahead import SavedLookahead
from banach.planning.solution import Loop, Solution

_PER_STATE = ("values", "lower", "upper")


def pack_solution(solution: Solution) -> Record:
    """Everything that it can be asked, so that opening it solves nothing."""
    model = solution.model
    q, error = zip(
        *(block.q for block in solution.lookahead.blocks(len(model.states))), strict=True
    )
    return {
        **pack_policy(solution.policy),
        **{name: getattr(solution, name) for name in _PER_STATE},
        "objective": pack_objective(model, solution.objective),
        "converged": bool(solution.converged),
        "method": solution.method,
        "evaluated": solution.evaluated,
        "bias": solution.bias,
        "loops": [
            {"value": loop.value, "pairs": [model.pair(*step) for step in loop.steps]}
            for loop in solution.loops
        ],
        "loss": float(solution.loss),
        "q": np.concatenate(q),
        "error": np.concatenate(error),
    }


def unpack_solution(record: Record) -> Solution:
    policy = unpack_policy(record)
    model = policy.model
    n_states, n_pairs = len(model.states), len(model.pair_actions)
    values, lower, upper = (vector(record, name, np.float64, n_states) for name in _PER_STATE)
    q = Estimate(*(vector(record, name, np.float64, n_pairs) for name in ("q", "error")))
    bias = None if record["bias"] is None else vector(record, "bias", np.float64, n_states)
    return Solution(
        model,
        unpack_objective(record["objective"]),
        values,
        lower,
        upper,
        policy,
        record["converged"],
        record["method"],
        bool(record["evaluated"]),
        SavedLookahead(model, values, q, bias),
        _loops=_loops(model, record["loops"]),
        _loss=float(record["loss"]),
    )


def _loops(model: MDP, loops: list[Record]) -> tuple[Loop, ...]:
    pairs = model.pairs if loops else []
    return tuple(Loop(loop["value"], [pairs[k] for k in loop["pairs"]]) for loop in loops)
