"""The problems behind the saved files, and all that a loaded thing can be asked, as plain data.

Both the release and today's code run this, so it uses documented names only.
"""

import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd

import banach
from banach import Average, Discounted, FiniteHorizon, Total

COLUMNS = ["state", "action", "next_state", "probability", "reward"]
MACHINE = [
    ("good", "run", "good", 0.75, 10),
    ("good", "run", "worn", 0.25, 8),
    ("worn", "run", "worn", 0.5, 6),
    ("worn", "run", "broken", 0.5, -3),
    ("worn", "service", "good", 0.875, -2),
    ("worn", "service", "worn", 0.125, -2),
    ("broken", "replace", "good", 1, -20),
    ("broken", "sell", "scrapped", 1, 5),
]
ODD_LABELS = [
    *(7, 2**70, 0.5, float("inf"), "=A1", "Łódź", None, b"\x00\xff", (1, ("a", 0.25)), 1 + 2j),
    *(frozenset({1, 2.5}), Fraction(1, 3), Decimal("1.10"), datetime.date(2020, 2, 29)),
    *(datetime.datetime(2020, 2, 29, 12, 30), datetime.time(6, 15)),
]


def machine():
    frame = pd.DataFrame(MACHINE, columns=COLUMNS)
    return banach.from_table(frame, terminal=["scrapped"], start={"good": 0.75, "worn": 0.25})


def ring():
    """Costs by pair, numbers for labels, and no end."""
    stay, move = np.eye(4) * 0.75 + 0.0625, np.roll(np.eye(4), 1, axis=1) * 0.5 + np.eye(4) * 0.5
    costs = [[4, 1], [3, 2], [0.5, 3], [2, 5]]
    return banach.from_arrays([stay, move], costs, axes="ass", minimize=True, start=0)


def walk():
    """Costs, and an end that takes many sweeps to reach."""

    def outcomes(place, pace):
        return [(0.25 * pace, place + 1, 1 + pace * place / 4), (1 - 0.25 * pace, place, pace**2)]

    return banach.from_function(0, [1, 2], outcomes, terminal=[6], minimize=True)


def long_shot():
    """Values of very different sizes, which need an error bound for each state."""

    def outcomes(place, pace):
        return [(pace / 1024, place + 1, float(place == 5)), (1 - pace / 1024, place, 0)]

    return banach.from_function(0, [1, 2], outcomes, terminal=[6])


def gamble():
    """Rewards of both signs, and an end."""

    def outcomes(place, pace):
        return [(pace / 8, place + 1, place - 1.5), (0.125, 6, 0), (0.875 - pace / 8, place, 0)]

    return banach.from_function(0, [1, 2], outcomes, terminal=[6])


def queue_step(length, speed, event):
    arrived = min(length + (event == 0), 7)
    return max(arrived - (0 < event <= speed), 0), 1 + length + 1.5 * speed * speed


def queue(terminal=None):
    return banach.from_step(
        range(8),
        actions={"slow": 1, "fast": 2},
        step=queue_step,
        events={0: 0.375, 1: 0.375, 2: 0.25},
        minimize=True,
        start=7,
        terminal=terminal,
    )


def draining_queue():
    return queue(terminal=[0])


def wear():
    """A POMDP whose rewards depend on what is seen."""

    def outcomes(state, action):
        return [(1, "good", 0)] if action == "replace" else [(0.875, state, 0), (0.125, "worn", 0)]

    def observe(action, state):
        rattle = 0.125 if state == "good" else 0.75
        return {"quiet": 1 - rattle, "rattle": rattle}

    def rewards(state, action, next_state, seen):
        return -12 if action == "replace" else 10 * (state == "good") - (seen == "rattle")

    hidden = banach.from_function("good", ["run", "replace"], outcomes)
    return banach.POMDP(hidden, observe, rewards=rewards, discount=0.75)


def place_features(place):
    return [1.0, place / 6]


CHECKPOINTS = {
    "discounted": (walk, Discounted(0.99)),
    "horizon": (walk, FiniteHorizon(12, 0.9, {2: 40.0})),
    "horizon_small_values": (long_shot, FiniteHorizon(12, final_values={0: -1e-20})),
    "discounted_small_values": (long_shot, Discounted(0.9)),
    "total_rewards": (gamble, Total()),
    "total": (walk, Total()),
    "must_end": (walk, Total(must_end=True)),
    "average": (ring, Average()),
    "computed_discounted": (queue, Discounted(0.99)),
    "computed_horizon": (queue, FiniteHorizon(12)),
    "computed_total": (draining_queue, Total()),
    "computed_average": (queue, Average()),
}
MORE_STEPS = 256


