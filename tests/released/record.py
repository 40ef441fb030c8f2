"""Write `files/`, `contents.json`, `docs/` and `examples/`. Only a release is to run this:

PYTHONPATH=<the release>/src:tests python -m released.record
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from documented import examples_in, pages_of

import banach
from banach import Average, Discounted, FiniteHorizon, Total, learn
from released import cases

HERE = Path(__file__).parent
MIXED = {"good": "run", "worn": {"run": 0.25, "service": 0.75}, "broken": "replace"}
HABIT = {"good": "run", "worn": "run", "broken": "replace"}


def log():
    steps = [("low", "wait", 1, "low"), ("low", "invest", -2, "high"), ("high", "wait", 3, "high")]
    steps = 3 * steps + [("high", "wait", 4, "low"), ("low", "invest", -2, "lost")]
    return pd.DataFrame(steps, columns=["state", "action", "reward", "next_state"])


def models():
    count = len(cases.ODD_LABELS)
    cycle = np.roll(np.eye(count), 1, axis=1)[:, None]
    return {
        "model": cases.machine(),
        "model_costs": cases.ring(),
        "model_labels": banach.from_arrays(cycle, range(count), state_names=cases.ODD_LABELS),
        "model_computed": cases.queue(),
        "model_logged": banach.from_logs(log()),
        "model_discount": cases.wear().mdp,
        "pomdp": cases.wear(),
        "pomdp_tiger": banach.problems.tiger(),
        "chain": banach.MarkovChain([[0.875, 0.125], [0.5, 0.5]], ["sun", "rain"], start="rain"),
        "chain_rewards": banach.chains.under(cases.machine(), MIXED),
    }


def solutions():
    machine, queue, goal = cases.machine(), cases.queue(), Discounted(0.9)
    horizon = FiniteHorizon(9, 0.95, {"good": 3.0, "broken": -30.0})
    loop = [("pit", "sink", "pit", 1, -1), ("road", "fall", "pit", 1, 0)]
    loop += [("road", "dig", "home", 1, 0.25), ("mint", "print", "mint", 1, 2)]
    loops = banach.from_table(pd.DataFrame(loop, columns=cases.COLUMNS), terminal=["home"])
    mixed = banach.evaluate(machine, MIXED, goal)
    stages = [mixed.policy.to_frame().assign(steps_left=left) for left in (1, 3)]
    stages.append(pd.DataFrame(HABIT.items(), columns=["state", "action"]))
    stages = pd.concat(stages).fillna({"steps_left": 2, "probability": 1})
    found = {
        "solution_discounted": banach.solve(machine, goal),
        "solution_horizon": banach.solve(machine, horizon),
        "solution_total": banach.solve(cases.walk(), Total()),
        "solution_must_end": banach.solve(cases.walk(), Total(must_end=True)),
        "solution_loops": banach.solve(loops, Total()),
        "solution_average": banach.solve(cases.ring(), Average()),
        "solution_logged": banach.solve(banach.from_logs(log()), goal),
        "solution_certified": banach.certify(machine, [70, 60, 40, 0], goal),
        "solution_computed_discounted": banach.solve(queue, goal),
        "solution_computed_horizon": banach.solve(queue, FiniteHorizon(9)),
        "solution_computed_total": banach.solve(cases.draining_queue(), Total()),
        "solution_computed_average": banach.solve(queue, Average()),
        "evaluation": banach.evaluate(machine, HABIT, goal),
        "evaluation_average": banach.evaluate(machine, HABIT, Average()),
        "evaluation_stochastic": mixed,
        "evaluation_horizon": banach.evaluate(machine, HABIT, horizon),
        "evaluation_staged": banach.evaluate(machine, stages, FiniteHorizon(3)),
        "evaluation_computed": banach.evaluate(queue, "fast", goal),
    }
    wear = cases.wear()
    rule = {None: "run", "quiet": "run", "rattle": {"run": 0.5, "replace": 0.5}}
    found |= {
        "belief_solution": banach.solve(wear, tolerance=0.01),
        "belief_solution_horizon": banach.solve(wear, FiniteHorizon(4)),
        "belief_evaluation": banach.evaluate(wear, rule),
    }
    policies = {
        "policy": "solution_discounted",
        "policy_stochastic": "evaluation_stochastic",
        "policy_staged": "solution_horizon",
        "policy_staged_stochastic": "evaluation_staged",
        "policy_computed": "solution_computed_discounted",
        "policy_alpha": "belief_solution",
        "policy_alpha_horizon": "belief_solution_horizon",
        "policy_controller": "belief_evaluation",
    }
    found |= {name: found[source].policy for name, source in policies.items()}
    return found | {"policy_qmdp": banach.baselines.qmdp(wear).policy}


def runs():
    machine, walk, goal = cases.machine(), cases.walk(), Discounted(0.9)
    brief = {"steps": 300, "record_every": 100, "progress": False}
    small = brief | {"lanes": 4, "episode_steps": 10}
    batches = small | {"batch": 64, "minibatch": 32, "epochs": 2}
    tiles = learn.Linear(learn.TileCoding(2, 2, low=[-3] * 4, high=[3] * 4))
    waves = learn.Linear(learn.Fourier(1))
    tabular = {
        "q_learning": learn.q_learning(machine, goal, runs=2, **brief),
        "q_learning_horizon": learn.q_learning(machine, FiniteHorizon(3), **brief),
        "q_learning_total": learn.q_learning(walk, Total(), **brief),
        "q_learning_lake": learn.q_learning("FrozenLake-v1", goal, initial_values=1, **brief),
        "q_learning_pomdp": learn.q_learning(cases.wear(), goal, **brief),
        "double_q_learning": learn.double_q_learning(
            machine, goal, exploration=learn.CountBonus(2), **brief
        ),
        "sarsa": learn.sarsa(machine, goal, exploration=learn.Boltzmann(3), **brief),
        "expected_sarsa": learn.expected_sarsa(machine, goal, step_size=0.25, **brief),
        "posterior_sampling": learn.posterior_sampling(machine, goal, **brief),
        "td": learn.td(machine, MIXED, goal, trace_decay=0.5, **brief),
        "monte_carlo": learn.monte_carlo(machine, HABIT, goal, **brief),
    }
    approximate = {
        "random_search": learn.random_search(walk, goal, **small),
        "cross_entropy_pole": learn.cross_entropy("CartPole-v1", goal, **small),
        "reinforce": learn.reinforce(machine, goal, runs=2, **small),
        "reinforce_features": learn.reinforce(
            "FrozenLake-v1",
            goal,
            policy=learn.Linear(cases.place_features),
            baseline="constant",
            **small,
        ),
        "reinforce_horizon": learn.reinforce(
            machine, FiniteHorizon(3), policy=learn.Tabular("weights"), lanes=4, **brief
        ),
        "actor_critic_pole": learn.actor_critic(
            "CartPole-v1", goal, policy=learn.Network((4,), stack=2), **batches
        ),
        "actor_critic_pendulum": learn.actor_critic("Pendulum-v1", goal, policy=waves, **batches),
        "actor_critic_pomdp": learn.actor_critic(
            cases.wear(), goal, policy=learn.Network((4,)), **batches
        ),
        "fitted_q": learn.fitted_q(machine, goal, batch=64, memory=200, **small),
        "fitted_q_pole": learn.fitted_q(
            "CartPole-v1", goal, policy=tiles, batch=64, memory=200, **small
        ),
        "fitted_q_log": learn.fitted_q(log(), goal, steps=3, progress=False),
    }
    return {f"run_{name}": run for name, run in (tabular | approximate).items()}


class Stop(Exception):
    pass


def checkpoint(path, model, objective, rounds=None):
    """Solve, but stop after so many rounds. Returns how many there were."""
    seen = []

    def count(progress):
        seen.append(progress)
        if rounds is not None and len(seen) > rounds and path.exists():
            raise Stop

    path.unlink(missing_ok=True)
    with suppress(Stop):
        banach.solve(model, objective, checkpoint=path, checkpoint_every=1e-9, progress=count)
        assert rounds is None, f"{path.name} was solved before it could be stopped"
    return len(seen)


def examples(release):
    """Keep the blocks of its pages that tests run, and the files that those name."""
    shutil.copytree(release / "examples", HERE / "examples", dirs_exist_ok=True)
    (HERE / "docs").mkdir(exist_ok=True)
    for page in pages_of(release):
        blocks = [f"```{each.language}\n{each.text}```\n" for each in examples_in(page)]
        if blocks:
            (HERE / "docs" / page.name).write_text("\n".join(blocks), encoding="utf-8")


def main():
    folder, things = HERE / "files", models() | solutions() | runs()
    files = {f"{name}.banach": thing for name, thing in things.items()}
    others = ["model.csv", "model.tsv", "model.xlsx", "model.parquet", "model.npz", "chain.csv"]
    others += ["model_costs.csv", "model_costs.mdp", "model_discount.mdp", "pomdp.pomdp"]
    files |= {name: things[Path(name).stem] for name in others}
    contents = {}
    for name, thing in files.items():
        banach.save(thing, folder / name)
        contents[name] = cases.describe(banach.load(folder / name))
        if name.startswith("run_"):
            further = cases.resumed(name, banach.load(folder / name))
            contents[f"{name}, resumed"] = cases.learned(further)
    for name in ("policy", "policy_stochastic", "policy_staged", "policy_controller"):
        banach.save(things[name], folder / f"{name}.csv")
    banach.save(things["solution_discounted"], folder / "solution_discounted.csv")
    for name, (model, objective) in cases.CHECKPOINTS.items():
        rounds = checkpoint(folder / f"{name}_done.checkpoint", model(), objective)
        checkpoint(folder / f"{name}_early.checkpoint", model(), objective, 1)
        checkpoint(folder / f"{name}_late.checkpoint", model(), objective, rounds - 1)
    examples(Path(banach.__file__).parents[2])
    lines = [f"{json.dumps(name)}: {json.dumps(content)}" for name, content in contents.items()]
    (HERE / "contents.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
