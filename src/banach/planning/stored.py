"""A solution as an archive record, for `banach.save` and `banach.load`."""

from typing import Any

import numpy as np

from banach.formats.archive.container import Record, vector
from banach.formats.archive.models import (
    pack_objective,
    pack_policy,
    unpack_objective,
    unpack_policy,
)
from banach.models.mdp import MDP
from banach.models.policies import StochasticPolicy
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
            {"value": loop.value, "pairs": [_pair(model, *step) for step in loop.steps]}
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
        _loops=_loops(policy, record["loops"]),
        _loss=float(record["loss"]),
    )


def _pair(model: MDP, state: Any, action: Any) -> int:
    """A random policy's mix of actions is saved as the first of them."""
    return model.pair(state, next(iter(action)) if isinstance(action, dict) else action)


def _loops(policy: Any, loops: list[Record]) -> tuple[Loop, ...]:
    pairs = policy.model.pairs if loops else []
    if isinstance(policy, StochasticPolicy):
        pairs = [(state, policy[state]) for state, _ in pairs]
    return tuple(Loop(loop["value"], [pairs[k] for k in loop["pairs"]]) for loop in loops)
