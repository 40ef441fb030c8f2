"""The report: one HTML file that explains a policy to others."""

import base64
import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from importlib.metadata import version
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.formats.atomic import replacing
from banach.models.arguments import require_model
from banach.models.mdp import MDP
from banach.models.objectives import Objective
from banach.models.pomdp.controller import Controller
from banach.models.pomdp.model import POMDP
from banach.planning.api import evaluate, solve
from banach.planning.beliefs.solution import BeliefSolution
from banach.planning.solution import Solution
from banach.views.limits import check_size
from banach.views.pages import beliefs, findings
from banach.views.pages.findings import Solved
from banach.views.pages.listing import Listing, listing
from banach.views.pages.pictures import Picture, PictureAxes, picture_axes, pictures_of
from banach.views.pages.render import render
from banach.views.pages.tables import LONGEST_SENTENCE
from banach.views.palette import asset
from banach.views.sheets import ENDED
from banach.views.solution import digits_of, facts, loops_in_words, loss_in_words
from banach.views.text import in_full, lower_bound, number, rough, shortened, upper_bound
from banach.views.variables import ABSENT, Choice

_MOST_NODES = 2000
_SHOWN = "the one shown here"


@dataclass(frozen=True, repr=False)
class Report:
    """A finished page. In Jupyter it shows itself."""

    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as draft:
            draft.write_bytes(self.html.encode())

    def __repr__(self) -> str:
        return f"Report({len(self.html.encode()):,} bytes of HTML)"

    def _repr_html_(self) -> str:
        look = 'sandbox="allow-scripts" style="width:100%;height:48rem;border:0"'
        return f'<iframe title="Report" {look} srcdoc="{escape(self.html)}"></iframe>'


def report(
    subject: MDP | POMDP | Solution | BeliefSolution,
    objective: Objective | None = None,
    path: str | os.PathLike[str] | None = None,
    *,
    policy: Any = None,
    title: str = "Policy report",
    variables: Sequence[str] = (),
    axes: Sequence[Choice] = (),
    tolerance: float | None = None,
    time_limit: float | None = None,
) -> Report:
    """One offline page: the answer and its guarantee, the policy as a picture and a table, close
    calls, and where the process spends its time.

    Args:
        subject: A model to solve, or a solution. One from `evaluate` is compared with the best.
        objective: For a model.
        path: Where to save the page.
        policy: Your own, in any form that `evaluate` takes, to compare with the best.
        title: The page's heading.
        variables: A name for each part of a state's label.
        axes: One or two state variables for the picture, as for `plot.policy_map`.
        tolerance: As for `solve`.
        time_limit: As for `solve`, for each of the two policies.
    """
    frame = check_subject(subject, variables, axes)
    best: Any = None
    own: Any = None
    model: Any = subject
    if isinstance(subject, Solution | BeliefSolution):
        given = getattr(subject, "evaluated", isinstance(subject.policy, Controller))
        if objective not in (None, subject.objective) or (given and policy is not None):
            raise ModelError(
                "A solution brings its own objective, and after `evaluate` its own policy. "
                "To change them, pass `solution.model`. To name the file, use `path=`."
            )
        best, own = (None, subject) if given else (subject, None)
        model, objective = subject.model, subject.objective
    if policy is not None:
        own = evaluate(model, policy, objective, tolerance, time_limit)
    best = best or solve(model, objective, tolerance, time_limit)
    digits = digits_of(np.array(best.start) if frame is None else best.values, tolerance)
    parts = _belief_parts(best, own, digits) if frame is None else _parts(best, own, frame, digits)
    made = Report(_page(best, own, parts, title, digits))
    if path is not None:
        made.save(path)
    return made


def check_subject(
    subject: Any, variables: Sequence[str], axes: Sequence[Choice]
) -> PictureAxes | None:
    """Refuse what cannot be reported, before it is solved. A POMDP has no axes."""
    model = subject.model if isinstance(subject, Solution | BeliefSolution) else subject
    if not isinstance(model, POMDP):
        check_size(require_model(model))
        return picture_axes(model, variables, axes)
    if variables or axes:
        raise ModelError("A POMDP is drawn over beliefs. Leave out the variables and axes.")
    return None


def _belief_parts(best: BeliefSolution, own: BeliefSolution | None, digits: int) -> dict[str, Any]:
    table, nodes = beliefs.plan_table(best, _MOST_NODES)
    entries = beliefs.facts_of(best, digits)
    shortfall, verdict = findings.shortfall(best, own, digits) if own else (0, "")
    return {
        "entries": entries.items(),
        "loss": loss_in_words(best.loss, 4, _SHOWN, at="") if "Loss" in entries else "",
        "loops": [],
        "comparison": own
        and {"shortfall": shortfall, "verdict": verdict, "words": "", "table": None},
        "pictures": beliefs.pictures_of(best),
        "plan": table,
        "nodes": nodes,
        "data": (table._asdict() if table else {}) | {"pictures": []},
    }


