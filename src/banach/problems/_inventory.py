"""Ordering stock under random demand."""

import math
from collections.abc import Iterator

from banach.models.build.function import from_function
from banach.models.mdp import MDP
from banach.problems._checks import check_counts, check_numbers


def inventory(
    *,
    capacity: int = 20,
    demand: float = 4.0,
    price: float = 8.0,
    unit_cost: float = 4.0,
    order_cost: float = 10.0,
    holding_cost: float = 0.5,
) -> MDP:
    """Decide how much stock to order, when unmet demand is lost.

    The state is the stock on hand, and the action is the number to order, which arrives at once.

    Args:
        capacity: The most that the shelf holds.
        demand: The mean of each period's Poisson demand.
        price: Earned for each unit sold.
        unit_cost: Paid for each unit ordered.
        order_cost: Paid for placing an order of any size.
        holding_cost: Paid for each unit left at the end of a period.
    """
    check_counts(1, 500, capacity=capacity)
    check_numbers(0, 700, demand=demand)  # beyond this, exp(-demand) underflows
    check_numbers(
        price=price, unit_cost=unit_cost, order_cost=order_cost, holding_cost=holding_cost
    )
    exactly = [math.exp(-demand)]
    for k in range(1, capacity + 1000):  # far enough for the rest of the tail not to count
        exactly.append(exactly[-1] * demand / k)
    at_least = [math.fsum(exactly[k:]) for k in range(capacity + 1)]

    def outcomes(stock: int, order: int) -> Iterator[tuple[float, int, float]]:
        shelf, bill = stock + order, order_cost * (order > 0) + unit_cost * order
        for sold in range(shelf + 1):
            chance, left = exactly[sold] if sold < shelf else at_least[sold], shelf - sold
            yield chance, left, price * sold - bill - holding_cost * left

    return from_function(0, lambda stock: range(capacity - stock + 1), outcomes)
