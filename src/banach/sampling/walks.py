"""Random walks along sparse rows."""

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats
from banach.kernels.sampling import Words, draw_first, walk
from banach.kernels.threads import even_cuts, in_parallel
from banach.models.matrices import rows_from
from banach.sampling.alias import AliasTable, alias_table

_STEPS_PER_CALL = 1 << 21  # keeps Ctrl-C prompt
_RUNS_PER_CALL = 1 << 10


def walks(table: AliasTable, start: Floats, steps: int, keys: Words) -> NDArray[np.int64]:
    """A row for each key: the position of the first state, and of the state after each step."""
    paths = np.empty((len(keys), steps + 1), np.int64)
    draw_first(*alias_table(rows_from(start)), keys, paths)
    runs = min(len(keys), max(_RUNS_PER_CALL, _STEPS_PER_CALL // (steps + 1)))
    stretch = _STEPS_PER_CALL // runs
    for begin in range(0, len(keys), runs):
        count = min(runs, len(keys) - begin)
        for first in range(1, steps + 1, stretch):
            last = min(first + stretch, steps + 1)
            cuts = [begin + cut for cut in even_cuts(count, 4 * count * (last - first))]
            in_parallel(walk, cuts, first, last, *table, keys, paths)
    return paths
