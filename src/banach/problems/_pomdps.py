"""Problems in which the state cannot be seen."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.lazy import scipy
from banach.models.build.arrays import from_arrays
from banach.models.build.function import from_function
from banach.models.pomdp.model import POMDP
from banach.problems._checks import check_chances, check_counts, check_list, check_numbers

_ROCKS = ((2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6))
_MOVES = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
_MOST_PAIRS = 20_000_000


def tiger(
    *,
    accuracy: float = 0.85,
    treasure: float = 10.0,
    injury: float = 100.0,
    listening: float = 1.0,
    discount: float = 0.95,
) -> POMDP:
    """POMDP: listen for the tiger behind one of two doors, then open the other.

    Opening a door begins the problem afresh, with the tiger behind either.

    Args:
        accuracy: The chance of hearing the tiger on its true side.
        treasure: Paid for opening the other door.
        injury: The cost of opening the tiger's door.
        listening: The cost of listening once.
        discount: The default objective.
    """
    check_chances(accuracy=accuracy, discount=discount)
    check_numbers(treasure=treasure, injury=injury, listening=listening)
    sides = ["tiger-left", "tiger-right"]

    def outcomes(side: str, action: str) -> list[tuple[float, str, float]]:
        if action == "listen":
            return [(1, side, -listening)]
        reward = -injury if action.removeprefix("open-") in side else treasure
        return [(0.5, other, reward) for other in sides]

    def observe(action: str, side: str) -> dict[str, float]:
        true = accuracy if action == "listen" else 0.5
        left = true if side == "tiger-left" else 1 - true
        return {"hear-left": left, "hear-right": 1 - left}

    mdp = from_function(dict.fromkeys(sides, 0.5), ["listen", "open-left", "open-right"], outcomes)
    return POMDP(mdp, observe, discount=discount)


def rock_sample(
    *,
    size: int = 7,
    rocks: Iterable[tuple[int, int]] = _ROCKS,
    rover: tuple[int, int] = (0, 3),
    half_distance: float = 20.0,
    discount: float = 0.95,
) -> POMDP:
    """POMDP: a rover checks rocks from afar, samples the good ones, and leaves to the east.

    A state is (x, y, rocks), with a G or B for each rock, or "end". Each rock is good with chance
    1/2. Sampling a good one pays 10 and makes it bad; sampling a bad one costs 10. Leaving to the
    east pays 10. Leaving elsewhere, or sampling bare ground, costs 100. All three end the episode.

    Args:
        size: The side of the square grid.
        rocks: The (x, y) of each rock.
        rover: Where the rover begins.
        half_distance: The distance over which the sensor's efficiency halves.
        discount: The default objective.
    """
    check_counts(1, 1000, size=size)
    check_numbers(1e-9, half_distance=half_distance)
    check_chances(discount=discount)
    check_list("rocks", rocks)
    sites = [_cell("Each of the rocks", rock, size) for rock in rocks]
    home = _cell("rover", rover, size)
    if len(set(sites)) < len(sites):
        raise ModelError("Two rocks lie in one cell.")
    kinds = 2 ** len(sites)
    if size * size * kinds * (len(sites) + 5) > _MOST_PAIRS:
        raise ModelError(
            f"That makes over {_MOST_PAIRS:,} pairs. Use fewer rocks or a smaller size."
        )
    end = size * size * kinds
    here = np.arange(end)
    (x, y), good = np.divmod(here // kinds, size), here % kinds
    successors, rewards, readings = [], [], []

    def add(to: Any, reward: Any, reads_good: Any = 1.0) -> None:
        to, reward, reads = (
            np.append(np.broadcast_to(z, end), last)
            for z, last in ((to, end), (reward, 0), (reads_good, 1))
        )
        successors.append(
            scipy.sparse.csr_array((np.ones(end + 1), to, np.arange(end + 2)), (end + 1,) * 2)
        )
        rewards.append(reward)
        readings.append(np.column_stack([reads, 1 - reads]))

    for dx, dy in _MOVES.values():
        inside = (np.minimum(x + dx, y + dy) >= 0) & (np.maximum(x + dx, y + dy) < size)
        leaving = 10 if dx > 0 else -100
        add(np.where(inside, here + (dx * size + dy) * kinds, end), np.where(inside, 0, leaving))
    under = np.zeros(end, np.int64)
    for number, (east, north) in enumerate(sites):
        efficiency = 0.5 ** (np.hypot(x - east, y - north) / half_distance)
        add(here, 0, (1 + np.where(good >> number & 1, efficiency, -efficiency)) / 2)
        under[(x == east) & (y == north)] = 1 << number
    add(
        np.where(under, here - (good & under), end),
        np.where(good & under, 10, np.where(under, -10, -100)),
    )

    spelt = ["".join("BG"[k >> n & 1] for n in range(len(sites))) for k in range(kinds)]
    names = [(i, j, each) for i in range(size) for j in range(size) for each in spelt]
    mdp = from_arrays(
        successors,
        np.column_stack(rewards),
        "ass",
        start={(*home, each): 1 / kinds for each in spelt},
        terminal=["end"],
        state_names=[*names, "end"],
        action_names=[*_MOVES, *(f"check-{k}" for k in range(len(sites))), "sample"],
    )
    return POMDP(mdp, np.array(readings), observation_names=["good", "bad"], discount=discount)


def _cell(name: str, given: object, size: int) -> tuple[int, int]:
    if (
        not isinstance(given, tuple | list)
        or len(given) != 2
        or not all(k in range(size) for k in given)
    ):
        raise ModelError(f"{name} must be (x, y), each from 0 to {size - 1}, not {given!r}.")
    return int(given[0]), int(given[1])
