"""The report's size and time at a million states: python benchmarks/report_size.py [FOLDER]"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import banach
from banach.models.labels import Labels

SIDE = 1000
OBJECTIVE = banach.Discounted(0.95)


def grid(side):
    """Slippery moves and random rewards, so that neighbours' actions differ."""
    count, rng = side * side, np.random.default_rng(0)
    row, column = np.divmod(np.arange(count).repeat(4), side)
    down, right = np.tile([-1, 0, 1, 0], count), np.tile([0, 1, 0, -1], count)
    moved = (row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1)
    targets = np.column_stack([moved, row * side + column]).ravel()
    rows = csr_array((np.tile([0.8, 0.2], 4 * count), targets, np.arange(0, 8 * count + 1, 2)))
    model = banach.from_pairs(
        row * side + column, np.tile(range(4), count), rows, rng.random(4 * count)
    )
    labels = [(r, c) for r in range(side) for c in range(side)]
    return replace(model, states=Labels(labels, "state"))


if __name__ == "__main__":
    banach.report(grid(30), OBJECTIVE)  # compiles the kernels
    model, started = grid(SIDE), time.process_time()
    solution = banach.solve(model, OBJECTIVE)
    solved = time.process_time()
    page = banach.report(solution)
    print(f"solve {solved - started:.1f} CPU s, report {time.process_time() - solved:.1f} CPU s")
    print(page)
    if len(sys.argv) > 1:
        page.save(Path(sys.argv[1], "grid.html"))
