"""Proven bounds closing in, step by step."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from banach.analysis.arguments import as_count
from banach.errors import ModelError
from banach.models.labels import Label
from banach.models.mdp import MDP
from banach.models.objectives import Average, Discounted
from banach.planning import textbook
from banach.planning.api import certify, solve
from banach.planning.arguments import require, require_model
from banach.planning.beliefs.solution import BeliefSolution
from banach.planning.solution import Solution
from banach.views.limits import check_size
from banach.views.plot import style
from banach.views.plot.beliefs import search_bounds
from banach.views.plot.style import TOKENS, styled
from banach.views.text import number, shortened
from banach.views.words import payoff_noun

_METHODS = {
    Discounted: ("value_iteration", "q_value_iteration", "policy_iteration"),
    Average: ("relative_value_iteration",),
}


@styled
def bounds(
    model: MDP | BeliefSolution,
    objective: Discounted | Average | None = None,
    methods: str | Sequence[str] | None = None,
    *,
    state: Label = None,
    steps: int = 200,
    gap: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """What each step of a textbook method proves about the optimal value.

    Args:
        model: A model; or a POMDP's solution, for the bounds of its search against the clock.
        objective: `Discounted` or `Average`. The others have no bounds until they are solved.
        methods: One or more names from `banach.textbook`. Default: value iteration.
        state: The state to watch. Default: the start.
        steps: The most to take. A method stops sooner once it has proven six digits.
        gap: Draw the distance between the bounds, on a log scale, in place of the bounds.
    """
    if isinstance(model, BeliefSolution):
        return search_bounds(model, gap, ax)
    model = require_model(model)
    require(objective, Discounted, Average)
    assert isinstance(objective, Discounted | Average)
    check_size(model)
    known = _METHODS[type(objective)]
    names = [methods] if isinstance(methods, str) else list(methods or known[:1])
    if stray := [name for name in names if name not in known]:
        raise ModelError(f"There is no method {stray[0]!r} here. Choose from {', '.join(known)}.")
    steps, best = as_count(steps, "steps", 1), solve(model, objective)
    watched = None if state is None else model.states.index(state)

    def reading(proof: Solution) -> tuple[float, ...]:
        parts = proof.values, proof.lower, proof.upper
        return proof.start if watched is None else tuple(part[watched] for part in parts)

    ax = style.axes_for(ax)
    entries: list[tuple[Artist, str]] = []
    for position, name in enumerate(names):
        rows = np.array([reading(x) for x in islice(_proofs(model, objective, name), steps + 1)])
        _, lower, upper = np.where(np.isfinite(rows), rows, np.nan).T
        look: dict[str, Any] = style.series(position) | {
            "marker": "o" if len(rows) <= 30 else "",
            "ms": 3,
        }
        if gap:
            [line] = ax.plot(np.where(upper > lower, upper - lower, np.nan), **look)
        else:
            line, _ = ax.plot(np.column_stack([lower, upper]), **look)
            ax.fill_between(range(len(rows)), lower, upper, color=look["color"], alpha=0.15, lw=0)
        entries.append((line, name.replace("_", " ")))
    if gap:
        ax.set_yscale("log")
    elif np.isfinite(optimum := reading(best)[0]):
        level = ax.axhline(optimum, color=TOKENS["ink"], linestyle=(0, (4, 3)), linewidth=1)
        entries.append((level, f"optimum, {number(optimum, 6)}"))
    place = "the start" if state is None else shortened(state)
    ax.locator_params("x", integer=True)
    ax.grid(axis="y")
    style.name_axis(ax.xaxis, "step")
    style.name_axis(ax.yaxis, "upper less lower bound" if gap else payoff_noun(best))
    style.plain_numbers(ax.yaxis)
    style.headline(ax, "Bounds closing in", f"On the optimum at {place}.")
    style.legend(ax, entries)
    return ax


def _proofs(model: MDP, objective: Discounted | Average, method: str) -> Iterator[Solution]:
    """From values of 0, and then from each step's."""
    arguments = (model,) if isinstance(objective, Average) else (model, objective)
    yield certify(model, 0.0, objective)
    for step in getattr(textbook, method)(*arguments):
        yield (proof := certify(model, step.values, objective))
        if proof.converged:
            return
