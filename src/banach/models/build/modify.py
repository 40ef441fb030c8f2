"""A model with another start, sense, discount or set of terminal states."""

from dataclasses import replace
from typing import overload

import numpy as np

from banach.errors import ModelError
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import Start, Terminal, has_default_start, terminal_mask
from banach.models.build.distributions import entries_of, offsets
from banach.models.build.faults import Faults
from banach.models.computed.model import ComputedMDP
from banach.models.logged import LoggedMDP
from banach.models.mdp import MDP
from banach.models.objectives import stated_discount
from banach.models.pomdp.emissions import joint
from banach.models.pomdp.model import POMDP, with_rows


@overload
def restate(
    model: MDP, *, start: Start = None, minimize: bool | None = None, terminal: Terminal = None
) -> MDP: ...
@overload
def restate(
    model: POMDP, *, start: Start = None, minimize: bool | None = None, terminal: Terminal = None
) -> POMDP: ...
def restate(
    model: MDP | POMDP,
    *,
    start: Start = None,
    minimize: bool | None = None,
    terminal: Terminal = None,
) -> MDP | POMDP:
    """The same model with another start, the other sense, or more terminal states."""
    if start is None and terminal is None and minimize in (None, model.minimize):
        return model
    if isinstance(model, POMDP):
        return _hidden(model, start, minimize, terminal)
    if isinstance(model, ComputedMDP):
        return model.restated(start, minimize, terminal)
    return _stored(model, start, minimize, terminal)


def _stored(model: MDP, start: Start, minimize: bool | None, terminal: Terminal) -> MDP:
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
        stored=True,
        faults=faults,
    )
    ended = already | terminal_mask(model.states, terminal, faults)
    changed = assemble(
        draft,
        start=start,
        minimize=model.minimize if minimize is None else minimize,
        terminal=ended,
        keep_action_order=True,
    )
    changed = replace(changed, discount=model.discount, unused_columns=model.unused_columns)
    if not isinstance(model, LoggedMDP):
        return changed
    if changed.minimize != model.minimize and model.never_left:
        raise ModelError(
            "The log's states that were never left are valued at the worst, and changing the "
            "sense would make them the best. Fit the log again, with minimize."
        )
    return LoggedMDP.of(changed, model.counts[~ended[draft.pair_states]])


def _hidden(model: POMDP, start: Start, minimize: bool | None, terminal: Terminal) -> POMDP:
    before, payoffs = model.mdp, model.payoffs
    after = restate(before, start=start, minimize=minimize, terminal=terminal)
    if payoffs is not None and terminal is not None:
        counts = np.bincount(joint(before, model.emissions).pairs)
        kept = np.flatnonzero(~after.dynamics.terminal()[before.dynamics.pair_states()])
        payoffs = payoffs[entries_of(offsets(counts), kept.astype(np.uint32))]
    return POMDP.of_rows(after, model.observations, model.emissions, payoffs)


def with_discount(model: object, discount: float) -> MDP | POMDP:
    if isinstance(model, POMDP):
        mdp = replace(model.mdp, discount=stated_discount(discount))
        return POMDP.of_rows(mdp, model.observations, model.emissions, model.payoffs)
    if not isinstance(model, MDP):
        raise ModelError(f"Only a model carries a discount, and not a {type(model).__name__}.")
    return replace(with_rows(model), discount=stated_discount(discount))
