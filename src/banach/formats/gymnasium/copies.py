"""Independent copies of a Gymnasium environment."""

import copy
import pickle
import random
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pickle import PicklingError
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.extras import require
from banach.formats.gymnasium.wrappers import is_stock, layers
from banach.models.pickling import by_value

_UNCHECKED = "To take its table unchecked, pass env.unwrapped.P in its place, with start=."
_CONSTANT = "P", "initial_state_distrib", "observation_space", "action_space", "spec"
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random


def copy_of(env: Any, remedy: str, stand_ins: Mapping[int, object] = {}) -> Any:
    """With all that the user has changed in it. The `remedy` is for one that cannot be copied.

    `stand_ins` gives what the copy holds in place of some parts, by their `id`.
    """
    core, kept = env.unwrapped, dict(stand_ins)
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


@contextmanager
def trial_copy(env: Any) -> Iterator[Any]:
    """A copy to check a table by. It lacks any window, file or device, which play seldom needs."""
    lacking: dict[str, object] = {}
    try:
        twin = copy_of(env, _UNCHECKED)
    except ModelError:
        lacking = {name: x for name, x in vars(env.unwrapped).items() if not _can_be_copied(x)}
        twin = copy_of(env, _UNCHECKED, {id(x): _stand_in(x) for x in lacking.values()})
    twin.unwrapped.render_mode = None
    try:
        yield twin
    except (AttributeError, TypeError) as error:
        if lacking:
            names = ", ".join(lacking)
            raise ModelError(f"The environment's {names} cannot be copied. {_UNCHECKED}") from error
        raise


def branch_of(env: Any) -> Any:
    """A copy that goes on from here. It shares the generators, so that no two copies draw alike."""
    kinds, parts = (*_GENERATORS, ModuleType, type(threading.RLock())), vars(env.unwrapped).items()
    shared = {id(x): x for name, x in parts if name in _CONSTANT or isinstance(x, kinds)}
    return copy_of(env, _UNCHECKED, shared)


def _can_be_copied(part: object) -> bool:
    try:
        copy.deepcopy(part)
    except (TypeError, PicklingError):
        return False
    return True


def _stand_in(part: object) -> object:
    if isinstance(part, ModuleType):
        return part
    return threading.RLock() if hasattr(part, "acquire") else None


def _deep_copy(env: Any, memo: dict[int, Any]) -> Any:
    twin = copy.deepcopy(env, memo)
    for original, part in list(memo.items()):
        if original in (id(part), id(memo)):  # shared, or `deepcopy`'s own list of the originals
            continue
        holder = part if isinstance(part, dict | list) else getattr(part, "__dict__", {})
        for key, held in enumerate(holder) if isinstance(holder, list) else holder.items():
            if isinstance(held, FunctionType):
                holder[key] = _rebound(held, memo)
    return twin


def _rebound(function: FunctionType, memo: dict[int, Any]) -> FunctionType:
    """`deepcopy` shares functions, so `lambda: env.state` would go on reading the original."""

    def copied(variables: Iterable[tuple[Any, object]]) -> dict[Any, Any]:
        owned = ((key, x) for key, x in variables if id(getattr(x, "__self__", x)) in memo)
        return {key: copy.deepcopy(x, memo) for key, x in owned}

    code, scope, cells = function.__code__, function.__globals__, function.__closure__ or ()
    names = copied((name, scope[name]) for name in code.co_names if name in scope)
    free = copied((k, cell.cell_contents) for k, cell in enumerate(cells) if cell != CellType())
    defaults = dict(enumerate(function.__defaults__ or ()))
    if not (names or free or copied(defaults.items())):
        return function
    cells = tuple(CellType(free[k]) if k in free else cell for k, cell in enumerate(cells))
    defaults |= copied(defaults.items())
    rebound = FunctionType(code, scope | names, None, tuple(defaults.values()), cells)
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
