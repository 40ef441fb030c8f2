"""The list of commands."""

from collections.abc import Callable
from typing import Annotated

import typer

from banach.cli.analyze import analyze
from banach.cli.check import check
from banach.cli.compare import compare
from banach.cli.convert import convert
from banach.cli.evaluate import evaluate
from banach.cli.feedback import announcing_compilation, listing_unused_columns
from banach.cli.fit import fit
from banach.cli.lab import lab
from banach.cli.learn import learn
from banach.cli.problems import problems
from banach.cli.report import report
from banach.cli.simulate import simulate
from banach.cli.solve import solve

COMMANDS: list[Callable[..., None]] = [
    solve,
    evaluate,
    report,
    learn,
    compare,
    simulate,
    analyze,
    lab,
    check,
    convert,
    fit,
    problems,
]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help is quicker, and brackets in messages stay text
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in COMMANDS:
    app.command()(announcing_compilation(listing_unused_columns(command)))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("banach", version("banach"))
        raise typer.Exit


@app.callback()
def _banach(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Sequential decisions under uncertainty, solved with proven error bounds."""
