"""`banach report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import banach
from banach.cli import options
from banach.cli.evaluate import load_policy
from banach.cli.feedback import progress_bar
from banach.cli.objective import chosen_objective
from banach.cli.plotting import check_target
from banach.cli.script import users_code
from banach.cli.source import load_source
from banach.errors import ModelError
from banach.views.text import number, printable


def report(
    source: options.Source,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    total: options.Total = False,
    must_end: options.MustEnd = False,
    average: options.Average = False,
    start: options.Start = None,
    minimize: options.Minimize = False,
    terminal: options.Terminal = None,
    settings: options.Settings = None,
    tolerance: options.Tolerance = None,
    time_limit: options.TimeLimit = None,
    policy: Annotated[
        Path | None, Option(metavar="FILE", help="Your own policy, to compare with the best.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    variable: Annotated[
        list[str] | None, Option(metavar="NAME", help="Name each part of a state's label, in turn.")
    ] = None,
    axis: Annotated[
        list[str] | None, Option(metavar="NAME", help="A state variable to draw along. Up to two.")
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The page to write.")
    ] = Path("report.html"),
) -> None:
    """Write one offline page that explains the best policy. MODEL may be a saved solution."""
    from banach.views.pages.report import check_subject

    check_target(output, (".html", ".htm"))
    found = load_source(source, start, minimize, terminal, settings)
    if len(getattr(found, "states", ())) > 10**6 or variable or axis:  # refuse before the solve
        check_subject(found, variable or (), axis or ())
    flags = discount, horizon, total, must_end, average
    stated = discount is not None or horizon is not None or total or must_end or average
    if solved := hasattr(found, "objective"):
        if stated:
            raise ModelError(
                f"{source} is a solution, which has its objective. Leave this one out."
            )
        objective = found.objective
    elif not stated and getattr(found, "discount", None) is not None:
        objective = None
    else:
        objective = chosen_objective(*flags)
    model, rule = found.model if solved else found, None
    if policy is not None and isinstance(model, banach.POMDP):
        rule = load_policy(model, policy)
    elif policy is not None:
        from banach.models.given import as_policy

        given = load_policy(model, policy)
        with users_code(policy):  # a rule written as a function runs only now
            rule = as_policy(model, given)
    if not solved:
        with progress_bar() as progress:
            found = banach.solve(model, objective, tolerance, time_limit, progress=progress)
    banach.report(
        found,
        path=output,
        policy=rule,
        title=title or f"Policy report: {Path(source).stem}",
        variables=variable or (),
        axes=axis or (),
        tolerance=tolerance,
        time_limit=time_limit,
    )
    warning = "NOT CONVERGED. " * (not found.converged)
    value = number(found.start.value)
    print(f"{warning}Wrote {printable(output)}. The value at the start is {value}.")
