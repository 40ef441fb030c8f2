"""Sheets and charts as the paths and marks that the templates draw."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats, Mask
from banach.models.mdp import MDP
from banach.views.palette import DARK_FROM, Colour, Scale
from banach.views.sheets import ENDED, IN_PLACE_OF_ACTIONS, Axis, Sheet, endings
from banach.views.text import brief, number, percent
from banach.views.variables import ABSENT, Codes

MOST_WRITTEN, MOST_WRITTEN_WITH_ARROWS = 24, 16
"""The most cells along a side that leave room for text in each."""
_SHADES, _MOST_MARKED, _MOST_POINTS = 40, 60, 500


class Mark(NamedTuple):
    x: float
    """As a percentage of the width."""
    y: float
    text: str
    light: bool


class Ramp(NamedTuple):
    label: str
    low: str
    high: str


@dataclass
class Figure:
    """Paths are in cells, from the top left. Ticks are at percentages."""

    kind: str
    width: int
    height: int
    x_name: str
    y_name: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    fills: list[tuple[Colour, str]] = field(default_factory=list)
    lines: list[tuple[Colour, str]] = field(default_factory=list)
    arrows: list[tuple[bool, str]] = field(default_factory=list)
    """Light or dark, with the path."""
    arrow_width: float = 0.07
    marks: list[Mark] = field(default_factory=list)
    start: tuple[int, int] | None = None
    key: list[tuple[str, Colour]] = field(default_factory=list)
    ramp: Ramp | None = None


def action_figure(model: MDP, sheet: Sheet) -> Figure:
    """A colour for each action."""
    key, figure = sheet.key(model), _frame(model, sheet)
    figure.fills += _paths(sheet.actions, {k: _banded(x) for k, x in key.colours.items()})
    if key.ramp:
        figure.ramp = Ramp("action", key.entries[0][0], key.entries[1][0])
    else:
        figure.key = key.entries
    if sheet.kind != "line" and sheet.side <= MOST_WRITTEN:
        for row, column in np.argwhere((sheet.actions >= 0) & (sheet.mixed | key.ramp)).tolist():
            action = int(sheet.actions[row, column])
            colour = key.colours[action]
            text = brief(model.actions[action]) if key.ramp else ""
            light = isinstance(colour, float) and colour >= DARK_FROM
            _mark(figure, row, column, f"{text}*" if sheet.mixed[row, column] else text, light)
    return figure


def amount_figure(
    model: MDP,
    sheet: Sheet,
    numbers: Floats,
    label: str,
    *,
    shares: bool = False,
    arrows: Sheet | None = None,
    idle: Mask | None = None,
) -> Figure:
    """Shades for the numbers. `arrows` is the grid, perhaps coarser; `idle` states get dots."""
    text: Callable[[float], str] = percent if shares else brief
    pooled = sheet.amounts(np.where(model.ended, np.nan, numbers), shares=shares)
    figure, scale = _frame(model, sheet), Scale.of(pooled)
    places = scale.place(pooled, shares=shares)
    bands = np.where(np.isnan(places), ABSENT, np.nan_to_num(places * _SHADES).round())
    figure.fills += _paths(bands.astype(np.int64), {k: k / _SHADES for k in range(_SHADES + 1)})
    if np.isinf(pooled).any():
        figure.fills += _paths(np.isinf(pooled).astype(np.int64), {1: "series-other"})
        figure.key.append(("infinite", "series-other"))
    if shares or not scale.flat:
        figure.ramp = Ramp(label, text(0 if shares else scale.low), text(scale.high))
    written = sheet.side <= (MOST_WRITTEN if arrows is None else MOST_WRITTEN_WITH_ARROWS)
    if written:
        for row, column in np.argwhere(~np.isnan(pooled) & ~(shares & (pooled < 1e-4))).tolist():
            below, light = 0.3 * (arrows is not None), places[row, column] >= DARK_FROM
            _mark(figure, row + below, column, text(pooled[row, column]), light)
    if arrows is not None:
        _add_arrows(figure, sheet, arrows, places >= DARK_FROM, idle, 0.12 * written)
    _add_ends(figure, model, sheet, written and not shares)
    return figure


def difference_figure(model: MDP, sheet: Sheet, differs: Mask) -> Figure:
    """Where the user's policy does worse, in any of a cell's states."""
    figure = _frame(model, sheet)
    kinds = np.where(sheet.actions >= 0, sheet.total(differs.astype(float)) > 0, ABSENT)
    figure.fills += _paths(kinds, {0: "accent-soft", 1: "series-6"})
    figure.key = [("not surely worse", "accent-soft"), ("surely worse", "series-6")]
    return figure


def chart(sheet: Sheet, numbers: Floats, label: str, *, shares: bool = False) -> Figure:
    """A number along the sheet's one variable: columns for shares, and otherwise a line."""
    width = sheet.columns.size
    columns = sheet.cells % width
    with np.errstate(all="ignore"):
        heights = np.bincount(columns, numbers[sheet.members], width).astype(np.float64)
        heights = heights if shares else heights / np.bincount(columns, minlength=width)
    scale, text = Scale.of(heights), percent if shares else partial(number, digits=10)
    tops, y_ticks = _scaled(heights, Scale(0, scale.high) if shares else scale, text)
    figure = Figure("chart", width, 100, sheet.columns.name, label, _ticks(sheet.columns), y_ticks)
    if shares:
        bars = (f"M{x + 0.1} 100V{y:.2f}h.8V100z" for x, y in enumerate(tops) if math.isfinite(y))
        figure.fills = [("series-1", "".join(bars))]
    else:
        figure.lines = [("series-1", _stroke(np.linspace(0.5, width - 0.5, width), tops))]
    return figure


