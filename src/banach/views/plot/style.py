"""The look that all plots share. Nothing here changes Matplotlib's settings for other plots."""

import functools
import textwrap
import threading
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullFormatter

from banach.views.palette import RAMP, SERIES, Colour, tokens
from banach.views.text import number, sentences

Arguments = ParamSpec("Arguments")

TOKENS = tokens()
SHADES = LinearSegmentedColormap.from_list("banach", [TOKENS[name] for name in RAMP])
SIZE = (7.2, 4.2)

_DASHES = ("-", "--", "-.", ":")
_FALLBACKS = (  # for scripts that Matplotlib's own font lacks: Linux, macOS, Windows
    *("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Hiragino Sans"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
)
_POINTS_PER_LETTER = 4.9
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # "$5 to $10" is a label, and not a formula
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 10,
    "text.color": TOKENS["ink"],
    "figure.constrained_layout.w_pad": 0.12,
    "figure.constrained_layout.h_pad": 0.12,
    "figure.facecolor": TOKENS["surface"],
    "axes.facecolor": TOKENS["surface"],
    "axes.edgecolor": TOKENS["line-strong"],
    "axes.labelcolor": TOKENS["muted"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": False,
    "grid.color": TOKENS["sunken"],
    "xtick.color": TOKENS["line-strong"],
    "ytick.color": TOKENS["line-strong"],
    "xtick.labelcolor": TOKENS["muted"],
    "ytick.labelcolor": TOKENS["muted"],
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.title_fontsize": 9,
}
# Matplotlib's settings are global: two threads would each put back what the other had set.
_drawing = threading.RLock()


def styled(draw: Callable[Arguments, Axes]) -> Callable[Arguments, Axes]:
    @functools.wraps(draw)
    def wrapped(*arguments: Arguments.args, **options: Arguments.kwargs) -> Axes:
        installed = set(fontManager.get_font_names())
        with _drawing:
            fonts = matplotlib.rcParams["font.family"] + [x for x in _FALLBACKS if x in installed]
            with matplotlib.rc_context(_SETTINGS | {"font.family": list(dict.fromkeys(fonts))}):
                return draw(*arguments, **options)

    return wrapped


def paint(colour: Colour) -> Any:
    return TOKENS[colour] if isinstance(colour, str) else SHADES(colour)


def series(position: int) -> dict[str, Any]:
    """A line's colour, and once those run out, its dashes. Yellow is too faint for a line."""
    dashes, colour = divmod(position, len(SERIES) - 1)
    return {"color": TOKENS[SERIES[colour]], "linestyle": _DASHES[dashes % len(_DASHES)]}


def level(ax: Axes, height: float) -> Artist:
    """The dashed line of a true value."""
    return ax.axhline(height, color=TOKENS["ink"], linestyle=(0, (4, 3)), linewidth=1)


def axes_for(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=size, layout="compressed")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(TOKENS["line-strong"])
    ax.tick_params(color=TOKENS["line-strong"], labelcolor=TOKENS["muted"], labelsize=9)
    ax.tick_params(grid_color=TOKENS["sunken"])
    ax.set_axisbelow(True)
    return ax


def room(ax: Axes) -> tuple[float, float]:
    """The width and height of the axes in points, once the figure is laid out."""
    figure = ax.figure.figure
    if isinstance(figure, Figure) and (engine := figure.get_layout_engine()):
        engine.execute(figure)
    ax.apply_aspect()
    return ax.bbox.width * 72 / figure.dpi, ax.bbox.height * 72 / figure.dpi


def headline(ax: Axes, title: str, *notes: str) -> None:
    note = sentences(*notes)
    width = ax.get_position(original=True).width * ax.figure.bbox.width * 72 / ax.figure.dpi
    lines = textwrap.wrap(note, max(30, int(width / _POINTS_PER_LETTER)), break_on_hyphens=False)
    ax.set_title(title, loc="left", pad=10 + 12 * len(lines), fontsize=12, fontweight="bold")
    if note:
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
        ax.annotate("\n".join(lines), (0, 1), (0, 8), fontsize=9, color=TOKENS["muted"], **place)


def name_axis(axis: Axis, name: str) -> None:
    """The user's own axes were made outside our settings, so their text is told directly."""
    axis.set_label_text(name, color=TOKENS["muted"], **_as_text())


def line_axes(ax: Axes, x: str, y: str, text: Callable[[float], str] | None = None) -> None:
    """For curves: named axes with plain numbers, and level rules. `text` writes the heights."""
    ax.grid(axis="y")
    for axis, name, write in ((ax.xaxis, x, None), (ax.yaxis, y, text)):
        name_axis(axis, name)
        plain_numbers(axis, write)


def closing_bounds(
    ax: Axes, x: Any, lower: Any, upper: Any, gap: bool, look: dict[str, Any]
) -> Artist:
    """Two bounds with the band between them; or with `gap`, their distance on a log scale."""
    if gap:
        return ax.semilogy(x, np.where(upper > lower, upper - lower, np.nan), **look)[0]
    step: Any = "post" if "drawstyle" in look else None
    ax.fill_between(x, lower, upper, step=step, color=look["color"], alpha=0.15, lw=0)
    return ax.plot(x, np.column_stack([lower, upper]), **look)[0]


def set_ticks(axis: Axis, places: Sequence[float], labels: Sequence[str], **look: Any) -> None:
    axis.set_ticks(places, labels, **_as_text(), **look)


def _as_text() -> dict[str, Any]:
    return {"parse_math": False, "usetex": False, "family": matplotlib.rcParams["font.family"]}


def plain_numbers(axis: Axis, text: Callable[[float], str] | None = None) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: (text or _tick)(value)))
    axis.set_minor_formatter(NullFormatter())


def _tick(value: float) -> str:
    whole = 1e3 <= abs(value) < 1e10 and value == int(value)
    return f"{int(value):,}" if whole else number(value, 10)


def legend(
    ax: Axes, entries: Sequence[tuple[Artist, str]], title: str | None = None, beside: bool = False
) -> None:
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "borderaxespad": 0}
    handles, blanks = [handle for handle, _ in entries], ["-"] * len(entries)
    made = ax.legend(handles, blanks, title=title, alignment="left", **(place if beside else {}))
    for text, (_, label) in zip(made.get_texts(), entries, strict=True):
        text.set_text(label)  # only now, as Matplotlib may drop a label that begins with "_"


def swatches(entries: Sequence[tuple[str, Colour]]) -> list[tuple[Artist, str]]:
    return [(Patch(facecolor=paint(colour)), label) for label, colour in entries]
