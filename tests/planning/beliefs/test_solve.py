import signal
import tracemalloc
from fractions import Fraction
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from pomdp_cases import random_pomdp

import banach
from banach import POMDP, Discounted, FiniteHorizon, ModelError, baselines
from banach.errors import Interrupted
from banach.kernels.runtime import jit
from banach.models.build.modify import restate
from banach.planning.beliefs import api
from banach.planning.beliefs.problem import lay_out
from banach.planning.beliefs.search import BeliefSearch
from banach.problems import rock_sample, tiger

LONG = 600  # a limit that a slow machine never meets


def small_rocks():
    return rock_sample(
        size=4, rocks=[(3, 1), (2, 1), (1, 3), (1, 0)], rover=(0, 2), half_distance=2
    )


def after(model, objective, rounds):
    """A search stopped by its count of rounds, and not by the clock."""
    search = BeliefSearch(lay_out(model, objective), model.start)
    for _ in zip(range(rounds), search.rounds(), strict=False):
        pass
    return search


def test_tiger_and_its_known_policy():
    solution = banach.solve(tiger(), time_limit=LONG)
    assert solution.converged
    assert solution.start == pytest.approx([19.3714] * 3, abs=5e-5)
    assert sorted(solution.policy.vectors.round(1).tolist())[0] == [-81.6, 28.4]
    acts = [solution.policy.act([p, 1 - p]) for p in (0.01, 0.15, 0.5, 0.85, 0.99)]
    assert acts == ["open-left", "listen", "listen", "listen", "open-right"]
    assert len(solution.policy.graph.nodes) == 5
    history = solution.history
    assert history["lower"].is_monotonic_increasing
    assert history["upper"].is_monotonic_decreasing
    assert history.iloc[-1].tolist()[1:] == [solution.start.lower, solution.start.upper]


@pytest.mark.parametrize("seed", range(24))
def test_finite_horizons_against_exact_enumeration(seed):
    exact, horizon, discount = random_pomdp(seed), 1 + seed // 2 % 3, (1, 0.9, 0)[seed % 7 % 3]
    final = list(range(len(exact.start))) if seed % 2 else None
    model, objective = exact.model(), FiniteHorizon(horizon, discount, final)
    truth = exact.optimum(horizon, discount, final)
    solution = banach.solve(model, objective, tolerance=1e-9, time_limit=LONG)
    assert Fraction(solution.start.lower) <= truth <= Fraction(solution.start.upper)
    assert solution.converged
    assert solution.gap <= 2e-9
    assert banach.evaluate(model, solution.policy, objective).start.value == pytest.approx(
        float(truth), abs=1e-5
    )
    for _, bound, side in baselines.compare(model, objective).itertuples(index=False):
        assert Fraction(bound) <= truth if side == "lower" else Fraction(bound) >= truth


@pytest.mark.parametrize("seed", range(8))
def test_discounted_bounds_against_exact_enumeration(seed):
    """The steps after the third are worth at most 9 * discount ** 3 / (1 - discount)."""
    exact, discount = random_pomdp(seed), Fraction(1, 64)
    truth, tail = exact.optimum(3, discount), 9 * discount**3 / (1 - discount)
    _, lower, upper = banach.solve(exact.model(), Discounted(1 / 64), 1e-10, LONG).start
    assert upper - lower <= 2e-10
    assert lower <= truth + tail
    assert upper >= truth - tail


@pytest.mark.parametrize("seed", range(16))
def test_bounds_hold_whenever_it_stops_and_no_vector_exceeds_its_backup(seed):
    model, objective = random_pomdp(seed).model(), Discounted((0.9, 0.999)[seed % 2])
    stops = [after(model, objective, rounds) for rounds in (1, 3, 8, 30)]
    assert max(stop.least for stop in stops) <= min(stop.upper.bound for stop in stops)
    policy = api.alpha_policy(model, stops[seed % 4], stops[seed % 4].lower.favourites())
    priced = banach.evaluate(model, policy, objective, tolerance=1e-6).start
    assert model.sign * priced.value >= stops[seed % 4].least - 2e-6
    assert model.sign * priced.value <= stops[-1].upper.bound + 2e-6
    assert model.sign * policy.value() >= stops[seed % 4].least - 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_with_the_state_in_view_it_is_the_mdp(seed):
    mdp = banach.problems.random_mdp(states=12, seed=seed)
    known = restate(mdp, start=0)
    start = banach.solve(POMDP(known, np.eye(12)), Discounted(0.99), time_limit=LONG).start
    truth = banach.solve(known, Discounted(0.99), tolerance=1e-9).start
    assert start.lower <= truth.upper
    assert start.upper >= truth.lower
    assert start.upper - start.lower <= 1e-6 * abs(truth.value)


