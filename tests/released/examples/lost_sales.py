"""Orders take time to arrive, and unmet demand is lost. What does the best ordering cost?"""

from scipy.stats import poisson

import banach

DEMAND, HOLDING, LOST_SALE = 5, 1, 4  # mean Poisson demand; costs per unit


def lost_sales(lead_time):
    """A state is the stock on hand, and then the orders on their way."""
    # Stock and orders never need to exceed the newsvendor level for lead_time + 1 periods.
    most = int(poisson((lead_time + 1) * DEMAND).ppf(LOST_SALE / (LOST_SALE + HOLDING)))
    exactly, at_least = poisson.pmf(range(most + 1), DEMAND), poisson.sf(range(-1, most), DEMAND)

    def outcomes(state, order):
        stock, arriving, *later = *state, order
        sales = [*exactly[:stock], at_least[stock]]
        lost = DEMAND - sum(sold * chance for sold, chance in enumerate(sales))  # on average
        for sold, chance in enumerate(sales):
            left = stock - sold
            yield chance, (left + arriving, *later), HOLDING * left + LOST_SALE * lost

    return banach.from_function(
        (0,) * lead_time, lambda state: range(most - sum(state) + 1), outcomes, minimize=True
    )


if __name__ == "__main__":
    for lead_time in (1, 2, 3, 4):
        best = banach.solve(lost_sales(lead_time), banach.Average())
        print(f"Lead time {lead_time}: the least cost is {best.start.value:.4f} a period.")
    rule = banach.evaluate(lost_sales(2), lambda state: max(16 - sum(state), 0), banach.Average())
    print(f"Lead time 2: ordering up to 16, the best such rule, costs {rule.start.value:.4f}.")
