"""A hint to the processor, for kernels that know which scattered rows they will read next."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices
from banach.kernels.runtime.jit import helper


def prefetch(array: NDArray[Any], index: int) -> None:
    """Start loading `array[index]` into the cache. An index out of range is harmless."""


def _typed_prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(3), word(1)])  # read, keep, data

    return types.void(array, types.intp), generate


_prefetch: Any = intrinsic(_typed_prefetch)
_OPTIONS: Any = {"forceinline": True, "_nrt": False}


@overload(prefetch, strict=False, jit_options=_OPTIONS)
def _compiled_prefetch(array: Any, index: Any) -> Callable[..., None]:
    return lambda array, index: _prefetch(array, index)


@helper
def prefetch_row(begin: int, columns: Indices, weights: Floats) -> None:
    """Enough for a short row. The processor follows a long one by itself."""
    prefetch(columns, begin)
    prefetch(columns, begin + 12)
    prefetch(weights, begin)
    prefetch(weights, begin + 8)
    prefetch(weights, begin + 12)
