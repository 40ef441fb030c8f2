"""Grids to begin from. The first is the one that the page opens with."""

from banach.lab.scene import Grid


def _grid(layout: str, slip: float, step_reward: float) -> Grid:
    return Grid(tuple(layout.split("/")), slip, step_reward)


def _rooms(side: int) -> str:
    """Four rooms, with a door in the middle of each wall between them."""
    half = side // 2
    doors = half // 2, (half + side) // 2
    marks = {(side - 1, 0): "S", (0, side - 1): "G"}
    for along in set(range(side)) - set(doors):
        marks[half, along] = marks[along, half] = "#"
    return "/".join("".join(marks.get((r, c), ".") for c in range(side)) for r in range(side))


PRESETS = {
    "Two routes": _grid(".......G/.##.##../......X./S.##..X.", 0.2, -0.02),
    "Four by three": _grid("...G/.#.X/S...", 0.2, -0.04),
    "Cliff": _grid("............/............/............/SXXXXXXXXXXG", 0, -0.02),
    "Four rooms": _grid(_rooms(11), 0.2, 0),
    "Large rooms": _grid(_rooms(30), 0.2, 0),
    "Empty": _grid("/".join(["." * 9 + "G", *["." * 10] * 4, "S" + "." * 9]), 0, 0),
}
