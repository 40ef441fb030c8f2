"""Choose the pictures that suit a solution's states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.models.mdp import MDP
from banach.models.policies.policy import StagedPolicy
from banach.planning.solution import Solution
from banach.views import sheets
from banach.views.diagram import Diagram, diagram_of, reads_as_graph
from banach.views.layout import grid_of
from banach.views.pages import figures
from banach.views.pages.figures import Figure
from banach.views.palette import Colour, action_key
from banach.views.sheets import Sheet
from banach.views.text import counted, shortened
from banach.views.variables import Choice, Codes, Variable, chosen, variables_of
from banach.views.words import infinite_in_words, payoff_noun

_MOST_CELLS, _MOST_ARROWS, _MOST_GROUPS, _MOST_NAMED = 128, 40, 12, 20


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


class Framing(NamedTuple):
    """The state variables, and those that the user wants as axes."""

    known: list[Variable]
    axes: list[Variable]


def framing(model: MDP, names: Sequence[str] = (), axes: Sequence[Choice] = ()) -> Framing:
    known = variables_of(model.states)
    if isinstance(names, str) or (names and len(names) != len(known)):
        raise ModelError(
            f"States such as {model.states[0]!r} need a list of "
            f"{counted(len(known), 'variable name')}, not {names!r}."
        )
    if isinstance(axes, str) or len(axes) > 2:
        raise ModelError(f"A picture takes a list of one or two axes, not {axes!r}.")
    if names:
        known = [each._replace(name=str(name)) for each, name in zip(known, names, strict=True)]
    ended = model.dynamics.terminal()
    return Framing(known, [chosen(axis, known, model.states, ended) for axis in axes])


def pictures_of(
    solution: Solution, frame: Framing, shares: Floats | None = None, worse: Mask | None = None
) -> list[Picture]:
    """The first shows the policy. `shares` are of time, and `worse` is about the user's policy."""
    model, policy, noun = solution.model, solution.policy, payoff_noun(solution)
    actions, ended = sheets.actions_of(policy), model.dynamics.terminal()
    staged = isinstance(policy, StagedPolicy) and policy.horizon > 1
    when = " This is the first decision; later ones may differ." * staged
    sheet = sheets.natural_sheet(model, frame.known, actions, _MOST_CELLS, frame.axes)
    unordered = sheet.kind == "line" and not sheets.telling(frame.known, actions)[0].numeric
    pictures = []
    if staged and sheet.kind == "line" and (not unordered or len(model.states) <= 14):
        assert isinstance(policy, StagedPolicy)
        stages = sheets.stages_sheet(policy, sheets.telling(frame.known, actions)[0], _MOST_CELLS)
        caption = "The action in each state, as the end of the horizon draws near."
        caption += " A cell shows its commonest action." * bool(stages.mixed.any())
        pictures.append(Picture("Over time", caption, figures.action_figure(model, stages), stages))
    graph = []
    if sheet.kind == "line" and reads_as_graph(model, policy):
        caption = (
            f"Each box is a state with its action. Arrows give the chances of what follows.{when}"
        )
        diagrams = diagram_of(model, policy), diagram_of(model, policy, tall=True)
        graph = [Picture("Diagram", caption, diagrams=diagrams)]
    if unordered:
        groups = _groups(model, actions, shares)
        caption = "The states in which each action is taken" + ", most visited first" * (
            shares is not None
        )
        return [*pictures, *graph, Picture("By action", f"{caption}.{when}", groups=groups)]

    def add(title: str, caption: str, figure: Figure, pooling: str) -> None:
        words = [caption, pooling * sheet.pooled, sheet.left_out(ended)]
        cells = None if figure.kind == "chart" else sheet
        pictures.append(Picture(title, " ".join(filter(None, words)), figure, cells))

    starred = "; * marks those whose states differ" * (max(sheet.states.shape) <= 24)
    commonest = f"A cell shows its commonest action{starred}." * bool(sheet.mixed.any())
    mean, total = "A cell shows the mean over its states.", "A cell shows the sum over its states."
    if sheet.kind == "grid" and (grid := grid_of(model, frame.known)):
        arrows = sheet
        if max(sheet.states.shape) > _MOST_ARROWS:
            arrows = sheets.grid_sheet(grid, actions, 28)
        idle = sheets.indifferent(solution)
        figure = figures.amount_figure(
            model, sheet, solution.values, noun, arrows=arrows, idle=idle
        )
        caption = f"Arrows show the action, and shades the {noun}."
        caption += " An arrow stands for its neighbourhood." * arrows.pooled
        caption = f"{caption} {sheets.dots_in_words(model, arrows, idle)}".strip()
        add("Policy", caption + when, figure, mean)
    if sheet.kind != "grid" or max(sheet.states.shape) > 16 or not _all_moves(sheet):
        title = "Actions" if sheet.kind == "grid" else "First decision" if pictures else "Policy"
        add(
            title,
            f"The action in each state.{when}",
            figures.action_figure(model, sheet),
            commonest,
        )

    def amounts(numbers: Floats, label: str, *, shares: bool) -> Figure:
        if sheet.kind == "line":
            return figures.chart(sheet, numbers, label, shares=shares)
        return figures.amount_figure(model, sheet, numbers, label, shares=shares)

    if sheet.kind == "line":
        mean, total = (words.replace("cell", "point") for words in (mean, total))
    if sheet.kind != "grid":
        figure = amounts(solution.values, noun, shares=False)
        caption = f"The {noun} from each state on. {infinite_in_words(solution.values)}".strip()
        add(noun.capitalize(), caption, figure, mean)
    if shares is not None and shares.any():
        figure = amounts(shares, "share of time", shares=True)
        add(
            "Time spent",
            "The share of its time that the process spends in each state.",
            figure,
            total,
        )
    if worse is not None and worse.any():
        figure = figures.difference_figure(model, sheet, worse)
        marked = "A cell is marked if that holds in any of its states."
        add(
            "Your policy",
            "Where your policy's action is surely worse than the best.",
            figure,
            marked,
        )
    return pictures + graph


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
