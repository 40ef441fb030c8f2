"""Observation probabilities from functions and arrays, and rewards that depend on them."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices, Mask
from banach.linalg.rows import Rows, owners_of
from banach.models.build.arrays import stacked
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import is_mapping
from banach.models.build.distributions import (
    Wording,
    check_rows,
    entries_of,
    expectations,
    offsets,
    tidy_rows,
)
from banach.models.build.faults import Faults
from banach.models.build.matrices import check_order, floats, is_sparse, numbers, rows_from
from banach.models.labels import Label, Labels, encode, named
from banach.models.mdp import MDP

MAX_JOINT = 100_000_000


class Joint(NamedTuple):
    """Every (pair, next state, observation) that can happen, in that order."""

    starts: Indices
    """Where those of each transition begin."""
    pairs: Indices
    successors: Indices
    observations: Indices
    chances: Floats
    """Of the observation, given the transition."""


def arrivals(mdp: MDP) -> Indices:
    """The row of the emissions that each transition leads to."""
    rows = mdp.dynamics.rows
    actions = np.repeat(mdp.pair_actions, np.diff(rows.starts))
    return actions * np.uint32(len(mdp.states)) + rows.columns


def possible_arrivals(mdp: MDP) -> Mask:
    possible = np.zeros(len(mdp.actions) * len(mdp.states), bool)
    possible[arrivals(mdp)] = True
    return possible


def joint(mdp: MDP, emissions: Rows) -> Joint:
    rows, arrived = mdp.dynamics.rows, arrivals(mdp)
    counts = np.diff(emissions.starts)[arrived]
    if (total := int(counts.sum(dtype=np.int64))) > MAX_JOINT:
        raise ModelError(
            f"The model has {total:,} combinations of a transition and an observation. "
            f"To treat each apart, the limit is {MAX_JOINT:,}."
        )
    entries, starts = entries_of(emissions.starts, arrived), offsets(counts)
    pairs = owners_of(starts[rows.starts], np.uint32)
    seen = emissions.columns[entries], emissions.weights[entries]
    return Joint(starts, pairs, np.repeat(rows.columns, counts), *seen)


def emissions_from(mdp: MDP, observe: Any, names: Iterable[Label] | None) -> tuple[Labels, Rows]:
    if callable(observe):
        if names is not None:
            raise ModelError("observation_names goes with an array. A function names its own.")
        observations, rows = _from_function(mdp, observe)
    else:
        observations, rows = _from_arrays(mdp, observe, names)
    return observations, valid_emissions(mdp, observations, rows)


def valid_emissions(mdp: MDP, observations: Labels, rows: Rows, stored: bool = False) -> Rows:
    """Checked and tidied. A row may be empty if that arrival cannot happen."""
    idle, faults = (np.diff(rows.starts) == 0) & ~possible_arrivals(mdp), Faults()
    labels = mdp.states, mdp.actions, observations
    flags = check_emissions(*labels, rows, idle, faults, stored=stored)
    faults.refuse()
    return tidy_rows(rows, flags).merged


def check_emissions(
    states: Labels,
    actions: Labels,
    observations: Labels,
    rows: Rows,
    idle: Mask,
    faults: Faults,
    place: Callable[[int, int], str] = lambda begin, end: "",
    stored: bool = False,
) -> int:
    """As `check_rows`."""

    def subject(row: int) -> str:
        action, state = divmod(row, len(states))
        return f"the observations after action {actions[action]!r} leads to state {states[state]!r}"

    wording = Wording(subject, "Say what is observed there.", place)
    return check_rows(rows, observations, wording, faults, idle, stored)


def _from_function(mdp: MDP, observe: Callable[[Any, Any], Any]) -> tuple[Labels, Rows]:
    possible, count = possible_arrivals(mdp), len(mdp.states)
    lengths = np.zeros(len(possible), np.uint32)
    weights: list[Any] = []
    seen: list[Label] = []
    for row in np.flatnonzero(possible).tolist():
        action, state = mdp.actions[row // count], mdp.states[row % count]
        try:
            given = observe(action, state)
            if is_mapping(given):
                given = [(chance, label) for label, chance in given.items()]
            elif isinstance(given, Iterable) and not isinstance(given, str):
                given = list(given)
        except Exception as error:
            error.add_note(f"This happened in observe({action!r}, {state!r}).")
            raise
        if not isinstance(given, list) or not all(
            isinstance(item, tuple | list) and len(item) == 2 and not isinstance(item[0], str)
            for item in given
        ):
            raise ModelError(
                f"observe({action!r}, {state!r}) must give (probability, observation) for each "
                f"observation, or a mapping to probabilities; not {given!r}."
            )
        lengths[row] = len(given)
        weights += [chance for chance, _ in given]
        seen += [label for _, label in given]
    observations, codes = encode(seen, "observation")
    chances = floats(weights, "observation probabilities")
    if chances.ndim != 1:
        raise ModelError("`observe` must give one probability for each observation.")
    return observations, Rows(offsets(lengths), codes, chances)


def _from_arrays(mdp: MDP, given: Any, names: Iterable[Label] | None) -> tuple[Labels, Rows]:
    what, n_states, n_actions = "observation probabilities", len(mdp.states), len(mdp.actions)
    if isinstance(given, list | tuple) and any(map(is_sparse, given)):
        layers = [numbers(layer, what) for layer in given]
        alike = all(layer.shape == layers[0].shape for layer in layers)
        shape = (len(layers), *layers[0].shape) if alike else tuple(x.shape for x in layers)
    else:
        array = numbers(given, what)
        shape, layers = array.shape, list(array) if array.ndim == 3 else [array] * n_actions
    if shape[:-1] not in ((n_states,), (n_actions, n_states)) or not shape[-1]:
        raise ModelError(
            f"The {what} have shape {shape}. They must be [action, next state, observation], "
            f"({n_actions}, {n_states}, ...), or [next state, observation], ({n_states}, ...)."
        )
    observations = named(names, shape[-1], "observation")
    check_order(given, what, mdp.states, observations)
    return observations, stacked([rows_from(layer) for layer in layers])


def paying(
    mdp: MDP, observations: Labels, emissions: Rows, rewards: Callable[..., float]
) -> tuple[MDP, Floats | None]:
    """`with_payoffs`, for a user's function of the labels."""
    if not callable(rewards):
        raise ModelError("`rewards` must be a function of state, action, next state, observation.")
    cases = joint(mdp, emissions)
    columns = (
        mdp.states.take(mdp.dynamics.pair_states()[cases.pairs]).tolist(),
        mdp.actions.take(mdp.pair_actions[cases.pairs]).tolist(),
        mdp.states.take(cases.successors).tolist(),
        observations.take(cases.observations).tolist(),
    )
    payoffs = floats(list(map(rewards, *columns)), "rewards")
    if payoffs.ndim != 1:
        raise ModelError("`rewards` must give one number.")
    if not (finite := np.isfinite(payoffs)).all():
        k = int(finite.argmin())
        call = tuple(column[k] for column in columns)
        raise ModelError(f"rewards{call!r} is {payoffs[k]}. Give a finite number.")
    return with_payoffs(mdp, cases, payoffs)


def with_payoffs(mdp: MDP, cases: Joint, payoffs: Floats) -> tuple[MDP, Floats | None]:
    """The MDP that pays their mean for each transition, and the payoffs if they say more."""
    means, _, vary = expectations(cases.starts, cases.chances, payoffs)
    starts, columns, weights = mdp.dynamics.rows
    pairs = mdp.dynamics.pair_states(), mdp.pair_actions
    rows = Rows(starts, columns.copy(), weights.copy())
    paid = assemble(
        Draft(mdp.states, mdp.actions, *pairs, rows, means, by_outcome=True, stored=True),
        minimize=mdp.minimize,
        terminal=mdp.dynamics.terminal(),
        keep_action_order=True,
    )
    return replace(paid, start=mdp.start, discount=mdp.discount), payoffs if vary else None
