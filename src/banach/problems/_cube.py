"""The 2x2x2 Rubik's cube."""

from itertools import permutations, product

import numpy as np
from numpy.typing import NDArray

from banach.models.computed.model import ComputedMDP, from_step

_CORNERS = list(product((1, -1), repeat=3))[:-1]
"""Places along the up, right and front axes. The last corner stays put, and orients the cube."""


def pocket_cube() -> ComputedMDP:
    """Solve the 2x2x2 Rubik's cube in the fewest face turns. Use it with `Total()`.

    A state is (order, twist): the rank of the arrangement of seven corners, and the twists of the
    first six as a number in base 3. The solved cube is (0, 0). The actions turn the up, right or
    front face: U is a quarter turn clockwise, U2 a half turn, and U' a quarter turn back.
    """
    orders, twists = _tables()

    def step(state: tuple[int, int], turn: int) -> tuple[tuple[int, int], int]:
        return (orders[state[0], turn], twists[state[1], turn]), 1

    def solved(state: tuple[int, int]) -> bool:
        return state == (0, 0)

    names = [face + amount for face in "URF" for amount in ("", "2", "'")]
    return from_step(
        {"order": len(orders), "twist": len(twists)},
        {name: turn for turn, name in enumerate(names)},
        step,
        terminal=solved,
        minimize=True,
        cache=True,
    )


def _tables() -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """The order and the twist that each turn leads to."""
    orders, twists = np.array(list(permutations(range(7)))), np.array(list(np.ndindex((3,) * 6)))
    twists = np.column_stack([twists, -twists.sum(axis=1) % 3])
    ranks, by_order, by_twist = orders @ 7 ** np.arange(6, -1, -1), [], []
    for axis in range(3):
        sources, gains = _quarter_turn(axis)
        order, twist = orders, twists
        for _ in range(3):
            order, twist = order[:, sources], (twist[:, sources] + gains) % 3
            by_order.append(ranks.searchsorted(order @ 7 ** np.arange(6, -1, -1)))
            by_twist.append(twist[:, :6] @ 3 ** np.arange(5, -1, -1))
    return np.column_stack(by_order).astype(np.int16), np.column_stack(by_twist).astype(np.int16)


def _quarter_turn(axis: int) -> tuple[list[int], list[int]]:
    """For each place: where its corner comes from, and the twist that it gains.

    A twist is the axis that the corner's up or down sticker faces along, counted the same way round
    at every corner. So it changes sign between neighbouring places.
    """
    first, second = (axis + 1) % 3, (axis + 2) % 3
    sources, gains = list(range(7)), [0] * 7
    for source, place in enumerate(_CORNERS):
        if place[axis] == 1:
            moved = list(place)
            moved[first], moved[second] = -place[second], place[first]
            target = _CORNERS.index(tuple(moved))
            sources[target], gains[target] = source, -axis * int(np.prod(moved))
    return sources, gains
