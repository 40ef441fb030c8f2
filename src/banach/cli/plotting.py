"""`--plot FILE`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from banach.errors import ModelError
from banach.extras import require

Plot = Annotated[
    Path | None,
    Option("--plot", metavar="FILE", help="Draw the result, as .png, .svg or .pdf."),
]

_ENDINGS = (".png", ".svg", ".pdf")


def check_target(path: Path, endings: tuple[str, ...]) -> None:
    """Refuse, before any work is done, a file that cannot be written."""
    if path.suffix.lower() not in endings:
        raise ModelError(f"Cannot write {path}: its name must end in {' or '.join(endings)}.")
    if not path.parent.is_dir():
        raise ModelError(f"Cannot write {path}: there is no folder {path.parent}.")


def check_plot(path: Path | None) -> None:
    if path is not None:
        check_target(path, _ENDINGS)
        require("matplotlib", "plot")


def save_plot(path: Path | None, draw: Callable[[Any], Any]) -> None:
    """`draw` is given `banach.plot`, and returns axes. Call it last, so that a picture that is
    refused costs no other output."""
    if path is None:
        return
    from matplotlib import pyplot

    from banach.formats.atomic import replacing
    from banach.views import plot

    pyplot.switch_backend("agg")
    figure = draw(plot).figure
    try:
        with replacing(path) as draft:
            figure.savefig(draft, dpi=160, bbox_inches="tight", pad_inches=0.15)
    finally:
        pyplot.close(figure)