def test_a_policy_cut_short_earns_its_lower_bound_in_simulation():
    model = small_rocks()
    search = after(model, Discounted(0.95), 45)
    assert search.least > 10
    log = banach.simulate(
        model,
        api.alpha_policy(model, search, search.lower.favourites()),
        episodes=2000,
        episode_steps=300,
    )
    returns = (log["reward"] * 0.95 ** log["step"]).groupby(log["episode"]).sum()
    assert (
        search.least - 4 * returns.sem() <= returns.mean() <= search.upper.bound + 4 * returns.sem()
    )


def test_what_is_always_known_makes_the_blocks():
    sizes = sorted(map(len, lay_out(small_rocks(), Discounted(0.95)).sets))
    assert sizes == [16] * 17


def test_the_number_of_threads_changes_nothing(monkeypatch):
    results = []
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        search = after(small_rocks(), Discounted(0.95), 45)
        results.append((search.least, search.upper.bound))
    assert results[0] == results[1]


def test_costs_are_minimised():
    mdp = banach.from_function(0, ["cheap", "dear"], lambda s, a: [(1, 0, len(a))], minimize=True)
    solution = banach.solve(POMDP(mdp, [[1.0]]), Discounted(0.5), time_limit=LONG)
    assert solution.start.lower <= 8 <= solution.start.upper <= 8.00001
    assert (solution.policy.act(), solution.policy.value()) == ("dear", pytest.approx(8))


def test_a_penalty_that_is_avoided_costs_no_accuracy():
    usual = tiger()
    moves = [[[1, 0], [0, 1]], *[[[0.5, 0.5]] * 2] * 3]
    mdp = banach.from_arrays(moves, [[-1, -100, 10, -1e30], [-1, 10, -100, -1e30]], "ass")
    sights = [[[0.85, 0.15], [0.15, 0.85]], *[[[0.5, 0.5]] * 2] * 3]
    solution = banach.solve(POMDP(mdp, sights), Discounted(usual.discount), time_limit=LONG)
    assert solution.start == pytest.approx([19.3714] * 3, abs=5e-5)


@pytest.mark.parametrize("reward", [0.0, 1.0])
def test_a_value_of_zero_converges(reward):
    mdp = banach.from_arrays([[[1.0, 0], [0, 1]]], [reward, -reward], "ass")
    start = banach.solve(POMDP(mdp, [[1.0], [1.0]]), Discounted(0.9), time_limit=LONG).start
    assert -1e-9 < start.lower <= 0 <= start.upper < 1e-9


def test_a_time_limit_says_that_it_cut_the_search_short():
    reports = []
    solution = banach.solve(small_rocks(), time_limit=1e-9, progress=reports.append)
    assert not solution.converged
    assert repr(solution).startswith("BeliefSolution(NOT CONVERGED")
    assert solution.start.lower < 10 < solution.start.upper
    assert solution.policy.act() in solution.model.actions


@pytest.mark.parametrize("by_signal", [False, True])
def test_ctrl_c_keeps_the_bounds_so_far(by_signal):
    def stop(report):
        assert 0 <= report.fraction <= 1
        if not by_signal:
            raise KeyboardInterrupt
        if report.seconds > 0.1 and not sent:
            sent.append(signal.raise_signal(signal.SIGINT))

    model, sent = (
        rock_sample(size=5, rocks=[(2, 4), (0, 4), (3, 3), (2, 2), (4, 1)], rover=(0, 2)),
        [],
    )
    with pytest.raises(Interrupted) as caught:
        banach.solve(model, time_limit=LONG, progress=stop)
    solution = caught.value.solution
    assert not solution.converged
    assert (
        solution.start.lower
        <= banach.evaluate(model, solution.policy).start.upper
        < solution.start.upper
    )


def test_a_tolerance_beyond_float64_raises_with_the_best_solution():
    with pytest.raises(banach.NotConverged, match="rounding") as caught:
        banach.solve(tiger(), tolerance=1e-18, time_limit=LONG)
    assert caught.value.solution.gap < 1e-8


