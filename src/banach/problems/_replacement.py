"""Replacing a machine as it wears."""

from collections.abc import Iterator

from banach.models.build.function import from_function
from banach.models.mdp import MDP
from banach.problems._checks import check_chances, check_counts, check_numbers


def machine_replacement(
    *, conditions: int = 10, wear: float = 0.3, upkeep: float = 1.0, price: float = 25.0
) -> MDP:
    """Keep a wearing machine or replace it, at the least cost.

    The state is the machine's wear, from 0 for new. A replacement is at work in the same period.

    Args:
        conditions: How many levels of wear there are.
        wear: The chance of getting one level worse in a period.
        upkeep: The cost per period of each level of wear.
        price: The cost of a new machine.
    """
    check_counts(1, 1_000_000, conditions=conditions)
    check_chances(wear=wear)
    check_numbers(upkeep=upkeep, price=price)

    def outcomes(level: int, action: str) -> Iterator[tuple[float, int, float]]:
        level, cost = (0, price) if action == "replace" else (level, upkeep * level)
        yield 1 - wear, level, cost
        yield wear, min(level + 1, conditions - 1), cost

    return from_function(0, ["keep", "replace"], outcomes, minimize=True)
