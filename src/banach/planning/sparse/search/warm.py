"""Gets every kernel that a search may turn to ready at once.

Which of them it needs depends on how a model converges. Left to their first use, they would
stall some later solve, such as one in the middle of a user's estimation loop.
"""

from functools import cache

from banach.kernels.bellman import search as bellman
from banach.kernels.bellman import small
from banach.kernels.bounds import stored as certificate
from banach.kernels.linalg import graph, incomplete, rows, vectors
from banach.kernels.runtime.jit import prepare
from banach.linalg.graph import Graph
from banach.linalg.incomplete import RowFactor
from banach.linalg.rows import Rows

HAND_WRITTEN = 1000
"""Up to this many transitions, a quick first answer matters more."""


@cache
def warm_up() -> None:
    prepare(bellman.improve_all, bellman.improve_screened, bellman.improve_shared)
    prepare(bellman.share_contending, bellman.spread, bellman.deficit, bellman.relax)
    prepare(certificate.bound_residuals, certificate.bound_residuals_screened)
    prepare(small.iterate_policies, vectors.dot, vectors.combine)
    for kernels in (
        (graph.label_components, graph.find_periods, graph.group_stably),
        (graph.reverse_edges, graph.search_breadth_first, graph.invert),
        (incomplete.eliminate_rows, incomplete.substitute),
        (rows.measure_rows, rows.copy_rows, rows.swap_rows, rows.find_twins),
    ):
        prepare(*kernels, tuples=(Graph, Rows, RowFactor))
