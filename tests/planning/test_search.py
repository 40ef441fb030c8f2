"""Models large enough to take each of the search's paths, checked with SciPy's arithmetic."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse, stats

import banach
from banach.kernels.runtime import threads
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.sparse.search.improver import distinct_rows


def model_of(successors, weights, rewards, actions, **options):
    pairs, width = successors.shape
    weights = np.broadcast_to(weights, successors.shape)
    weights = weights / weights.sum(axis=1, keepdims=True)
    layout = weights.ravel(), successors.ravel(), np.arange(pairs + 1) * width
    matrix = sparse.csr_array(layout, (pairs, pairs // actions))
    return banach.from_pairs(*np.divmod(np.arange(pairs), actions), matrix, rewards, **options)


def scattered(rng, size=6000):
    successors = rng.integers(size, size=(8 * size, 6))
    return model_of(successors, rng.random(successors.shape), rng.random(8 * size), 8)


def dense(rng, size=200):
    successors = np.tile(np.arange(size), (5 * size, 1))
    return model_of(successors, rng.random(successors.shape) ** 8, rng.random(5 * size), 5)


def repeated_rows(rng, size=400):
    """The action is next year's wealth."""
    state, action = np.divmod(np.arange(size * 100), 100)
    successors = 4 * action[:, None] + np.arange(4)
    rewards = np.sqrt(np.maximum(1.02 * (state // 4) + state % 4 - action, 0)) - (
        action > state // 4 + 3
    )
    return model_of(successors, rng.random((4, 4))[state % 4], rewards, 100)


def grid(rng, side=110):
    state, action = np.divmod(np.arange(side * side * 2), 2)
    row, column = (
        np.clip(x[:, None] + d, 0, side - 1)
        for x, d in zip(np.divmod(state, side), ([1, -1, 0, 0], [0, 0, 1, -1]), strict=True)
    )
    weights = 1 + 0.05 * action[:, None] * [-1, 1, -1, 1]
    return model_of(row * side + column, weights, -state / side**2 - 0.1 * action * rng.random(), 2)


def maze(rng, side=60):
    state, action = np.divmod(np.arange(side * side * 4), 4)
    heading = (action[:, None] + [0, 1, 3]) % 4
    row = np.clip(state[:, None] // side + np.array([-1, 0, 1, 0])[heading], 0, side - 1)
    column = np.clip(state[:, None] % side + np.array([0, 1, 0, -1])[heading], 0, side - 1)
    goal = state == rng.integers(side * side)
    successors = np.where(goal[:, None], state[:, None], row * side + column)
    return model_of(successors, [8, 1, 1], goal - 1.0, 4)


def periodic(rng, period=24, width=200):
    phase = np.arange(period * width * 3) // (3 * width)
    successors = (phase[:, None] + 1) % period * width + rng.integers(width, size=(len(phase), 6))
    return model_of(successors, 1, rng.random(len(phase)) + phase % 5, 3)


def wearing(rng, size=30_000):
    state, action = np.divmod(np.arange(2 * size), 2)
    successors = np.minimum(np.where(action, 0, state)[:, None] + np.arange(3), size - 1)
    return model_of(successors, [7, 12, 1], -np.where(action, 20 + rng.random(), state / 1000), 2)


def layered(rng, size=5000):
    state = np.arange(3 * size) // 3
    successors = np.minimum(state[:, None] + rng.integers(1, 40, (3 * size, 5)), size - 1)
    return model_of(successors, 1, rng.random(3 * size) * (state < size - 1), 3)


FAMILIES = {
    scattered: "with sweeps",
    dense: "with sweeps",
    repeated_rows: "policy iteration",
    grid: "nested dissection",
    maze: "Gauss-Seidel",
    periodic: "incomplete factor",
    wearing: "elimination by components",
    layered: "Gauss-Seidel",
}


def residuals(model, values, discount):
    q = model.rewards + discount * (model.transitions @ values)
    return q, q.reshape(len(values), -1).max(axis=1) - values


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_discounted(family):
    model, discount = family(np.random.default_rng(0)), 0.9999
    solution = banach.solve(model, banach.Discounted(discount), tolerance=1e-5)
    assert FAMILIES[family] in solution.method
    assert (solution.upper - solution.lower).max() <= 2e-5
    # A bound that the Bellman operator moves inward is a true one.
    assert residuals(model, solution.upper, discount)[1].max() <= 1e-10
    q, _ = residuals(model, solution.lower, discount)
    assert (q[solution.policy.pairs] - solution.lower).min() >= -1e-10


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
@pytest.mark.slow
def test_average(family):
    model = family(np.random.default_rng(1))
    solution = banach.solve(model, banach.Average())
    q, gains = residuals(model, solution.bias, 1.0)
    near = pytest.approx(solution.values, rel=2e-6, abs=1e-9)
    assert gains == near
    assert q[solution.policy.pairs] - solution.bias == near


@pytest.mark.parametrize("family", [maze, layered], ids=lambda family: family.__name__)
def test_total(family):
    model = family(np.random.default_rng(2))
    solution = banach.solve(model, banach.Total())
    assert residuals(model, solution.upper, 1.0)[1].max() <= 1e-12
    q, _ = residuals(model, solution.lower, 1.0)
    assert (q[solution.policy.pairs] - solution.lower).min() >= -1e-12
    assert solution.lower == pytest.approx(solution.upper, rel=1e-6, abs=0)
    assert solution.values.min() == 0 or solution.values.max() == 0


@pytest.mark.parametrize("family", [scattered, repeated_rows, grid], ids=lambda f: f.__name__)
def test_threads_change_nothing(family, monkeypatch):
    model, found = family(np.random.default_rng(3)), []
    monkeypatch.setattr(threads, "MIN_SHARE", 5000)
    for count in (1, 3):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        found.append(banach.solve(model, banach.Discounted(0.99)))
    with ThreadPoolExecutor(3) as callers:
        found += callers.map(banach.solve, [model] * 3, [banach.Discounted(0.99)] * 3)
    for solution in found[1:]:
        assert np.array_equal(solution.upper, found[0].upper)
        assert np.array_equal(solution.policy.pairs, found[0].policy.pairs)


def awkward(seed):
    """Rings, slopes and walks, with lopsided weights and rewards that are sparse or cancel."""
    rng = np.random.default_rng(seed)
    size, actions, width = (rng.choice(x) for x in ([60, 300, 1200], [1, 3, 12], [1, 2, 5, 20, 50]))
    kind, state = rng.choice(4), np.arange(size * actions) // actions
    here, shape = state[:, None], (len(state), width)
    successors = [
        lambda: rng.integers(size, size=shape),
        lambda: (here + rng.integers(-width, 2, size=here.shape) + np.arange(width)) % size,
        lambda: np.maximum(here - rng.integers(0, width + 1, size=shape), 0),
        lambda: np.clip(here + np.arange(width) - width // 2, 0, size - 1),
    ][kind]()
    weights = rng.random(shape) ** rng.choice([0, 1, 30]) + 1e-200
    which = rng.integers(6)
    rewards = [
        rng.normal(size=len(state)),
        1.0 * (state == size // 3),
        state - (size - 1) / 2,
        np.where(rng.random(len(state)) < 0.2, -1e12, rng.random(len(state))),
        -1.0 * (state > 0),
        1.0 * (state == 5) - (state == size - 6),
    ][which]
    model = model_of(successors, weights, rewards, actions, terminal=[0] * (rng.random() < 0.3))
    return model, rng.choice([0.3, 0.9, 0.999, 1 - 1e-6, 1 - 1e-9])


@pytest.mark.parametrize("seed", [*range(20), 393, 1272])
def test_awkward_models_converge(seed, either_search):
    model, discount = awkward(seed)
    solution = banach.solve(model, banach.Discounted(discount))
    q = model.rewards + discount * (model.transitions @ solution.upper)
    noise = 1e-13 * (np.abs(model.rewards) + model.transitions @ np.abs(solution.upper))
    assert (q - noise <= solution.upper[model.dynamics.pair_states()]).all()


@pytest.mark.parametrize(
    ("seed", "objective"),
    [(2042, banach.Total()), (2243, banach.Average()), (2257, banach.Average())],
)
@pytest.mark.slow
def test_a_model_that_all_but_never_ends_is_answered_or_refused(seed, objective, either_search):
    reports = []

    def count(report):
        reports.append(report)
        assert len(reports) < 10_000, "the search is going round in circles"

    with contextlib.suppress(banach.NotConverged):
        assert banach.solve(awkward(seed)[0], objective, progress=count).converged


@pytest.mark.parametrize("seed", range(6))
def test_distinct_rows_stand_for_all(seed):
    rng = np.random.default_rng(seed)
    kinds = np.arange(3000) % rng.choice([1, 7, 100])
    successors, weights = rng.integers(300, size=(100, 3))[kinds], rng.random((100, 3))[kinds]
    weights[rng.integers(3000, size=10), 1] *= 2  # near twins, in the middle of a run
    model = model_of(successors, weights, np.zeros(3000), 10)
    places, rows = distinct_rows(SparseOperator(model.dynamics, 0.5), 1000)
    assert rows.height < 300
    assert (rows.take(places).to_scipy(300) != model.transitions).nnz == 0


def test_a_policy_that_spreads_slowly_is_no_stall():
    """Staffing up pays however long the list, but sweeps find that out a few places at a time."""
    state, action = np.divmod(np.arange(5000 * 3), 3)
    (waiting, staff), moves = np.divmod(state, 10), np.arange(7)
    after = 10 * np.clip(waiting[:, None] + moves - 3, 0, 499)
    after += np.clip(staff + action - 1, 0, 9)[:, None]
    chances = stats.binom.pmf(moves, 6, 0.7 - 0.05 * staff[:, None])
    model = model_of(after, chances, -np.log1p(waiting) - 0.3 * staff - 2 * (action != 1), 3)
    solution = banach.solve(model, banach.Average())
    assert residuals(model, solution.bias, 1.0)[1] == pytest.approx(solution.values, rel=2e-6)
