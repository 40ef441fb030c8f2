"""Microseconds to build and solve a model of about 100 states in a loop: python small.py.

The warm start is the solution from before each reward changed by up to 1%.
"""

import timeit

import families
import numpy as np

import banach

PROBLEMS = {
    "garnet": families.garnet(0.001),
    "dense": families.dense(0.01),
    "maze": families.maze(0.00077, seed=1),
    "queues": families.queues(0.00162),
    "inventory": families.inventory(0.00078),
    "savings": families.savings(0.00046),
    "replacement": families.replacement(0.0002),
}


def microseconds(call) -> str:
    call()
    return f"{1e6 * np.median(timeit.repeat(call, number=1, repeat=300)):.0f}"


def row(problem: families.Problem) -> list[str]:
    *layout, rewards, discount = problem
    goal, model = banach.Discounted(discount), banach.from_pairs(*layout, rewards)
    nudged = rewards * (1 + 0.01 * np.random.default_rng(0).random(len(rewards)))
    last = banach.solve(banach.from_pairs(*layout, nudged), goal)
    calls = (
        lambda: banach.from_pairs(*layout, rewards),
        lambda: banach.solve(model, goal),
        lambda: banach.solve(model, goal, warm_start=last),
        lambda: banach.solve(model, banach.Average()),
    )
    return [str(len(model.states)), *map(microseconds, calls)]


if __name__ == "__main__":
    print("| Family | States | `from_pairs` | `Discounted` | With a warm start | `Average` |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, problem in PROBLEMS.items():
        print(f"| {name} |", " | ".join(row(problem)), "|")
