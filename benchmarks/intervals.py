"""How often the 95% interval from a log holds the true value: `python benchmarks/intervals.py`."""

import argparse

import numpy as np
import pandas as pd

import banach

DISCOUNT = 0.9


def noisy(random, states, actions):
    """Random transitions, with normal noise on random mean rewards."""
    means = random.normal(size=(states, actions))
    transitions = random.dirichlet(np.full(states, 3 / states), (states, actions))
    return transitions, means, lambda s, a: means[s, a] + random.normal(size=len(s))


def luck(random, states, actions):
    """Every action is worth 0, so choosing among them can only flatter."""
    transitions, means, _ = noisy(random, states, actions)
    return transitions, 0 * means, lambda s, a: random.normal(size=len(s))


def disasters(random, states, actions):
    """Each step pays 1, but with a chance of up to 4% it loses 50 instead."""
    transitions, _, _ = noisy(random, states, actions)
    risks = 0.04 * random.random((states, actions))
    return transitions, 1 - 51 * risks, lambda s, a: 1 - 51 * (random.random(len(s)) < risks[s, a])


def trial(world, states, actions, steps, seed):
    """Whether the interval holds the truth, its width, and the bias with and without a split."""
    random = np.random.default_rng(seed)
    transitions, means, pay = world(random, states, actions)
    bounds, taken, path = transitions.cumsum(axis=2), random.integers(actions, size=steps), [0]
    for action, draw in zip(taken, random.random(steps), strict=True):
        path.append(int(bounds[path[-1], action].searchsorted(draw)))
    log = pd.DataFrame({"s": path[:-1], "a": taken, "r": pay(path[:-1], taken), "sp": path[1:]})
    model, objective = banach.from_logs(log, start=0), banach.Discounted(DISCOUNT)

    def truth(policy):
        chosen = [policy.get(s, 0) for s in range(states)]
        pairs = np.arange(states), [a if isinstance(a, int) else 0 for a in chosen]
        return np.linalg.solve(np.eye(states) - DISCOUNT * transitions[pairs], means[pairs])[0]

    found = banach.learn.confidence_interval(model, objective, seed=seed)
    fitted, value = banach.solve(model, objective), truth(found.policy)
    flattery = fitted.start.value - truth(fitted.policy)
    held = found.lower <= value <= found.upper
    return held, found.upper - found.lower, found.value - value, flattery


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--only", type=int, nargs="*", help="Rows of the table, from 0.")
    arguments = parser.parse_args()
    cases = [
        (noisy, 5, 3, 10_000),
        (noisy, 5, 3, 300),
        (noisy, 30, 3, 600),
        (luck, 5, 10, 1000),
        (disasters, 5, 3, 1000),
    ]
    print("world      states actions  steps  covered  width  bias held out  bias in the fit")
    for k in arguments.only or range(len(cases)):
        world, states, actions, steps = cases[k]
        results = [trial(*cases[k], seed) for seed in range(arguments.logs)]
        covered, width, bias, flattery = np.mean(results, axis=0)
        print(
            f"{world.__name__:10} {states:6} {actions:7} {steps:6} {covered:8.1%} {width:6.2f} "
            f"{bias:+14.2f} {flattery:+16.2f}"
        )
