"""`--plot FILE`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from banach.cli.outputs import check_destination, check_ending
from banach.extras import require

_ENDINGS = (".png", ".svg", ".pdf")


def check_plot(path: Path | None) -> Path | None:
    if path is not None:
        check_ending(path, _ENDINGS)
        check_destination(path)
        require("matplotlib", "plot")
    return path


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
            figure.savefig(
                draft, format=path.suffix[1:].lower(), dpi=160, bbox_inches="tight", pad_inches=0.15
            )
    finally:
        pyplot.close(figure)
