"""Independent copies of a Gymnasium environment."""

import copy
from contextlib import suppress
from pickle import PicklingError
from typing import Any

from banach.errors import ModelError
from banach.extras import require
from banach.models.pickling import by_value


def copy_of(env: Any, remedy: str) -> Any:
    """With all that the user has changed in it. The `remedy` is for one that cannot be copied."""
    core = env.unwrapped
    table = getattr(core, "P", None)  # large, and never changed
    if isinstance(core, require("gymnasium.utils", "gym").EzPickle):
        # It would be built again from its arguments, without what the user has changed since.
        with suppress(TypeError, PicklingError):
            twin = object.__new__(type(core))
            known = {id(table): table, id(core): twin}
            vars(twin).update(copy.deepcopy(vars(core), known))
            return copy.deepcopy(env, known)
    try:
        return copy.deepcopy(env, {id(table): table})
    except (TypeError, PicklingError) as error:
        raise ModelError(f"The environment cannot be copied ({error}). {remedy}") from error


def can_travel(env: Any) -> bool:
    """Whether a pickle would hold all of it. One that is built again would lose later changes."""
    rebuilt = require("gymnasium.utils", "gym").EzPickle

    def refuse(part: object) -> bool:
        if isinstance(part, rebuilt):
            raise PicklingError
        return False

    try:
        by_value(env, without=refuse)
    except Exception:  # locks, pipes and engines each fail in a way of their own
        return False
    return True
