"""The report's size and times at a million states: python benchmarks/report_size.py

Needs the `test` extra, and Chromium on PATH.
"""

import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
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


def browse(path):
    """Seconds to open the page, and to find each of two states that have no row."""
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        page = playwright.chromium.launch(executable_path=program).new_page()
        times = [time.perf_counter()]
        page.goto(path.as_uri())
        times.append(time.perf_counter())
        for state in ("(777, 123)", "(123, 777)"):
            page.fill("#search", state)
            page.wait_for_selector(f"#table td:text-is('{state}')")
            times.append(time.perf_counter())
    return np.diff(times)


if __name__ == "__main__":
    banach.report(grid(30), OBJECTIVE)  # compiles the kernels
    model, started = grid(SIDE), time.perf_counter()
    solution = banach.solve(model, OBJECTIVE)
    solved = time.perf_counter()
    page = banach.report(solution)
    print(f"solve {solved - started:.1f} s, report {time.perf_counter() - solved:.1f} s")
    print(page)
    with tempfile.TemporaryDirectory() as folder:
        page.save(path := Path(folder, "grid.html"))
        print("open {:.2f} s, first search {:.2f} s, next {:.2f} s".format(*browse(path)))
