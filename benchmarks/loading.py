"""How fast models are built and read: `python benchmarks/loading.py pairs|function|csv|archive`."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from families import FAMILIES
from pyarrow import csv

import banach


def fastest(*jobs, repeats=3):
    """Each job's best time. They take turns, so that all meet the same machine."""
    seconds = np.empty((repeats, len(jobs)))
    for turn, job in np.ndindex(seconds.shape):
        begin = time.perf_counter()
        jobs[job]()
        seconds[turn, job] = time.perf_counter() - begin
    return seconds.min(axis=0)


def pairs(size):
    for name, family in FAMILIES.items():
        problem = family(size)
        [seconds] = fastest(lambda problem=problem: banach.from_pairs(*problem[:4]))
        print(f"{name:12} {problem.transitions.nnz / seconds / 1e6:5.0f} million nonzeros a second")


def walk(size):
    """The cheapest rules imaginable, where any overhead shows most."""
    top = int(200_000 * size)

    def outcomes(state, step):
        yield 0.5, state + step, 1.0
        yield 0.5, state - 1, 0.0

    return 1, lambda state: (1, 2) if 0 < state < top else (), outcomes


def grid(size):
    side = int(250 * size**0.5)

    def outcomes(state, move):
        (x, y), (dx, dy) = state, move
        for chance, (a, b) in ((0.8, (dx, dy)), (0.1, (dy, dx)), (0.1, (-dy, -dx))):
            inside = 0 <= x + a < side and 0 <= y + b < side
            yield chance, (x + a, y + b) if inside else state, -1.0

    return (0, 0), lambda state: ((0, 1), (1, 0), (0, -1), (-1, 0)), outcomes


def stock(size):
    shelf = int(200 * size**0.5)

    def outcomes(level, order):
        return [
            (1 / 30, max(level + order - d, 0), min(d, level + order) - order) for d in range(30)
        ]

    return 0, lambda level: range(shelf - level), outcomes


def explore(start, actions, outcomes):
    """The user's own calls and the hashing of their states, storing nothing else."""
    queue, seen = [start], {start: 0}
    for state in queue:
        for action in actions(state):
            for _, successor, _ in outcomes(state, action):
                if successor not in seen:
                    seen[successor] = len(queue)
                    queue.append(successor)


def function(size):
    for make in (walk, grid, stock):
        rules = make(size)
        bare, ours = fastest(
            lambda rules=rules: explore(*rules), lambda rules=rules: banach.from_function(*rules)
        )
        print(f"{make.__name__:6} bare {bare:.3f} s, ours {ours:.3f} s: {ours / bare - 1:+.0%}")


def random_table(size, actions=4):
    random, n = np.random.default_rng(0), int(1_000_000 * size / actions)
    return {
        "state": np.repeat(np.arange(n), 5 * actions),
        "action": np.tile(np.repeat(np.arange(actions), 5), n),
        "next_state": random.integers(n, size=5 * actions * n),
        "probability": random.dirichlet(np.ones(5), actions * n).ravel(),
        "reward": random.normal(size=5 * actions * n).round(2),
    }


def with_names(columns):
    names = pa.array([f"state{k}" for k in range(columns["state"][-1] + 1)])
    return pa.table(columns | {key: names.take(columns[key]) for key in ("state", "next_state")})


def tables(size):
    numbered = pa.table(random_table(size))
    shuffled = numbered.take(np.random.default_rng(0).permutation(len(numbered)))
    kinds = {
        "numbered": numbered,
        "shuffled": shuffled,
        "few names": with_names(random_table(size, actions=200)),
        "many names": with_names(random_table(size)),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.csv")
        for name, table in kinds.items():
            csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
            readers = banach.load, csv.read_csv, pd.read_csv
            ours, arrow, pandas = fastest(*(partial(read, path) for read in readers))
            print(
                f"{name:10} {len(table):,} rows in {ours:.2f} s: {ours / arrow:.2f} x Arrow's bare "
                f"read, {ours / pandas:.2f} x pandas'"
            )


def archive(size):
    model = banach.from_table(pd.DataFrame(random_table(size)))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.banach")
        saving, loading = fastest(lambda: banach.save(model, path), lambda: banach.load(path))
        print(f"{path.stat().st_size / 1e6:.0f} MB: save {saving:.2f} s, load {loading:.2f} s")


if __name__ == "__main__":
    parts = {"pairs": pairs, "function": function, "csv": tables, "archive": archive}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--size", type=float, default=1)
    arguments = parser.parse_args()
    parts[arguments.part](arguments.size)
