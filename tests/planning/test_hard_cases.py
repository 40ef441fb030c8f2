"""Small models that fool other solvers. Each says why, and carries its exact values."""

import json
import math
from pathlib import Path

import pandas as pd
import pytest

import banach

CASES = json.loads(Path(__file__).with_name("hard_cases.json").read_text())


def objective_of(case):
    match case["objective"]:
        case {"discount": discount}:
            return banach.Discounted(discount)
        case {"horizon": horizon}:
            return banach.FiniteHorizon(horizon)
        case {"total": True}:
            return banach.Total()
    return banach.Average()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_bounds_are_tight_and_the_policy_earns_them(case, either_search):
    payoff = "cost" if case["sense"] == "min" else "reward"
    columns = ["state", "action", "next_state", "probability", payoff]
    model = banach.from_table(
        pd.DataFrame(case["rows"], columns=columns), terminal=case["terminal"]
    )
    solution = banach.solve(model, objective_of(case))
    earned = banach.evaluate(model, solution.policy, objective_of(case)).values
    scale = max(abs(row[4]) for row in case["rows"])
    for i, state in enumerate(model.states):
        truth = float(case["value"][state])
        # The truths read the inputs as exact decimals; the solver gets the nearest doubles.
        slack = 1e-11 * (abs(truth) or scale) if math.isfinite(truth) else 0
        assert solution.lower[i] - slack <= truth <= solution.upper[i] + slack
        for found in (solution.lower[i], solution.values[i], solution.upper[i], earned[i]):
            assert found == pytest.approx(truth, rel=4e-6, abs=0 if truth else 1e-8 * scale)
