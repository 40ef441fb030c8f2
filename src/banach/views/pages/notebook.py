"""Displays in Jupyter: a few facts, a picture where one is quick, and the first rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from banach.learn.run import Run
from banach.models.chain import MarkovChain
from banach.models.mdp import MDP
from banach.models.pomdp.model import POMDP
from banach.planning.beliefs.solution import BeliefSolution
from banach.planning.solution import Solution
from banach.views import learning
from banach.views.diagram import diagram_of, reads_as_graph
from banach.views.limits import QUICK_TRANSITIONS, count_transitions, is_large
from banach.views.pages import beliefs
from banach.views.pages.figures import curve
from banach.views.pages.pictures import Picture, picture_axes, pictures_of
from banach.views.pages.render import render
from banach.views.pages.tables import LONGEST_SENTENCE, Table
from banach.views.palette import asset, tokens
from banach.views.solution import facts, state_columns
from banach.views.text import DIGITS, counted, number, shortened

_ROWS, _LABELS, _MOST_DRAWN = 12, 8, 20_000


def display(thing: Any) -> str:
    """A fragment with no script, whose styles reach nothing outside it."""
    if isinstance(thing, Solution):
        return _solution(thing)
    if isinstance(thing, BeliefSolution):
        entries, table = beliefs.facts_of(thing).items(), beliefs.plan_table(thing, _ROWS)[0]
        return _card("Solution", entries, beliefs.pictures_of(thing)[:1], table, thing.converged)
    return _run(thing) if isinstance(thing, Run) else _process(thing)


def _solution(solution: Solution) -> str:
    count, entries = len(solution.values), facts(solution, None, DIGITS)
    table = Table.of(state_columns(solution, solution.head(_ROWS), DIGITS))
    drawn = count <= _MOST_DRAWN and not is_large(solution.model)
    pictures = pictures_of(solution, picture_axes(solution.model))[:1] if drawn else []
    title = "Value of a policy" if solution.evaluated else "Best policy"
    return _card(title, entries, pictures, table, solution.converged, _rest(count, "state"))


def _process(process: MDP | POMDP | MarkovChain) -> str:
    kind, _, size = repr(process).partition("(")
    entries = [("Size", size.removesuffix(")"))]
    for name in ("states", "actions", "observations"):
        if (labels := getattr(process, name, None)) is not None:
            more = f", … {len(labels):,} in all" if len(labels) > _LABELS else ""
            entries.append((name.capitalize(), ", ".join(map(shortened, labels[:_LABELS])) + more))
    if isinstance(process, POMDP) or is_large(process) or len(process.states) > _MOST_DRAWN:
        return _card(kind, entries)
    if reads_as_graph(process):
        diagrams = diagram_of(process), diagram_of(process, tall=True)
        return _card(kind, entries, [Picture("", "", diagrams=diagrams)])
    if count_transitions(process) > QUICK_TRANSITIONS:
        return _card(kind, entries)
    frame = process.to_frame()
    columns = {
        str(name).replace("_", " "): [
            number(x) if k >= 2 and name != "next_state" else x for x in part
        ]
        for k, (name, part) in enumerate(frame.head(_ROWS).items())
    }
    return _card(kind, entries, table=Table.of(columns), rest=_rest(len(frame), "row"))


def _rest(count: int, noun: str) -> str:
    return f"And {counted(count - _ROWS, f'more {noun}')}, in to_frame()." if count > _ROWS else ""


def _run(run: Any) -> str:
    history = run.history
    measure = next(name for name in ("loss", "value_error", "return") if name in history)
    label, lines = measure.replace("_", " "), [history[measure].to_numpy(np.float64)]
    figure = curve(history["step"].to_numpy(np.float64), lines, "step", label)
    title = "Run, interrupted" if run.interrupted else "Run"
    return _card(title, learning.run_facts(run).items(), [Picture("", "", figure)])


def _card(
    title: str,
    entries: Iterable[tuple[str, str]],
    pictures: Iterable[Picture] = (),
    table: Table | None = None,
    converged: bool = True,
    rest: str = "",
) -> str:
    dark_page = ':is([data-jp-theme-light="false"],.vscode-dark)'
    light, dark = ("".join(f"--{k}:{v};" for k, v in tokens(x).items()) for x in (False, True))
    return render(
        "notebook.html",
        styles=f".banach{{{light}}}{dark_page} .banach{{{dark}}}" + asset("figures.css"),
        title=title,
        entries=[(name, shortened(words, LONGEST_SENTENCE)) for name, words in entries],
        pictures=pictures,
        table=table,
        converged=converged,
        rest=rest,
    )
