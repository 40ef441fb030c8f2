"""Grids drawn as text."""

import re
import textwrap
from collections.abc import Sequence
from typing import TypeAlias

from banach.errors import ModelError
from banach.problems._checks import check_list

Cell: TypeAlias = tuple[int, int]
"""Row and column, counted from 0 at the top left."""

MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
WALL = "#"


def read_map(layout: str | Sequence[str], marks: str) -> dict[Cell, str]:
    """The mark in each cell but the walls. Rows are list items, or end at a newline or "/"."""
    if isinstance(layout, str):
        layout = re.split(r"[\n/]", textwrap.dedent(layout.replace("\r\n", "\n")).strip("\n"))
    check_list("layout", layout)
    cells = {}
    for row, line in enumerate(layout):
        for column, mark in enumerate(str(line).rstrip()):
            if mark not in marks + WALL:
                raise ModelError(
                    f"The layout has {mark!r} in row {row}, column {column}, counting from 0. "
                    f"Use only {' '.join(WALL + marks)}"
                )
            if mark != WALL:
                cells[row, column] = mark
    return cells


def marked(cells: dict[Cell, str], marks: str) -> list[Cell]:
    return [cell for cell, mark in cells.items() if mark in marks]


def moved(cells: dict[Cell, str], cell: Cell, move: str) -> Cell:
    """Where a move leads. A wall or the edge leaves you where you were."""
    down, right = MOVES[move]
    target = (cell[0] + down, cell[1] + right)
    return target if target in cells else cell
