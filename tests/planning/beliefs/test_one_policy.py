"""`simulate`, `evaluate` and the exported graph are about one policy, which never changes."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from pomdp_cases import random_pomdp

import banach
from banach import Average, Controller, Discounted, FiniteHorizon, ModelError, baselines
from banach.formats.archive.container import write_archive
from banach.formats.cassandra.policies import read_controller
from banach.planning.beliefs import stored
from banach.problems import tiger

LONG = 600


def wearing_machine(failure_is_seen=True):
    def outcomes(wear, action):
        if action in ("repair", "replace"):
            return [(1, max(wear - 30, 0), -25) if action == "repair" else (1, 0, -60)]
        pay = (-40 if wear == 99 else 10 * (1 - (wear / 100) ** 2)) - 3 * (action == "inspect")
        steps = (0.4, 0), (0.3, 1), (0.2, 3), (0.1, 10)
        return [(chance, min(wear + step, 99), pay) for chance, step in steps]

    def observe(action, wear):
        if wear == 99 and failure_is_seen:
            return {"failed": 1}
        if action != "inspect":
            return {"noisy": 0.05 + wear / 200, "quiet": 0.95 - wear / 200}
        below = [(1 + math.erf((edge - wear) / 50**0.5)) / 2 for edge in range(10, 100, 10)]
        return dict(enumerate(np.diff([0, *below, 1])))

    mdp = banach.from_function(0, ["run", "inspect", "repair", "replace"], outcomes)
    return banach.POMDP(mdp, observe, discount=0.97)


@pytest.fixture(scope="module")
def worn():
    return banach.solve(wearing_machine(), tolerance=3, time_limit=LONG)


def late_rewards(model, policy, episodes=40):
    """Each episode's mean reward, long after the discount has stopped caring."""
    log = banach.simulate(model, policy, episodes=episodes, episode_steps=700)
    return log[log["step"] >= 400].groupby("episode")["reward"].mean()


@pytest.mark.slow
@pytest.mark.parametrize("failure_is_seen", [True, False])
def test_the_graph_keeps_acting_well_and_keeps_its_bound(worn, failure_is_seen):
    if not failure_is_seen:
        worn = banach.solve(wearing_machine(False), tolerance=3, time_limit=LONG)
    model, policy = worn.model, worn.policy
    assert banach.evaluate(model, policy).start.lower >= worn.start.lower
    gain, simulated = banach.evaluate(model, policy, Average()).start, late_rewards(model, policy)
    assert abs(simulated.mean() - gain.value) < 4 * simulated.sem()
    assert gain.lower > late_rewards(model, policy.on_belief, 15).mean() - 0.3 > 6.6


@pytest.mark.slow
@pytest.mark.parametrize("failure_is_seen", [True, False])
def test_a_breakdown_too_distant_to_move_the_bounds_is_still_planned_for(failure_is_seen):
    def outcomes(wear, action):
        pay = -20 if wear == 19 else 10
        return (
            [(1, 0, -60)]
            if action == "replace"
            else [(0.7, wear, pay), (0.3, min(wear + 1, 19), pay)]
        )

    mdp = banach.from_function(0, ["run", "replace"], outcomes)
    model = banach.POMDP(mdp, lambda _, wear: {wear == 19 and failure_is_seen: 1}, discount=0.9)
    solution = banach.solve(model, tolerance=1, time_limit=LONG)
    assert solution.policy.act(19) == "replace"
    assert banach.evaluate(model, solution.policy).start.upper >= solution.start.lower
    # To run it for ever earns -20 a step.
    assert banach.evaluate(model, solution.policy, Average()).start.lower > 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("levels", "chance", "discount", "tolerance"),
    [(10, 0.1, 0.8, 0.1), (20, 0.05, 0.97, 3), (20, 0.02, 0.97, 0.01), (40, 0.02, 0.9, 0.01)],
)
def test_a_failure_that_is_never_seen_is_met_on_a_timetable(levels, chance, discount, tolerance):
    def outcomes(wear, action):
        pay, worse = -40 if wear == levels - 1 else 10, min(wear + 1, levels - 1)
        return (
            [(1, 0, -20)]
            if action == "replace"
            else [(1 - chance, wear, pay), (chance, worse, pay)]
        )

    mdp = banach.from_function(0, ["run", "replace"], outcomes)
    model = banach.POMDP(mdp, lambda *_: {"nothing": 1}, discount=discount)
    solution = banach.solve(model, tolerance=tolerance, time_limit=LONG)
    assert solution.converged
    assert banach.evaluate(model, solution.policy).start.upper >= solution.start.lower
    # No timetable beats 10 a step, and to run it for ever earns -40.
    assert banach.evaluate(model, solution.policy, Average()).start.lower > 8


