"""`banach convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import banach
from banach.cli.kinds import Kind
from banach.cli.outputs import check_destination
from banach.cli.source import Source
from banach.views.text import printable


def convert(
    source: Source,
    target: Annotated[
        Path,
        Argument(
            metavar="OUTPUT",
            help="A .banach, .csv, .tsv, .xlsx, .parquet, .pomdp, .mdp, .alpha, .pg or .dot file.",
        ),
    ],
    discount: Annotated[
        float | None, Option(metavar="D", help="A discount for the model to carry with it.")
    ] = None,
    labels_as_text: Annotated[
        bool, Option("--labels-as-text", help="Save labels of your own classes as their text.")
    ] = False,
) -> None:
    """Write a model or chain, or a saved policy, solution or run, in another format."""
    check_destination(target, source.name)
    thing = source.load(*Kind)
    if discount is not None:
        from banach.models.build.modify import with_discount

        thing = with_discount(thing, discount)
    banach.save(thing, target, labels_as_text=labels_as_text)
    print(f"Wrote {printable(target)}.")