def test_the_search_stops_when_its_memory_is_full(monkeypatch):
    monkeypatch.setattr(api, "MAX_BYTES", 1)
    with pytest.raises(banach.NotConverged, match="filled"):
        banach.solve(small_rocks(), time_limit=LONG)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"objective": banach.Average()}, "cannot be solved under Average"),
        ({"objective": FiniteHorizon(10**9)}, "horizon can be at most"),
        ({"objective": Discounted(1 - 1e-16)}, "discount further from 1"),
        ({"method": "qmdp"}, "banach.baselines"),
        ({"warm_start": [0, 0]}, "is for MDPs"),
        ({"tolerance": -1}, "tolerance must be a positive"),
    ],
)
def test_bad_requests(request_, message):
    with pytest.raises(ModelError, match=message):
        banach.solve(tiger(), **request_)


def test_a_discount_of_one_needs_a_horizon():
    with pytest.raises(ModelError, match="Give a horizon"):
        banach.solve(tiger(discount=1))
    policy = banach.solve(tiger(discount=1), FiniteHorizon(3), time_limit=LONG).policy
    assert policy.value() == pytest.approx(2.72)  # -2 + 0.7225 * 10 - 0.0225 * 100 - 0.255
    assert policy.act([0.97, 0.03], steps_left=1) == "open-right"
    with pytest.raises(ModelError, match="from 1 to 3"):
        policy.act(steps_left=4)
    for other in (FiniteHorizon(2), Discounted(0.9)):
        with pytest.raises(ModelError, match="a plan for a horizon of 3"):
            banach.evaluate(tiger(), policy, other)


def test_tigers_baselines_in_closed_form():
    # Informed: listen, then open the right door. The state after that is again a guess.
    informed = (-1 + 0.95 * 10) / (1 - 0.95**2)
    table = baselines.compare(tiger())
    assert table["bound"].tolist() == pytest.approx([-20, informed, -1 + 0.95 * 200, 200], rel=1e-6)
    assert table["side"].tolist() == ["lower", "upper", "upper", "upper"]
    policy = baselines.qmdp(tiger()).policy
    assert policy.act([0.95, 0.05]) == "open-right"
    with pytest.raises(ModelError, match=r"banach\.simulate"):
        banach.evaluate(tiger(), policy)


def test_a_wide_start_with_many_observations_takes_little_memory():
    model = POMDP(banach.problems.random_mdp(states=500), np.eye(500))
    assert after(model, Discounted(0.9), 60).upper.bytes < 50e6


def test_laying_out_a_dense_model_never_pairs_each_move_with_each_observation():
    rng = np.random.default_rng(0)
    mdp = banach.from_arrays(rng.dirichlet(np.ones(100), (2, 100)), np.ones((100, 2)), "ass")
    model = POMDP(mdp, rng.dirichlet(np.ones(200), (2, 100)))
    lay_out(tiger(), Discounted(0.9))
    tracemalloc.start()
    try:
        assert list(map(len, lay_out(model, Discounted(0.9)).sets)) == [100, 100]
        assert tracemalloc.get_traced_memory()[1] < 30e6  # those 4 million pairs take 300 MB
    finally:
        tracemalloc.stop()


def test_compiling_is_not_counted_against_the_time_limit(monkeypatch):
    now, compiling = [0.0], api.lay_out

    def slowly(*arguments):
        with global_compiler_lock:
            now[0] += 3600
        return compiling(*arguments)

    monkeypatch.setattr(jit, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(numba.core.event, "timer", lambda: now[0])
    monkeypatch.setattr(api, "lay_out", slowly)
    solution = banach.solve(tiger())
    assert solution.converged
    assert solution.history["seconds"].max() == 0


def test_the_stages_of_a_long_horizon_share_their_beliefs():
    """The truth is by backward induction on the lead of one side in what has been heard."""
    horizon, leads = 400, np.arange(-20, 21)
    left = 1 / (1 + (0.15 / 0.85) ** leads)
    heard, values = 0.15 + 0.7 * left, np.zeros(len(leads))
    for _ in range(horizon):
        listen = -1 + heard * np.roll(values, -1) + (1 - heard) * np.roll(values, 1)
        values = np.maximum(listen, 10 - 110 * np.minimum(left, 1 - left) + values[20])
    search = after(tiger(), FiniteHorizon(horizon), 1)
    lower = search.lower
    nodes = after(tiger(), FiniteHorizon(horizon), 45).upper
    lower.nodes, lower.ceilings = nodes.nodes, np.full_like(nodes.q, np.inf)
    early = np.flatnonzero(np.isin(nodes.nodes.table["block"][: len(nodes.q)], range(1, 12)))
    list(lower.visit(early, 0))
    list(lower.share_beliefs(100, 0.0))
    list(lower.visit(np.array([nodes.root])))
    assert values[20] - 0.5 < lower.best_at_start(nodes.root)[1] <= values[20]
