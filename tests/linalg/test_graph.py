import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from banach.linalg.graph import Graph
from banach.linalg.incomplete import factor_by_rows
from banach.linalg.krylov import bicgstab
from banach.linalg.rows import Rows


def random_rows(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 30)
    matrix = sparse.csr_array(
        rng.random((size, size)) * (rng.random((size, size)) < rng.random() / 5)
    )
    rows = Rows(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)
    return rng, matrix, rows, Graph(rows.starts, rows.columns)


def test_components_come_sinks_first():
    for seed in range(200):
        _, matrix, _, graph = random_rows(seed)
        found = graph.components()
        number, labels = csgraph.connected_components(matrix, connection="strong")
        assert found.number == number == len(set(zip(labels, found.labels, strict=True)))
        sources, targets = matrix.nonzero()
        assert (found.labels[targets] <= found.labels[sources]).all()
        for order in (found.order, graph.in_waves(found).order):
            assert sorted(order) == list(range(len(order)))
            assert found.labels[order].tolist() == sorted(found.labels)


def test_a_long_cycle_is_not_a_small_component():
    ring = Graph(np.arange(1001, dtype=np.uint32), np.roll(np.arange(1000, dtype=np.uint32), -1))
    assert ring.small_components() is None
    ring.targets[-1] = 998
    assert ring.small_components().number == 999


def test_elimination_and_krylov_solve_the_system():
    for seed in range(100):
        rng, matrix, rows, graph = random_rows(seed)
        leak, right = rng.random(rows.height) / 10, rng.normal(size=rows.height)
        system = np.diag(leak + 0.9 * matrix.sum(axis=1)) - 0.9 * matrix.toarray()
        caps = {"max_entries": 1000, "max_work": 1e6}
        exact = factor_by_rows(rows, leak, 0.9, graph.components(), drop=0.0, **caps)
        assert np.allclose(system @ exact.solve(right), right)

        rough, x = factor_by_rows(rows, leak, 0.9, graph.components(), drop=0.2, **caps), 0 * right
        next(size for size in bicgstab(system.dot, rough.solve, right, x) if size < 1e-10)
        assert np.allclose(system @ x, right)
