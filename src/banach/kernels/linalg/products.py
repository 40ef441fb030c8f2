"""Products with a diagonal minus sparse rows, whose own diagonal is ignored."""

from typing import TYPE_CHECKING

from banach.kernels.arrays import Floats
from banach.kernels.casts import at
from banach.kernels.runtime.jit import helper, kernel

if TYPE_CHECKING:
    from banach.linalg.rows import Rows

_SPLITTER = 2.0**27 + 1


@helper
def _sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum and its exact error."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@helper
def _product(a: float, b: float) -> tuple[float, float]:
    """The rounded product and its exact error (Dekker)."""
    a_high = _SPLITTER * a - (_SPLITTER * a - a)
    b_high = _SPLITTER * b - (_SPLITTER * b - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


@kernel
def add_outflows(begin: int, end: int, rows: "Rows", diagonal: Floats, remainder: Floats) -> None:
    """Add each row's weights to `diagonal`, and put what rounding loses in `remainder`."""
    starts, columns, weights = rows
    for i in range(begin, end):
        total, lost = diagonal[i], 0.0
        for k in range(starts[i], starts[i + 1]):
            total, error = _sum(total, weights[at(k)] if columns[at(k)] != i else 0.0)
            lost += error
        diagonal[i], remainder[i] = total, lost


@kernel
def multiply(
    begin: int, end: int, rows: "Rows", diagonal: Floats, x: Floats, product: Floats
) -> None:
    starts, columns, weights = rows
    for i in range(begin, end):
        total = diagonal[at(i)] * x[at(i)]
        for k in range(starts[at(i)], starts[at(i + 1)]):
            column = columns[at(k)]
            total -= (weights[at(k)] if column != i else 0.0) * x[column]
        product[at(i)] = total


@kernel
def subtract_precisely(
    begin: int, end: int, rows: "Rows", diagonal: Floats, remainder: Floats, x: Floats, b: Floats
) -> None:
    """Take the product with x from b, as if in twice the precision."""
    starts, columns, weights = rows
    for i in range(begin, end):
        term, lost = _product(-diagonal[i], x[i])
        total, error = _sum(b[i], term)
        lost += error - remainder[i] * x[i]
        for k in range(starts[i], starts[i + 1]):
            column = columns[at(k)]
            term, rest = _product(weights[at(k)] if column != i else 0.0, x[column])
            total, error = _sum(total, term)
            lost += error + rest
        b[i] = total + lost
