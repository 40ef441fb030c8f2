"""The list of commands."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import update_wrapper
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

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
    *(solve, evaluate, report),
    *(learn, compare, simulate, analyze, lab),
    *(check, convert, fit, problems),
]


def _with_groups_spread(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the fields of a parameter that is a dataclass, and the command gets it whole."""
    own = signature(command).parameters
    groups: dict[str, Any] = {
        name: x.annotation for name, x in own.items() if is_dataclass(x.annotation)
    }
    spread = [
        part.replace(kind=Parameter.KEYWORD_ONLY)
        for name, parameter in own.items()
        for part in (signature(groups[name]).parameters.values() if name in groups else [parameter])
    ]

    def wrapped(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(field.name) for field in fields(group)))
        command(**given)

    update_wrapper(wrapped, command).__annotations__ = {x.name: x.annotation for x in spread}
    vars(wrapped)["__signature__"] = Signature(spread)
    return wrapped


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # plain help is quicker, and brackets in messages stay text
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in COMMANDS:
    app.command()(announcing_compilation(listing_unused_columns(_with_groups_spread(command))))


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
