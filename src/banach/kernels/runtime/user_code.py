"""Compiling a user's functions, and what Numba can tell of them."""

# mypy: allow-untyped-calls, disable-error-code="attr-defined"

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.np.ufunc.dufunc import DUFunc

from banach.errors import ModelError
from banach.kernels.runtime.arithmetic import CheckingCompiler
from banach.kernels.runtime.jit import inlined

Function = Callable[..., Any]

COMPILE_ERRORS = NumbaError, UnsupportedBytecodeError, NotImplementedError, TypeError
INTEGER = types.Integer | types.Boolean
NUMBER = INTEGER | types.Float
TUPLE: Any = types.BaseTuple


def python_function(value: Any) -> Any:
    """What is behind a Numba decorator, or else the value itself."""
    if isinstance(value, DUFunc | CFunc):
        return inspect.unwrap(value)
    return value.py_func if isinstance(value, Dispatcher) else value


def with_declared_types(value: Any) -> Any:
    """If a Numba decorator fixed a function's types, a callable that converts to them."""
    if isinstance(value, CFunc):  # called from Python, it would not
        return numba.njit(value._sig)(value._pyfunc)
    if isinstance(value, Dispatcher) and value.locals:
        raise ModelError(f"`{value.py_func.__name__}` declares types with `locals`. Leave it out.")
    if isinstance(value, DUFunc):
        return value if value._frozen else None
    return value if isinstance(value, Dispatcher) and not value._can_compile else None


def declared_signatures(function: Function) -> list[Any]:
    """The signatures of a function's attribute `declared`, which `with_declared_types` made."""
    declared: Any = getattr(function, "declared", None)
    overloads = getattr(getattr(declared, "_dispatcher", declared), "overloads", {})
    return [compiled.signature for compiled in overloads.values()]


def keep_to(signatures: list[Any], compiled: Any, add: Callable[[Any, Any], Any]) -> Any:
    """Have `compiled` convert its arguments to one of these signatures, if there are any."""
    for signature in signatures:
        arrays = {x: x.copy(readonly=True) for x in signature.args if isinstance(x, types.Array)}
        try:  # the arrays that a model captures are read-only
            add(tuple(arrays.get(x, x) for x in signature.args), signature.return_type)
        except NumbaError:
            add(signature.args, signature.return_type)
    if signatures:
        compiled.disable_compile()
    return compiled


def unchecked(function: Function, **options: Any) -> Any:
    """For the outcomes on which `checked` has not raised. It takes the function over."""
    function.__globals__.setdefault("int", np.int64)  # Numba's `int` keeps an int8 as it is
    compiled = inlined(function, _nrt=True, **options)
    return keep_to(declared_signatures(function), compiled, lambda x, y: compiled.compile(y(*x)))


def checked(function: Function) -> Any:
    """Raises wherever Python would, or might give another result."""
    return unchecked(
        function, boundscheck=True, error_model="python", pipeline_class=CheckingCompiler
    )


def result_type(compiled: Any, *arguments: Any) -> Any:
    """Compiles for arguments like these. With Numba switched off, it is None."""
    if not isinstance(compiled, Dispatcher):
        return None
    kinds = tuple(map(numba.typeof, arguments))
    return compiled.typingctx.resolve_function_type(numba.typeof(compiled), kinds, {}).return_type


def gist(error: Exception) -> str:
    """The first line or two of a failure to compile, and its place."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error)).strip() or repr(error)
    lines = [x.strip() for x in text.splitlines() if x.strip() and not x.startswith("Failed in ")]
    goes_on = lines[0].endswith(":") or "No implementation" in lines[0]
    places = re.findall(r'File "(.*)", line (\d+)', text)
    own = [f"({file}, line {line})" for file, line in places if "numba" not in Path(file).parts]
    return " ".join(lines[: 2 if goes_on else 1] + own[:1])
