"""One single-threaded process against several single-threaded ranks, on one machine.

    python benchmarks/ranks.py queues --places 40
    python benchmarks/ranks.py perishable --life 5
    python benchmarks/ranks.py garnet --states 1000000 --ranks 4

The contestants take turns in the same processes: rank 0 solves alone while the others sleep, and
then all solve together. Each figure is the best of its turns, after a solve that compiles.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scale import queues


def garnet(states, actions=4, successors=16):
    """Stored rows that lead anywhere, so that every rank needs every value."""
    from scipy.sparse import csr_array

    import banach

    rng, pairs = np.random.default_rng(0), states * actions
    weights = rng.dirichlet(np.ones(successors), pairs).ravel()
    columns = rng.integers(states, size=len(weights), dtype=np.int32)
    rows = csr_array((weights, columns, np.arange(pairs + 1) * successors), (pairs, states))
    owners, choices = np.divmod(np.arange(pairs), actions)
    return banach.from_pairs(owners, choices, rows, rng.random(pairs))


def problem(options):
    import banach

    if options.problem == "queues":
        return queues(options.places), banach.Discounted(0.95)
    if options.problem == "perishable":
        model = banach.problems.perishable_inventory(max_useful_life=options.life)
        return model, banach.Discounted(0.99)
    if options.problem == "cube":
        return banach.problems.pocket_cube(), banach.Total()
    return garnet(options.states), banach.Discounted(0.99)


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("problem", choices=["queues", "perishable", "cube", "garnet"])
    parser.add_argument("--places", type=int, default=40)
    parser.add_argument("--life", type=int, default=5)
    parser.add_argument("--states", type=int, default=500_000)
    parser.add_argument("--turns", type=int, default=3)
    return parser


def race(options):
    from mpi4py import MPI

    import banach

    world = MPI.COMM_WORLD

    def wait():
        request = world.Ibarrier()
        while not request.Test():
            time.sleep(0.005)

    def timed(model, **options):
        began = time.perf_counter()
        return banach.solve(
            model, objective, method="sweeps", **options
        ), time.perf_counter() - began

    whole, objective = problem(options)
    share = whole
    if not isinstance(whole, banach.ComputedMDP):
        if world.rank == 0:
            banach.save(whole, Path(options.folder, "model.banach"))
        wait()
        share = banach.load(Path(options.folder, "model.banach"), comm=world)
    timed(share, comm=world)
    one, several = [], []
    for _ in range(options.turns):
        if world.rank == 0:
            alone, seconds = timed(whole)
            one.append(seconds)
        wait()
        together, seconds = timed(share, comm=world)
        several.append(seconds)
    if world.rank == 0:
        same = all(
            np.array_equal(getattr(alone, x), getattr(together, x)) for x in ("lower", "upper")
        )
        print(f"{whole!r}\n{together.method}")
        print(f"1 process {min(one):.2f} s, {world.size} ranks {min(several):.2f} s")
        print(
            f"{min(one) / min(several):.2f} times as fast; the bounds are",
            "equal" if same else "NOT EQUAL",
        )


def main():
    parser = arguments(__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--folder", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.folder:
        return race(options)
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    with tempfile.TemporaryDirectory() as folder:
        command = [mpiexec, "-n", str(options.ranks), sys.executable, *sys.argv, "--folder", folder]
        return subprocess.run(command, env=os.environ | {"NUMBA_NUM_THREADS": "1"}).returncode


if __name__ == "__main__":
    sys.exit(main())
