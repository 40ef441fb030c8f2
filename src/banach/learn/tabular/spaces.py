"""The shape of a table for an environment that has no model."""

from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.formats.gymnasium.spaces import members
from banach.linalg.rows import Rows
from banach.models.dynamics import Dynamics
from banach.models.labels import END, Labels
from banach.models.mdp import MDP

MOST_PAIRS = 50_000_000


def blank_model(env: Any) -> MDP:
    """The environment's states and actions, where nothing is known of what they lead to."""
    from banach.sampling.gymnasium import LabelledPOMDPEnv

    states = members(env.observation_space, "observation")
    actions, end, minimize = members(env.action_space, "action"), END, False
    if isinstance(env, LabelledPOMDPEnv):
        states, actions, minimize = env.shown, list(env.model.actions), env.model.minimize
        while end in states:
            end += "_"
    count = len(states) * len(actions)
    if count > MOST_PAIRS:
        raise ModelError(
            f"The environment has {len(states):,} observations x {len(actions):,} actions, "
            f"and a table holds at most {MOST_PAIRS:,}."
        )
    first_pair = np.minimum(np.arange(len(states) + 2) * len(actions), count).astype(np.uint32)
    to_the_end = np.full(count, len(states), np.uint32)
    rows = Rows(np.arange(count + 1, dtype=np.uint32), to_the_end, np.ones(count))
    return MDP(
        Labels([*states, end], "state"),
        Labels(actions, "action"),
        np.append(np.full(len(states), 1 / len(states)), 0.0),
        minimize,
        Dynamics(first_pair, rows, np.zeros(count)),
        np.tile(np.arange(len(actions), dtype=np.uint32), len(states)),
    )
