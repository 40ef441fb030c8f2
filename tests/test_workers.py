"""Every kind of feature, from threads and processes, with models and results pickled."""

import copy
import io
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import gymnasium
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import banach
from banach import Average, Discounted, FiniteHorizon, Total, chains, learn, problems
from banach.bars import terminal_bar
from banach.kernels.runtime.threads import in_parallel, serial_blas
from banach.models.policies.coerce import as_policy

GOAL = Discounted(0.9)
JOBS = {
    "discounted": lambda model: banach.solve(model, GOAL),
    "horizon": lambda model: banach.solve(model, FiniteHorizon(5, final_values=lambda s: s[0])),
    "total": lambda model: banach.solve(model, Total()),
    "average": lambda model: banach.solve(model, Average()),
    "evaluate": lambda model: banach.evaluate(model, lambda _: "up", GOAL),
    "chain": lambda model: chains.long_run(chains.under(model, "up")),
    "empowerment": lambda model: banach.information.empowerment(model, 2),
    "tabular": lambda model: learn.q_learning(model, GOAL, 500, runs=2),
    "approximate": lambda model: learn.reinforce(model, GOAL, 500),
    "pomdp": lambda _: banach.solve(problems.tiger(), FiniteHorizon(3), time_limit=600).policy,
    "report": lambda model: banach.report(model, GOAL),
}


def do(name, model):
    return JOBS[name](model)


def crossed(thing):
    return pickle.loads(pickle.dumps(thing))


def contents(result):
    if hasattr(result, "advance"):
        return result.advance(300).history.to_csv()
    if hasattr(result, "to_frame"):
        return result.to_frame().to_csv()
    return result.html if hasattr(result, "html") else result.to_dict()


@pytest.fixture(scope="module")
def alone():
    return {name: contents(do(name, problems.gridworld())) for name in JOBS}


@pytest.mark.slow
def test_threads_that_share_a_model_get_the_same_results(alone):
    model, names = problems.gridworld(), [name for name in JOBS for _ in range(3)]
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda name: contents(crossed(do(name, model))), names)
        assert list(results) == [alone[name] for name in names]


def test_a_library_that_another_thread_is_importing_is_not_read(monkeypatch):
    for name in ("pandas", "scipy.sparse"):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
    model = banach.from_function(0, ["stay"], lambda state, action: [(1, 0, 1)])
    assert as_policy(model, {0: "stay"})[0] == "stay"


def answer(jobs, replies):
    assert in_parallel(max, [0, 1, 2]) == [1, 2]  # a child has none of its parent's threads
    replies.send([do(*job) for job in pickle.loads(jobs)])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
def test_a_child_forked_after_solving_gets_the_same_results(alone):
    in_parallel(max, [0, 1, 2])
    ours, theirs = multiprocessing.Pipe()
    jobs = pickle.dumps([(name, problems.gridworld()) for name in JOBS])
    child = multiprocessing.get_context("fork").Process(target=answer, args=(jobs, theirs))
    child.start()
    try:
        theirs.close()
        assert ours.poll(600)
        assert list(map(contents, ours.recv())) == list(alone.values())
    finally:
        child.kill()


@pytest.mark.slow
def test_a_spawned_worker_solves_a_computed_model_and_returns_the_senders_own():
    model = banach.from_step(2, 1, lambda state, action: (state, 1.0 + state))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        solution = pool.apply(banach.solve, (model, GOAL))
        assert pool.apply(id, (model,)) == pool.apply(id, (model,))  # so compiled once
    assert solution.model is model
    assert solution.values == pytest.approx([10, 20])


@pytest.mark.parametrize("duplicate", [crossed, copy.deepcopy])
@pytest.mark.parametrize(
    "begin",
    [
        lambda: learn.sarsa("FrozenLake-v1", GOAL, 130, runs=2),
        lambda: learn.actor_critic("CartPole-v1", GOAL, 300, batch=256, epochs=1),
        lambda: learn.fitted_q("FrozenLake-v1", GOAL, 600, policy=learn.Linear(lambda s: [s % 4])),
    ],
)
def test_a_run_in_an_environment_goes_on_alike_after_crossing(begin, duplicate):
    run = begin()
    twin = duplicate(run)
    assert contents(twin) == contents(run)


def test_an_agent_crosses_without_its_run():
    agent = learn.actor_critic("CartPole-v1", GOAL, 256, batch=256, epochs=1).policy
    assert crossed(agent).value(np.ones(4)) == agent.value(np.ones(4))


def test_an_environment_that_cannot_cross_is_left_behind():
    env = gymnasium.make("FrozenLake-v1")
    env.unwrapped.lock = threading.Lock()
    run = learn.q_learning(env, GOAL, 100)
    twin = crossed(run)
    with pytest.raises(banach.ModelError, match="attach"):
        twin.advance()
    assert contents(twin.attach("FrozenLake-v1")) == contents(run)


def test_errors_cross_whole():
    with pytest.raises(banach.NotConverged) as caught:
        banach.solve(problems.gridworld(), GOAL, tolerance=1e-300)
    assert contents(crossed(caught.value).solution) == contents(caught.value.solution)
    with pytest.raises(banach.ModelError) as caught:
        banach.from_function(0, [0], lambda state, action: [(0.5, 0, 1)])
    assert str(crossed(caught.value)) == str(caught.value)


def test_blas_is_serial_until_the_last_learner_leaves():
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = counts()
    with ThreadPoolExecutor(1) as other:
        with serial_blas:  # the first to come is not the last to leave
            other.submit(serial_blas.__enter__).result()
        assert set(counts()) <= {1}
        other.submit(serial_blas.__exit__).result()
    assert sorted(counts()) == sorted(before)


def test_only_the_main_thread_draws_a_bar(monkeypatch):
    def draws():
        with terminal_bar() as bar:
            return bar is not None

    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    with ThreadPoolExecutor(1) as pool:
        assert (draws(), pool.submit(draws).result()) == (True, False)
