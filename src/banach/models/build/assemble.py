"""The one path from any constructor's raw arrays to a validated `MDP`."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices, Mask
from banach.linalg.rows import Rows, owners_of
from banach.models.build.boundary import Start, Terminal, start_distribution, terminal_mask
from banach.models.build.distributions import (
    Tidied,
    Wording,
    check_rows,
    entries_of,
    expectations,
    gathered,
    grouped,
    offsets,
    row_of,
    tidy_rows,
)
from banach.models.build.faults import Faults, InvalidModel
from banach.models.data import NO_NAMED_DATA, NamedData
from banach.models.dynamics import Dynamics
from banach.models.labels import Labels, suggestion
from banach.models.logged import COUNTS, LoggedMDP
from banach.models.mdp import MDP, Outcomes
from banach.models.numbers import as_flag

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
    stored: bool = False
    """Whether the rows come from a model, and must stay the same to the last bit."""
    faults: Faults = field(default_factory=Faults)
    """What the constructor has already found."""
    data: NamedData = NO_NAMED_DATA
    """In the order of the pairs and of the entries of `rows`. It is copied, and never edited."""

    def subject(self, pair: int) -> str:
        action, state = self.actions[self.pair_actions[pair]], self.states[self.pair_states[pair]]
        return f"action {action!r} in state {state!r}"


class InvalidDraft(InvalidModel):
    """Keeps what was given, so that more can be said about it."""

    def __init__(self, draft: Draft, ended: Mask, start: Start) -> None:
        super().__init__(draft.faults)
        self.draft, self.ended, self.start = draft, ended, start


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
    minimize, faults = as_flag(minimize, "minimize"), draft.faults
    ended = terminal_mask(draft.states, terminal, faults)
    unused = draft.unavailable
    if ended.any():
        unused = ended[draft.pair_states] if unused is None else unused | ended[draft.pair_states]

    chosen = _arrange_pairs(draft, unused, keep_action_order)
    owners = draft.pair_states if chosen is None else draft.pair_states[chosen]
    counts = np.bincount(owners, minlength=len(draft.states))
    _check_dead_ends(draft, counts, ended)
    wording = Wording(draft.subject, draft.if_empty, draft.place, _respellings(draft))
    flags = check_rows(draft.rows, draft.states, wording, faults, unused, draft.stored)
    _check_rewards(draft)
    chances = start_distribution(draft.states, start, ended, faults)
    if faults:
        raise InvalidDraft(draft, ended, start)

    pairs = slice(None) if chosen is None else chosen
    tidied, data = _tidy(draft, chosen, flags)
    outcomes, sizes = None, None
    if tidied.payoffs is None:
        rewards = draft.rewards[pairs]
    else:
        starts, _, weights = tidied.outcomes
        rewards, sizes, vary = expectations(starts, weights, tidied.payoffs)
        if not np.isfinite(sizes).all():
            raise ModelError("An expected reward overflows float64. Use larger units.")
        outcomes = Outcomes(tidied.outcomes, tidied.payoffs) if vary or data.by_outcome else None
        sizes = sizes if vary and (sizes != np.abs(rewards)).any() else None
    if minimize:
        np.subtract(0.0, rewards, out=rewards)  # unlike negation, makes no -0.0
    dynamics = Dynamics(offsets(counts), tidied.merged, rewards, sizes)
    parts = draft.states, draft.actions, chances, minimize, dynamics, draft.pair_actions[pairs]
    return (LoggedMDP if COUNTS in data.by_pair else MDP)(*parts, outcomes, data=data)


def _tidy(draft: Draft, chosen: Indices | None, flags: int) -> tuple[Tidied, NamedData]:
    """The chosen pairs' rows, and all that goes with their entries, in the order to be stored."""
    rows, data, payoffs = draft.rows, draft.data, draft.rewards if draft.by_outcome else None
    if data.by_outcome:  # each entry takes its position along, in place of its reward
        payoffs = np.arange(len(rows.columns), dtype=np.float64)
    if chosen is not None:
        payoffs = None if payoffs is None else gathered(payoffs, entries_of(rows.starts, chosen))
        rows = rows.take(chosen)
    tidied, entries = tidy_rows(rows, flags, payoffs), None
    if data.by_outcome and tidied.payoffs is not None:
        entries = tidied.payoffs.astype(np.intp)
        paying = entries if draft.by_outcome else owners_of(draft.rows.starts)[entries]
        tidied = tidied._replace(payoffs=draft.rewards[paying])
    if data.by_pair and chosen is None:
        chosen = np.arange(rows.height, dtype=np.uint32)
    return tidied, data.take(chosen, entries)


def _arrange_pairs(draft: Draft, unused: Mask | None, keep_action_order: bool) -> Indices | None:
    """The pairs to store, grouped by state; None for all as they stand. Reports repeats."""
    states, actions = draft.pair_states, draft.pair_actions
    order = grouped(states, len(draft.states))[1] if (states[1:] < states[:-1]).any() else None
    owners, taken = (x if order is None else gathered(x, order) for x in (states, actions))
    if not ((owners[1:] > owners[:-1]) | (taken[1:] > taken[:-1])).all():
        keys = pair_keys(states, actions)
        ranked = np.argsort(keys)
        draft.faults.add_where(
            np.diff(keys[ranked]) == 0,
            lambda k: (
                f"The pair of {draft.subject(ranked[k])} is given twice. "
                "Give it once, with all its outcomes."
            ),
        )
        order = order if keep_action_order else ranked.astype(np.uint32)
    if unused is not None and unused.any():
        order = (
            np.flatnonzero(~unused).astype(np.uint32) if order is None else order[~unused[order]]
        )
    return order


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
                declared = np.flatnonzero(listed | ended).tolist()
                hint = suggestion(state, (draft.states[k] for k in declared))
        return (
            f"State {state!r} has no action{cause}.{hint} "
            "Give it an action, or declare it terminal (terminal= or --terminal)."
        )

    draft.faults.add_where(stuck, describe)


def _respellings(draft: Draft) -> Callable[[int], str]:
    """Explains a short row whose other outcomes may be listed under another spelling."""

    def bare(action: str) -> str:
        return unicodedata.normalize("NFKC", action).casefold().strip(" .")

    @cache
    def spellings() -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for action in draft.actions:
            if isinstance(action, str):
                found.setdefault(bare(action), []).append(action)
        return found

    def explain(pair: int) -> str:
        action = draft.actions[draft.pair_actions[pair]]
        if not isinstance(action, str) or len(alike := spellings()[bare(action)]) < 2:
            return ""
        return f"If {alike[0]!r} and {alike[1]!r} are one action, spell them alike."

    return explain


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
