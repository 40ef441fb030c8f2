"""A tabular run as an archive record, for `banach.save` and `banach.load`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from banach.formats.archive.container import Record, vector
from banach.formats.archive.models import (
    pack_mdp,
    pack_objective,
    unpack_mdp,
    unpack_objective,
)
from banach.formats.archive.rules import pack_rules, unpack_rules
from banach.kernels.learning import layout
from banach.kernels.learning.loops import OVER
from banach.learn.history import pack_history, unpack_history
from banach.learn.tabular.evidence import SeenMoves
from banach.learn.tabular.memory import RunArrays, check_size
from banach.learn.tabular.run import TabularRun
from banach.learn.tabular.settings import EXPLORATIONS, Decay, Exploration, TabularSettings
from banach.learn.task import Task, as_steps, learnable

_PROGRESS = (
    *("step", "episodes", "age", "offset", "node", "cell", "filled", "traced"),
    *("weight", "gained", "collected", "returns", "rewards"),
    *("taken", "paid", "reached"),
)


def pack_tabular_run(run: TabularRun) -> Record:
    memory, task, settings = run.memory, run.task, run.settings
    return {
        "model": pack_mdp(memory.spaces),
        "known": task.model is not None,
        "objective": pack_objective(memory.spaces, task.objective),
        "episode_steps": task.episode_steps,
        "settings": asdict(settings) | {"exploration": _pack_exploration(settings.exploration)},
        "followed": None if run.followed is None else pack_rules(run.followed),
        "scored": run.scorer is not None,
        "history": pack_history(run.recorded),
        "lanes": {name: memory.lanes[name] for name in ("key", *_PROGRESS)},
        "tables": memory.tables,
        "trail_length": memory.buffers.shape[1],
        "trails": memory.buffers[:, : memory.lanes["filled"].max()],
        "evidence": [asdict(evidence) for evidence in run.evidence],
        "tapes": run.action_logs
        and [np.array(action_log, np.int64) for action_log in run.action_logs],
    }


def unpack_tabular_run(record: Record) -> TabularRun:
    spaces, saved, limit = unpack_mdp(record["model"]), record["settings"], record["episode_steps"]
    objective = learnable(unpack_objective(record["objective"]))
    limit = limit and as_steps(limit, "episode_steps")
    task = Task(spaces if record["known"] else None, None, objective, limit, spaces.minimize)
    exploration = _unpack_exploration(saved["exploration"])
    step_size = Decay(**saved["step_size"])
    settings = TabularSettings(**saved | {"step_size": step_size, "exploration": exploration})
    followed = None if exploration else unpack_rules(spaces, record["followed"])
    keys = vector(record["lanes"], "key", np.uint64)
    check_size(spaces, task, settings, len(keys))
    run = TabularRun(task, spaces, settings, followed, keys, 1, record["scored"])

    memory = run.memory
    for name in _PROGRESS:
        memory.lanes[name] = vector(record["lanes"], name, layout.LANE[name].type, len(keys))
    memory.tables[:] = record["tables"].reshape(memory.tables.shape)
    memory.buffers = memory.buffers[:, : record["trail_length"]].copy()
    memory.buffers[:, : record["trails"].shape[1]] = record["trails"]
    if followed is not None:
        memory.follow(followed)
    run.recorded = unpack_history(record["history"], len(keys), run.steps)
    run.evidence = [SeenMoves(**x) for x, _ in zip(record["evidence"], run.evidence, strict=True)]
    if record["tapes"] is not None:
        run.action_logs = [
            action_log.tolist() for action_log, _ in zip(record["tapes"], keys, strict=True)
        ]
    if not _is_sound(run) or (run.action_logs is None and task.model is None):
        raise ValueError("its progress does not fit its model")
    return run


def _pack_exploration(exploration: Exploration | None) -> Record | None:
    names = {kind: name for name, kind in EXPLORATIONS.items()}
    if exploration is None:
        return None
    return {"name": names[type(exploration)], "settings": asdict(exploration)}


def _unpack_exploration(record: Record | None) -> Exploration | None:
    def setting(saved: Any) -> Any:
        if isinstance(saved, dict):
            return Decay(**saved)
        return tuple(saved) if isinstance(saved, list) else saved

    if record is None:
        return None
    return EXPLORATIONS[record["name"]](*map(setting, record["settings"].values()))


def _is_sound(run: TabularRun) -> bool:
    """Kernels check no index, and would loop for ever in a state with no allowed action."""
    memory = run.memory
    lanes, nodes = memory.lanes, memory.nodes
    live, busy = nodes[:-1][nodes[1:] > nodes[:-1]], lanes[lanes["age"] > 0]
    stages = busy["offset"] // memory.n_pairs
    values = memory.tables[:, layout.VALUE]
    sound = (
        (busy["offset"] % memory.n_pairs == 0).all()
        and (busy["cell"] // memory.n_pairs == stages).all()
        and (stages < memory.stages).all()
        and (lanes["taken"] < memory.n_pairs).all()
        and (lanes["reached"] < len(run.states)).all()
        and np.isin(busy["node"], live).all()
        and not np.isnan(memory.tables).any()
        and np.isfinite(np.maximum.reduceat(values, live.astype(np.intp), axis=1)).all()
        and all(
            OVER <= pair < memory.n_pairs
            for action_log in run.action_logs or ()
            for pair in action_log[1:]
        )
    )
    return bool(sound) and all(_lists_are_sound(run, memory, k, live) for k in range(run.runs))


def _lists_are_sound(run: TabularRun, memory: RunArrays, k: int, live: Any) -> bool:
    lane, table, buffer = memory.lanes[k], memory.tables[k], memory.buffers[k]
    filled, traced = int(lane["filled"]), int(lane["traced"])
    if run.settings.rule == layout.TD_LAMBDA:
        listed = np.sort(table[layout.SECOND, :traced])
        return len(listed) == traced and np.array_equal(listed, np.flatnonzero(table[layout.FIRST]))
    if run.settings.rule == layout.MONTE_CARLO:
        return filled < len(buffer) and bool(np.isin(buffer[:filled, layout.CELL], live).all())
    if run.evidence:
        waiting = run.evidence[k].due - int(lane["step"])
        return run.evidence[k].due == run.evidence[0].due and 0 <= waiting <= len(buffer) - filled
    return not run.settings.recording
