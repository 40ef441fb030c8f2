"""The Markov chain that a controller and the hidden state make together."""

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Integers
from banach.kernels.distributions import UNORDERED
from banach.linalg.rows import Rows
from banach.models.build.distributions import expectations, offsets, tidy_rows
from banach.models.dynamics import Dynamics
from banach.models.labels import Labels
from banach.models.mdp import MDP
from banach.models.pomdp.controller import Controller

MAX_TRANSITIONS = 100_000_000


def product(controller: Controller, horizon: int | None) -> tuple[MDP, Integers]:
    """A model with one action, over the pairs of a node and a state that can be reached.

    Also returns the state in each pair.
    """
    model, n_states = controller.model, len(controller.model.states)
    choices = Rows(*map(np.array, controller.choices))  # kernels take writeable arrays
    ended, first = model.mdp.dynamics.terminal(), np.flatnonzero(model.start)
    frontier = controller.first * n_states + first
    known, total = set(frontier.tolist()), 0
    layers: list[Integers] = []
    steps: list[tuple[Integers, Integers, Floats, Floats, Floats]] = []
    while len(frontier):
        layers.append(frontier)
        last = horizon is not None and len(layers) >= horizon
        live = frontier[~ended[frontier % n_states]]
        steps.append(_step(controller, choices, live, last, total))
        total += len(steps[-1][1])
        fresh = [pair for pair in np.unique(steps[-1][1]).tolist() if pair not in known]
        known.update(fresh)
        frontier = np.array(fresh, np.int64)

    pairs = np.concatenate(layers)
    lengths, targets, chances, rewards, sizes = map(np.concatenate, zip(*steps, strict=True))
    order, (nodes, states) = np.argsort(pairs), np.divmod(pairs, n_states)
    columns = order[np.searchsorted(pairs[order], targets)].astype(np.uint32)
    rows = tidy_rows(Rows(offsets(lengths), columns, chances), UNORDERED).merged
    # Twice the sizes allow for the rounding in mixing the actions' rewards.
    dynamics = Dynamics(offsets(~ended[states]), rows, rewards, 2 * sizes)
    start = np.append(model.start[first], np.zeros(len(pairs) - len(first)))
    names = zip(
        controller.nodes.take(nodes).tolist(), model.states.take(states).tolist(), strict=True
    )
    labels = Labels(names, "state"), Labels(["follow the policy"], "action")
    chain = MDP(*labels, start, model.minimize, dynamics, np.zeros(len(rewards), np.uint32))
    return chain, states


def _step(
    controller: Controller, choices: Rows, pairs: Integers, last: bool, so_far: int
) -> tuple[Integers, Integers, Floats, Floats, Floats]:
    """For each pair: how many outcomes, their pairs and chances, the reward and its size."""
    model, n_states = controller.model, len(controller.model.states)
    dynamics, (nodes, states) = model.mdp.dynamics, np.divmod(pairs, n_states)

    def spread(rows: Rows, chosen: Integers) -> tuple[Rows, Integers]:
        counts = rows.starts[chosen + 1].astype(np.int64) - rows.starts[chosen]
        if so_far + counts.sum() > MAX_TRANSITIONS:
            raise ModelError(
                f"The policy and the model together have over {MAX_TRANSITIONS:,} transitions, "
                "too many to price exactly. Estimate its value with banach.simulate."
            )
        return rows.take(chosen.astype(np.uint32)), np.repeat(np.arange(len(chosen)), counts)

    mixes, by = spread(choices, nodes)
    taken = model.pair_table[mixes.columns, states[by]].astype(np.int64)
    rewards = expectations(mixes.starts, mixes.weights, dynamics.rewards[taken])[0]
    sizes = expectations(mixes.starts, mixes.weights, model.reward_sizes[taken])[0]
    moves, of = spread(dynamics.rows, taken)
    sights, after = spread(
        model.sights, mixes.columns[of].astype(np.int64) * n_states + moves.columns
    )
    chances = (mixes.weights[of] * moves.weights)[after] * sights.weights
    sources, arrived = by[of][after], moves.columns[after]
    onward = controller.follow(nodes[sources], sights.columns, model.finished[arrived] | last)
    lengths = np.bincount(sources, minlength=len(pairs))
    return lengths, onward * n_states + arrived, np.maximum(chances, 5e-324), rewards, sizes