def resumed(name, run):
    """A loaded run, taken further. Its name says what a file cannot hold."""
    if "lake" in name:
        run.attach("FrozenLake-v1")
    elif "pole" in name:
        run.attach("CartPole-v1")
    elif "pendulum" in name:
        run.attach("Pendulum-v1")
    elif "pomdp" in name:
        run.attach(wear())
    elif "features" in name:
        run.attach("FrozenLake-v1", features=place_features)
    return run.advance(MORE_STEPS, progress=False)


def table(frame):
    """Numbers as they are, and labels by their `repr`, which shows their types."""
    return {
        str(name): [x if isinstance(x, float) else repr(x) for x in column.tolist()]
        for name, column in frame.items()
    }


def describe(thing):
    kinds = {
        banach.MDP: _model,
        banach.MarkovChain: _chain,
        banach.POMDP: _pomdp,
        banach.Policy: _policy,
        banach.StochasticPolicy: _policy,
        banach.StagedPolicy: _policy,
        banach.AlphaPolicy: _alpha_policy,
        banach.Controller: _controller,
        banach.Solution: _solution,
        banach.BeliefSolution: _belief_solution,
    }
    for kind, content in kinds.items():
        if isinstance(thing, kind):
            return {"kind": kind.__name__, **content(thing)}
    return _run(thing)


def _labelled(thing):
    return {"states": list(map(repr, thing.states)), "start": thing.start.tolist()}


def _model(model):
    content = _labelled(model) | {
        "actions": list(map(repr, model.actions)),
        "terminal": list(map(repr, model.terminal_states)),
        "minimize": model.minimize,
        "discount": model.discount,
        "outcomes": table(model.to_frame()),
    }
    if hasattr(model, "count_frame"):
        content |= {"counts": table(model.count_frame()), "never_left": repr(model.never_left)}
    return content


def _chain(chain):
    rewards = None if chain.rewards is None else chain.rewards.tolist()
    return _labelled(chain) | {"transitions": table(chain.to_frame()), "rewards": rewards}


def _pomdp(model):
    return {
        "mdp": _model(model.mdp),
        "observations": list(map(repr, model.observations)),
        "outcomes": table(model.to_frame()),
    }


def _policy(policy):
    return {"model": _model(policy.model), "rules": table(policy.to_frame())}


def _alpha_policy(policy):
    return {"model": _pomdp(policy.model), "vectors": table(policy.to_frame())}


def _controller(policy):
    return {"model": _pomdp(policy.model), "first": policy.start, "links": table(policy.to_frame())}


def _objective(objective):
    final = getattr(objective, "final_values", None)
    settings = ["discount", "horizon"] if isinstance(objective, FiniteHorizon) else []
    settings += {Discounted: ["discount"], Total: ["must_end"]}.get(type(objective), [])
    return {
        "kind": type(objective).__name__,
        "final_values": None if final is None else np.asarray(final).tolist(),
        **{name: getattr(objective, name) for name in settings},
    }


def _result(solution):
    return {
        "objective": _objective(solution.objective),
        "policy": describe(solution.policy),
        "start": list(solution.start),
        "loss": solution.loss,
        "converged": solution.converged,
        "method": solution.method,
    }


def _solution(solution):
    return _result(solution) | {
        "table": table(solution.to_frame()),
        "q": table(solution.q.to_frame()),
        "loops": [[loop.value, repr(list(loop.steps))] for loop in solution.loops],
        "evaluated": solution.evaluated,
    }


def _belief_solution(solution):
    return _result(solution) | {"history": table(solution.history)}


def _run(run):
    content = {"learner": run.learner, "steps": run.steps, "runs": run.runs}
    return content | {"history": table(run.histories), "learned": learned(run)}


def learned(run):
    if hasattr(run, "agent"):
        return [np.asarray(run.agent_of(k).parameters).tolist() for k in range(run.runs)]
    values = [run.values_of(k).tolist() for k in range(run.runs)]
    if run.learner in ("td", "monte_carlo"):
        return values
    return [*values, table(run.q.to_frame()), table(run.visits.to_frame())]
