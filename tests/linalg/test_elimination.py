from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

from banach.kernels.linalg import fronts
from banach.linalg import assembly
from banach.linalg.elimination import plan_elimination
from banach.linalg.rows import Rows


def as_rows(matrix):
    matrix = sparse.csr_array(matrix, dtype=float)
    return Rows(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)


def planned(matrix):
    return plan_elimination(as_rows(matrix), np.inf, np.inf)


def edges(size, sources, targets):
    return sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(size, size))


def band(size, offsets):
    return sparse.diags_array([1.0] * len(offsets), offsets=offsets, shape=(size, size)).tocsr()


def grid(*sides):
    matrix = band(sides[0], [-1, 1])
    for side in sides[1:]:
        matrix = sparse.kronsum(matrix, band(side, [-1, 1]), format="csr")
    return matrix


def random_graph(size, degree):
    targets = np.random.default_rng(0).integers(size, size=size * degree)
    return edges(size, np.repeat(np.arange(size), degree), targets)


def tree(size):
    up = edges(size, np.arange(1, size), np.arange(size - 1) // 2)
    return up + up.T


SHAPES = {
    "one state": lambda: np.zeros((1, 1)),
    "no edges": lambda: sparse.csr_array((200, 200)),
    "dense": lambda: np.ones((75, 75)),
    "dense, shared among threads": lambda: np.ones((403, 403)),
    "path": lambda: band(3000, [-1, 0, 1]),
    "cycle": lambda: band(500, [1, -499]),
    "band": lambda: band(2000, list(range(-3, 40))),
    "resets": lambda: band(3000, [1, 2]) + edges(3000, np.arange(3000), np.zeros(3000, int)),
    "tree": lambda: tree(2000),
    "one successor": lambda: random_graph(2000, 1),
    "random": lambda: random_graph(900, 3),
    "plane": lambda: grid(90, 70),
    "cube": lambda: grid(9, 10, 11),
    "islands": lambda: sparse.block_diag([grid(20, 20), np.ones((30, 30)), tree(50), grid(9, 40)]),
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_agrees_with_superlu_on_any_part_of_the_pattern(shape, shuffled):
    rng, pattern = np.random.default_rng(1), sparse.csr_array(SHAPES[shape]())
    size = pattern.shape[0]
    if shuffled:
        order = rng.permutation(size)
        pattern = pattern[order][:, order]
    plan = planned(pattern)
    for kept in (1.0, 0.6):
        weights = pattern.copy()
        weights.data = rng.random(pattern.nnz) * (rng.random(pattern.nnz) < kept)
        weights.eliminate_zeros()
        leak, b = 0.01 + rng.random(size), rng.random(size)
        matrix = (sparse.diags_array(leak + 0.9 * weights.sum(axis=1)) - 0.9 * weights).tocsc()
        factor = plan.factor(as_rows(weights), leak, 0.9)
        assert len(factor.singular) == 0
        np.testing.assert_allclose(factor.solve(b), spsolve(matrix, b), rtol=1e-11)
        np.testing.assert_allclose(factor.solve_transposed(b), spsolve(matrix.T, b), rtol=1e-11)


def exact_solution(weights, leak, b):
    size = len(b)
    table = [[-Fraction(w) for w in row] + [Fraction(v)] for row, v in zip(weights, b, strict=True)]
    for i in range(size):
        table[i][i] = Fraction(leak[i]) + sum(map(Fraction, np.delete(weights[i], i)))
    for k in range(size):
        table[k] = [value / table[k][k] for value in table[k]]
        for i in set(range(size)) - {k}:
            table[i] = [v - table[i][k] * w for v, w in zip(table[i], table[k], strict=True)]
    return [float(row[-1]) for row in table]


@pytest.mark.parametrize("seed", range(5))
def test_every_entry_is_accurate_however_ill_conditioned(seed):
    rng = np.random.default_rng(seed)
    weights = 2.0 ** -rng.integers(60, size=(13, 13)) * (rng.random((13, 13)) < 0.4)
    leak, b = 2.0 ** -rng.integers(80, 120, size=13), 2.0 ** -rng.integers(100, size=13)
    x = planned(weights).factor(as_rows(weights), leak).solve(b)
    np.testing.assert_allclose(x, exact_solution(weights, leak, b), rtol=1e-14)


def test_a_tiny_leak_survives_a_large_grid():
    weights = grid(80, 80)
    factor = planned(weights).factor(as_rows(weights), np.full(6400, 1e-30))
    np.testing.assert_allclose(factor.solve(np.ones(6400)), 1e30, rtol=1e-13)


def test_repeated_and_unsorted_columns_add_up():
    starts, columns = np.array([0, 3, 3], np.uint32), np.array([1, 0, 1], np.uint32)
    rows = Rows(starts, columns, np.array([1.0, 5.0, 2.0]))
    factor = plan_elimination(rows, np.inf, np.inf).factor(rows, np.ones(2))
    assert factor.solve(np.array([1.0, 5.0])).tolist() == [4.0, 5.0]


def test_each_closed_class_without_leak_has_one_singular_state():
    weights = sparse.block_diag([grid(10, 10), grid(10, 10), grid(10, 10)], format="csr")
    leak = np.zeros(300)
    leak[150] = 1
    factor = planned(weights).factor(as_rows(weights), leak)
    assert (factor.singular // 100).tolist() == [0, 2]
    leak[factor.singular] = 1
    np.testing.assert_allclose(factor.solve(leak), 1, rtol=1e-13)


def test_an_entry_outside_the_pattern_is_refused():
    plan = planned(band(500, [1]))
    for stray in (edges(500, [3], [400]), edges(500, [400], [3])):
        with pytest.raises(ValueError, match="outside the planned pattern"):
            plan.factor(as_rows(stray), np.ones(500))


def test_caps_are_kept():
    rows = as_rows(grid(60, 60))
    plan = plan_elimination(rows, np.inf, np.inf)
    assert plan_elimination(rows, plan.flops, plan.bytes) is not None
    assert plan_elimination(rows, 0.99 * plan.flops, np.inf) is None
    assert plan_elimination(rows, np.inf, 0.99 * plan.bytes) is None
    assert plan_elimination(as_rows(random_graph(50_000, 5)), 1e10, 1e9) is None
    assert plan_elimination(as_rows(grid(40, 40, 40)), 1e9, 1e9) is None


@pytest.mark.parametrize(
    ("shape", "flops_per_state"), [("path", 100), ("tree", 100), ("resets", 200), ("plane", 4000)]
)
def test_sparse_shapes_stay_cheap(shape, flops_per_state):
    pattern = SHAPES[shape]()
    assert planned(pattern).flops < flops_per_state * pattern.shape[0]


def test_the_result_does_not_depend_on_the_threads(monkeypatch):
    weights, results = grid(120, 120), []
    b = np.random.default_rng(0).random(120 * 120)
    for threads in (1, 2, 5):
        monkeypatch.setattr(assembly, "thread_count", lambda threads=threads: threads)
        factor = planned(weights).factor(as_rows(weights), b / 100)
        results.append([factor.solve(b).tolist(), factor.solve_transposed(b).tolist()])
    assert results[0] == results[1] == results[2]


def test_compiled_tiles_match_their_definition():
    stride, low, high = 24, 0, 8
    work = np.random.default_rng(0).random(fronts.workspace_size(16))
    expected = work.copy()
    fronts.update_rows(0, 2, low, high, 8, 16, work)
    exits = (16 + fronts.TILE_ROWS) * stride
    for row in (8 * stride, 12 * stride):
        for column in (8, 16):
            fronts.multiply_tile(expected, row + column, True, row, exits + column, stride, 8)
    np.testing.assert_allclose(work, expected, rtol=1e-14)
