"""A tabular run as an archive record, for `banach.save` and `banach.load`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from banach.formats.archive.container import Record, vector
from banach.formats.archive.models import (
    pack_mdp,
    pack_objective,
    pack_rules,
    unpack_mdp,
    unpack_objective,
    unpack_rules,
)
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
        "model": pack_mdp(memory.outline),
        "known": task.model is not None,
        "objective": pack_objective(memory.outline, task.objective),
        "episode_steps": task.episode_steps,
        "settings": asdict(settings) | {"exploration": _pack_exploration(settings.exploration)},
        "followed": None if run.followed is None else pack_rules(run.followed),
        "scored": run.scorer is not None,
        "history": pack_history(run.recorded),
        "lanes": {name: memory.lanes[name] for name in ("key", *_PROGRESS)},
        "tables": memory.tables,
        "trail_length": memory.trails.shape[1],
        "trails": memory.trails[:, : memory.lanes["filled"].max()],
        "evidence": [asdict(evidence) for evidence in run.evidence],
        "tapes": run.tapes and [np.array(tape, np.int64) for tape in run.tapes],
    }


def unpack_tabular_run(record: Record) -> TabularRun:
    outline, saved, limit = unpack_mdp(record["model"]), record["settings"], record["episode_steps"]
    objective = learnable(unpack_objective(record["objective"]))
    limit = limit and as_steps(limit, "episode_steps")
    task = Task(outline if record["known"] else None, None, objective, limit, outline.minimize)
    exploration = _unpack_exploration(saved["exploration"])
    step_size = Decay(**saved["step_size"])
    settings = TabularSettings(**saved | {"step_size": step_size, "exploration": exploration})
    followed = None if exploration else unpack_rules(outline, record["followed"])
    keys = vector(record["lanes"], "key", np.uint64)
    check_size(outline, task, settings, len(keys))
    run = TabularRun(task, outline, settings, followed, keys, 1, record["scored"])

    memory = run.memory
    for name in _PROGRESS:
        memory.lanes[name] = vector(record["lanes"], name, layout.LANE[name].type, len(keys))
    memory.tables[:] = record["tables"].reshape(memory.tables.shape)
    memory.trails = memory.trails[:, : record["trail_length"]].copy()
    memory.trails[:, : record["trails"].shape[1]] = record["trails"]
    if followed is not None:
        memory.follow(followed)
    run.recorded = unpack_history(record["history"], len(keys), run.steps)
    run.evidence = [SeenMoves(**x) for x, _ in zip(record["evidence"], run.evidence, strict=True)]
    if record["tapes"] is not None:
        run.tapes = [tape.tolist() for tape, _ in zip(record["tapes"], keys, strict=True)]
    if not _is_sound(run) or (run.tapes is None and task.model is None):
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
        and all(OVER <= pair < memory.n_pairs for tape in run.tapes or () for pair in tape[1:])
    )
    return bool(sound) and all(_lists_are_sound(run, memory, k, live) for k in range(run.runs))


def _lists_are_sound(run: TabularRun, memory: RunArrays, k: int, live: Any) -> bool:
    lane, table, trail = memory.lanes[k], memory.tables[k], memory.trails[k]
    filled, traced = int(lane["filled"]), int(lane["traced"])
    if run.settings.rule == layout.TD_LAMBDA:
        listed = np.sort(table[layout.SECOND, :traced])
        return len(listed) == traced and np.array_equal(listed, np.flatnonzero(table[layout.FIRST]))
    if run.settings.rule == layout.MONTE_CARLO:
        return filled < len(trail) and bool(np.isin(trail[:filled, layout.CELL], live).all())
    if run.evidence:
        waiting = run.evidence[k].due - int(lane["step"])
        return run.evidence[k].due == run.evidence[0].due and 0 <= waiting <= len(trail) - filled
    return not run.settings.recording
