"""The innermost step of a dense product of matrices."""

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils

from banach.kernels.arrays import Floats
from banach.kernels.runtime.intrinsics import compiles

BLOCK = 8
"""The columns of a tile."""
TILE_ROWS = 4


def multiply_tile(
    work: Floats, to: int, keep: bool, left: int, right: int, stride: int, depth: int
) -> None:
    """Multiply two matrices in `work` into a tile, adding to it if `keep`."""
    for i in range(TILE_ROWS):
        row = work[to + i * stride :][:BLOCK]
        total = row.copy() if keep else np.zeros(BLOCK)
        for k in range(depth):
            total += work[left + i * stride + k] * work[right + k * stride :][:BLOCK]
        row[:] = total


@compiles(multiply_tile, lambda work, to, keep, left, right, stride, depth: types.none)
def _compile_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """`multiply_tile` with its rows held in vector registers, which Numba's loops cannot express.

    BLAS is no substitute: most fronts are too small for it, and its threads would fight ours.
    """
    work, to, keep, left, right, stride, depth = arguments
    data = context.make_array(signature.args[0])(context, builder, work).data
    vector = ir.VectorType(ir.DoubleType(), BLOCK)
    zeros, first_lane = vector(None), ir.VectorType(ir.IntType(32), BLOCK)(None)

    def address(start: Any, row: Any) -> Any:
        return builder.gep(data, [builder.add(start, builder.mul(row, stride))])

    def row_at(start: Any, row: Any) -> Any:
        return builder.bitcast(address(start, row), vector.as_pointer())

    rows = [stride.type(i) for i in range(TILE_ROWS)]
    totals = [cgutils.alloca_once_value(builder, zeros) for _ in rows]  # type: ignore[no-untyped-call]
    with cgutils.for_range(builder, depth) as loop:
        terms = builder.load(row_at(right, loop.index), align=8)
        for row, total in zip(rows, totals, strict=True):
            factor = builder.load(address(builder.add(left, loop.index), row))
            factors = builder.insert_element(zeros, factor, ir.IntType(32)(0))
            factors = builder.shuffle_vector(factors, zeros, first_lane)
            product = builder.fmul(factors, terms, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    for row, total in zip(rows, totals, strict=True):
        old = builder.select(keep, builder.load(row_at(to, row), align=8), zeros)
        builder.store(builder.fadd(old, builder.load(total)), row_at(to, row), align=8)