@pytest.mark.slow
def test_every_copy_of_the_graph_takes_the_same_steps(worn, tmp_path):
    model, graph = worn.model, worn.policy.graph
    for name, thing in {"s.banach": worn, "g.csv": graph, "s.pg": worn, "g.pg": graph}.items():
        banach.save(thing, tmp_path / name)
    banach.save(worn, tmp_path / "s.alpha")
    vectors = np.array((tmp_path / "s.alpha").read_text().split(), float).reshape(-1, 101)[:, 1:]

    def from_pg(name, start):
        rows = [line.split()[1:] for line in (tmp_path / name).read_text().splitlines()]
        links = [zip(model.observations, row[1:], strict=True) for row in rows]
        successors = [{seen: int(to) for seen, to in row if to != "X"} for row in links]
        return Controller(model, [model.actions[int(row[0])] for row in rows], successors, start)

    banach.save(replace(worn, policy=replace(worn.policy)), tmp_path / "unused.banach")
    expected = banach.simulate(model, worn.policy, steps=600)
    assert expected["action"][0] == worn.policy.act()
    for copy in (
        graph,
        banach.load(tmp_path / "s.banach").policy,
        banach.load(tmp_path / "unused.banach").policy,
        pickle.loads(pickle.dumps(worn.policy)),
        read_controller(model, tmp_path / "g.csv"),
        from_pg("s.pg", int((vectors @ model.start).argmax())),
        from_pg("g.pg", 0),
    ):
        assert banach.simulate(model, copy, steps=600).equals(expected)


@pytest.mark.slow
def test_a_graph_that_was_saved_open_is_closed_when_read(worn, tmp_path):
    record = stored.pack_belief_policy(replace(worn.policy, close=None))
    del record["closed"]
    write_archive(tmp_path / "p.banach", "belief_policy", record, False)
    policy = banach.load(tmp_path / "p.banach")
    assert banach.evaluate(worn.model, policy, Average()).start.lower > 6.9
    assert banach.evaluate(worn.model, policy).start.lower >= worn.start.lower


@pytest.mark.parametrize("seed", range(6))
def test_a_plan_for_a_horizon_is_simulated_as_it_is_priced(seed):
    model, goal = random_pomdp(seed).model(), FiniteHorizon(4)
    policy = banach.solve(model, goal, tolerance=3, time_limit=LONG).policy
    log = banach.simulate(model, policy, episodes=50)
    assert log.equals(banach.simulate(model, policy.graph, episodes=50, episode_steps=4))
    assert log["action"][0] == policy.act()


def test_what_has_no_graph_is_simulated_but_not_priced_or_exported(tmp_path):
    model = tiger()
    agent = banach.learn.reinforce(model, Discounted(0.5), steps=200, episode_steps=10).policy
    for policy in (baselines.qmdp(model).policy, banach.solve(model).policy.on_belief, agent):
        assert len(banach.simulate(model, policy, steps=5)) == 5
        with pytest.raises(ModelError, match="acts on the belief and has no finite graph"):
            banach.evaluate(model, policy, Average())
    with pytest.raises(ModelError, match="no finite graph"):
        banach.save(baselines.qmdp(model).policy, tmp_path / "p.pg")


def test_a_result_ignores_what_the_caller_edits(tmp_path):
    sights, prize = np.array([[0.85, 0.15], [0.15, 0.85]]), [100.0]
    model = banach.POMDP(tiger().mdp, sights)
    goal = FiniteHorizon(2, final_values=lambda state: prize[0])
    solution, priced = banach.solve(model, goal), banach.evaluate(model, "listen", goal)
    sights[:], prize[0] = 0.5, 0.0
    assert (priced.start.value, priced.loss) == pytest.approx((98, 0), abs=1e-3)
    assert model.update(None, "listen", 0) == pytest.approx([0.85, 0.15])
    banach.save(solution, tmp_path / "s.banach")
    again = banach.load(tmp_path / "s.banach")
    assert banach.solve(model, again.objective).start.value == pytest.approx(98)

    solution.policy.vectors[:] = 0
    assert solution.policy.value() == pytest.approx(98)
    for result in (solution, again):
        policy, graph = result.policy, result.policy.graph
        held = result.trace, policy.choices, policy.bundles[0].values, policy.links.targets
        own = result.model.emissions.weights, result.model.finished
        for array in (*held, *own, graph.targets, graph.choices.columns):
            with pytest.raises(ValueError, match="read-only"):
                array[:] = 0
    with pytest.raises(AttributeError, match="cannot be changed"):
        priced.policy.first = 1
