"""States that an episode can never visit."""

from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Indices, Mask
from banach.linalg.graph import Graph
from banach.linalg.rows import Rows
from banach.models.build.assemble import InvalidDraft
from banach.models.build.boundary import Start, has_default_start, start_distribution
from banach.models.build.distributions import grouped
from banach.models.build.faults import Faults
from banach.models.chain import MarkovChain
from banach.models.labels import Label, Labels
from banach.models.mdp import MDP


class Reach(NamedTuple):
    unreached: list[Label]
    from_start: bool
    """False where the start is everywhere: then these are the states that no other leads to."""


def model_reach(model: MDP | MarkovChain) -> Reach:
    if isinstance(model, MarkovChain):
        count = len(model.states)
        owners, ended = np.arange(count, dtype=np.uint32), np.zeros(count, np.bool_)
        seeds = None if model.start.all() else model.start > 0
        return _reach(model.states, owners, model.rows, ended, seeds)
    start = None if has_default_start(model) else model.start > 0
    dynamics = model.dynamics
    return _reach(model.states, dynamics.pair_states(), dynamics.rows, dynamics.terminal(), start)


def draft_reach(invalid: InvalidDraft, start: Start = None) -> Reach:
    """The same for a model that was refused, from its own start or from this one."""
    draft, ended, seeds = invalid.draft, invalid.ended, None
    if (start := invalid.start if start is None else start) is not None:
        seeds = start_distribution(draft.states, start, ended, Faults()) > 0
    usable = seeds if seeds is not None and seeds.any() else None
    return _reach(draft.states, draft.pair_states, draft.rows, ended, usable)


def _reach(states: Labels, owners: Indices, rows: Rows, ended: Mask, start: Mask | None) -> Reach:
    sources = np.repeat(owners, np.diff(rows.starts))
    real = (rows.weights != 0) & (rows.columns < len(states)) & (sources != rows.columns)
    real &= ~ended[sources]
    sources, targets = sources[real], rows.columns[real]
    if start is None:
        reached = (np.bincount(targets, minlength=len(states)) > 0) | (len(states) == 1)
    else:
        starts, order = grouped(sources, len(states))
        reached = Graph(starts, targets if order is None else targets[order]).reached(start)
    return Reach(states.take(np.flatnonzero(~reached)).tolist(), start is not None)
