"""The transition graph of a small model or chain."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyBboxPatch, Polygon

from banach.models.arguments import require_model
from banach.models.chain import MarkovChain
from banach.models.mdp import MDP
from banach.models.policies.coerce import as_policy
from banach.views.diagram import FONT, SMALL_FONT, Box, diagram_of
from banach.views.plot import style
from banach.views.plot.style import TOKENS, styled
from banach.views.plot.subjects import policy_in
from banach.views.words import caveats

_UNITS_PER_INCH = 95


@styled
def graph(subject: Any, policy: Any = None, *, ax: Axes | None = None) -> Axes:
    """States as boxes, and transitions as arrows with their probabilities.

    Args:
        subject: A chain; a model, with a colour for each action; or a solution or policy, with
            only the transitions that it takes. Up to 40 states and 200 transitions.
        policy: With a model: one to follow, in any form that `evaluate` takes.
    """
    subject = MarkovChain(subject) if isinstance(subject, list | np.ndarray) else subject
    rule = None if policy is None else as_policy(require_model(subject), policy)
    if not isinstance(subject, MDP | MarkovChain):
        rule = policy_in(subject)
    diagram = diagram_of(subject if rule is None else rule.model, rule)
    (left, top), (width, height) = diagram.corner, diagram.size
    inches = min(1 / _UNITS_PER_INCH, 14 / max(width, height))
    across = max(width * inches + 0.3, 3.6) + 1.4 * bool(diagram.key)
    ax = style.axes_for(ax, (across, height * inches + 0.9))
    ax.set(xlim=(left, left + width), ylim=(top + height, top), aspect="equal", anchor="NW")
    ax.set_axis_off()
    title = "Transitions" if rule is None else "Transitions under the policy"
    style.headline(ax, title, caveats(subject))
    if diagram.key:
        style.legend(ax, style.swatches(diagram.key.entries), "action", beside=True)
    unit = style.room(ax)[0] / width

    backing = {"boxstyle": "round,pad=0.15", "facecolor": TOKENS["surface"], "linewidth": 0}
    for arrow in diagram.arrows:
        colour = style.paint(arrow.colour)
        ax.plot(*arrow.line.T, color=colour, linewidth=arrow.width * unit)
        ax.add_patch(Polygon(arrow.head, color=colour, linewidth=0))
        x, y = arrow.at
        ax.text(x, y, arrow.label, size=SMALL_FONT * unit, ha="center", va="center", bbox=backing)
    for box in diagram.boxes:
        _draw_box(ax, box, unit)
    return ax


def _draw_box(ax: Axes, box: Box, unit: float) -> None:
    colour = style.paint(box.colour)
    for inset in (0, 4) if box.ended else (0,):
        width, height = box.width - 2 * inset, box.height - 2 * inset
        outline = FancyBboxPatch(
            (box.x - width / 2, box.y - height / 2),
            width,
            height,
            f"round,pad=0,rounding_size={10 - inset}",
            facecolor=to_rgba(colour, 0 if inset else 0.14),
            edgecolor=colour,
            linewidth=(1.2 if box.ended else 1.8) * unit,
        )
        ax.add_patch(outline)
    centred: dict[str, Any] = {"ha": "center", "va": "center_baseline"}
    lift = 9 * bool(box.note)
    ax.text(box.x, box.y - lift, box.label, size=(FONT - 1) * unit, weight="bold", **centred)
    if box.note:
        ax.text(box.x, box.y + 10, box.note, size=SMALL_FONT * unit, **centred)
    if box.start:
        tag = {"boxstyle": "round,pad=0.2", "facecolor": TOKENS["ink"], "linewidth": 0}
        left, top = box.x - box.width / 2 + 2, box.y - box.height / 2
        ax.text(left, top, "start", size=9 * unit, color="white", bbox=tag, **centred)
