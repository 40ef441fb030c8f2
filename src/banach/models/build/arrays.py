"""Models from arrays with an axis each for states, actions and successors."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Indices
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import Start, Terminal
from banach.models.build.distributions import offsets
from banach.models.build.matrices import (
    check_order,
    check_size,
    floats,
    is_sparse,
    numbers,
    rows_from,
)
from banach.models.build.pairs import mark_unavailable
from banach.models.labels import Label, named
from banach.models.mdp import MDP

_AXES = (
    'axes="sas" for [state, action, next state], as in QuantEcon, or '
    'axes="ass" for [action, state, next state], as in pymdptoolbox'
)


def from_arrays(
    transitions: Any,
    rewards: Any,
    axes: Literal["sas", "ass"] | None = None,
    *,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
    state_names: Iterable[Label] | None = None,
    action_names: Iterable[Label] | None = None,
) -> MDP:
    """Build a model from a three-axis array, or a sequence of dense or sparse matrices.

    Args:
        transitions: Probabilities, with the next state on the last axis.
        rewards: One per state; states x actions, whatever the `axes`; or one per transition,
            laid out like `transitions`. The worst infinity marks an action as unavailable.
        axes: "sas" for [state, action, next state] or "ass" for [action, state, next state].
            Required when there are as many actions as states.
        start: A state, or a mapping to probabilities. Default: uniform over non-terminal states.
        minimize: Whether the rewards are costs.
        terminal: The states that end an episode, or a predicate. Their rows are left out.
        state_names: Labels in place of 0..n-1.
        action_names: Likewise.
    """
    layers, shape = _layers(transitions, "transitions")
    by_action = _is_by_action(shape, axes)
    n_states, n_actions = shape[2], shape[0 if by_action else 1]
    check_size(n_states * n_actions, "pairs")
    outer = np.repeat(np.arange(shape[0], dtype=np.uint32), shape[1])
    inner = np.tile(np.arange(shape[1], dtype=np.uint32), shape[0])
    pair_states, pair_actions = (inner, outer) if by_action else (outer, inner)
    states = named(state_names, n_states, "state")
    actions = named(action_names, n_actions, "action")
    check_order(transitions, "transitions", states, actions)
    check_order(rewards, "rewards", states, actions)
    rows = _rows(layers, shape)
    payoffs = _rewards(rewards, shape, n_actions, pair_states, pair_actions)
    draft = Draft(states, actions, pair_states, pair_actions, rows, payoffs, payoffs.ndim > 1)
    mark_unavailable(draft, minimize)
    return assemble(draft, start=start, minimize=minimize, terminal=terminal)


def _layers(given: Any, what: str) -> tuple[Any, tuple[int, ...]]:
    """An array, or a list of matrices, with its shape as a whole."""
    boxed = isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1
    if not (boxed or isinstance(given, list | tuple)) or not any(
        getattr(layer, "ndim", 0) == 2 for layer in given
    ):
        array = numbers(given.tolist() if boxed else given, what)
        return array, array.shape
    layers = [numbers(layer, what) for layer in given]
    for k, layer in enumerate(layers):
        if layer.shape != layers[0].shape:
            raise ModelError(
                f"The matrices of {what} must have one shape, but the first has "
                f"{layers[0].shape} and number {k} has {layer.shape}."
            )
    return layers, (len(layers), *layers[0].shape)


def _is_by_action(shape: tuple[int, ...], axes: str | None) -> bool:
    if axes not in (None, "sas", "ass"):
        raise ModelError(f"There is no layout {axes!r}. Pass {_AXES}.")
    if len(shape) != 3 or 0 in shape:
        raise ModelError(
            f"The transitions have shape {shape}, but need three axes: an array, or a matrix for "
            "each action. For one matrix with a row per (state, action) pair, use `from_pairs`."
        )
    fitting = [name for name, size in (("sas", shape[0]), ("ass", shape[1])) if size == shape[2]]
    if not fitting:
        raise ModelError(
            f"The transitions have shape {shape}, but must be (states, actions, states) or "
            "(actions, states, states). Move the next state to the last axis."
        )
    if axes is None and len(fitting) == 2 and shape[2] > 1:
        raise ModelError(
            f"With {shape[2]} states and {shape[2]} actions, the shape does not tell which axis "
            f"is which. Pass {_AXES}."
        )
    if axes is not None and axes not in fitting:
        raise ModelError(f"Transitions of shape {shape} fit axes={fitting[0]!r}, not {axes!r}.")
    return (axes or fitting[0]) == "ass"


def _rows(layers: Any, shape: tuple[int, ...]) -> Rows:
    if not isinstance(layers, list):
        return rows_from(layers.reshape(-1, shape[2]) if is_sparse(layers) else layers)
    return stacked([rows_from(layer) for layer in layers])


def stacked(parts: list[Rows]) -> Rows:
    check_size(sum(len(part.columns) for part in parts), "transitions")
    return Rows(
        offsets(np.concatenate([np.diff(part.starts) for part in parts])),
        np.concatenate([part.columns for part in parts]),
        np.concatenate([part.weights for part in parts]),
    )


def _rewards(
    given: Any, shape: tuple[int, ...], n_actions: int, states: Indices, actions: Indices
) -> Any:
    """A vector with a reward per pair, or a matrix, pairs x states."""
    layers, found = _layers(given, "rewards")
    n_states = shape[2]
    if found == shape:
        if isinstance(layers, list) and any(map(is_sparse, layers)):
            from scipy import sparse

            return sparse.vstack([sparse.csr_array(layer) for layer in layers], format="csr")
        return numbers(layers, "rewards").reshape(-1, n_states)
    if found == (n_states, n_actions):
        return floats(layers, "rewards")[states, actions]
    if found in ((n_states,), (n_states, 1)):
        return floats(layers, "rewards").ravel()[states]
    hint = " Transpose them." if found == (n_actions, n_states) else ""
    raise ModelError(
        f"The rewards have shape {found}. Give one per state, {(n_states,)}; per state and "
        f"action, {(n_states, n_actions)}; or per transition, {shape}.{hint}"
    )
