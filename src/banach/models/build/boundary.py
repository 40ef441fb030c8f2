"""Where episodes start and end: the `start=` and `terminal=` of every constructor."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.linalg.rows import Rows
from banach.models.build.distributions import Wording, check_rows, tidy_rows
from banach.models.build.faults import Faults
from banach.models.build.matrices import by_label, floats, is_pandas, rows_from
from banach.models.labels import Label, Labels
from banach.models.mdp import MDP

Start: TypeAlias = Label | Mapping[Label, float] | None
"""A state, a mapping from states to probabilities, or an array with one for each state."""

Terminal: TypeAlias = Iterable[Label] | Callable[[Label], bool] | Label | None
"""States, one state, a predicate, a Boolean array with an entry for each state, or Booleans by
state in a Series or mapping."""


def is_mapping(given: object) -> TypeGuard[Mapping[Any, Any]]:
    """Whether this has `keys` and `items`, as a pandas Series does."""
    return isinstance(given, Mapping) or is_pandas(given, "Series")


def is_predicate(terminal: object) -> TypeGuard[Callable[[Label], bool]]:
    return callable(terminal) and not isinstance(terminal, Iterable)


def is_flag(given: object) -> bool:
    return isinstance(given, bool | np.bool_)


def has_flags(given: object) -> TypeGuard[Mapping[Any, Any]]:
    """Whether this maps each of its keys to True or False."""
    return is_mapping(given) and all(is_flag(flag) for _, flag in given.items())


def terminal_mask(states: Labels, terminal: Terminal, faults: Faults) -> Mask:
    if is_predicate(terminal):
        return np.fromiter((bool(terminal(state)) for state in states), bool, len(states))
    ended = np.zeros(len(states), bool)
    if terminal is not None:
        ended[terminal_positions(states, terminal, faults)] = True
    return ended


def terminal_positions(states: Labels, terminal: Any, faults: Faults) -> NDArray[np.intp]:
    """For any form of `Terminal` but a predicate. They may repeat."""
    dense = isinstance(terminal, np.ndarray) and terminal.shape == (len(states),)
    if dense and terminal.dtype == bool:
        return np.flatnonzero(terminal)
    if has_flags(terminal):
        terminal = _flagged(states, terminal)
    elif isinstance(terminal, str) or not isinstance(terminal, Iterable) or terminal in states:
        terminal = [terminal]
    if isinstance(terminal, np.ndarray) and terminal.ndim == 2:  # as from np.argwhere
        terminal = map(tuple, terminal.tolist())
    listed = terminal.tolist() if hasattr(terminal, "tolist") else list(terminal)
    if len(listed) == len(states) and all(map(is_flag, listed)):
        return np.flatnonzero(listed)
    positions = []
    for state in listed:
        if is_stray_flag(states, state):
            faults.add(f"A mask of terminal states needs {len(states):,} entries, one per state.")
            break
        if (position := states.match(state)) is None:
            faults.add(f"Terminal state {state!r} is not in the model.{states.nearest(state)}")
        else:
            positions.append(position)
    return np.array(positions, np.intp)


def is_stray_flag(states: Labels, given: object) -> bool:
    """Whether this is a Boolean and no state, though Python would take it for state 0 or 1."""
    if not is_flag(given):
        return False
    position = states.find(given)
    return position is None or not is_flag(states[position])


def _flagged(states: Labels, flags: Mapping[Any, Any]) -> list[Label]:
    """The keys whose flag is set. A Series numbered from 0 is a mask, unless those are states."""
    keys = list(flags.keys())
    numbered = is_pandas(flags, "Series") and keys == list(range(len(states)))
    by_position = numbered and not any(key in states for key in keys)
    labels = states if by_position else keys
    return [label for label, (_, flag) in zip(labels, flags.items(), strict=True) if flag]


def start_distribution(states: Labels, start: Start, ended: Mask, faults: Faults) -> Floats:
    """Normalised start probabilities. By default, uniform over the states that have not ended."""
    if start is None:
        uniform: Floats = ~ended / max(1, int(np.count_nonzero(~ended)))
        return uniform
    known = len(faults)
    rows = _start_row(states, start, faults)
    chances = np.zeros(len(states))
    if len(faults) == known:
        flags = check_rows(rows, states, Wording(lambda _: "the start"), faults)
        if len(faults) == known:
            rows = tidy_rows(rows, flags).merged
            chances[rows.columns] = rows.weights
    return chances


def start_of(states: Labels, start: Start, ended: Mask | None = None) -> Floats:
    """`start_distribution`, refusing a faulty start. If all have ended, none counts as ended."""
    ended, faults = np.zeros(len(states), bool) if ended is None or ended.all() else ended, Faults()
    chances = start_distribution(states, start, ended, faults)
    faults.refuse()
    return chances


def has_default_start(model: MDP) -> bool:
    default = start_distribution(model.states, None, model.dynamics.terminal(), Faults())
    return np.array_equal(model.start, default)


def _start_row(states: Labels, start: Any, faults: Faults) -> Rows:
    start = by_label(start, states)
    if isinstance(start, list | np.ndarray) and np.ndim(start):
        weights = floats(start, "start probabilities")
        if weights.shape != (len(states),):
            raise ModelError(
                f"`start` must be a state, a mapping from states to probabilities, or "
                f"{len(states):,} probabilities; not an array of shape {weights.shape}."
            )
        return rows_from(weights)
    items = list(start.items()) if is_mapping(start) else [(start, 1.0)]
    columns = np.zeros(len(items), np.uint32)
    for k, (state, _) in enumerate(items):
        if (position := states.match(state)) is None:
            faults.add(f"Start state {state!r} is not in the model.{states.nearest(state)}")
        else:
            columns[k] = position
    weights = floats([weight for _, weight in items], "start probabilities")
    if weights.ndim != 1:
        raise ModelError("`start` must map each state to one probability.")
    return Rows(np.array([0, len(items)], np.uint32), columns, weights)
