"""What a variable of a user's function may hold, where its Numba type does not say."""

# mypy: allow-untyped-calls, disable-error-code="attr-defined"

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.analysis import compute_use_defs

_TO_PYTHON = {"int", "float", "bool", "len", "range", "round", "item", "shape", "size"}
_TO_PYTHON |= {"not_", "contains", *vars(math)}


def _closure(code: Any, found: set[str], follows: Callable[[Any], bool]) -> set[str]:
    """Adds to `found` each variable that is assigned a value for which `follows` holds."""
    assignments = [x for block in code.blocks.values() for x in block.find_insts(ir.Assign)]
    while more := {x.target.name for x in assignments if follows(x.value)} - found:
        found |= more
    return found


def is_undefined(value: Any) -> bool:
    """Numba assigns such a value, which it reads as 0, on the paths that leave a variable unset."""
    return isinstance(value, ir.Expr) and value.op in ("null", "undef")


def maybe_unset(code: Any) -> set[str]:
    """The variables that some path may read before it sets them."""
    read, assigned = compute_use_defs(code.blocks)
    found = {name for label in read for name in read[label] & assigned[label] if name[0] != "$"}
    return _closure(
        code, found, lambda x: x.name in found if isinstance(x, ir.Var) else is_undefined(x)
    )


def maybe_numpy(code: Any, typemap: Any) -> set[str]:
    """The variables that in Python may hold NumPy's numbers, unless those came as arguments."""
    found = {name for name, kind in typemap.items() if isinstance(kind, types.Array)}

    def any_of(variables: Iterable[Any]) -> bool:
        return any(variable.name in found for variable in variables)

    def follows(value: Any) -> bool:
        if isinstance(value, ir.Global | ir.FreeVar):
            return _holds_numpy(value.value)
        if not isinstance(value, ir.Expr):
            return isinstance(value, ir.Var) and value.name in found
        if value.op in ("getitem", "static_getitem", "getattr"):
            return any_of([value.value]) and name_of(code, value) not in _TO_PYTHON
        return name_of(code, value) not in _TO_PYTHON and any_of(value.list_vars())

    return _closure(code, found, follows)


def _holds_numpy(value: Any) -> bool:
    """A function is marked `returns_numpy` as it is compiled, which is before its callers are."""
    if isinstance(value, tuple):
        return any(map(_holds_numpy, value))
    marked = getattr(getattr(value, "py_func", None), "returns_numpy", False)
    return marked or value is np or isinstance(value, np.generic | np.ufunc)


def name_of(code: Any, value: Any) -> str:
    """The function, operator or attribute in an expression, as it is written."""
    match value.op if isinstance(value, ir.Expr) else None:
        case "call":
            return name_of(code, code._definitions[value.func.name][0])
        case "binop" | "unary":
            return str(value.fn.__name__)
        case "getattr":
            owner = code._definitions[value.value.name][0]
            of_numpy = isinstance(owner, ir.Global | ir.FreeVar) and owner.value is np
            return f"np.{value.attr}" if of_numpy else str(value.attr)
    return str(value.name) if isinstance(value, ir.Global | ir.FreeVar) else ""
