"""Choose the pictures that suit a solution's states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.models.mdp import MDP
from banach.planning.solution import Solution
from banach.views import sheets
from banach.views.diagram import Diagram, diagram_of, reads_as_graph
from banach.views.layout import StateLayout, grid_of, layout_of
from banach.views.pages import figures
from banach.views.pages.figures import MOST_WRITTEN, MOST_WRITTEN_WITH_ARROWS, Figure
from banach.views.palette import Colour, action_key
from banach.views.sheets import Sheet
from banach.views.text import counted, sentences, shortened
from banach.views.variables import Choice, Codes, Variable, chosen
from banach.views.words import infinite_in_words, payoff_noun

_MOST_CELLS, _MOST_ARROWS, _COARSE_ARROWS = 128, 40, 28  # along a side
_MOST_GROUPS, _MOST_NAMED, _MOST_NAMED_ROWS = 12, 20, 14
_COMMONEST = "A cell shows its commonest action"


class Group(NamedTuple):
    """The states that take one action."""

    action: str
    colour: Colour
    count: int  # type: ignore[assignment]
    states: list[str]


class Picture(NamedTuple):
    title: str
    caption: str
    figure: Figure | None = None
    sheet: Sheet | None = None
    """The cells behind the figure, where they can be pointed at."""
    diagrams: tuple[Diagram, Diagram] | None = None
    """For a wide screen, and for a narrow one."""
    groups: list[Group] | None = None


class PictureAxes(NamedTuple):
    """The state variables, and those that the user wants as axes."""

    layout: StateLayout
    axes: list[Variable]


def picture_axes(model: MDP, names: Sequence[str] = (), axes: Sequence[Choice] = ()) -> PictureAxes:
    layout = layout_of(model)
    known = layout.variables
    if isinstance(names, str) or (names and len(names) != len(known)):
        raise ModelError(
            f"States such as {model.states[0]!r} need a list of "
            f"{counted(len(known), 'variable name')}, not {names!r}."
        )
    if isinstance(axes, str) or len(axes) > 2:
        raise ModelError(f"A picture takes a list of one or two axes, not {axes!r}.")
    if names:
        known = [each._replace(name=str(name)) for each, name in zip(known, names, strict=True)]
        layout = StateLayout(known, grid_of(model, known) if layout.grid else None)
    return PictureAxes(layout, [chosen(axis, known, model.states, model.ended) for axis in axes])


def pictures_of(
    solution: Solution, frame: PictureAxes, shares: Floats | None = None, worse: Mask | None = None
) -> list[Picture]:
    """The first shows the policy. `shares` are of time, and `worse` is about the user's policy."""
    model, policy, noun = solution.model, solution.policy, payoff_noun(solution)
    actions, layout = sheets.actions_of(policy), frame.layout
    when = "This is the first decision; later ones may differ." if sheets.is_staged(policy) else ""
    sheet = sheets.natural_sheet(model, layout, actions, _MOST_CELLS, frame.axes)
    pictures, graph = [], []
    if sheet.kind == "line":
        along = sheets.most_informative(layout.variables, actions)[0]
        if sheets.is_staged(policy) and (along.numeric or len(model.states) <= _MOST_NAMED_ROWS):
            pictures.append(_over_time(model, sheets.stages_sheet(policy, along, _MOST_CELLS)))
        if reads_as_graph(model, policy):
            caption = (
                "Each box is a state with its action. Arrows give the chances of what follows."
            )
            diagrams = diagram_of(model, policy), diagram_of(model, policy, tall=True)
            graph.append(Picture("Diagram", sentences(caption, when), diagrams=diagrams))
        if not along.numeric:
            order = "" if shares is None else ", most visited first"
            caption = sentences(f"The states in which each action is taken{order}.", when)
            groups = _groups(model, actions, shares)
            return [*pictures, *graph, Picture("By action", caption, groups=groups)]

    def add(title: str, figure: Figure, pooling: str, *caption: str) -> None:
        words = sentences(*caption, pooling if sheet.pooled else "", sheet.left_out(model.ended))
        pictures.append(Picture(title, words, figure, None if figure.kind == "chart" else sheet))

    def amounts(numbers: Floats, label: str, *, shares: bool) -> Figure:
        if sheet.kind == "line":
            return figures.chart(sheet, numbers, label, shares=shares)
        return figures.amount_figure(model, sheet, numbers, label, shares=shares)

    unit = "point" if sheet.kind == "line" else "cell"
    mean, total = (f"A {unit} shows the {what} over its states." for what in ("mean", "sum"))
    if sheet.kind == "grid" and layout.grid:
        coarse, idle = sheet.side > _MOST_ARROWS, sheets.indifferent(solution)
        arrows = sheets.grid_sheet(layout.grid, actions, _COARSE_ARROWS) if coarse else sheet
        figure = figures.amount_figure(
            model, sheet, solution.values, noun, arrows=arrows, idle=idle
        )
        caption = f"Arrows show the action, and shades the {noun}."
        pooled = "An arrow stands for its neighbourhood." if arrows.pooled else ""
        add(
            "Policy", figure, mean, caption, pooled, sheets.dots_in_words(model, arrows, idle), when
        )
    if sheet.kind != "grid" or sheet.side > MOST_WRITTEN_WITH_ARROWS or not _all_moves(sheet):
        title = "Actions" if sheet.kind == "grid" else "First decision" if pictures else "Policy"
        starred = "; * marks those whose states differ" if sheet.side <= MOST_WRITTEN else ""
        commonest = f"{_COMMONEST}{starred}." if sheet.mixed.any() else ""
        add(
            title, figures.action_figure(model, sheet), commonest, "The action in each state.", when
        )
    if sheet.kind != "grid":
        caption = sentences(f"The {noun} from each state on.", infinite_in_words(solution.values))
        add(noun.capitalize(), amounts(solution.values, noun, shares=False), mean, caption)
    if shares is not None and shares.any():
        caption = "The share of its time that the process spends in each state."
        add("Time spent", amounts(shares, "share of time", shares=True), total, caption)
    if worse is not None and worse.any():
        caption = "Where your policy's action is surely worse than the best."
        marked = "A cell is marked if that holds in any of its states."
        add("Your policy", figures.difference_figure(model, sheet, worse), marked, caption)
    return pictures + graph


def _over_time(model: MDP, stages: Sheet) -> Picture:
    caption = "The action in each state, as the end of the horizon draws near."
    caption = sentences(caption, f"{_COMMONEST}." if stages.mixed.any() else "")
    return Picture("Over time", caption, figures.action_figure(model, stages), stages)


def _all_moves(sheet: Sheet) -> bool:
    assert sheet.arrows is not None
    return bool(sheet.arrows[sheet.actions[sheet.actions >= 0]].any(axis=1).all())


def _groups(model: MDP, actions: Codes, shares: Floats | None) -> list[Group]:
    colours = action_key(model.actions, actions).colours
    used, counts = np.unique(actions[actions >= 0], return_counts=True)
    order = np.arange(len(actions)) if shares is None else np.argsort(-shares, kind="stable")
    ranked, groups = np.argsort(-counts, kind="stable").tolist(), []
    for k in ranked[:_MOST_GROUPS]:
        members = order[actions[order] == used[k]][:_MOST_NAMED].tolist()
        names = [shortened(model.states[state], 40) for state in members]
        label = shortened(model.actions[used[k]], 40)
        groups.append(Group(label, colours[used[k]], int(counts[k]), names))
    if rest := ranked[_MOST_GROUPS:]:
        count = int(counts[rest].sum())
        groups.append(Group(f"{len(rest):,} other actions", "series-other", count, []))
    return groups
