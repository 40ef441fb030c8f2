import runpy
from pathlib import Path

import pytest

import banach

EXAMPLE = Path(__file__).parents[1] / "examples" / "lost_sales.py"


@pytest.fixture(scope="module")
def lost_sales():
    return runpy.run_path(str(EXAMPLE))["lost_sales"]


@pytest.mark.parametrize(
    ("lead_time", "cost"), [(1, 4.0407), (2, 4.3953), (3, 4.5987), (4, 4.7285)]
)
@pytest.mark.slow
def test_the_least_cost(lost_sales, lead_time, cost):
    found = banach.solve(lost_sales(lead_time), banach.Average())
    assert found.start.value == pytest.approx(cost, abs=5e-5)


def test_the_best_base_stock_level(lost_sales):
    model = lost_sales(2)

    def cost(level):
        rule = {state: max(level - sum(state), 0) for state in model.states}
        return banach.evaluate(model, rule, banach.Average()).start.value

    assert min((cost(level), level) for level in range(13, 19)) == (
        pytest.approx(4.6386, abs=5e-5),
        16,
    )
