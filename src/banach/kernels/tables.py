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
_SINGLE_ROUNDING = 2.0**-22  # and in float32, for each term
_SHARES_TOLERANCE = 0.005


@helper
def _ends_line(text: NDArray[np.uint8], k: int) -> bool:
    if text[at(k)] == _CR:
        return k + 1 == len(text) or text[at(k + 1)] != _LF
    return bool(text[at(k)] == _LF)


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
    last, k, row, count, spaced = len(text) - 1, -1, 0, 0, False
    while k < last:
        k += 1
        if text[at(k)] > _QUOTE:
            continue
        row += _ends_line(text, k)
        if text[at(k)] != _QUOTE:
            continue
        lead = k
        while lead > 0 and text[at(lead - 1)] == _SPACE != separator:
            lead -= 1
        if lead > 0 and not _parts_cells(text[at(lead - 1)], separator):
            continue  # within a cell, a quote is just a character
        before, spaced = count, spaced or lead < k
        while True:
            k += 1
            if k > last:
                return count, row + before, spaced
            if text[at(k)] > _QUOTE:
                continue
            if text[at(k)] == _QUOTE:
                if k == last or text[at(k + 1)] != _QUOTE:
                    break
                k += 1
            elif _ends_line(text, k):
                breaks[count : count + 1] = row
                count += 1
        if count > before and k < last and not _parts_cells(text[at(k + 1)], separator):
            return count, row + before, spaced
    return count, -1, spaced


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
            scale, units = needed, units + 1 / shift
    # Four digits or fewer would miss by more than the tolerance, so zeros were dropped from six.
    return units / 2 / (scale if scale >= 1e5 else 1e6)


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
        single_roundings = len(row) - (np.float32(row[0]) != row[0])
        if (
            excess > single_roundings * _SINGLE_ROUNDING
            and excess > _rounding_allowance(row, False)
            and excess > _rounding_allowance(row, True)
        ):
            misses[k] = miss
