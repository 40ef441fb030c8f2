"""A user's Python functions: frozen as they are now, recognised again, and compiled."""

import hashlib
import marshal
import re
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.runtime.user_code import (
    declared_signatures,
    python_function,
    with_declared_types,
)

_LIBRARIES = ("numpy", "numba", "math", "cmath", "operator", "builtins", "scipy")


def _own(value: Any) -> FunctionType | None:
    """The Python function behind a value, unless it is a library's."""
    function = python_function(value)
    if not isinstance(function, FunctionType):
        return None
    return None if (function.__module__ or "").partition(".")[0] in _LIBRARIES else function


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def _captured(function: FunctionType) -> tuple[dict[str, Any], list[Any]]:
    """The global and the enclosed values that a function may read."""
    scope = function.__globals__
    read = {name: scope[name] for name in names_in(function.__code__) if name in scope}
    try:
        return read, [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:
        raise ModelError(f"`{function.__name__}` reads a variable that is not yet set.") from None


def rebuilt(function: Any, finish: Callable[[Any], Any] = lambda copy: copy) -> Any:
    """A copy with its own copies of all that it reads, so that no later change can reach it.

    `finish` is applied to it, and to each function that it calls. The copy of a function whose
    types were declared to Numba keeps the original, as its attribute `declared`.
    """
    done: dict[int, Any] = {}

    def copied(value: Any, names: frozenset[str]) -> Any:
        if isinstance(value, np.ndarray | np.void):
            return value.copy()
        if isinstance(value, type) and hasattr(value, "class_type"):  # no change to it would show
            raise ModelError(f"`{value.__name__}` is a jitclass. Use tuples and plain functions.")
        if type(value) is list:  # compiled code can read a tuple from outside, but not a list
            mixed = {type(part) for part in value} == {int, float}
            value = tuple(map(float, value) if mixed else value)
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)([copied(part, names) for part in value])
        if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in _LIBRARIES:
            stand_in = ModuleType(value.__name__)
            for name in names & vars(value).keys():
                setattr(stand_in, name, copied(vars(value)[name], names - {name}))
            return stand_in
        if (own := _own(value)) is None:
            return value
        if id(value) not in done:
            done[id(value)] = None
            read, cells = _captured(own)
            names = frozenset(names_in(own.__code__))
            scope = {name: copied(part, names) for name, part in read.items()}
            # Loading cached code imports its module, and a script's cannot be imported.
            scope |= {"__name__": __name__, "__builtins__": __builtins__}
            closure = tuple(CellType(copied(part, names)) for part in cells)
            defaults = copied(own.__defaults__, names)
            copy = FunctionType(own.__code__, scope, None, defaults, closure)
            if declared := with_declared_types(value) or getattr(own, "declared", None):
                vars(copy)["declared"] = declared
            done[id(value)] = finish(copy)
        if done[id(value)] is None:
            raise ModelError(f"`{own.__name__}` calls itself. Write it with a loop.")
        return done[id(value)]

    return copied(function, frozenset())


def _parts(value: Any, finely: bool, names: frozenset[str] = frozenset()) -> Iterator[Any]:
    """All that a value is made of, down to plain data. It must have been `rebuilt`."""
    if finely:
        yield from _details(value)
    if isinstance(value, tuple | list):
        yield type(value).__name__, getattr(value, "_fields", None), len(value)
        for part in value:
            yield from _parts(part, finely, names)
    elif isinstance(value, CodeType):  # not its file or lines: moving it changes nothing
        parameters = value.co_varnames[: value.co_argcount]
        yield value.co_code, value.co_names, parameters, value.co_freevars
        yield from _parts(value.co_consts, finely)
    elif isinstance(value, ModuleType):
        yield value.__name__
        for name in sorted(names & vars(value).keys()):
            yield from _parts(vars(value)[name], finely, names - {name})
    elif (own := _own(value)) is not None:
        read, cells = _captured(own)
        inside = own.__code__, sorted(read.items()), cells, own.__defaults__
        yield from _parts(inside, finely, frozenset(names_in(own.__code__)))
    elif isinstance(value, np.ndarray):
        yield str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, type) and hasattr(value, "__members__"):
        yield repr(list(value.__members__.items()))
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    elif callable(value):
        yield getattr(value, "__name__", ""), getattr(value, "_fields", None)
    else:
        yield repr(value)


def _details(value: Any) -> Iterator[Any]:
    if isinstance(value, CodeType):
        yield value.co_name, value.co_exceptiontable
    elif isinstance(value, np.void):
        yield value.tobytes()
    elif callable(value):
        yield getattr(value, "__module__", ""), repr(getattr(value, "_field_defaults", None))
        yield repr(declared_signatures(value))


def fingerprint(*values: Any, finely: bool = False) -> str:
    """The same in every process for the same code and data.

    Checkpoints hold it, so it must not change. Machine code is keyed `finely`, on more details.
    """
    return hashlib.sha256(marshal.dumps(list(_parts(values, finely)), 0)).hexdigest()


def reads_integer_arrays(*functions: Any) -> bool:
    described = (part[0] for part in _parts(functions, False) if isinstance(part, tuple))
    return any(isinstance(x, str) and re.fullmatch(r"u?int\d+", x) for x in described)


def draws_at_random(function: Any) -> bool:
    """Whether it may use `random` or `numpy.random`."""
    found = False

    def look(own: FunctionType) -> FunctionType:
        nonlocal found
        read, cells = _captured(own)
        for value in (*read.values(), *cells):
            owner = getattr(value, "__self__", value)
            home = value.__name__ if isinstance(value, ModuleType) else type(owner).__module__
            found |= "random" in home.split(".")
            found |= value is np and "random" in names_in(own.__code__)
        return own

    rebuilt(function, look)
    return found
