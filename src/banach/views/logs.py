"""What was learnt from a log."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.lazy import pd
from banach.models.logged import LoggedMDP
from banach.views.json import print_json
from banach.views.solution import objective_in_words
from banach.views.text import counted, lower_bound, number, printable, table, upper_bound

if TYPE_CHECKING:
    from banach.learn.intervals import PolicyEstimate
    from banach.planning.solution import Solution

_MOST_NAMED = 10


def fit_report(
    model: LoggedMDP, solution: "Solution | None", estimate: "PolicyEstimate | None", rows: int
) -> str:
    """The data behind the model and, given an objective, the solver's error and the sample's."""
    counts = model.counts[model.counts > 0]
    entries = {
        "Log": f"{counted(model.steps, 'step')}, {counted(len(model.states), 'state')}",
        "Coverage": f"{counted(len(counts), 'pair')}, {model.coverage:.1%} of states x actions. "
        f"Steps per pair: least {counts.min():,}, median {np.median(counts):,g}, "
        f"most {counts.max():,}.",
    }
    if unknown := model.never_left:
        names = ", ".join(map(printable, unknown[:_MOST_NAMED]))
        more = ", .." if len(unknown) > _MOST_NAMED else ""
        entries["Never left"] = (
            f"{counted(len(unknown), 'state')}, valued at the worst: {names}"
            f"{more}. If episodes end there, use --terminal."
        )
    if solution and estimate:
        entries |= _scores(solution, estimate)
    lines = [
        textwrap.fill(words, 100, initial_indent=f"{name:12}", subsequent_indent=" " * 12)
        for name, words in entries.items()
    ]
    if solution and estimate and rows:
        shown = solution.head(rows)
        header = ["state", "action", "value in the fit", "held-out policy"]
        actions = shown["action"].astype(object).fillna("(terminal)")
        held_out = ("" if action is None else action for action in estimate.policy.values())
        cells = zip(shown["state"], actions, map(number, shown["value"]), held_out, strict=False)
        lines += ["", table(header, cells, right=header[2:3])]
        if len(model.states) > rows:
            lines.append(f"... and {len(model.states) - rows:,} more. Use --rows or --json.")
    return "\n".join(lines)


def _scores(solution: "Solution", estimate: "PolicyEstimate") -> dict[str, str]:
    value, lower, upper = solution.start
    minimize = solution.model.minimize
    goal = objective_in_words(solution.objective, minimize)
    return {
        "Objective": f"{'Minimize' if minimize else 'Maximize'} {goal}",
        "In the fit": f"{number(value)} at the start; the solver's bounds are {lower_bound(lower)} "
        f"and {upper_bound(upper)}. This tends to flatter: the same steps choose and score.",
        "Held out": f"{number(estimate.value, 4)}, with a {100 * estimate.confidence:g}% "
        f"confidence interval of {lower_bound(estimate.lower, 4)} to "
        f"{upper_bound(estimate.upper, 4)}, for a policy chosen on "
        f"{counted(estimate.chosen_on, 'step')} and scored on the other {estimate.scored_on:,}.",
    }


def print_fit_json(
    model: LoggedMDP, solution: "Solution | None", estimate: "PolicyEstimate | None"
) -> None:
    fields: dict[str, Any] = {
        "steps": model.steps,
        "coverage": model.coverage,
        "never_left": model.never_left,
    }
    tables = {"counts": model.count_frame()}
    if solution and estimate:
        held_out = {name: value for name, value in vars(estimate).items() if name != "policy"}
        fields |= {"start": solution.start._asdict(), "converged": True, "held_out": held_out}
        states = solution.to_frame()[["state", "action", "value", "lower", "upper"]]
        chosen = pd.Series(list(estimate.policy.values()), dtype=object)
        tables["states"] = states.assign(held_out_action=chosen)
    print_json(fields, **tables)
