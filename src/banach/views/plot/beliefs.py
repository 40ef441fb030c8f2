"""POMDP solutions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from banach.models.labels import Label
from banach.planning.beliefs.solution import BeliefSolution
from banach.views.envelope import envelope_of
from banach.views.palette import action_key
from banach.views.plot import style
from banach.views.plot.style import styled
from banach.views.words import caveats, payoff_noun


@styled
def alpha_vectors(
    subject: Any,
    between: tuple[Label, Label] | None = None,
    *,
    steps_left: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The vectors that are best somewhere between two states, and their envelope, by action.

    Args:
        subject: A POMDP's solution, or its policy.
        between: The states at the left and the right. Default: the likeliest at the start.
        steps_left: Under a horizon, the decision to show. Default: the first.
    """
    policy = getattr(subject, "policy", subject)
    line, ax = envelope_of(policy, between, steps_left), style.axes_for(ax)
    key = action_key(policy.model.actions, line.actions)
    for action, colour in key.colours.items():
        own = line.actions == action
        own[1:] |= own[:-1].copy()  # so that neighbouring stretches meet
        ax.plot(line.chances, np.where(own, line.values, np.nan), color=style.paint(colour), lw=3)
    ax.margins(0, 0.25)
    ax.set(xlim=(0, 1), ylim=ax.get_ylim())
    for ends, action in zip(line.ends, line.end_actions.tolist(), strict=True):
        ax.plot([0, 1], ends, color=style.paint(key.colours[action]), lw=1, alpha=0.5, zorder=1)
    style.name_axis(ax.xaxis, line.x_name)
    style.name_axis(ax.yaxis, payoff_noun(policy.model.mdp))
    style.headline(ax, "Alpha vectors", caveats(subject), line.note)
    style.legend(ax, style.swatches(key.entries), "action", beside=True)
    return ax


@styled
def search_bounds(solution: BeliefSolution, gap: bool = False, ax: Axes | None = None) -> Axes:
    """The bounds at the start belief, as the search went on."""
    ax, (seconds, lower, upper) = style.axes_for(ax), solution.trace.T
    look = style.series(0) | {"drawstyle": "steps-post", "marker": "o" if len(seconds) < 3 else ""}
    style.closing_bounds(ax, seconds, lower, upper, gap, look)
    noun = "upper less lower bound" if gap else payoff_noun(solution.model.mdp)
    style.line_axes(ax, "seconds", noun)
    style.headline(ax, "Bounds closing in", caveats(solution), "At the start belief.")
    return ax
