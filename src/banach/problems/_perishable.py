"""Ordering a product that spoils."""

from collections.abc import Callable

import numpy as np

from banach.errors import ModelError
from banach.lazy import scipy
from banach.models.computed.model import ComputedMDP, from_step
from banach.problems._checks import check_counts, check_numbers

Stock = tuple[int, ...]
Issue = Callable[[Stock, int], tuple[Stock, int, int]]


def perishable_inventory(
    *,
    max_demand: int = 100,
    demand_gamma_mean: float = 4.0,
    demand_gamma_cov: float = 0.5,
    max_useful_life: int = 2,
    lead_time: int = 1,
    max_order_quantity: int = 10,
    variable_order_cost: float = 3.0,
    shortage_cost: float = 5.0,
    wastage_cost: float = 7.0,
    holding_cost: float = 1.0,
    issue_policy: str = "lifo",
) -> ComputedMDP:
    """Order a product that spoils, as in De Moor, Gijsbrechts and Boute (2022).

    The state lists the orders on their way and then the stock, each from newest to oldest. The
    parameters, states and rewards are those of mdpax's `DeMoorSingleProductPerishable`.

    Args:
        max_demand: A higher demand counts as this.
        demand_gamma_mean: Demand has a gamma distribution, rounded to whole units.
        demand_gamma_cov: Its standard deviation over its mean.
        max_useful_life: The periods for which a unit can be sold.
        lead_time: An order can be sold this many periods after it is placed.
        max_order_quantity: The largest order.
        variable_order_cost: For each unit ordered.
        shortage_cost: For each unit of demand that is not met.
        wastage_cost: For each unit that expires.
        holding_cost: For each unit kept to the next period.
        issue_policy: "lifo" sells the newest units first, and "fifo" the oldest.
    """
    check_counts(1, 1_000_000, max_demand=max_demand, max_order_quantity=max_order_quantity)
    check_counts(1, 31, max_useful_life=max_useful_life, lead_time=lead_time)
    check_numbers(1e-9, demand_gamma_mean=demand_gamma_mean, demand_gamma_cov=demand_gamma_cov)
    check_numbers(variable_order_cost=variable_order_cost, shortage_cost=shortage_cost)
    check_numbers(wastage_cost=wastage_cost, holding_cost=holding_cost)
    if issue_policy not in ("fifo", "lifo"):
        raise ModelError(f"issue_policy must be 'fifo' or 'lifo', not {issue_policy!r}.")

    shape = demand_gamma_cov**-2
    at_most = scipy.special.gammainc(
        shape, (np.arange(max_demand) + 0.5) * shape / demand_gamma_mean
    )
    chances = np.diff(np.maximum.accumulate(at_most), prepend=0.0, append=1.0)
    issue, due = _issuing(max_useful_life, issue_policy == "fifo"), int(lead_time) - 1

    def step(state: Stock, order: int, demand: int) -> tuple[Stock, float]:
        left, count, unmet = issue(state[due:], demand)
        cost = shortage_cost * unmet + wastage_cost * left[-1] + holding_cost * (count - left[-1])
        return (order,) + state[:due] + left[:-1], -(cost + variable_order_cost * order)  # noqa: RUF005

    names = [f"due_in_{due - k}" for k in range(due)] + [f"age_{k}" for k in range(max_useful_life)]
    sizes = range(max_order_quantity + 1)
    return from_step(dict.fromkeys(names, sizes), sizes, step, dict(enumerate(chances)), cache=True)


def _issuing(ages: int, oldest_first: bool) -> Issue:
    """A function that meets a demand, and gives the stock left, its sum and the demand unmet.

    Compiled code cannot make a tuple in a loop, so each age has a function of its own.
    """

    def only(stock: Stock, demand: int) -> tuple[Stock, int, int]:
        left = max(stock[0] - demand, 0)
        return (left,), left, max(demand - stock[0], 0)

    if ages == 1:
        return only
    others = _issuing(ages - 1, oldest_first)

    def oldest(stock: Stock, demand: int) -> tuple[Stock, int, int]:
        left = max(stock[-1] - demand, 0)
        rest, count, unmet = others(stock[:-1], max(demand - stock[-1], 0))
        return rest + (left,), count + left, unmet  # noqa: RUF005

    def newest(stock: Stock, demand: int) -> tuple[Stock, int, int]:
        left = max(stock[0] - demand, 0)
        rest, count, unmet = others(stock[1:], max(demand - stock[0], 0))
        return (left,) + rest, count + left, unmet  # noqa: RUF005

    return oldest if oldest_first else newest
