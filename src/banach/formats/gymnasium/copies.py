"""Independent copies of a Gymnasium environment."""

import copy
import pickle
from collections.abc import Iterable
from contextlib import suppress
from pickle import PicklingError
from types import CellType, FunctionType
from typing import Any

from banach.errors import ModelError
from banach.extras import require
from banach.formats.gymnasium.wrappers import is_stock, layers
from banach.models.pickling import by_value


def copy_of(env: Any, remedy: str, shared: Iterable[object] = ()) -> Any:
    """With all that the user has changed in it. The `remedy` is for one that cannot be copied."""
    core = env.unwrapped
    kept = {id(part): part for part in shared}
    if is_stock(core) and id(table := vars(core).get("P")) not in kept:
        # The table is large, and only a wrapper of the user's could change it.
        constant = all(map(is_stock, layers(env)))
        with suppress(AttributeError, PicklingError):
            kept[id(table)] = table if constant else pickle.loads(pickle.dumps(table))
    if isinstance(core, require("gymnasium.utils", "gym").EzPickle):
        # It would be built again from its arguments, without what the user has changed since.
        with suppress(TypeError, PicklingError):
            twin = object.__new__(type(core))
            memo = kept | {id(core): twin}
            vars(twin).update(copy.deepcopy(vars(core), memo))
            return _deep_copy(env, memo)
    try:
        return _deep_copy(env, kept)
    except (TypeError, PicklingError) as error:
        raise ModelError(f"The environment cannot be copied ({error}). {remedy}") from error


def _deep_copy(env: Any, memo: dict[int, Any]) -> Any:
    twin = copy.deepcopy(env, memo)
    for layer in layers(twin):
        for name, part in vars(layer).items():
            if isinstance(part, FunctionType):
                vars(layer)[name] = _rebound(part, memo)
    return twin


def _rebound(function: FunctionType, memo: dict[int, Any]) -> FunctionType:
    """`deepcopy` shares functions, so `lambda: env.state` would go on reading the original."""

    def copied(variables: Iterable[tuple[Any, object]]) -> dict[Any, Any]:
        owned = ((key, x) for key, x in variables if id(getattr(x, "__self__", x)) in memo)
        return {key: copy.deepcopy(x, memo) for key, x in owned}

    code, scope, cells = function.__code__, function.__globals__, function.__closure__ or ()
    names = copied((name, scope[name]) for name in code.co_names if name in scope)
    free = copied((k, cell.cell_contents) for k, cell in enumerate(cells) if cell != CellType())
    if not names and not free:
        return function
    cells = tuple(CellType(free[k]) if k in free else cell for k, cell in enumerate(cells))
    rebound = FunctionType(code, scope | names, None, function.__defaults__, cells)
    rebound.__kwdefaults__ = function.__kwdefaults__
    return rebound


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
