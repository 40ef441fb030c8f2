"""Runs of learners, comparisons and simulated logs as text and JSON."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from banach.errors import ModelError
from banach.lazy import pd
from banach.models.policies import StochasticPolicy
from banach.views.json import print_json
from banach.views.sheets import AnyPolicy, rule_of
from banach.views.solution import task_in_words
from banach.views.text import counted, labelled_lines, number, table

if TYPE_CHECKING:
    from banach.learn.run import Run

_MEASURES = ("return", "value_error", "loss", "regret")
_BANDS = "Each is a mean over the runs, ± its 95% confidence interval."


def _measure(row: Mapping[Any, Any], name: str) -> str:
    if math.isnan(row[name]):
        return "-"
    reach = row.get(f"{name}_upper", math.nan) - row[name]
    return number(row[name], 4) + (f" ± {number(reach, 2)}" if math.isfinite(reach) else "")


def _measures_table(frame: "pd.DataFrame", *leading: str) -> str:
    names = [name for name in _MEASURES if name in frame]
    cells = [
        [row[key] if key == "learner" else f"{row[key]:,.0f}" for key in leading]
        + [_measure(row, name) for name in names]
        for row in frame.to_dict("records")
    ]
    header = [name.replace("_", " ") for name in (*leading, *names)]
    lines = table(header, cells, right=set(header) - {"learner"})
    return f"{lines}\n{_BANDS}" if "return_upper" in frame else lines


def run_facts(run: "Run") -> dict[str, str]:
    """What was learned."""
    task, latest = run.task, run.latest
    entries = {
        "Learner": f"{run.learner}, {counted(run.runs, 'run')} of {counted(run.steps, 'step')}",
        "Objective": task_in_words(task.objective, task.sign < 0, run.followed is None),
    }
    if run.exact is not None:
        entries["Exact"] = f"{number(run.exact)} at the start"
    if "loss" in latest:
        entries["Loss"] = f"{_measure(latest, 'loss')} at the start, for the learned policy"
    return entries


def run_report(run: "Run", rows: int) -> str:
    """The facts, and some evenly spaced rows of the history."""
    facts = labelled_lines(run_facts(run).items())
    return f"{facts}\n\n{_measures_table(run.excerpt(rows), 'step', 'episodes')}" if rows else facts


def print_run_json(run: Any) -> None:
    tables, policy = {"history": run.history}, run.policy
    if isinstance(policy, AnyPolicy):  # an agent in a continuous space has no states to list
        states = pd.DataFrame({"state": pd.Series(list(run.states), dtype=object)})
        if run.followed is None:
            states["action"] = pd.Series(map(policy.act, policy), dtype=object)
            if isinstance(rule_of(policy), StochasticPolicy):
                states["probabilities"] = pd.Series(map(policy.choice, policy), dtype=object)
        with suppress(ModelError):  # a search estimates no values
            states["value"] = run.values
        tables["states"] = states
    fields = {
        name: getattr(run, name) for name in ("learner", "steps", "runs", "interrupted", "exact")
    }
    print_json(fields, **tables)


def comparison_report(comparison: "pd.DataFrame") -> str:
    exact, lines = comparison.attrs["exact"], _measures_table(comparison, "learner", "step")
    return (
        lines if exact is None else f"The exact value at the start is {number(exact)}.\n\n{lines}"
    )


def log_report(log: "pd.DataFrame", rows: int) -> str:
    header = list(log.columns)
    lines = [table(header, log.head(rows).itertuples(index=False), ("reward", "cost"))]
    if len(log) > rows:
        lines.append(
            f"... and {counted(len(log) - rows, 'more step')}. Use --rows, --json or -o FILE."
        )
    return "\n".join(lines)
