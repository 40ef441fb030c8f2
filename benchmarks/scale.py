"""Models that store no transitions: the cube, four queues, and perishable stock against mdpax.

    python benchmarks/scale.py cube
    python benchmarks/scale.py queues --places 84
    python benchmarks/scale.py perishable --life 4 --lead 1 --peer-python PATH

mdpax runs in a process of its own, under the Python given, which need not have Banach.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

DISCOUNT = 0.99
TOLERANCE = 5e-4
"""mdpax's default epsilon, 0.001, bounds the width of an interval: this is half of it."""


def queues(places=84):
    """Four queues in tandem, each with a slow or a fast server.

    The rates are those of the two-queue family, scaled so that they sum to at most 1.
    """
    import banach

    full, arrival, slow, fast = places - 1, 0.29 / 1.65, 0.2 / 1.65, 0.34 / 1.65

    def rate(action, server):
        return fast if action >> server & 1 else slow

    def probability(state, action, event):
        if event < 4:
            return rate(action, event)
        busy = rate(action, 0) + rate(action, 1) + rate(action, 2) + rate(action, 3)
        return arrival if event == 4 else max(1 - arrival - busy, 0.0)

    def step(state, action, event):
        a, b, c, d = state
        effort = 30 * (action & 1) + 20 * ((action >> 1 & 1) + (action >> 2 & 1) + (action >> 3))
        cost = (a + 2 * b + 3 * c + 4 * d + effort) * 0.01
        if event == 0 and a > 0 and b < full:
            return (a - 1, b + 1, c, d), cost
        if event == 1 and b > 0 and c < full:
            return (a, b - 1, c + 1, d), cost
        if event == 2 and c > 0 and d < full:
            return (a, b, c - 1, d + 1), cost
        if event == 3 and d > 0:
            return (a, b, c, d - 1), cost
        if event == 4 and a < full:
            return (a + 1, b, c, d), cost
        return state, cost

    variables = dict.fromkeys(("first", "second", "third", "fourth"), places)
    return banach.from_step(variables, 16, step, 6, probability=probability, minimize=True)


def report(solution, began):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{solution.model!r}\n{solution.method}\n{solution.start}")
    print(f"{time.perf_counter() - began:.1f} s, {time.process_time():.1f} s of CPU, {peak:.0f} MB")


def peer(options):
    """Value iteration. The first two sweeps compile, and are not timed."""
    import jax
    from mdpax.problems.perishable_inventory.de_moor_single_product import (
        DeMoorSingleProductPerishable,
    )
    from mdpax.solvers.value_iteration import ValueIteration

    jax.config.update("jax_enable_x64", True)
    problem = DeMoorSingleProductPerishable(
        max_useful_life=options.life, lead_time=options.lead, issue_policy=options.issue
    )
    solver = ValueIteration(
        problem, gamma=DISCOUNT, epsilon=2 * TOLERANCE, verbose=0, max_batch_size=options.peer_batch
    )
    solver.solve(max_iterations=2)
    began = time.perf_counter()
    state = solver.solve(max_iterations=options.peer_sweeps)
    policy = np.asarray(state.policy).ravel()
    seconds = time.perf_counter() - began
    np.save(options.policy, policy)
    print(json.dumps({"seconds": seconds, "sweeps": int(state.info.iteration)}))


def perishable(options):
    import banach

    def solve():
        began = time.perf_counter()
        model = banach.problems.perishable_inventory(
            max_useful_life=options.life, lead_time=options.lead, issue_policy=options.issue
        )
        solution = banach.solve(model, banach.Discounted(DISCOUNT), TOLERANCE)
        return solution, time.perf_counter() - began

    banach.solve(banach.problems.perishable_inventory(), banach.Discounted(DISCOUNT))
    solution, seconds = solve()
    for _ in range(3 if seconds < 2 else 1):  # the first may have compiled
        seconds = min(seconds, solve()[1])
    print(f"{solution.model!r}\nBanach {seconds:.3f} s, building included; {solution.method}")
    if not options.peer_python:
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.npy")
        command = [options.peer_python, __file__, "peer", *sys.argv[2:], "--policy", path]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        found, theirs = json.loads(output.splitlines()[-1]), np.load(path)
    print(f"mdpax {found['seconds']:.2f} s, {found['sweeps']} sweeps")
    differ = np.flatnonzero(theirs != solution.policy.choices).tolist()
    print(f"{found['seconds'] / seconds:.1f} times sooner; actions differ in {len(differ)} states")
    if 0 < len(differ) < 10_000:
        states = solution.model.states
        ties = sum(theirs[k] in solution.best_actions(states[k]) for k in differ)
        print(f"In {ties} of those, the bounds cannot tell the two actions apart")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=["cube", "queues", "perishable", "peer"])
    parser.add_argument("--places", type=int, default=84)
    parser.add_argument("--life", type=int, default=4)
    parser.add_argument("--lead", type=int, default=1)
    parser.add_argument("--issue", default="lifo")
    parser.add_argument("--peer-python")
    parser.add_argument("--peer-sweeps", type=int, default=100_000, help="stop mdpax early")
    parser.add_argument("--peer-batch", type=int, default=128, help="its default, 1024, is slower")
    parser.add_argument("--policy", help=argparse.SUPPRESS)
    options, began = parser.parse_args(), time.perf_counter()
    if options.problem in ("peer", "perishable"):
        return (peer if options.problem == "peer" else perishable)(options)
    import banach

    if options.problem == "queues":
        return report(banach.solve(queues(options.places), banach.Discounted(0.95)), began)
    solution = banach.solve(banach.problems.pocket_cube(), banach.Total())
    print("States by distance:", np.bincount(solution.values.round().astype(int)).tolist())
    return report(solution, began)


if __name__ == "__main__":
    main()
