"""Gymnasium's discrete spaces as labels: whole numbers, and tuples of labels."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.extras import require
from banach.formats.gymnasium.wrappers import is_vector
from banach.models.labels import Label

MOST_MEMBERS = 5_000_000


def spaces_of(env: Any) -> tuple[Any, Any]:
    """Those of one observation and of one action."""
    names = "observation_space", "action_space"
    seen, taken = (getattr(env, f"single_{x}" if is_vector(env) else x, None) for x in names)
    return seen, taken


def subspaces(space: Any) -> dict[Any, Any]:
    """A `Tuple`'s by position, or a `Dict`'s by name, in the order of a label's parts."""
    spaces = require("gymnasium", "gym").spaces
    if isinstance(space, spaces.Dict):
        return {name: space[name] for name in sorted(space)}
    return dict(enumerate(space)) if isinstance(space, spaces.Tuple) else {}


def ranges(space: Any) -> list[range]:
    """The values of each entry, for a space of whole numbers or arrays of them. Else nothing."""
    spaces = require("gymnasium", "gym").spaces
    if isinstance(space, spaces.Discrete):
        return [range(int(space.start), int(space.start) + int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(map(range, space.start.flat, (space.start + space.nvec).flat))
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape)
    if isinstance(space, spaces.Box) and space.dtype.kind in "iub":
        bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        return [range(low, min(high, low + MOST_MEMBERS) + 1) for low, high in bounds]
    return []


def members(space: Any, role: str) -> Sequence[Label]:
    """Every label, with the last entry changing fastest."""
    parts = [members(part, role) for part in subspaces(space).values()] or ranges(space)
    if not parts:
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


def as_member(space: Any, label: Label) -> Any:
    """An action in the form that its space holds."""
    if not (parts := subspaces(space)):
        return np.array(label, space.dtype).reshape(space.shape) if space.shape else label
    found = tuple(map(as_member, parts.values(), label))
    return found if isinstance(space, Sequence) else dict(zip(parts, found, strict=True))
