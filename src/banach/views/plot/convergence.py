"""Proven bounds closing in, step by step."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.learn.exact import start_value
from banach.models.arguments import require_model
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.numbers import as_count
from banach.models.objectives import Objective, require_objective
from banach.planning import textbook
from banach.planning.api import certify, solve
from banach.planning.arguments import final_values
from banach.planning.beliefs.solution import BeliefSolution
from banach.planning.solution import Solution
from banach.views.limits import check_size
from banach.views.plot import style
from banach.views.plot.beliefs import search_bounds
from banach.views.plot.style import styled
from banach.views.text import number, shortened
from banach.views.words import payoff_noun

_METHODS = {  # by how the objective weights time
    "discounted": ("value_iteration", "q_value_iteration", "policy_iteration"),
    "long run": ("relative_value_iteration",),
    "horizon": ("backward_induction",),
}
_MOST_MARKERS = 30


@styled
def bounds(
    model: MDP | Solution | BeliefSolution,
    objective: Objective | None = None,
    methods: str | Sequence[str] | None = None,
    *,
    state: Label = None,
    steps: int = 200,
    gap: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """What each step of a textbook method proves about the optimal value.

    Args:
        model: A model or its solution. A POMDP's solution gives its search against the clock.
        objective: Any but `Total`, under which a step proves nothing. Default: the solution's.
        methods: One or more names from `banach.textbook`. Default: value iteration, in the
            form that suits the objective.
        state: The state to watch. Default: the start.
        steps: The most to take. A method stops sooner once it has proven six digits.
        gap: Draw the distance between the bounds, on a log scale, in place of the bounds.
    """
    if isinstance(model, BeliefSolution):
        return search_bounds(model, gap, ax)
    if isinstance(model, Solution):
        objective, model = objective or model.objective, model.model
    model = require_model(model)
    goal: Objective = require_objective(objective)
    if goal.until_end:
        raise ModelError(
            "Under Total a step proves nothing, as there is no limit to how long its error is "
            "carried. Draw the bounds under a discount near 1, or under a long horizon."
        )
    check_size(model)
    known = _METHODS[goal.weighting]
    names = [methods] if isinstance(methods, str) else list(methods or known[:1])
    if stray := [name for name in names if name not in known]:
        raise ModelError(f"There is no method {stray[0]!r} here. Choose from {', '.join(known)}.")
    steps, best = as_count(steps, "steps", 1), solve(model, goal)
    watched = None if state is None else model.states.index(state)

    def reading(numbers: Floats) -> float:
        return float(start_value(best.model, numbers) if watched is None else numbers[watched])

    ax = style.axes_for(ax)
    entries: list[tuple[Artist, str]] = []
    for position, name in enumerate(names):
        proofs = islice(_proofs(model, goal, name), steps + 1)
        rows = np.array([(reading(lower), reading(upper)) for lower, upper in proofs])
        lower, upper = np.where(np.isfinite(rows), rows, np.nan).T
        look = style.series(position) | {"marker": "o" if len(rows) <= _MOST_MARKERS else ""}
        line = style.closing_bounds(ax, range(len(rows)), lower, upper, gap, look | {"ms": 3})
        entries.append((line, name.replace("_", " ")))
    if not gap and np.isfinite(optimum := reading(best.values)):
        entries.append((style.level(ax, optimum), f"optimum, {number(optimum)}"))
    place = "the start" if state is None else shortened(state)
    ax.locator_params("x", integer=True)
    style.line_axes(ax, "step", "upper less lower bound" if gap else payoff_noun(best))
    style.headline(ax, "Bounds closing in", f"On the optimum at {place}.")
    style.legend(ax, entries)
    return ax


def _proofs(model: MDP, objective: Objective, method: str) -> Iterator[tuple[Floats, Floats]]:
    """The lower and upper bounds before any step, and then after each."""
    if objective.horizon:
        yield from _extrapolated(model, objective)
        return
    arguments = (model,) if objective.per_step else (model, objective)
    estimates = (step.values for step in getattr(textbook, method)(*arguments))
    for values in chain([0.0], estimates):
        proof = certify(model, values, objective)
        yield proof.lower, proof.upper
        if proof.converged:
            return


def _extrapolated(model: MDP, objective: Any) -> Iterator[tuple[Floats, Floats]]:
    """Each step still to come changes a value by no less than the last step's least change, and
    no more than its greatest, discounted. Rounding, far below a pixel, is not allowed for."""
    before = model.sign * final_values(model, objective)
    yield np.full_like(before, -np.inf), np.full_like(before, np.inf)
    discount, going = objective.discount, ~model.ended
    for step in textbook.backward_induction(model, objective):
        left, change, before = objective.horizon - step.number, step.values - before, step.values
        weight = left if discount == 1 else discount * (1 - discount**left) / (1 - discount)
        reach = going * weight
        yield step.values + reach * change.min(), step.values + reach * change.max()
