"""`banach lab`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from banach.cli import options
from banach.cli.feedback import print_unused_columns
from banach.cli.kinds import Kind
from banach.cli.source import Source
from banach.errors import ModelError


def lab(
    source: Annotated[
        str | None,
        Argument(
            metavar="[MODEL]",
            help="A small model, as for `banach solve`. Without one, draw a gridworld.",
        ),
    ] = None,
    discount: Annotated[
        float, Option("--discount", metavar="D", help="Where the slider begins.")
    ] = 0.95,
    start: options.Start = None,
    minimize: options.Minimize = False,
    terminal: options.Terminal = None,
    settings: options.Settings = None,
    port: Annotated[
        int | None,
        Option("--port", metavar="N", help="0 takes any that is free. Default: 8642, or else any."),
    ] = None,
    browser: Annotated[bool, Option(help="Whether to open the page.")] = True,
) -> None:
    """Watch planners and learners at work, on a local page."""
    from banach.lab import serve

    if source is None and (start or minimize or terminal or settings):
        raise ModelError("--start, --minimize, --terminal and --set go with a MODEL.")
    model = None
    if source is not None:
        model = Source(source, start, minimize, terminal, settings).load(Kind.MDP)
    print_unused_columns(sys.stdout)
    serve(model, discount=discount, port=port, open_browser=browser, name=Path(source or "").name)
