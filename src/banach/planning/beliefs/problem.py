"""A POMDP and an objective, laid out for the kernels. Block 0 holds the start."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Floats, Integers, Mask
from banach.kernels.beliefs import layout
from banach.kernels.beliefs.layout import LARGEST, SLACK, Blocks, Records, records
from banach.kernels.beliefs.lower import WIDTH
from banach.kernels.bounds.rounding import UNIT
from banach.models.build.distributions import offsets
from banach.models.objectives import Objective
from banach.models.pomdp.model import POMDP
from banach.planning.arguments import final_values
from banach.planning.beliefs.partition import cover
from banach.planning.beliefs.work import with_room

MAX_STAGED = 20_000_000
"""The most numbers that a finite horizon may take before the search begins."""


class BlockPOMDP(NamedTuple):
    blocks: Blocks
    sets: list[Integers]
    """The states of each kind of block. Under a horizon, every stage has one of each kind."""
    kinds: Integers
    steps_left: Integers | None
    observations: Integers
    """Of each edge."""
    finished: Mask
    """States that are worth 0 whatever is done. Beliefs leave them out."""
    least: Floats
    """For each block: a number below the value of any plan in any state, and at most 0."""
    most: Floats
    moves: Any
    """With the row `action * n_states + state`."""
    rewards: Floats
    """Actions x states."""
    room: int
    """The most entries in all the children under one action."""

    @property
    def stop_probability(self) -> float:
        """At most 1 less the factor by which a backup contracts."""
        return _stop_probability(self.blocks)

    def scratch(self) -> layout.Scratch:
        blocks = self.blocks
        edges = max(blocks.choices["n_edges"].max(), 1)
        width = 1 + max(blocks.choices["n_arrivals"].max(), blocks.table["n_states"].max())
        places, weights = np.zeros(self.room, np.uint32), np.zeros(self.room)
        return layout.Scratch(
            children=layout.Beliefs(records(layout.BELIEF, edges), places, weights),
            bounds=np.zeros(edges),
            dense=np.zeros(width),
            reached=np.zeros(width, np.uint32),
            totals=np.zeros(blocks.n_actions),
            scores=np.zeros(WIDTH),
        )


def lay_out(model: POMDP, objective: Objective, whole: bool = False) -> BlockPOMDP:
    """With `whole`, block 1 and its like hold every state."""
    n_states, n_actions, discount = len(model.states), len(model.actions), objective.discount
    final = final_values(model.mdp, objective)
    rewards, sizes = _rewards(model)
    moves = model.mdp.dynamics.rows.take(model.pair_table.ravel()).to_scipy(n_states)
    last = rewards + discount * (moves @ final), sizes + moves @ np.abs(final)
    longest = int(np.diff(moves.indptr).max())
    finished = model.finished & (final == 0)
    moves = csr_array(moves.multiply(~finished))
    moves.eliminate_zeros()

    start = np.flatnonzero(model.start)
    if whole:
        sets, home = [np.arange(n_states)], lambda action, *_: np.zeros_like(action)
    else:
        sets, home = cover(moves, model.sights, len(model.observations), start)
    sets = [start, *sets]
    lengths = np.array([len(states) for states in sets])
    rows = np.concatenate([np.add.outer(np.arange(n_actions) * n_states, x).ravel() for x in sets])
    choices, edges, links, observations, room = _steps(model, moves[rows], sets, home)
    table = records(layout.BLOCK, len(sets), n_states=lengths)
    table["choice"] = np.arange(len(sets)) * n_actions
    table["n_edges"] = np.add.reduceat(choices["n_edges"], table["choice"])
    paid = np.array([rewards[rows], sizes[rows]])
    kinds, steps_left = np.arange(len(sets)), None

    if (horizon := objective.horizon) is not None:
        later = len(sets) - 1
        _check_horizon(horizon, int((lengths[1:] + 64).sum()) * (n_actions + 64))
        kinds = np.append(0, np.tile(kinds[1:], horizon - 1 if later else 0))
        stages = np.append(0, 1 + np.arange(len(kinds) - 1) // max(later, 1))
        table, steps_left = table[kinds], horizon - stages
        table["shift"] = stages * later
        # The last decision has rows of its own, which pay the final values and lead nowhere.
        table["choice"][steps_left == 1] += len(choices)
        table["n_edges"][steps_left == 1] = 0
        choices = with_room(choices, 2 * len(choices))
        choices["row"][len(choices) // 2 :] = choices["row"][: len(choices) // 2] + len(rows)
        links = (np.pad(links[0], (0, len(rows)), "edge"), *links[1:])
        paid = np.hstack([paid, [last[0][rows], last[1][rows]]])
    table["corner"] = np.cumsum(table["n_states"]) - table["n_states"]

    terms = lengths.max() + longest + choices["n_edges"].max()
    margin = float(UNIT * (2 * terms + 64))
    doubt = margin * paid[1] + SLACK * bool(paid[1].any())
    bounded = np.array([paid[0] - doubt, paid[0] + doubt])
    blocks = Blocks._make((table, choices, edges, *links, bounded, n_actions, discount, margin))
    everywhere = np.array([rewards, last[0]])
    doubts = margin * np.array([sizes, last[1]]) + SLACK * bool(paid[1].any())
    extremes = min((everywhere - doubts).min(), 0), max((everywhere + doubts).max(), 0)
    least, most = (x * _span(blocks, steps_left) for x in extremes)
    if not max(-least.min(), most.max()) < LARGEST:
        raise ModelError(
            f"The values of this POMDP may pass {LARGEST:.0e}. Use larger units for the rewards, "
            "or a discount further from 1."
        )
    rewards = rewards.reshape(n_actions, -1)
    return BlockPOMDP(
        blocks, sets, kinds, steps_left, observations, finished, least, most, moves, rewards, room
    )


def _stop_probability(blocks: Blocks) -> float:
    return 1 - blocks.discount - 8 * blocks.margin


def _span(blocks: Blocks, steps_left: Integers | None) -> Floats:
    """For each block: more than the discounted number of steps to come, by enough for rounding."""
    stopping = _stop_probability(blocks)
    span = np.full(len(blocks.table), 1 / stopping if stopping > 0 else np.inf)
    if steps_left is not None:
        span = np.minimum(span, steps_left * (1 + 16 * blocks.margin * steps_left))
    return span


def _check_horizon(horizon: int, per_stage: int) -> None:
    if horizon > (longest := max(MAX_STAGED // max(per_stage, 1), 10)):
        raise ModelError(
            f"For this POMDP the horizon can be at most {longest:,}, not {horizon:,}: each stage "
            "has its own alpha vectors. Shorten it, or use a discount and no horizon."
        )


def _rewards(model: POMDP) -> tuple[Floats, Floats]:
    """The expected reward and absolute reward for each action and state."""
    pairs, both = model.pair_table.ravel(), (model.mdp.dynamics.rewards, model.reward_sizes)
    rewards, sizes = (np.where(pairs == NONE, 0.0, x.take(pairs, mode="clip")) for x in both)
    return rewards, sizes


def _steps(
    model: POMDP, moves: Any, sets: list[Integers], home: Any
) -> tuple[Records, Records, tuple[Any, ...], Integers, int]:
    """The choices, the edges, the moves and sights, each edge's observation, and the room."""
    n_states, n_actions, n_seen = len(model.states), len(model.actions), len(model.observations)
    lengths = np.array([len(states) for states in sets])
    n_choices = len(sets) * n_actions
    owners = np.repeat(
        np.repeat(np.arange(n_choices), lengths.repeat(n_actions)), np.diff(moves.indptr)
    )
    keys, arrivals = np.unique(owners * n_states + moves.indices, return_inverse=True)
    choosers, states = np.divmod(keys, n_states)
    first_arrival = np.searchsorted(choosers, np.arange(n_choices + 1))

    sights = model.sights.take((choosers % n_actions * n_states + states).astype(np.uint32))
    choosers, states = (np.repeat(x, np.diff(sights.starts)) for x in (choosers, states))
    keys, samples, branches, counts = np.unique(
        choosers * n_seen + sights.columns, True, return_inverse=True, return_counts=True
    )
    parents, observations = np.divmod(keys, n_seen)
    first_edge = np.searchsorted(parents, np.arange(n_choices + 1))
    targets = 1 + home(parents % n_actions, states[samples], observations)
    listed = np.concatenate([k * n_states + members for k, members in enumerate(sets)])
    places = np.searchsorted(listed, targets[branches] * n_states + states)
    places -= offsets(lengths)[targets[branches]]
    ends = np.append(0, np.cumsum(counts))

    choices = records(layout.CHOICE, n_choices, row=offsets(lengths.repeat(n_actions))[:-1])
    choices["edge"], choices["n_edges"] = first_edge[:-1], np.diff(first_edge)
    choices["arrival"], choices["n_arrivals"] = first_arrival[:-1], np.diff(first_arrival)
    choices["slot"] = first_edge[:-1] - first_edge[:-1:n_actions].repeat(n_actions)
    rooms = ends[:-1] - ends[first_edge[parents]]
    edges = records(layout.EDGE, len(targets), target=targets, room=rooms)
    links = (
        moves.indptr.astype(np.uint32),
        (arrivals - first_arrival[owners]).astype(np.uint32),
        np.array(moves.data, float),
        sights.starts,
        (branches - first_edge[choosers]).astype(np.uint32),
        places.astype(np.uint32),
        sights.weights,
    )
    return choices, edges, links, observations, int(np.diff(ends[first_edge]).max())
