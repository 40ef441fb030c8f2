"""What a processor can do and Python cannot say. Each function also works uncompiled."""

# mypy: allow-untyped-calls

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices
from banach.kernels.casts import at
from banach.kernels.runtime.jit import helper

Record = TypeVar("Record")
Builder = Callable[[Any, Any, Any, Any], Any]

_WORD = ir.IntType(64)


def compiles(
    function: Callable[..., Any], typer: Callable[..., Any]
) -> Callable[[Builder], Builder]:
    """Marks what builds a function's machine code. `typer` gives its result's type or signature."""
    type_callable(function)(lambda _: typer)
    register: Callable[[Builder], Builder] = lower_builtin(function, types.VarArg(types.Any))
    return register


def high_product(first: int, second: int) -> int:
    """The upper 64 bits of the product of two unsigned words."""
    return at(int(first) * int(second) >> 64)


@compiles(high_product, lambda first, second: types.uint64(types.uint64, types.uint64))
def _high_product(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(*(builder.zext(word, wide) for word in given))
    return builder.trunc(builder.lshr(product, wide(64)), _WORD)


def private(record: Record) -> Record:
    """A copy of a record of 64-bit fields, until the caller returns or calls `put_back`.

    The compiler can keep its fields in registers. In an array they must be read again after every
    write to another array, which for all it knows has changed them.
    """
    return record


def put_back(record: Any, copy: Any) -> None:
    """Make the changes to a `private` copy count."""


@compiles(private, lambda record: record)
def _private(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    place = cgutils.alloca_once(builder, _WORD, signature.args[0].size // 8)
    _put_back(context, builder, signature, [place, *given])
    return builder.bitcast(place, given[0].type)


@compiles(put_back, lambda record, copy: types.none)
def _put_back(context: Any, builder: Any, signature: Any, given: Any) -> None:
    """Word by word: copied whole, a record would be kept in registers byte by byte."""
    target, source = (builder.bitcast(record, _WORD.as_pointer()) for record in given)
    for k in range(signature.args[0].size // 8):
        word = builder.load(cgutils.gep(builder, source, k))
        builder.store(word, cgutils.gep(builder, target, k))


def prefetch(array: NDArray[Any], index: int) -> None:
    """Start loading `array[index]` into the cache. An index out of range is harmless."""


@compiles(prefetch, lambda array, index: types.none(array, types.intp))
def _prefetch(context: Any, builder: Any, signature: Any, given: Any) -> None:
    data = context.make_array(signature.args[0])(context, builder, given[0]).data
    address = builder.bitcast(builder.gep(data, [given[1]]), ir.IntType(8).as_pointer())
    flag = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
    function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    builder.call(function, [address, flag(0), flag(3), flag(1)])  # read, keep, data


@helper
def prefetch_row(begin: int, columns: Indices, weights: Floats) -> None:
    """Enough for a short row. The processor follows a long one by itself."""
    prefetch(columns, begin)
    prefetch(columns, begin + 12)
    prefetch(weights, begin)
    prefetch(weights, begin + 8)
    prefetch(weights, begin + 12)
