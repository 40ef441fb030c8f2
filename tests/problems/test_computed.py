import numpy as np
import pytest
from scipy import stats

import banach


@pytest.mark.slow
def test_the_cubes_distances():
    model = banach.problems.pocket_cube()
    solution = banach.solve(model, banach.Total())
    counts = [1, 9, 54, 321, 1847, 9992, 50136, 227536, 870072, 1887748, 623800, 2644]
    assert np.bincount(solution.values.round().astype(int)).tolist() == counts
    assert (solution.lower <= solution.values.round()).all()
    assert (solution.values.round() <= solution.upper).all()
    log = banach.simulate(model, solution.policy, episodes=50)
    first = log[log["step"] == 0]["state"]
    turns = [solution.values[model.states.index(state)] for state in first]
    assert log.groupby("episode").size().tolist() == pytest.approx(turns)


@pytest.mark.parametrize("oldest_first", [False, True])
@pytest.mark.slow
def test_perishable_stock_against_a_plain_description(oldest_first):
    """With lost sales and a lead time, under the average reward."""
    at_most = np.append(stats.gamma.cdf(np.arange(6) + 0.5, 4, scale=0.5), 1)

    def outcomes(state, order):
        for demand, chance in enumerate(np.diff(at_most, prepend=0)):
            stock = list(state[1:])
            for age in (2, 1, 0) if oldest_first else (0, 1, 2):
                sold = min(stock[age], demand)
                stock[age], demand = stock[age] - sold, demand - sold
            cost = 3 * order + 5 * demand + 7 * stock[2] + stock[0] + stock[1]
            yield chance, (order, state[0], stock[0], stock[1]), -cost

    plain = banach.from_function((0, 0, 0, 0), lambda _: range(4), outcomes)
    model = banach.problems.perishable_inventory(
        max_demand=6,
        demand_gamma_mean=2,
        max_useful_life=3,
        lead_time=2,
        max_order_quantity=3,
        issue_policy="fifo" if oldest_first else "lifo",
    )
    ours = banach.solve(model, banach.Average(), method="sweeps")
    theirs = banach.solve(plain, banach.Average())
    places = [model.states.index(state) for state in plain.states]
    assert ours.values[places] == pytest.approx(theirs.values, rel=1e-6)
    assert ours.bias[places] == pytest.approx(theirs.bias, abs=1e-3)
    checked = banach.certify(model, ours.bias, banach.Average())
    assert checked.start.value == pytest.approx(ours.start.value, rel=1e-5)
