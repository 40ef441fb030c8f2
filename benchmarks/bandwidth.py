"""Each family's full sweep as a share of the memory bandwidth: python bandwidth.py [--size X].

The bandwidth is that of summing 1 GiB on the same threads. A sweep's bytes are the arrays that it
must read once: so not the indices of a long row over consecutive states.
"""

import argparse
import time

import numba
import numpy as np
from families import FAMILIES

import banach
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.sparse.search.improver import Improver


@numba.njit(nogil=True, fastmath=True)
def add_up(begin, end, numbers):
    return numbers[begin:end].sum()


def quickest(call, *arguments) -> float:
    times = []
    for _ in range(8):
        started = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def bytes_read(operator: SparseOperator) -> int:
    first_pair, (starts, columns, weights), rewards, _ = operator.dynamics
    lengths = np.diff(starts)
    runs = (columns[starts[1:] - 1] - columns[starts[:-1]] == lengths - 1) & (lengths >= 16)
    arrays = first_pair, starts, columns, weights, rewards
    return sum(x.nbytes for x in arrays) - 4 * int(lengths[runs].sum()) + 20 * operator.n_states


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1)
    size, ones = parser.parse_args().size, np.ones(2**27)
    bandwidth = ones.nbytes / quickest(in_parallel, add_up, even_cuts(len(ones), len(ones)), ones)
    print(f"Memory gives {bandwidth / 1e9:.0f} GB/s.\n")
    print("| Family | MB | Sweep, ms | GB/s | Share |\n|---|--:|--:|--:|--:|")
    for name, family in FAMILIES.items():
        problem = family(size)
        operator = SparseOperator(banach.from_pairs(*problem[:4]).dynamics, problem.discount)
        policy, values = operator.best(problem.rewards)
        sweep = Improver(operator, problem.rewards).improve
        seconds, read = quickest(sweep, values, policy, values.copy()), bytes_read(operator)
        rate = read / seconds
        figures = f"{read / 1e6:.0f} | {seconds * 1e3:.1f} | {rate / 1e9:.0f}"
        print(f"| {name} | {figures} | {rate / bandwidth:.0%} |")


if __name__ == "__main__":
    main()
