"""`banach report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import banach
from banach.cli import options
from banach.cli.feedback import progress_bar
from banach.cli.interrupts import finishing_if_interrupted
from banach.cli.kinds import MODELS, Kind, kind_of
from banach.cli.objective import ObjectiveFlags
from banach.cli.outputs import check_destination, check_ending
from banach.cli.policies import checked_policy
from banach.cli.source import Source
from banach.errors import ModelError
from banach.views.text import number, printable

_QUICK_TO_SOLVE = 10**6  # states


def report(
    source: Source,
    flags: ObjectiveFlags,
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

    check_ending(output, (".html", ".htm"))
    check_destination(output, source.name, policy)
    found = source.load(*MODELS, Kind.SOLUTION)
    if len(getattr(found, "states", ())) > _QUICK_TO_SOLVE or variable or axis:
        check_subject(found, variable or (), axis or ())  # refuse before the solve
    solved = kind_of(found) is Kind.SOLUTION
    if solved and flags.named():
        raise ModelError(
            f"{source.name} is a solution, which has its objective. Leave this one out."
        )
    model = found.model if solved else found
    objective = found.objective if solved else flags.for_model(model)
    rule = policy and checked_policy(model, policy, source.settings, objective.horizon)
    with finishing_if_interrupted():
        if not solved:
            with progress_bar() as progress:
                found = banach.solve(model, objective, tolerance, time_limit, progress=progress)
        banach.report(
            found,
            path=output,
            policy=rule,
            title=title or f"Policy report: {Path(source.name).stem}",
            variables=variable or (),
            axes=axis or (),
            tolerance=tolerance,
            time_limit=time_limit,
        )
        warning = "" if found.converged else "NOT CONVERGED. "
        value = number(found.start.value)
        print(f"{warning}Wrote {printable(output)}. The value at the start is {value}.")
