"""A run with parameters as an archive record, for `banach.save` and `banach.load`."""

from dataclasses import fields, is_dataclass
from operator import attrgetter
from typing import Any, NoReturn

import numpy as np

from banach.errors import ModelError
from banach.formats.archive.container import Record
from banach.formats.archive.models import pack_mdp, pack_objective, unpack_mdp, unpack_objective
from banach.learn.approximate.actions import Categorical, Gaussian
from banach.learn.approximate.classes import Linear, Network, Tabular
from banach.learn.approximate.features import Fourier, TileCoding
from banach.learn.approximate.fitted import FittedSettings
from banach.learn.approximate.gradients import ActorCriticSettings, ReinforceSettings
from banach.learn.approximate.interface import Interface
from banach.learn.approximate.learner import Learner
from banach.learn.approximate.moments import Moments
from banach.learn.approximate.observations import Observations
from banach.learn.approximate.rewards import RewardRange
from banach.learn.approximate.rollouts import Batch
from banach.learn.approximate.run import ApproximateRun
from banach.learn.approximate.search import SearchSettings
from banach.learn.history import pack_history, unpack_history
from banach.learn.tabular.evidence import SeenMoves
from banach.learn.tabular.settings import Decay
from banach.learn.task import MOST_STEPS, Task, as_steps, learnable

# A file chooses among these, and can name no other code.
_CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Tabular, Linear, Network, TileCoding, Fourier, Categorical, Gaussian, Observations),
        *(SearchSettings, ReinforceSettings, ActorCriticSettings, FittedSettings),
        *(Decay, Moments, Batch, RewardRange, SeenMoves),
    )
}
_PROGRESS = "logged", "sampled", "failure"
_OF_AN_AGENT = "parameters", "inputs", "targets", "rewards"
_KEPT = (
    *(f"{agent}.{part}" for agent in ("agent", "good") for part in _OF_AN_AGENT),
    *("updates", "rng.bit_generator.state", "rollouts.seed", "rollouts.steps", "rollouts.totals"),
)


def pack_approximate_run(run: ApproximateRun) -> Record:
    for name in ("regressor", "optimizer"):
        if getattr(run.settings, name, None) is not None:
            raise ModelError(
                f"A file holds no code, so a run with its own {name} cannot be saved. "
                "Keep `run.history`, and `run.agent.parameters` or `run.agent.regressors`."
            )
    task, interface = run.task, run.interface
    if type(interface.policy) not in _CLASSES.values():
        raise ModelError(
            f"A file holds no code, so {type(interface.policy).__name__} cannot be saved."
        )
    model: Any = task.model
    return {
        "learner": run.learner,
        "model": model and pack_mdp(model),
        "objective": pack_objective(model, task.objective),
        "episode_steps": task.episode_steps,
        "negated": task.negated,
        "interface": _packed([interface.policy, interface.observations, interface.actions]),
        "settings": _packed(run.settings),
        "scored": run.scorer is not None,
        "history": pack_history(run.recorded),
        "progress": {name: getattr(run, name) for name in _PROGRESS},
        "steps": run.steps,
        "learners": [_pack_learner(learner) for learner in run.learners],
    }


def unpack_approximate_run(record: Record) -> ApproximateRun:
    model, limit = record["model"] and unpack_mdp(record["model"]), record["episode_steps"]
    objective = learnable(unpack_objective(record["objective"]))
    limit = limit and as_steps(limit, "episode_steps")
    task = Task(model, None, objective, limit, bool(record["negated"]))
    policy, observations, actions = _unpacked(record["interface"])
    interface, saved = Interface(policy, observations, actions, model), record["learners"]
    made = task, interface, _unpacked(record["settings"]), [0] * len(saved), 1, record["scored"]
    run = ApproximateRun(record["learner"], *made)
    vars(run).update({name: record["progress"][name] for name in _PROGRESS})
    run.taken = as_steps(record["steps"], "steps")
    run.recorded = unpack_history(record["history"], run.runs, run.steps)
    for learner, state in zip(run.learners, saved, strict=True):
        learner.rollouts.action_log, learner.rollouts.saved_ticks = (
            list(state["tape"]),
            state["ticks"],
        )
        state = _defaults(state) | state
        for path in (*_KEPT, *learner.kept):
            *route, name = path.split(".")
            owner = attrgetter(".".join(route))(learner) if route else learner
            blank, value = getattr(owner, name), _unpacked(state[path])
            if isinstance(blank, np.ndarray) and blank.shape != value.shape:
                raise ValueError(f"its {name} has the wrong size")
            setattr(owner, name, value)
    return run


def _defaults(state: Record) -> Record:
    """For a file from the first release, which kept at most the size of the largest reward."""
    ends = np.array([-1.0, 1.0]) * state.get("largest", np.inf)
    parts = {"rewards": RewardRange(ends, ends), "lookahead": MOST_STEPS}
    agents = {f"{agent}.{name}": x for agent in ("agent", "good") for name, x in parts.items()}
    return agents | {"moves": None}


def _pack_learner(learner: Learner) -> Record:
    rollouts = learner.rollouts
    state = {path: _packed(attrgetter(path)(learner)) for path in (*_KEPT, *learner.kept)}
    ticks = len(rollouts.ticks) or rollouts.saved_ticks
    return state | {"tape": np.array(rollouts.action_log), "ticks": ticks}


def _packed(thing: Any) -> Any:
    if type(thing) in _CLASSES.values():
        names = [field.name for field in fields(thing)] if is_dataclass(thing) else thing._fields
        return {"class": type(thing).__name__} | {k: _packed(getattr(thing, k)) for k in names}
    if isinstance(thing, np.ndarray) and thing.dtype.kind == "U":  # archives hold no text arrays
        return {"class": "names", "names": thing.tolist()}
    if isinstance(thing, list):
        return [_packed(part) for part in thing]
    return {"class": "features"} if callable(thing) else thing


def _unpacked(saved: Any) -> Any:
    if isinstance(saved, list):
        return [_unpacked(part) for part in saved]
    if not isinstance(saved, dict) or "class" not in saved:
        return saved
    if saved["class"] == "features":
        return _lost_features
    if saved["class"] == "names":
        return np.array(saved["names"], str)
    return _CLASSES[saved["class"]](**{k: _unpacked(x) for k, x in saved.items() if k != "class"})


def _lost_features(observation: Any) -> NoReturn:
    raise ModelError(
        "A file holds no code. Give the features again, with `run.attach(env, features=...)`."
    )