def _parts(best: Solution, own: Solution | None, frame: PictureAxes, digits: int) -> dict[str, Any]:
    rows, found = best.to_frame(), findings.visits_of(best)
    shares = None if found is None else found.shares
    calls = findings.close_calls(best, rows, shares)
    comparison = None if own is None else findings.compare(best, own, digits)
    wanted = np.append(calls.states, comparison.states) if comparison else calls.states
    listed = listing(best, own, rows, shares, wanted, digits)
    pictures = pictures_of(best, frame, shares, comparison.worse if comparison else None)
    return {
        "entries": facts(best, None, digits),
        "loss": loss_in_words(best.loss, 2, _SHOWN),
        "loops": [shortened(words, LONGEST_SENTENCE) for words in loops_in_words(best, " loops")],
        "comparison": comparison and comparison._asdict(),
        "pictures": pictures,
        "calls": calls,
        "time": findings.time_spent(best, found),
        "listed": listed,
        "states": len(rows),
        "covered": None if shares is None else float(shares[listed.states].sum()),
        "data": _data(best, listed, pictures),
    }


def _page(best: Solved, own: Solved | None, parts: dict[str, Any], title: str, digits: int) -> str:
    script = asset("report.js")
    converged = best.converged and (own is None or own.converged)
    gain = parts["comparison"]["shortfall"] if own else 0
    return render(
        "report.html",
        title=shortened(title, 200),
        styles=asset("base.css") + asset("figures.css") + asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=version("banach"),
        facts={name: shortened(words, LONGEST_SENTENCE) for name, words in parts["entries"]},
        converged=converged,
        optimal=best.converged,
        answer=_answer(best, digits),
        meaning=_meaning(best),
        own=own and _answer(own, digits),
        gain=in_full(rough(gain)) if gain or converged else "not proven",
        minimize=best.model.minimize,
        staged=best.objective.horizon,
        **parts,
    )


def _answer(solution: Solved, digits: int) -> dict[str, Any]:
    value, lower, upper = solution.start
    return {
        "value": in_full(number(value, digits)),
        "lower": in_full(lower_bound(lower, digits)),
        "upper": in_full(upper_bound(upper, digits)),
        "bounded": lower < upper and not math.isnan(value),
    }


def _meaning(solution: Solved) -> str:
    """What the number is, for a reader who has not met the objective."""
    objective, noun = solution.objective, "cost" if solution.model.minimize else "reward"
    if objective.per_step:
        return f"This is the {noun} to expect per step, on average over a very long run."
    words = f"This is the sum of all the {noun}s to expect"
    if objective.horizon:
        words += " until the horizon"
    if objective.final_values is not None:
        words += ", and the final value"
    if objective.discount < 1:
        share = number(100 * objective.discount, 15)
        words += f", with each step counting {share}% as much as the one before"
    if math.isnan(solution.start.value):
        words += ". It is undefined, as the start mixes states worth ∞ and -∞"
    return words + "."


def _data(best: Solution, listed: Listing, pictures: list[Picture]) -> dict[str, Any]:
    """For the script: the table, and what to say about each cell of each sheet."""
    row_of = np.full(len(best.values), ABSENT)
    row_of[listed.states] = np.arange(len(listed.states))
    sheets, known = [], {id(x.sheet): x.sheet for x in pictures if x.sheet is not None}
    for sheet in known.values():
        used, codes = np.unique(sheet.actions, return_inverse=True)
        alone = sheet.kind != "stages" and not sheet.pooled
        rows = np.where(sheet.states == ABSENT, ABSENT, row_of[sheet.states])
        names = {ABSENT: "", ENDED: "(terminal)"}
        sheets.append(
            {
                "axes": [
                    {"name": axis.name, "cells": list(map(axis.cell_text, range(axis.size)))}
                    for axis in (sheet.columns, sheet.rows)
                ],
                "actions": [
                    names[k] if k < 0 else shortened(best.model.actions[k]) for k in used.tolist()
                ],
                "codes": codes.ravel().tolist(),
                "mixed": np.flatnonzero(sheet.mixed).tolist(),
                "rows": rows.ravel().tolist() if alone else None,
            }
        )
    return {
        **listed.table._asdict(),
        "index": listed.index,
        "sheets": sheets,
        "pictures": [x.sheet and list(known).index(id(x.sheet)) for x in pictures],
    }