def curve(
    x: Floats, lines: list[Floats], x_name: str, y_name: str, colours: Sequence[Colour] = ()
) -> Figure:
    """Lines over the same x. One breaks where it is not finite."""
    text = partial(number, digits=10)
    kept = np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS), dtype=int)
    heights = np.array(lines)[:, kept]
    tops, y_ticks = _scaled(heights, Scale.of(heights), text)
    across, x_ticks = _scaled(x[kept], Scale.of(x), text)
    x_ticks = [(100 - at, words) for at, words in x_ticks]
    figure = Figure("chart", 100, 100, x_name, y_name, x_ticks, y_ticks)
    for top, colour in zip(tops, colours or ["series-1"] * len(lines), strict=True):
        figure.lines.append((colour, _stroke(100 - across, top)))
    return figure


def _scaled(
    numbers: Floats, scale: Scale, text: Callable[[float], str]
) -> tuple[Floats, list[tuple[float, str]]]:
    """The numbers and round ticks, as percentages down from the top."""
    ticks = _round_numbers(scale)
    tops = 100 - 100 * ((numbers / 2 - ticks[0] / 2) / (ticks[-1] / 2 - ticks[0] / 2))
    return tops, list(zip(np.linspace(100, 0, len(ticks)).tolist(), map(text, ticks), strict=True))


def _stroke(x: Floats, y: Floats) -> str:
    known = np.isfinite(y)
    joined = np.append(False, known[:-1])
    return "".join(f"{'ML'[int(joined[k])]}{x[k]:.2f} {y[k]:.2f}h0" for k in np.flatnonzero(known))


