"""What does a rule of thumb lose against the best ordering policy?

banach evaluate inventory examples/reorder_rule.py --discount 0.99
"""

import banach


def policy(stock):
    """Top up to 8 whenever the stock is below 5."""
    return 8 - stock if stock < 5 else 0


if __name__ == "__main__":
    model, objective = banach.problems.inventory(), banach.Discounted(0.99)
    best = banach.solve(model, objective)
    print(f"The rule earns {banach.evaluate(model, policy, objective).start.value:.2f}.")
    print(f"The best policy earns {best.start.value:.2f}, and orders:")
    print({stock: order for stock, order in best.policy.items() if order})
