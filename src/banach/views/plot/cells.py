"""Draw a sheet: its frame, colours, numbers and arrows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, PowerNorm, to_rgba
from matplotlib.patches import Rectangle

from banach.kernels.arrays import Floats
from banach.models.mdp import MDP
from banach.views.palette import DARK_FROM, Scale
from banach.views.plot import style
from banach.views.plot.style import SHADES, TOKENS
from banach.views.sheets import ENDED, Sheet, endings
from banach.views.text import brief
from banach.views.variables import ABSENT

MOST_CELLS = 500
"""Along a side. Beyond it, neighbouring states share a cell."""
MOST_ARROWS = 60
_POINTS_FOR_TEXT = 30


def frame(sheet: Sheet, ax: Axes | None) -> Axes:
    """Axes in which the cell in row r and column c is centred on (c, r)."""
    height, width = sheet.states.shape
    size = (style.SIZE[0], min(5.0, 1.7 + 0.45 * height))
    if sheet.kind == "grid":
        side = min(0.95, 7.5 / width, 5.8 / height)
        size = (max(4.5, width * side + 1.8), max(2.4, height * side + 1.3))
    ax = style.axes_for(ax, size)
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    ax.set_aspect("equal" if sheet.kind == "grid" else "auto")
    for axis, along in ((ax.xaxis, sheet.columns), (ax.yaxis, sheet.rows)):
        ticks = along.ticks(12 if along.numeric else 20)
        slanted = axis is ax.xaxis and len(ticks) * max(len(text) for _, text in ticks) > 64
        look = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        style.set_ticks(axis, [at - 0.5 for at, _ in ticks], [text for _, text in ticks], **look)
        style.name_axis(axis, along.name)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0 if max(height, width) <= 12 else 3)
    return ax


def fill(ax: Axes, sheet: Sheet, colours: Floats) -> None:
    """With a colour for each cell, and a thin gap between cells that are large enough."""
    height, width = sheet.states.shape
    ax.imshow(colours, interpolation="none", aspect=ax.get_aspect())
    if max(height, width) <= MOST_ARROWS:
        across = [[(-0.5, y + 0.5), (width - 0.5, y + 0.5)] for y in range(height - 1)]
        down = [[(x + 0.5, -0.5), (x + 0.5, height - 0.5)] for x in range(width - 1)]
        gap = min(1.5, 18 / max(height, width))
        ax.add_collection(LineCollection(across + down, colors="white", linewidths=gap))


def background(sheet: Sheet) -> Floats:
    """The colours of cells that have no state, or a terminal one."""
    empty = "wall" if sheet.kind == "grid" else "page"
    colours = np.tile(to_rgba(TOKENS["line"]), (*sheet.states.shape, 1))
    colours[sheet.states == ABSENT] = to_rgba(TOKENS[empty])
    return colours


def colour_bar(
    ax: Axes, norm: Normalize, label: str, text: Callable[[float], str] | None = None
) -> Any:
    bar = ax.figure.colorbar(ScalarMappable(norm, SHADES), ax=ax, fraction=0.04, pad=0.025)
    bar.outline.set_visible(False)  # type: ignore[operator,unused-ignore]
    bar.set_label(label)
    style.plain_numbers(bar.ax.yaxis, text)
    return bar


def shade(
    ax: Axes, sheet: Sheet, numbers: Floats, label: str, shares: Callable[[float], str] | None
) -> Floats:
    """Colour each cell by its number, and return each cell's place on the ramp, or NaN."""
    scale, colours = Scale.of(numbers), background(sheet)
    norm = PowerNorm(0.5, 0, scale.high or 1) if shares else Normalize(*scale)
    places = scale.place(numbers, shares=bool(shares))
    known = np.isfinite(places)
    colours[known] = SHADES(places[known])
    colours[np.isinf(numbers)] = to_rgba(TOKENS["series-other"])
    fill(ax, sheet, colours)
    if shares or not scale.flat:
        colour_bar(ax, norm, label, shares)
    return places


def write(
    ax: Axes, sheet: Sheet, numbers: Floats, places: Floats, text: Callable[[float], str], by: float
) -> bool:
    """Each cell's number, `by` below its centre. Says whether there was room."""
    (across, down), (height, width) = style.room(ax), sheet.states.shape
    if across / width < _POINTS_FOR_TEXT or down / height < (_POINTS_FOR_TEXT if by else 12):
        return False
    cells = np.argwhere(~np.isnan(numbers)).tolist()
    texts = [text(numbers[row, column]) for row, column in cells]
    size = min(10, 1.35 * across / width / max([4, *map(len, texts)]))
    for (row, column), words in zip(cells, texts, strict=True):
        colour = "white" if places[row, column] >= DARK_FROM else TOKENS["ink"]
        ax.text(column, row + by, words, ha="center", va="center", size=size, color=colour)
    return True


def point(ax: Axes, cells: Floats, steps: Floats, dark: Any, length: float, pivot: str) -> None:
    """An arrow at each (row, column) of `cells`, along its (down, right) of `steps`."""
    ax.quiver(
        cells[:, 1],
        cells[:, 0],
        steps[:, 1] * length,
        steps[:, 0] * length,
        color=np.where(dark, "white", TOKENS["ink"]).tolist(),
        angles="xy",
        scale_units="xy",
        scale=1,
        units="x",
        width=(0.11 if pivot == "mid" else 0.075) * length,
        headwidth=4,
        headlength=3.6,
        headaxislength=3.2,
        minlength=1.6,
        pivot=pivot,
    )


def mark_ends(ax: Axes, sheet: Sheet, model: MDP, *, terminals: bool = True) -> None:
    """Outline a single start, and say what arriving in each terminal state pays."""
    if sheet.pooled:
        return
    side = style.room(ax)[0] / sheet.columns.size
    for row, column in sheet.starts(model):
        left, top = column - 0.47, row - 0.47
        ax.add_patch(Rectangle((left, top), 0.94, 0.94, fill=False, ec=TOKENS["series-2"], lw=2))
        if side >= _POINTS_FOR_TEXT and sheet.kind == "grid":
            tag = {"boxstyle": "square,pad=0.15", "facecolor": TOKENS["series-2"], "linewidth": 0}
            ax.text(left + 0.02, top + 0.02, "start", size=min(8, side / 6.5), va="top", bbox=tag)
    if not terminals or sheet.kind != "grid" or sheet.states.size > MOST_ARROWS**2:
        return
    paid, pits = endings(model)
    for row, column in np.argwhere(sheet.actions == ENDED):
        reward, pit = paid[sheet.states[row, column]], pits[sheet.states[row, column]]
        colour = TOKENS["bad" if pit else "good"]
        words = f"end\n{brief(reward)}" if side >= _POINTS_FOR_TEXT and reward == reward else ""
        ax.add_patch(Rectangle((column - 0.48, row - 0.48), 0.96, 0.96, color=colour, lw=0))
        look = {"size": min(10, side / 4), "color": "white", "weight": "bold"}
        sign = "\N{MINUS SIGN}" if pit else "+"
        look |= {} if words else {"size": side * 0.7}
        ax.text(column, row, words or sign, look, ha="center", va="center")
