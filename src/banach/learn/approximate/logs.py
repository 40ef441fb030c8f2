"""A fixed log as the steps that fitted Q regresses on."""

import os
from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from banach.analysis.arguments import check_result_size
from banach.errors import ModelError
from banach.formats.registry import is_table
from banach.formats.tables.headers import Layout
from banach.formats.tables.logs import from_logs
from banach.formats.tables.steps import ENDING_COLUMNS, terminations
from banach.learn.approximate.actions import Categorical
from banach.learn.approximate.classes import Linear, Network, PolicyClass, Tabular
from banach.learn.approximate.interface import Interface, interface_of, posed
from banach.learn.approximate.observations import Array, between, flattened, unbounded
from banach.learn.approximate.rollouts import Batch
from banach.learn.task import Task, learnable, refuse_final_values
from banach.linalg.rows import owners_of
from banach.models.build.matrices import is_pandas
from banach.models.logged import LoggedMDP
from banach.planning.arguments import final_values

_VECTORS = Layout(
    ("state", "action", "reward", "next_state"), ENDING_COLUMNS, refused=("duration",)
)


class Log(NamedTuple):
    steps: Batch
    repeats: Array | None = None
    """How often each step was logged, where it is kept only once."""


def is_log(source: Any) -> bool:
    if isinstance(source, str):
        return is_table(source)
    return isinstance(source, LoggedMDP | Mapping | os.PathLike) or is_pandas(source, "DataFrame")


def read_log(
    source: Any, objective: Any, policy: Any, otherwise: PolicyClass, **reading: Any
) -> tuple[Task, Interface, Log]:
    """`reading` is `columns`, `sheet` and `encoding`, as `from_logs` takes them."""
    columns = reading["columns"] or {}
    if _has_vectors(source, policy, columns):
        return _from_vectors(source, objective, policy or otherwise, columns)
    if not isinstance(source, LoggedMDP):
        if isinstance(source, Mapping):
            _count_steps(source)
        source = from_logs(source, **reading)
    task = posed(source, objective, None, episodic=False)
    interface = interface_of(task, policy, otherwise)
    rows, paid = source.outcome_rows, source.outcome_rewards()
    pairs = owners_of(rows.starts)
    # A state that was never left has one made-up step, as in the logged model.
    counts = np.rint(rows.weights * np.maximum(source.counts, 1)[pairs]).astype(np.intp)
    repeats = counts if isinstance(interface.policy, Tabular) else None
    steps = np.repeat(np.arange(len(pairs)), counts if repeats is None else 1)
    states, reached = source.dynamics.pair_states()[pairs[steps]], rows.columns[steps]
    numbers = interface.observations.numbers
    batch = _batch(
        numbers(states),
        source.pair_actions[pairs[steps]].astype(np.intp),
        source.sign * paid[steps],
        numbers(reached),
        source.dynamics.terminal()[reached],
    )._replace(next_masks=None if interface.masks is None else interface.masks[reached])
    finals = final_values(source, task.objective)[reached]
    if repeats is not None:
        repeats = np.tile(repeats, task.horizon or 1)
    return task, interface, Log(_staged(batch, task, interface, finals), repeats)


def _has_vectors(source: Any, policy: Any, columns: Mapping[str, Any]) -> bool:
    """Tuples are labels, as everywhere else. Arrays and lists are points in a space, and so are
    fractions, if a class that generalises was asked for."""
    if not (isinstance(source, Mapping) or is_pandas(source, "DataFrame")):
        return False
    layout, header = Layout(("state",), aliases=columns), list(source)
    if layout.missing(header):
        return False
    states = source[header[layout.locate(header, "the log")["state"]]]
    if not np.iterable(states):
        return False
    if isinstance(next(iter(states), []), np.ndarray | list):
        return True
    fractions = (isinstance(x, float | np.floating) and x % 1 > 0 for x in states)
    return isinstance(policy, Linear | Network) and any(fractions)


