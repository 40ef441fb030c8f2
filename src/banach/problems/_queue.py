"""Admission to a single-server queue."""

from collections.abc import Iterator

from banach.errors import ModelError
from banach.models.build.function import from_function
from banach.models.mdp import MDP
from banach.problems._checks import check_counts, check_numbers


def queue_control(
    *,
    capacity: int = 20,
    arrival: float = 0.9,
    service: float = 1.0,
    fee: float = 20.0,
    waiting_cost: float = 1.0,
) -> MDP:
    """Admit customers to a queue or turn them away.

    The state is the number of customers present. Time is uniformised: a step is one arrival or
    one possible departure, and there are `arrival + service` steps in a unit of time.

    Args:
        capacity: The most customers that fit.
        arrival: The rate of Poisson arrivals.
        service: The rate of exponential service.
        fee: Earned for each customer admitted.
        waiting_cost: Paid per customer present, per unit of time.
    """
    check_counts(1, 1_000_000, capacity=capacity)
    check_numbers(0, arrival=arrival, service=service)
    check_numbers(fee=fee, waiting_cost=waiting_cost)
    if not (rate := arrival + service):
        raise ModelError("arrival and service cannot both be 0.")

    def actions(present: int) -> list[str]:
        return ["admit", "refuse"] if present < capacity else ["refuse"]

    def outcomes(present: int, action: str) -> Iterator[tuple[float, int, float]]:
        joins, cost = action == "admit", waiting_cost * present / rate
        yield arrival / rate, present + joins, fee * joins - cost
        yield service / rate, max(present - 1, 0), -cost

    return from_function(0, actions, outcomes)
