"""A model with another start, sense, discount or set of terminal states."""

from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Mask
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import Start, Terminal, start_distribution, terminal_mask
from banach.models.build.distributions import entries_of, offsets
from banach.models.build.faults import Faults
from banach.models.computed.model import ComputedMDP
from banach.models.logged import check_new_sense
from banach.models.mdp import MDP
from banach.models.objectives import stated_discount
from banach.models.pomdp.emissions import joint
from banach.models.pomdp.model import POMDP
from banach.models.split import Outline

Model = TypeVar("Model", bound=MDP | POMDP)


def restate(
    model: Model, *, start: Start = None, minimize: bool | None = None, terminal: Terminal = None
) -> Model:
    """The same model with another start, the other sense, or more terminal states."""
    if start is None and terminal is None and minimize in (None, model.minimize):
        return model
    if isinstance(model, POMDP):
        return cast(Model, _pomdp(model, start, minimize, terminal))
    if isinstance(model, ComputedMDP):
        return cast(Model, model.restated(start, minimize, terminal))
    return cast(Model, _stored(model.store(), start, minimize, terminal))


def restate_outline(
    old: Outline, start: Start, minimize: bool | None, terminal: Terminal
) -> Outline:
    """What `restate` changes, without the rows. A default start follows the terminal states."""
    choices, faults = np.diff(old.first_pair), Faults()
    ended = (choices == 0) | terminal_mask(old.states, terminal, faults)
    if ended.all():
        faults.add("There is nothing to decide: no state has an action.")
    new = old._replace(
        minimize=old.minimize if minimize is None else minimize,
        first_pair=offsets(choices * ~ended),
        pair_actions=old.pair_actions[np.repeat(~ended, choices)],
    )
    default = start_distribution(old.states, None, choices == 0, faults)
    if start is not None or np.array_equal(old.start, default):
        new = new._replace(start=start_distribution(old.states, start, ended, faults))
    faults.refuse()
    return new


def reassemble(draft: Draft, outline: Outline, ended: Mask) -> MDP:
    """A model from rows that were stored before, which like its start stay as they were."""
    draft.stored = True
    model = assemble(draft, minimize=outline.minimize, terminal=ended, keep_action_order=True)
    return replace(model, start=outline.start, discount=outline.discount)


def _stored(model: MDP, start: Start, minimize: bool | None, terminal: Terminal) -> MDP:
    new = restate_outline(Outline.of(model), start, minimize, terminal)
    if new.minimize != model.minimize:
        check_new_sense(model.data)
    rows, rewards = model.outcomes or (model.dynamics.rows, model.rewards)
    copies = Rows(rows.starts, rows.columns.copy(), rows.weights.copy()), rewards.copy()
    pairs, by_outcome = (model.pair_states(), model.pair_actions), model.outcomes is not None
    draft = Draft(model.states, model.actions, *pairs, *copies, by_outcome, data=model.data)
    changed = reassemble(draft, new, np.diff(new.first_pair) == 0)
    return replace(changed, unused_columns=model.unused_columns)


def _pomdp(model: POMDP, start: Start, minimize: bool | None, terminal: Terminal) -> POMDP:
    before, payoffs = model.mdp, model.payoffs
    after = restate(before, start=start, minimize=minimize, terminal=terminal)
    if payoffs is not None and terminal is not None:
        counts = np.bincount(joint(before, model.sights).pairs)
        kept = np.flatnonzero(~after.dynamics.terminal()[before.dynamics.pair_states()])
        payoffs = payoffs[entries_of(offsets(counts), kept.astype(np.uint32))]
    return POMDP.of_rows(after, model.observations, model.sights, payoffs)


def with_discount(model: object, discount: float) -> MDP | POMDP:
    if isinstance(model, POMDP):
        mdp = replace(model.mdp, discount=stated_discount(discount))
        return POMDP.of_rows(mdp, model.observations, model.sights, model.payoffs)
    if not isinstance(model, MDP):
        raise ModelError(f"Only a model carries a discount, and not a {type(model).__name__}.")
    return replace(model.store(), discount=stated_discount(discount))
