"""The probabilities in a table: how far a sum may miss 1, and the chances of starting."""

from collections.abc import Callable

import numpy as np

from banach.formats.tables.columns import Table
from banach.kernels.arrays import Floats, Indices, Mask
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.kernels.tables import find_unexplained_sums


def check_rounding(
    table: Table,
    starts: Indices,
    order: Indices | None,
    weights: Floats,
    subject: Callable[[int], str],
    wanted: Mask | bool = True,
) -> None:
    """Report the sums that would pass for 1, though the written digits say that they are not.

    `weights` are the table's rows in this `order`, and each run between `starts` is summed.
    """
    misses = np.zeros(len(starts) - 1)
    cuts = even_cuts(len(misses), len(weights))
    in_parallel(find_unexplained_sums, cuts, starts, weights, misses)
    table.faults.add_where(
        (misses != 0) & wanted,
        lambda k: (
            f"The probabilities for {subject(k)} sum to {1 + misses[k]:.13g}, not 1"
            f"{table.place_of(order, starts[k], starts[k + 1])}, and rounding to the digits "
            "written does not explain it. Add the missing outcome, or correct one."
        ),
    )


def read_start(table: Table, sources: Indices, count: int) -> Floats | None:
    """Each state's `start_probability`, if the table gives any."""
    chances, rows = table.by_group("start_probability", sources, "state")
    if not len(rows):
        return None
    check_rounding(table, np.array([0, len(rows)], np.uint32), rows, chances, lambda _: "the start")
    start = np.zeros(count)
    start[sources[rows]] = chances
    return start
