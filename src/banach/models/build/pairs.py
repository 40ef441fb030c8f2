"""Models from a row per allowed (state, action) pair."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices, Mask
from banach.linalg.rows import owners_of
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import Start, Terminal
from banach.models.build.distributions import any_in_rows, possible
from banach.models.build.matrices import (
    check_order,
    floats,
    is_pandas,
    is_sparse,
    numbers,
    rows_from,
)
from banach.models.labels import Label, Labels, encode, named
from banach.models.mdp import MDP

_MOST_UNUSED_ACTIONS = 1 << 16


def from_pairs(
    states: ArrayLike,
    actions: ArrayLike,
    transitions: Any,
    rewards: Any,
    *,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
    state_names: Iterable[Label] | None = None,
    action_names: Iterable[Label] | None = None,
) -> MDP:
    """Build a model from a row per allowed pair, in any order.

    Args:
        states: Each pair's state, numbered from 0, or one of `state_names` that is no integer.
        actions: Each pair's action, as a number or a name.
        transitions: A dense or sparse matrix, pairs x states, whose rows sum to 1.
        rewards: One per pair, or a matrix like `transitions` with one per transition.
            The worst infinity marks a pair as unavailable.
        start: A state, or a mapping to probabilities. Default: uniform over non-terminal states.
        minimize: Whether the rewards are costs.
        terminal: The states that end an episode, or a predicate. Their pairs are left out.
        state_names: Labels for the columns of `transitions`.
        action_names: Labels for the action numbers.
    """
    matrix = numbers(transitions, "transitions")
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ModelError(
            f"The transitions must be a matrix with a row per pair and a column per state, not "
            f"of shape {matrix.shape}. For three axes, use `from_arrays`."
        )
    rows = rows_from(matrix)
    state_labels = named(state_names, matrix.shape[1], "state")
    for what, given in (("transitions", transitions), ("rewards", rewards)):
        if is_pandas(given, "DataFrame"):
            check_order(given.iloc[0], what, state_labels)
    pair_states = _positions(_column(states, rows.height, "states"), state_labels)
    action_labels, pair_actions = _actions(_column(actions, rows.height, "actions"), action_names)
    payoffs = numbers(rewards, "rewards")
    if payoffs.shape in ((rows.height,), (rows.height, 1)):
        payoffs = floats(payoffs, "rewards").ravel()
    elif payoffs.shape != matrix.shape:
        raise ModelError(
            f"The rewards have shape {payoffs.shape}. Give one per pair, {(rows.height,)}, "
            f"or one per transition, {matrix.shape}."
        )
    draft = Draft(
        state_labels, action_labels, pair_states, pair_actions, rows, payoffs, payoffs.ndim > 1
    )
    mark_unavailable(draft, minimize)
    return assemble(draft, start=start, minimize=minimize, terminal=terminal)


def mark_unavailable(draft: Draft, minimize: bool) -> None:
    """Rule out the pairs that pay the worst infinity.

    Rewards by outcome arrive as the user's matrix, pairs x states, and leave as one per entry.
    """
    worst, rewards = np.inf if minimize else -np.inf, draft.rewards
    draft.if_empty = f"To mark the action as unavailable, give it a reward of {worst}."
    if draft.by_outcome:
        draft.rewards, draft.unavailable = _by_transition(draft, rewards, worst)
    elif (barred := rewards == worst).any():
        draft.unavailable = barred
        rewards[barred] = 0


def _by_transition(draft: Draft, matrix: Any, worst: float) -> tuple[Floats, Mask]:
    """The reward of each stored transition, and the pairs that the worst infinity rules out."""
    rows = draft.rows
    owners = owners_of(rows.starts)
    columns = np.minimum(rows.columns, len(draft.states) - 1)  # strays are reported later
    if is_sparse(matrix):
        matrix = matrix.tocsr().astype(np.float64)
        matrix.sum_duplicates()
        picked = matrix[owners, columns] if len(owners) else []
        entries = matrix.tocoo()
        odd = ~np.isfinite(entries.data)
        odd_pairs, odd_rewards = entries.row[odd], entries.data[odd]
    else:
        picked = matrix[owners, columns]
        odd = ~np.isfinite(matrix)
        odd_pairs, odd_rewards = np.nonzero(odd)[0], matrix[odd]
    rewards = floats(picked, "rewards").ravel()
    draft.faults.add_where(
        odd_rewards != worst,
        lambda k: (
            f"A reward of {draft.subject(odd_pairs[k])} is {odd_rewards[k]}. "
            f"Give a finite number. {draft.if_empty}"
        ),
    )
    # On a transition that cannot happen, the worst infinity says nothing about a working pair.
    happens = possible(rows.weights)
    barred = any_in_rows(rows.starts, happens & (rewards == worst))
    barred[odd_pairs] |= ~any_in_rows(rows.starts, happens)[odd_pairs]
    rewards[~np.isfinite(rewards)] = 0
    return rewards, barred


def _column(given: Any, count: int, what: str) -> Any:
    """An integer array if these are whole numbers, and otherwise a list of labels."""
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise ModelError(f"The {what} must be a sequence with one for each pair, not {given!r}.")
    if hasattr(given, "__array__"):
        array = np.asarray(given)
    else:
        given = list(given)
        plain = all(issubclass(kind, int | float | np.number) for kind in set(map(type, given)))
        array = np.array(given) if plain else np.fromiter(given, object, len(given))
    if array.shape not in ((count,), (count, 1)):
        raise ModelError(
            f"The transitions have {count:,} rows, but the {what} have shape {array.shape}. "
            "Give one for each row."
        )
    array = array.ravel()
    if array.dtype.kind == "f":
        if (wrong := ~np.isfinite(array)).any():
            raise ModelError(f"Entry {wrong.argmax()} of the {what} is {array[wrong][0]}.")
        if (array == np.rint(array)).all() and np.abs(array).max() < 2**53:
            return array.astype(np.int64)
    return array if array.dtype.kind in "iu" else array.tolist()


def _positions(column: Any, labels: Labels) -> Indices:
    if isinstance(column, list):
        found, codes = encode(column, labels.kind)
        if (stray := next((name for name in found if name not in labels), None)) is not None:
            raise ModelError(
                f"{labels.unknown(stray)} Number the {labels.kind}s from 0, "
                f"or list their names in `{labels.kind}_names`."
            )
        return np.array([labels.index(name) for name in found], np.uint32)[codes]
    if column.min() < 0 or column.max() >= len(labels):
        pair = int(((column < 0) | (column >= len(labels))).argmax())
        raise ModelError(
            f"Pair {pair} has {labels.kind} {column[pair]}, which is out of range: "
            f"the {labels.kind}s are numbered from 0 to {len(labels) - 1}."
        )
    positions: Indices = column.astype(np.uint32)
    return positions


def _actions(column: Any, names: Iterable[Label] | None) -> tuple[Labels, Indices]:
    if names is not None:
        labels = named(names, None, "action")
        return labels, _positions(column, labels)
    if isinstance(column, list):
        return encode(column, "action")
    if column.min() >= 0 and (top := int(column.max())) < max(len(column), _MOST_UNUSED_ACTIONS):
        return Labels(range(top + 1), "action"), column.astype(np.uint32)
    used, codes = np.unique(column, return_inverse=True)
    return Labels(used.tolist(), "action"), codes.astype(np.uint32)
