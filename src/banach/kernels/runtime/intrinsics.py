"""What a processor can do and Python cannot say. Each function also works uncompiled."""

from typing import Any, TypeVar

from numba import extending
from numba.core import cgutils as _cgutils
from numba.core import types

from banach.kernels.casts import at

Record = TypeVar("Record")

# Numba's stubs do not cover these.
cgutils: Any = _cgutils
intrinsic: Any = extending.intrinsic
overload: Any = extending.overload


def high_product(first: int, second: int) -> int:
    """The upper 64 bits of the product of two unsigned words."""
    return at(int(first) * int(second) >> 64)


def private(record: Record) -> Record:
    """A copy of a record of 64-bit fields, until the caller returns or calls `put_back`.

    The compiler can keep its fields in registers. In an array they must be read again after every
    write to another array, which for all it knows has changed them.
    """
    return record


def put_back(record: Any, copy: Any) -> None:
    """Make the changes to a `private` copy count."""


def _copy_words(context: Any, builder: Any, kind: Any, target: Any, source: Any) -> None:
    """Copied whole, a record would be kept in registers byte by byte."""
    pointer = context.get_data_type(types.uint64).as_pointer()
    target, source = builder.bitcast(target, pointer), builder.bitcast(source, pointer)
    for k in range(kind.size // 8):
        word = builder.load(cgutils.gep(builder, source, k))
        builder.store(word, cgutils.gep(builder, target, k))


@intrinsic  # type: ignore[untyped-decorator]
def _multiply(_: Any, first: Any, second: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        wide = type(given[0].type)(128)
        product = builder.mul(*(builder.zext(word, wide) for word in given))
        return builder.trunc(builder.lshr(product, wide(64)), given[0].type)

    return types.uint64(types.uint64, types.uint64), build


@intrinsic  # type: ignore[untyped-decorator]
def _copy_to_stack(_: Any, kind: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        place = cgutils.alloca_once(builder, context.get_data_type(types.uint64), kind.size // 8)
        _copy_words(context, builder, kind, place, given[0])
        return builder.bitcast(place, given[0].type)

    return kind(kind), build


@intrinsic  # type: ignore[untyped-decorator]
def _overwrite(_: Any, kind: Any, same: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        _copy_words(context, builder, kind, *given)

    return types.none(kind, same), build


# Inlined, so that a private copy lies in the frame of the kernel that asked for it.
overload(high_product, inline="always")(
    lambda first, second: lambda first, second: _multiply(first, second)
)
overload(private, inline="always")(lambda record: lambda record: _copy_to_stack(record))
overload(put_back, inline="always")(
    lambda record, copy: lambda record, copy: _overwrite(record, copy)
)