def _from_vectors(
    source: Any, objective: Any, policy: Any, columns: Mapping[str, Any]
) -> tuple[Task, Interface, Log]:
    task, header = Task(None, None, learnable(objective), None), list(source)
    found = replace(_VECTORS, renamed=columns).locate(header, "the log")
    names = {role: header[k] for role, k in found.items()}
    log = {role: source[name] for role, name in names.items()}
    if not isinstance(policy, PolicyClass):
        raise ModelError(f"`policy` must be Linear() or Network(); not {policy!r}.")
    refuse_final_values(task.objective)
    count, first = _count_steps(log), next(iter(log["state"]))
    features = policy.features if isinstance(policy, Linear) and callable(policy.features) else None
    observations = unbounded(len(flattened(features(first) if features else first)), features)
    rows, reached = (observations.numbers(list(log[name])) for name in ("state", "next_state"))
    actions = _column(log["action"], "action", "biuU", "whole numbers, or all names")
    rewards = _column(log["reward"], "reward", "biuf", "numbers")
    ended = terminations(names, lambda role: _flags(log[role], names[role]), count)
    if not (finite := np.isfinite(rows.sum(axis=1) + reached.sum(axis=1) + rewards)).all():
        raise ModelError(f"Step {finite.argmin():,} of the log has a number that is not finite.")
    members, chosen = np.unique(actions, return_inverse=True)
    observations = between(rows.min(axis=0), rows.max(axis=0), features=features)
    observations = replace(observations, horizon=task.horizon)
    interface = Interface(policy, observations, Categorical(members), None)
    batch = _batch(rows, chosen, rewards.astype(np.float64), reached, ended)
    return task, interface, Log(_staged(batch, task, interface, np.zeros(len(rows))))


def _count_steps(log: Mapping[str, Any]) -> int:
    lengths = {name: len(column) for name, column in log.items() if isinstance(column, Sized)}
    if not (count := next(iter(lengths.values()), 0)):
        raise ModelError("The log has no steps.")
    for name in log:
        if lengths.get(name) != count:
            raise ModelError(f"The log's {name} must have an entry for each of {count:,} steps.")
    return count


def _column(given: Any, name: str, kinds: str, wanted: str) -> Array:
    entries = given.tolist() if hasattr(given, "tolist") else list(given)
    found = {np.dtype(kind).kind for kind in set(map(type, entries))}
    if not found <= set(kinds) or found > {"U"}:
        raise ModelError(f"The entries of the log's {name} must all be {wanted}.")
    return np.array(entries)


def _flags(given: Any, name: str) -> Array:
    flags = _column(given, name, "biuf", "True or False")
    if not np.isin(flags, (0, 1)).all():
        raise ModelError(f"The entries of the log's {name} must all be True or False.")
    return flags.astype(bool)


def _batch(rows: Array, actions: Array, rewards: Array, reached: Array, ended: Array) -> Batch:
    return Batch(rows, None, actions, rewards, reached, None, ended, ended, np.ones_like(ended))


def _staged(steps: Batch, task: Task, interface: Interface, finals: Array) -> Batch:
    """Under a horizon, each step stands for one at every stage."""
    if interface.policy.stack > 1:
        raise ModelError("A log's steps are in no order, so their observations cannot be stacked.")
    if task.horizon is None:
        return steps
    count, rows = len(steps.rewards), interface.observations.rows
    check_result_size(task.horizon * count, 2 * steps.rows.shape[1] + 8, "Shorten the horizon.")
    ages, which = np.divmod(np.arange(task.horizon * count), count)
    steps = steps.each(lambda part: part[which])
    last = (ages == task.horizon - 1) & ~steps.terminated
    return steps._replace(
        rows=rows(steps.rows, ages),
        next_rows=rows(steps.next_rows, ages + 1),
        rewards=steps.rewards + task.discount * last * finals[which],
        terminated=steps.terminated | last,
    )
