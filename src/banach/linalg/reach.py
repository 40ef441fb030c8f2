"""What can be reached in a graph, with nothing to compile."""

from typing import Any

import numpy as np

from banach.kernels.arrays import Mask


def reachable(starts: Any, heads: Any, seeds: Any) -> Mask:
    """The seeds and all that they lead to. Vertex v leads to `heads[starts[v] : starts[v + 1]]`."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    count, heads = len(starts) - 1, np.append(heads, seeds)
    parts = np.ones(len(heads)), heads, np.append(starts, len(heads))
    reached = np.zeros(count + 1, bool)
    reached[breadth_first_order(csr_array(parts, (count + 1,) * 2), count, True, False)] = True
    return reached[:-1]
