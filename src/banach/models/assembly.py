"""The one path from any constructor's raw arrays to a validated `MDP`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices, Mask
from banach.linalg.rows import Rows
from banach.models.boundary import (
    Start,
    Terminal,
    has_default_start,
    start_distribution,
    terminal_mask,
)
from banach.models.distributions import (
    Wording,
    check_rows,
    entries_of,
    expectations,
    offsets,
    row_of,
    tidy_rows,
)
from banach.models.dynamics import Dynamics
from banach.models.faults import Faults
from banach.models.labels import Labels, suggestion
from banach.models.mdp import MDP, Outcomes

_MOST_SUGGESTED = 20  # each suggestion compares many names


@dataclass
class Draft:
    """A model as it was given, not yet checked. `assemble` takes over its arrays and edits them."""

    states: Labels
    actions: Labels
    pair_states: Indices
    pair_actions: Indices
    rows: Rows
    """Raw weights, a row per pair."""
    rewards: Floats
    """In the user's sign."""
    by_outcome: bool
    """Whether there is a reward per entry of `rows`, and not per pair."""
    unavailable: Mask | None = None
    """Pairs to leave out."""
    if_empty: str = ""
    """How to mark an action as unavailable."""
    place: Callable[[int, int], str] = field(default=lambda begin, end: "")
    """Says where a run of entries came from: " (lines 4 and 5)"."""
    faults: Faults = field(default_factory=Faults)
    """What the constructor has already found."""

    def subject(self, pair: int) -> str:
        action, state = self.actions[self.pair_actions[pair]], self.states[self.pair_states[pair]]
        return f"action {action!r} in state {state!r}"


def pair_keys(states: NDArray[np.integer], actions: NDArray[np.integer]) -> NDArray[np.uint64]:
    """A number per pair that sorts by state, then action."""
    keys = states.astype(np.uint64)
    keys <<= np.uint64(32)
    keys |= actions.astype(np.uint32, copy=False)
    return keys


def assemble(
    draft: Draft,
    *,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
    keep_action_order: bool = False,
) -> MDP:
    """Check a draft, reporting all its faults together, and store it as `Dynamics` promises."""
    if not isinstance(minimize, bool | np.bool_):
        raise ModelError(f"minimize must be True or False, not {minimize!r}.")
    faults = draft.faults
    ended = terminal_mask(draft.states, terminal, faults)
    unused = draft.unavailable
    if ended.any():
        unused = ended[draft.pair_states] if unused is None else unused | ended[draft.pair_states]

    chosen = _arrange_pairs(draft, unused, keep_action_order)
    owners = draft.pair_states if chosen is None else draft.pair_states[chosen]
    counts = np.bincount(owners, minlength=len(draft.states))
    _check_dead_ends(draft, counts, ended)
    wording = Wording(draft.subject, draft.if_empty, draft.place)
    flags = check_rows(draft.rows, draft.states, wording, faults, unused)
    _check_rewards(draft)
    chances = start_distribution(draft.states, start, ended, faults)
    faults.refuse()

    rows, rewards, pair_actions = draft.rows, draft.rewards, draft.pair_actions
    if chosen is not None:
        rewards = rewards[entries_of(rows.starts, chosen) if draft.by_outcome else chosen]
        rows, pair_actions = rows.take(chosen), pair_actions[chosen]
    tidied = tidy_rows(rows, flags, rewards if draft.by_outcome else None)
    outcomes, sizes = None, None
    if tidied.payoffs is not None:
        starts, _, weights = tidied.outcomes
        rewards, sizes, vary = expectations(starts, weights, tidied.payoffs)
        if not np.isfinite(sizes).all():
            raise ModelError("An expected reward overflows float64. Use larger units.")
        outcomes = Outcomes(tidied.outcomes, tidied.payoffs) if vary else None
        sizes = sizes if vary and (sizes != np.abs(rewards)).any() else None
    if minimize:
        np.subtract(0.0, rewards, out=rewards)  # unlike negation, makes no -0.0
    dynamics = Dynamics(offsets(counts), tidied.merged, rewards, sizes)
    return MDP(
        draft.states, draft.actions, chances, bool(minimize), dynamics, pair_actions, outcomes
    )


