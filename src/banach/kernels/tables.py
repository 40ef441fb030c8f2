"""The checks on a table that must look at every byte, or at every probability."""

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices
from banach.kernels.casts import at
from banach.kernels.distributions import SUM_TOLERANCE
from banach.kernels.runtime.jit import helper, kernel

_QUOTE, _SPACE, _LF, _CR = b'" \n\r'

_FULL_DIGITS = 1e13
_DOUBLE_ROUNDING = 1e-12  # what arithmetic in float64 may leave in a sum
_SINGLE_ROUNDING = 2.0**-24  # the unit roundoff of float32
_UNDER_ONE = 0.99  # a term that was rounded to 0 is less than half a unit
_SHARES_TOLERANCE = 0.005


@helper
def _parts_cells(byte: int, separator: int) -> bool:
    return byte == separator or byte in (_LF, _CR)


@kernel
def follow_quotes(
    text: NDArray[np.uint8], separator: int, breaks: Indices
) -> tuple[int, int, bool]:
    """Put the row of each line break within quotes in `breaks`, as far as there is room.

    Returns how many there are; the line of a quote left open, or -1; and whether a space comes
    before any quoted cell. A quote is open if the next, on a later line, does not end a cell.
    """
    last, closed, row, count, before = len(text) - 1, -2, 0, 0, 0
    quoted = spaced = False
    for k in range(len(text)):
        byte = text[k]
        if byte > _QUOTE:
            continue
        following = text[at(k + 1)] if k < last else _CR
        if byte == _LF or (byte == _CR and following != _LF):
            if quoted:
                breaks[count : count + 1] = row
            count, row = count + quoted, row + (not quoted)
        elif byte == _QUOTE and quoted:
            if count > before and following != _QUOTE and not _parts_cells(following, separator):
                break
            quoted, closed = False, k
        elif byte == _QUOTE and closed == k - 1:  # a doubled quote
            quoted = True
        elif byte == _QUOTE:
            lead = k
            while lead > 0 and text[at(lead - 1)] == _SPACE != separator:
                lead -= 1
            if lead == 0 or _parts_cells(text[at(lead - 1)], separator):  # else just a character
                quoted, before, spaced = True, count, spaced or lead < k
    return count, row + before if quoted else -1, spaced


@helper
def _rounding_allowance(row: Floats, significant: bool) -> float:
    """How far a sum can move if its terms are all rounded to as many decimals, or `significant`
    digits, as the longest shows. A term with a double's full digits was not rounded."""
    scale, units = 1.0, 0.0
    for weight in row:
        shift, needed = 1.0, scale
        while significant and weight > 1e-300 and weight * shift <= 0.1:
            shift *= 10
        shown = weight * shift
        while needed < _FULL_DIGITS and abs(np.rint(shown * needed) / needed - shown) > 1e-15:
            needed *= 10
        if needed < _FULL_DIGITS and (weight > 0 or not significant):
            scale, units = needed, units + (1 / shift if weight > 0 else _UNDER_ONE)
    # Four digits or fewer would miss by more than the tolerance, so zeros were dropped from six.
    return units / 2 / (scale if scale >= 1e5 else 1e6)


@helper
def _float32_allowance(row: Floats) -> float:
    """How far a sum can move in float32. Text cannot show that it was computed so, and is allowed
    only what one division by the sum, and then printing, can leave."""
    terms, exact = 0, True
    for weight in row:
        terms += weight > 0
        exact &= np.float32(weight) == weight
    if exact:
        return 4 * len(row) * _SINGLE_ROUNDING
    return (terms + 1) * _SINGLE_ROUNDING if terms > 1 else 0.0


@kernel
def find_unexplained_sums(
    begin: int, end: int, starts: Indices, weights: Floats, misses: Floats
) -> None:
    """Note by how much each row misses 1, if that is within tolerance but not due to rounding.

    Equal shares that were rounded, such as 0.333 three times, get their digits back.
    """
    for k in range(begin, end):
        row = weights[starts[k] : starts[k + 1]]
        miss = row.sum() - 1
        if not _DOUBLE_ROUNDING < abs(miss) < _SHARES_TOLERANCE:
            continue
        if abs(miss) > SUM_TOLERANCE + _DOUBLE_ROUNDING:
            for scale in (1e3, 1e4, 1e5, 1e6):
                if (row == np.rint(scale / len(row)) / scale).all():
                    row[:] = 1 / len(row)
            continue
        excess = abs(miss) - _DOUBLE_ROUNDING
        if (
            excess > _float32_allowance(row)
            and excess > _rounding_allowance(row, False)
            and excess > _rounding_allowance(row, True)
        ):
            misses[k] = miss
