"""Functions for a GPU that mean what they mean on the CPU."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.runtime.user_code import declared_signatures, gist, keep_to
from banach.models.computed.functions import names_in, rebuilt


def _whole(rounding: Callable[[float], int]) -> Callable[[float], Any]:
    return lambda x: np.int64(rounding(x))


# On a GPU, NumPy's functions take only arrays, and `math` rounds to floats.
_SUBSTITUTES: dict[Any, Any] = {
    **{
        ufunc: getattr(math, name)
        for name in vars(math)
        if isinstance(ufunc := getattr(np, name, None), np.ufunc)
    },
    np.absolute: abs,
    np.minimum: min,
    np.maximum: max,
    np.fmin: min,
    np.fmax: max,
    np.power: operator.pow,
    np.remainder: operator.mod,
    np.floor_divide: operator.floordiv,
    np.square: lambda x: x * x,
    np.sign: lambda x: np.int64(x > 0) - np.int64(x < 0),
    np.rint: lambda x: round(np.float64(x), 0),
    np.round: lambda x: round(np.float64(x), 0),
    **{rounding: _whole(rounding) for rounding in (math.ceil, math.floor, math.trunc)},
}


def on_device(function: Callable[..., Any], cuda: Any) -> Any:
    """A device function from plain or CPU-compiled ones, with all that they call and read.

    The arrays that they read move to the device. Left alone, those would be compiled into its
    constant memory, which holds 64 kB.
    """

    def moved(value: Any, names: frozenset[str]) -> Any:
        if isinstance(value, np.ndarray):
            return cuda.to_device(np.ascontiguousarray(value)) if value.ndim else value
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)([moved(part, names) for part in value])
        if isinstance(value, ModuleType) and (value in (np, math) or value.__spec__ is None):
            stand_in = ModuleType(value.__name__)  # one without a spec was made by `rebuilt`
            for name in names & vars(value).keys():
                setattr(stand_in, name, moved(vars(value)[name], names))
            return stand_in
        if callable(value) and (other := _SUBSTITUTES.get(value)):
            return cuda.jit(other, device=True) if isinstance(other, FunctionType) else other
        return value

    def finish(copy: FunctionType) -> Any:
        names, scope = frozenset(names_in(copy.__code__)), copy.__globals__
        scope.update({name: moved(part, names) for name, part in scope.items()})
        scope.setdefault("int", np.int64)  # as on the CPU
        for cell in copy.__closure__ or ():
            cell.cell_contents = moved(cell.cell_contents, names)
        copy.__defaults__ = moved(copy.__defaults__, names)
        compiled = cuda.jit(copy, device=True)
        if not hasattr(compiled, "compile_device"):  # the simulator's, which runs Python
            return getattr(copy, "declared", compiled)
        return keep_to(declared_signatures(copy), compiled, compiled.compile_device)

    return rebuilt(function, finish)


@contextmanager
def compiling_for_gpu() -> Iterator[None]:
    """Explains a failure to compile a model's functions, which may be of any type."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ModelError | MemoryError) or type(error).__name__ == "CudaAPIError":
            raise
        raise ModelError(
            f"The model's functions compile for the CPU, but not for the GPU: {gist(error)}\n"
            "There they cannot make arrays or lists. Use numbers, tuples and `math`, and read "
            "arrays that were made beforehand."
        ) from error
