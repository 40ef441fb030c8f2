"""Survival from sepsis in intensive care, under three ways of choosing fluids and vasopressors.

The model is ICU-Sepsis, by Kartik Choudhary, Dhawal Gupta and Philip S. Thomas, estimated from
MIMIC-III records. It is a benchmark, not medical advice. Only its data file is needed:

    pip install --no-deps icu-sepsis
    python examples/sepsis.py
"""

from importlib.metadata import distribution

import numpy as np

import banach

with np.load(distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz")) as file:
    data = dict(file)

# Surviving pays 1 and nothing else pays, so the total reward is the chance of survival.
model = banach.from_arrays(
    data["tx_mat"], data["r_mat"], start=data["d_0"], terminal=[713, 714, 715]
)


def survival():
    """The chance of survival under each policy, with proven bounds."""
    total, shape = banach.Total(), (len(model.states), len(model.actions))
    solutions = {
        "optimal": banach.solve(model, total, tolerance=1e-9),
        "clinicians": banach.evaluate(model, data["expert_policy"], total, tolerance=1e-9),
        "random": banach.evaluate(model, np.full(shape, 1 / shape[1]), total, tolerance=1e-9),
    }
    return {name: solution.start for name, solution in solutions.items()}


if __name__ == "__main__":
    print(model)
    for name, chance in survival().items():
        print(f"{name:11}{chance.value:.8f}")
