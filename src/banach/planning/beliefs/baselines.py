"""Quick bounds on a POMDP's value, each with a policy. Every bound allows for rounding."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from banach.kernels.arrays import NONE, Floats
from banach.models.objectives import FiniteHorizon, Objective, stated_objective
from banach.models.pomdp.alpha import AlphaPolicy, Bundle
from banach.models.pomdp.model import POMDP, require_pomdp
from banach.planning.api import solve
from banach.planning.arguments import final_values
from banach.planning.beliefs.api import plannable
from banach.planning.beliefs.lower import LowerBound
from banach.planning.beliefs.problem import BlockPOMDP, lay_out
from banach.planning.beliefs.upper import UpperBound

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Baseline", "blind", "compare", "fast_informed", "full_observation", "qmdp"]

_PRECISION, _MOST_SWEEPS = 1e-10, 2000


class Baseline(NamedTuple):
    bound: float
    """On the optimal value at the start, in the model's own sign."""
    side: Literal["lower", "upper"]
    policy: Any
    """An `AlphaPolicy` with a vector for each action; for full observation, the MDP's policy."""


def blind(model: POMDP, objective: Objective | None = None) -> Baseline:
    """The best policy that repeats one action. The optimum is at least as good."""
    problem = _whole(model, objective)
    upper = UpperBound(problem, model.start)
    lower = LowerBound(problem, upper.nodes, upper.q)
    sum(lower.value_blind(0.0, _MOST_SWEEPS))
    count = len(model.actions)
    firsts = lower.plans.table["first"][count : lower.n_blind : count]
    values = [
        lower.plans.values[k : k + count * len(model.states)].reshape(count, -1) for k in firsts
    ]
    return _baseline(model, problem, values, optimistic=False)


def fast_informed(model: POMDP, objective: Objective | None = None) -> Baseline:
    """As if each state were revealed one step late. The optimum is no better."""
    problem = _whole(model, objective)
    upper, change = UpperBound(problem, model.start), np.inf
    while change > _PRECISION * (
        scale := float(np.abs(upper.q[len(problem.sets[0]) :].max(axis=1)).max())
    ):
        before = upper.q.copy()
        sum(upper.propagate(_PRECISION * scale, _MOST_SWEEPS))
        change = float((before - upper.q).max())
    corners = problem.blocks.table["corner"][1:]
    values = [upper.q[first : first + len(model.states)].T.copy() for first in corners]
    return _baseline(model, problem, values, optimistic=True)


def qmdp(model: POMDP, objective: Objective | None = None) -> Baseline:
    """As if the state were in view from the next step on. The optimum is no better."""
    problem, goal = _whole(model, objective), plannable(stated_objective(model, objective))
    if goal.horizon is None:
        solved = solve(model.mdp, goal)
        onward = 0.0 - solved.lower if model.minimize else solved.upper
    else:
        onward = final_values(model.mdp, goal)
    moves, margin, pairs = model.mdp.transitions, problem.blocks.margin, model.pair_table
    rewards, values = model.mdp.dynamics.rewards + margin * model.reward_sizes, []
    for _ in problem.blocks.table[1:]:
        q = rewards + goal.discount * (moves @ (onward + margin * np.abs(onward)))
        values.append(np.where(pairs == NONE, 0.0, q.take(pairs, mode="clip")))
        onward = values[-1].max(axis=0)
    return _baseline(model, problem, values[::-1], optimistic=True)


def full_observation(model: POMDP, objective: Objective | None = None) -> Baseline:
    """With the state in view from the start. Its lead over the optimum is what seeing is worth."""
    solved = solve(require_pomdp(model).mdp, objective)
    if model.minimize:
        return Baseline(solved.start.lower, "lower", solved.policy)
    return Baseline(solved.start.upper, "upper", solved.policy)


def compare(model: POMDP, objective: Objective | None = None) -> "pd.DataFrame":
    """A row for each baseline, from the worst value to the best: its bound, and on which side."""
    import pandas as pd

    methods = blind, fast_informed, qmdp, full_observation
    rows = [(method.__name__, *method(model, objective)[:2]) for method in methods]
    return pd.DataFrame(rows, columns=["baseline", "bound", "side"])


def _whole(model: POMDP, objective: Objective | None) -> BlockPOMDP:
    """With a block of all the states for every stage, the first included."""
    goal = plannable(stated_objective(require_pomdp(model), objective))
    if goal.horizon is not None:
        goal = FiniteHorizon(goal.horizon + 1, goal.discount, goal.final_values)
    return lay_out(model, goal, whole=True)


def _baseline(
    model: POMDP, problem: BlockPOMDP, values: list[Floats], optimistic: bool
) -> Baseline:
    stages = [0] if problem.steps_left is None else problem.steps_left[1:].tolist()
    states = np.arange(len(model.states))
    bundles = tuple(Bundle(states, v, 0.0, stage) for v, stage in zip(values, stages, strict=True))
    choices = np.tile(np.arange(len(model.actions)), len(bundles))
    doubt = (1 if optimistic else -1) * problem.blocks.margin * np.abs(values[0])
    bound = model.sign * float(((values[0] + doubt) @ model.start).max()) + 0.0
    side: Literal["lower", "upper"] = "upper" if optimistic != model.minimize else "lower"
    return Baseline(bound, side, AlphaPolicy(model, bundles, choices, problem.finished))
