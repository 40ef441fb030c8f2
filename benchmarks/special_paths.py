"""What each special path of the search gains: python special_paths.py [PATH ...] [--size X].

Each is switched off in turn, on every family of race.py, under a discount and under `Average`. The
table has the case that then slows most. A path that never gains a fifth should be deleted.
"""

import argparse
import time
from unittest.mock import patch

from families import FAMILIES
from more_families import MORE_FAMILIES

import banach

SEARCH = "banach.planning.sparse.search."
SWITCHES = {
    "small models in one call": (SEARCH + "small.MOST_STATES", 0),
    "screening": ("banach.planning.bellman.sparse._CONTENDING", 0),
    "distinct rows": (SEARCH + "improver._SHARING", 10**9),
    "a part solved alone": (SEARCH + "newton._LARGE", 10**12),
    "early Gauss-Seidel": (SEARCH + "newton.PolicyIteration._suits_sweeping", lambda _: False),
    "nested dissection": (SEARCH + "evaluator._DISSECTION_START_UP", float("inf")),
    "long rows read in place": (SEARCH + "policy_rows._LONG_ROW", 10**9),
    "swapping a few rows": (SEARCH + "policy_rows._SWAPPED", 0),
    "bounds raised by sweeps": (SEARCH + "newton.PolicyIteration.repair_upper", lambda *_: False),
}
LIMIT = 4  # times the usual, after which a solve is stopped


def seconds(model, objective, limit=None):
    """The least CPU time of the solves that fit in a third of a second."""
    times = []
    while sum(times) < 0.3:
        began = time.process_time()
        banach.solve(model, objective, time_limit=limit)
        times.append(time.process_time() - began)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", default=list(SWITCHES))
    parser.add_argument("--size", type=float, nargs="+", default=[0.001, 0.3])
    options = parser.parse_args()
    gains = {path: [] for path in options.paths}
    for name, family in (FAMILIES | MORE_FAMILIES).items():
        for size in options.size:
            *layout, discount = family(size, 1)
            model = banach.from_pairs(*layout)
            for objective in (banach.Discounted(discount), banach.Average()):
                banach.solve(model, objective)
                usual = seconds(model, objective)
                for path, found in gains.items():
                    with patch(*SWITCHES[path]):
                        without = seconds(model, objective, 1 + LIMIT * usual)
                    found.append((without / usual, f"{name} at size {size}, {objective}"))
    print("| Path | Without it, times as long | On |\n|---|--:|---|")
    for path, found in gains.items():
        print("| {} | {:.1f} | {} |".format(path, *max(found)))


if __name__ == "__main__":
    main()