def _round_numbers(scale: Scale) -> list[float]:
    """A few evenly spaced ones, which cover the scale."""
    low, high = scale
    if scale.flat:
        low, high = (low - abs(low) / 10, high + abs(high) / 10) if low else (0.0, 1.0)
    rough = max(high / 5 - low / 5, 1e-300)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
    first = math.floor(low / step)
    return [k * step for k in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _ticks(axis: Axis, most: int = 10) -> list[tuple[float, str]]:
    return [(round(100 * at / axis.size, 2), text) for at, text in axis.ticks(most)]


def _frame(model: MDP, sheet: Sheet) -> Figure:
    rows, columns = sheet.rows, sheet.columns
    longest = max(len(text) for _, text in columns.ticks(12))
    ticks = _ticks(columns, max(4, min(12, 36 // (longest + 1)))), _ticks(rows, 14)
    figure = Figure(sheet.kind, columns.size, rows.size, columns.name, rows.name, *ticks)
    figure.fills = _paths(sheet.actions, dict.fromkeys(IN_PLACE_OF_ACTIONS, "line"))
    if sheet.kind in ("grid", "map") and (starts := sheet.starts(model)):
        figure.start = starts[0][1], starts[0][0]
    return figure


def _banded(colour: Colour) -> Colour:
    return colour if isinstance(colour, str) else round(colour * _SHADES) / _SHADES


def _paths(kinds: Codes, colours: dict[int, Colour]) -> list[tuple[Colour, str]]:
    """One path for each colour, with a rectangle for each run of like cells in a row."""
    width = kinds.shape[1]
    begins = np.flatnonzero(np.diff(kinds, axis=1, prepend=kinds[:, :1] - 1))
    lengths = np.diff(begins, append=kinds.size)
    runs: dict[Colour, list[str]] = defaultdict(list)
    for begin, length, kind in np.column_stack([begins, lengths, kinds.flat[begins]]).tolist():
        if kind in colours:
            runs[colours[kind]].append(f"M{begin % width} {begin // width}h{length}v1h-{length}z")
    return [(colour, "".join(parts)) for colour, parts in runs.items()]


def _mark(figure: Figure, row: float, column: float, text: str, light: bool) -> None:
    x, y = 100 * (column + 0.5) / figure.width, 100 * (row + 0.5) / figure.height
    figure.marks.append(Mark(round(x, 2), round(y, 2), text, bool(light)))


def _add_arrows(
    figure: Figure, fine: Sheet, coarse: Sheet, light: Mask, idle: Mask | None, lift: float
) -> None:
    assert coarse.arrows is not None
    block = coarse.rows.span / fine.rows.span
    half = (0.2 if lift else 0.28) * block
    paths: dict[bool, list[str]] = defaultdict(list)
    for row, column in np.argwhere(coarse.actions >= 0).tolist():
        y, x = np.minimum(np.array([row + 0.5, column + 0.5]) * block, np.array(light.shape) - 0.5)
        step = coarse.arrows[coarse.actions[row, column]]
        if idle is not None and idle[coarse.states[row, column]]:
            step = np.zeros(2)
        centre, way = complex(x, y - lift), half * complex(*step[::-1]) / max(np.hypot(*step), 1)
        tip, barb = centre + way, way * complex(-0.7, 0.7)
        strokes = [centre - way, tip], [tip + barb, tip, tip + way * complex(-0.7, -0.7)]
        paths[bool(light[int(y), int(x)])] += map(_polyline, strokes)
    figure.arrows = [(shade, "".join(parts)) for shade, parts in paths.items()]
    figure.arrow_width = round((0.05 if lift else 0.09) * block, 3)


def _polyline(points: Sequence[complex]) -> str:
    return "M" + " ".join(f"{point.real:.2f} {point.imag:.2f}" for point in points)


def _add_ends(figure: Figure, model: MDP, sheet: Sheet, written: bool) -> None:
    """Terminal cells of a grid, by whether arriving there pays."""
    ended = sheet.actions == ENDED
    if sheet.kind != "grid" or not ended.any() or sheet.side > _MOST_MARKED:
        return
    paid, pits = (part[sheet.states] for part in endings(model))
    kinds = np.where(ended, pits, ABSENT)
    figure.fills += _paths(kinds, {0: "good", 1: "bad"})
    names = [("ends", "good"), ("ends badly", "bad")]
    figure.key += [names[kind] for kind in np.unique(kinds[ended]).tolist()]
    for row, column in np.argwhere(ended & ~np.isnan(paid)).tolist():
        sign = "\N{MINUS SIGN}" if kinds[row, column] else "+"
        _mark(figure, row, column, brief(paid[row, column]) if written else sign, True)
