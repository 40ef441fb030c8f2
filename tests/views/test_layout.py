from collections import namedtuple

import numpy as np
import pytest

import banach
from banach.models.labels import Labels
from banach.views.layout import graph_layout, grid_of
from banach.views.variables import variables_of

Shop = namedtuple("Shop", "stock price")


@pytest.mark.parametrize(
    ("label", "names"),
    [
        (lambda a, b: (a, b), ["state[0]", "state[1]"]),
        (Shop, ["stock", "price"]),
        ("({}, {})".format, ["state[0]", "state[1]"]),
        ("stock={}, price={}".format, ["stock", "price"]),
        ("r{}c{}".format, ["r", "c"]),
        ("{}-{}".format, ["state[0]", "state[1]"]),
    ],
)
def test_labels_split_into_their_variables(label, names):
    pairs = [(a, b) for a in (10, 9, 8) for b in (0, 1)]
    first, second = variables_of(Labels([*(label(*pair) for pair in pairs), "done"], "state"))
    assert [first.name, second.name] == names
    assert (list(first.levels), first.codes[-1]) == ([8, 9, 10], -1)
    assert [
        (first.levels[i], j) for i, j in zip(first.codes[:-1], second.codes[:-1], strict=True)
    ] == pairs


def test_x_and_y_are_drawn_upright():
    moves = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0)}

    def outcomes(state, move):
        x, y = (a + b for a, b in zip(state, moves[move], strict=True))
        yield 1, (min(max(x, 0), 3), min(max(y, 0), 1)), 0

    grid = grid_of(banach.from_function((0, 0), lambda _: moves, outcomes))
    assert (grid.rows.name, list(grid.rows.levels)) == ("y", [1, 0])
    assert (grid.columns.name, list(grid.columns.levels)) == ("x", [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("name", "shape", "arrows"),
    [
        ("FrozenLake-v1", (4, 4), [[0, -1], [1, 0], [0, 1], [-1, 0]]),
        ("CliffWalking-v1", (4, 12), [[-1, 0], [0, 1], [1, 0], [0, -1]]),
    ],
)
def test_numbered_cells_fold_into_their_grid(name, shape, arrows):
    grid = grid_of(banach.from_gymnasium(name))
    assert (len(grid.rows.levels), len(grid.columns.levels)) == shape
    assert grid.arrows.tolist() == arrows


def test_a_path_is_a_straight_line_from_its_first_node():
    places = graph_layout(4, [0, 1, 2], [1, 2, 3])
    assert np.allclose(places, [[0, 0], [1, 0], [2, 0], [3, 0]], atol=0.02)