def _arrange_pairs(draft: Draft, unused: Mask | None, keep_action_order: bool) -> Indices | None:
    """The pairs to store, grouped by state; None for all as they stand. Reports repeats."""
    states, actions, order = draft.pair_states, draft.pair_actions, None
    same_state = states[1:] == states[:-1]
    if not ((states[1:] > states[:-1]) | (same_state & (actions[1:] > actions[:-1]))).all():
        keys = pair_keys(states, actions)
        ranked = np.argsort(keys, kind="stable")
        draft.faults.add_where(
            np.diff(keys[ranked]) == 0,
            lambda k: (
                f"The pair of {draft.subject(ranked[k])} is given twice. "
                "Give it once, with all its outcomes."
            ),
        )
        order = np.argsort(states, kind="stable") if keep_action_order else ranked
    if unused is not None and unused.any():
        order = np.flatnonzero(~unused) if order is None else order[~unused[order]]
    return None if order is None else order.astype(np.uint32)


def _check_dead_ends(draft: Draft, counts: NDArray[np.intp], ended: Mask) -> None:
    stuck = (counts == 0) & ~ended
    if not stuck.any():
        if ended.all():
            draft.faults.add("There is nothing to decide: no state has an action.")
        return
    detailed = set(np.flatnonzero(stuck)[:_MOST_SUGGESTED].tolist())
    listed = np.bincount(draft.pair_states, minlength=len(counts)) > 0

    def describe(position: int) -> str:
        state, cause, hint = draft.states[position], "", ""
        if listed[position]:
            cause = ": every one is marked unavailable"
        elif position in detailed and (leads := draft.rows.columns == position).any():
            entry = int(leads.argmax())
            source = draft.subject(row_of(draft.rows.starts, entry))
            cause = f", but {source} leads to it{draft.place(entry, entry + 1)}"
            if not isinstance(state, int):
                declared = np.flatnonzero(listed | ended)
                hint = suggestion(state, (draft.states[k] for k in declared))
        return (
            f"State {state!r} has no action{cause}.{hint} "
            "Give it an action, or declare it terminal (terminal= or --terminal)."
        )

    draft.faults.add_where(stuck, describe)


def _check_rewards(draft: Draft) -> None:
    def describe(k: int) -> str:
        pair = row_of(draft.rows.starts, k) if draft.by_outcome else k
        place = draft.place(k, k + 1) if draft.by_outcome else ""
        fix = f" {draft.if_empty}" if np.isinf(draft.rewards[k]) else ""
        return (
            f"The reward of {draft.subject(pair)} is {draft.rewards[k]}{place}. "
            f"Give a finite number.{fix}"
        )

    draft.faults.add_where(~np.isfinite(draft.rewards), describe)


def restate(
    model: MDP, *, start: Start = None, minimize: bool | None = None, terminal: Terminal = None
) -> MDP:
    """The same model with another start, the other sense, or more terminal states."""
    if start is None and terminal is None and minimize in (None, model.minimize):
        return model
    faults, already = Faults(), model.dynamics.terminal()
    if start is None and not has_default_start(model):
        start = model.start
    rows, rewards = model.outcomes or (model.dynamics.rows, model.rewards)
    draft = Draft(
        model.states,
        model.actions,
        model.dynamics.pair_states(),
        model.pair_actions,
        Rows(rows.starts, rows.columns.copy(), rows.weights.copy()),
        rewards.copy(),
        by_outcome=model.outcomes is not None,
        faults=faults,
    )
    return assemble(
        draft,
        start=start,
        minimize=model.minimize if minimize is None else minimize,
        terminal=already | terminal_mask(model.states, terminal, faults),
        keep_action_order=True,
    )
