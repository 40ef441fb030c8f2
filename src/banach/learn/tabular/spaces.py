"""Gymnasium's discrete spaces as labels: whole numbers, and tuples of labels."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.extras import require
from banach.formats.gymnasium import END
from banach.linalg.rows import Rows
from banach.models.dynamics import Dynamics
from banach.models.labels import Label, Labels
from banach.models.mdp import MDP

MOST_MEMBERS, MOST_PAIRS = 5_000_000, 50_000_000


def as_member(space: Any, label: Label) -> Any:
    """An action in the form that its space holds."""
    spaces = require("gymnasium", "gym").spaces
    if isinstance(space, spaces.Tuple):
        return tuple(map(as_member, space.spaces, label))
    if isinstance(space, spaces.Dict):
        return {k: as_member(space[k], part) for k, part in zip(sorted(space), label, strict=True)}
    return np.array(label, space.dtype).reshape(space.shape) if space.shape else label


def _members(space: Any, role: str) -> Sequence[Label]:
    spaces = require("gymnasium", "gym").spaces
    parts: Sequence[Sequence[Label]]
    if isinstance(space, spaces.Discrete):
        parts = [range(int(space.start), int(space.start) + int(space.n))]
    elif isinstance(space, spaces.Tuple):
        parts = [_members(part, role) for part in space.spaces]
    elif isinstance(space, spaces.Dict):
        parts = [_members(space[name], role) for name in sorted(space)]
    elif isinstance(space, spaces.MultiDiscrete):
        parts = list(map(range, space.start.flat, (space.start + space.nvec).flat))
    elif isinstance(space, spaces.MultiBinary):
        parts = [range(2)] * math.prod(space.shape)
    elif isinstance(space, spaces.Box) and space.dtype.kind in "iu":
        bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        parts = [range(low, min(high, low + MOST_MEMBERS) + 1) for low, high in bounds]
    else:
        raise ModelError(
            f"A table needs discrete {role}s, and this environment's are a {type(space).__name__}. "
            f"Make them discrete with a wrapper, such as Gymnasium's Discretize{role.capitalize()}."
            " Or use a learner with parameters, such as actor_critic."
        )
    if sum(math.log(len(part)) for part in parts) > math.log(MOST_MEMBERS):
        raise ModelError(
            f"The environment has over {MOST_MEMBERS:,} {role}s: too many for a table."
        )
    return parts[0] if space.shape == () else list(product(*parts))


def blank_model(env: Any) -> MDP:
    """The environment's states and actions, where nothing is known of what they lead to."""
    from banach.sampling.gymnasium import LabelledPOMDPEnv

    states = _members(env.observation_space, "observation")
    actions, end, minimize = _members(env.action_space, "action"), END, False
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
